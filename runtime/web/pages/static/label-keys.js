// The buttons and keys that give labels. A digit keeps its taxon from page to page.
import { toast } from "./requests.js";
import { postDecision } from "./saving.js";
import { onKeys } from "./shortcuts.js";

const DIGITS = [..."123456789"];
const STORED_AS = "exine-keys";
const NO_TAXA = ["not-pollen", "unidentified"];

export const inWords = (label) => (label === "not-pollen" ? "Not pollen" : label);
export const grains = (count) => `${count} ${count === 1 ? "grain" : "grains"}`;

// Returns, by id, the label that each grain has again.
export async function undoLabels() {
  const { labels, undone, warning } = await postDecision("/grains/undo");
  const what = `${inWords(undone ?? "back to the model")}, ${grains(Object.keys(labels).length)}`;
  toast(`Undone: ${what}. ${warning ?? ""}`, { isBad: Boolean(warning) });
  return labels;
}

// Calls `give(label)`. Returns `respell(typed, stored)`, to call with the station's spelling of a label,
// or without one if it was refused.
export function labelKeys(give) {
  const bar = document.querySelector("#keys"), input = bar.querySelector("input");
  const taxa = JSON.parse(bar.dataset.taxa), stored = JSON.parse(localStorage[STORED_AS] ?? "{}");
  const keys = Object.fromEntries(Object.entries(stored).filter(([, it]) => taxa.includes(it)));
  const inUse = new Set(taxa);
  let last, isAssigning = false;

  function draw() {
    localStorage[STORED_AS] = JSON.stringify(keys);
    const keyless = taxa.filter((it) => !Object.values(keys).includes(it)).map((it) => ["", it]);
    const buttons = [...Object.entries(keys), ...keyless].map(([digit, taxon]) => buttonOf(digit, taxon));
    bar.querySelector(".taxa").replaceChildren(...buttons);
  }

  function learn(label) {
    if (!label || NO_TAXA.includes(label)) return;
    last = label;
    const free = DIGITS.find((digit) => !keys[digit]), isNew = !taxa.includes(label);
    const getsKey = free && !Object.values(keys).includes(label);
    if (isNew) taxa.push(label);
    if (getsKey) keys[free] = label;
    if (isNew || getsKey) draw();
  }

  // A new taxon gets its digit at once, since the next key may come before the station's reply.
  function use(typed) {
    const label = [...taxa, ...NO_TAXA].find((it) => it.toLowerCase() === typed.toLowerCase()) ?? typed;
    learn(label);
    give(label);
  }

  function respell(typed, spelling) {
    if (spelling) inUse.add(spelling);
    if (inUse.has(typed) || !taxa.includes(typed)) return;
    taxa.splice(taxa.indexOf(typed), 1);
    for (const digit of DIGITS) if (keys[digit] === typed) delete keys[digit];
    learn(spelling);
    draw();
  }

  function askForDigit() {
    isAssigning = Boolean(last) && !isAssigning;
    toast(isAssigning ? `Press the digit for ${last}, or k to leave it.` : "The keys are as they were.");
  }

  function onDigit(digit) {
    if (!isAssigning) return keys[digit] ? use(keys[digit]) : toast(`${digit} has no taxon yet.`, { isBad: true });
    isAssigning = false;
    for (const other of DIGITS) if (keys[other] === last) delete keys[other];
    keys[digit] = last;
    draw();
    toast(`${digit} is now ${last}.`);
  }

  bar.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-label]");
    if (button) use(button.dataset.label);
  });
  input.form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (input.value.trim()) use(input.value.trim());
    input.value = "";
    input.blur();
  });
  input.addEventListener("keydown", ({ key }) => key === "Escape" && input.blur());
  // By their place on the keyboard, since some layouts need Shift for a digit.
  const digits = DIGITS.flatMap((it) => [`Digit${it}`, `Numpad${it}`].map((code) => [code, () => onDigit(it)]));
  onKeys({
    ...Object.fromEntries(digits),
    x: () => give("not-pollen"),
    u: () => give("unidentified"),
    k: askForDigit,
    t: () => input.focus(),
  });
  [...taxa].forEach(learn);
  last = undefined;
  draw();
  // The toolbar stays on top, and whatever scrolls into view must clear it.
  const tools = bar.closest(".tools");
  new ResizeObserver(() => document.body.style.setProperty("--tools", `${tools.offsetHeight}px`)).observe(tools);
  return respell;
}

function buttonOf(digit, taxon) {
  const button = Object.assign(document.createElement("button"), { className: "plain taxon" });
  button.dataset.label = taxon;
  if (digit) button.append(Object.assign(document.createElement("kbd"), { textContent: digit }));
  button.append(taxon);
  return button;
}

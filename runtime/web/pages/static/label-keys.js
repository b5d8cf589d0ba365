// The buttons and keys that give labels. A digit keeps its taxon from page to page.
import { post, toast } from "./requests.js";
import { onKeys } from "./shortcuts.js";

const DIGITS = [..."123456789"];
const STORED_AS = "exine-keys";

export const inWords = (label) => (label === "not-pollen" ? "Not pollen" : label);
export const grains = (count) => `${count} ${count === 1 ? "grain" : "grains"}`;

// Returns, by id, the label that each grain has again.
export async function undoLabels() {
  const { labels, undone } = await post("/grains/undo");
  toast(`Undone: ${inWords(undone ?? "back to the model")}, ${grains(Object.keys(labels).length)}.`);
  return labels;
}

// Calls `give(label)`. Returns a function to call with a label as the station spells it.
export function labelKeys(give) {
  const bar = document.querySelector("#keys"), input = bar.querySelector("input");
  const taxa = JSON.parse(bar.dataset.taxa), stored = JSON.parse(localStorage[STORED_AS] ?? "{}");
  const keys = Object.fromEntries(Object.entries(stored).filter(([, it]) => taxa.includes(it)));
  let last, isAssigning = false;

  function draw() {
    localStorage[STORED_AS] = JSON.stringify(keys);
    for (const button of bar.querySelectorAll(".taxon")) button.remove();
    bar.prepend(...Object.entries(keys).map(([digit, taxon]) => buttonOf(digit, taxon)));
  }

  function learn(label) {
    if (!label || label === "not-pollen" || label === "unidentified") return;
    last = label;
    const free = DIGITS.find((digit) => !keys[digit]);
    if (!free || Object.values(keys).includes(label)) return;
    keys[free] = label;
    draw();
  }

  function askForDigit() {
    isAssigning = Boolean(last) && !isAssigning;
    toast(isAssigning ? `Press the digit for ${last}, or k to leave it.` : "The keys are as they were.");
  }

  function onDigit(digit) {
    if (!isAssigning) return keys[digit] && give(keys[digit]);
    isAssigning = false;
    for (const other of DIGITS) if (keys[other] === last) delete keys[other];
    keys[digit] = last;
    draw();
    toast(`${digit} is now ${last}.`);
  }

  bar.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-label]");
    if (button) give(button.dataset.label);
  });
  input.form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (input.value.trim()) give(input.value.trim());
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
  taxa.forEach(learn);
  last = undefined;
  draw();
  return learn;
}

function buttonOf(digit, taxon) {
  const button = Object.assign(document.createElement("button"), { className: "plain taxon" });
  button.dataset.label = taxon;
  button.append(Object.assign(document.createElement("kbd"), { textContent: digit }), taxon);
  return button;
}

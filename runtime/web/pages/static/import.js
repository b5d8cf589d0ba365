// Previews the chosen file after every change. Only what was previewed can be imported.
import { postFile } from "./requests.js";

const form = document.querySelector("#import");
const [picker, progress, preview, button] = ["[type=file]", "#progress", "#preview", "button"].map((it) => form.querySelector(it));
let latestRequest = 0;
let file;

function say(message, { isBad = false } = {}) {
  Object.assign(progress, { textContent: message, hidden: !message, className: isBad ? "notice bad" : "notice" });
}

function query(extra) {
  const fields = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  for (const select of preview.querySelectorAll("select")) {
    if (!select.value) continue;
    fields.append("heading", select.dataset.heading);
    fields.append("meant", select.value);
  }
  return `${fields}&${new URLSearchParams({ file_name: picker.files[0].name, ...extra })}`;
}

// A copy is kept, so that a file which is saved again in between is not imported unseen.
async function copyOf(chosen) {
  const maxBytes = Number(form.dataset.maxBytes);
  if (chosen.size > maxBytes) throw new Error(`The file is over ${maxBytes / 1e6} MB. Divide it by years, or use exine import.`);
  return chosen.arrayBuffer();
}

async function send(extra, onAnswer) {
  const request = ++latestRequest;
  button.disabled = true;
  if (!picker.files.length) return say("");
  say(extra.store ? "Importing…" : "Reading the table…");
  try {
    file ??= copyOf(picker.files[0]);
    const answer = await (await postFile(`/import?${query(extra)}`, await file)).text();
    if (request === latestRequest) onAnswer(answer);
  } catch (refusal) {
    if (request !== latestRequest) return;
    say(refusal.message, { isBad: true });
    form.querySelector("details").open = true;
  }
}

form.addEventListener("change", ({ target }) => {
  if (target === picker) {
    file = undefined;
    preview.replaceChildren();
  }
  send({}, (html) => {
    preview.innerHTML = html;
    say("");
    button.disabled = false;
  });
});

form.addEventListener("input", () => (button.disabled = true));

form.addEventListener("submit", (event) => {
  event.preventDefault();
  send({ store: true }, (answer) => location.assign(JSON.parse(answer).to));
});

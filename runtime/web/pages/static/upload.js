// Uploads a slide's file into the watched folder, and then opens it like any other there.
import { showRefusal } from "./forms.js";

const form = document.querySelector("#choose-file");
const picker = form?.querySelector("[type=file]"), bar = form?.querySelector("progress");
const holdPage = (event) => event.preventDefault();

// Unlike fetch, XMLHttpRequest tells how much was sent.
function send(file) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `/slide/file/upload?${new URLSearchParams({ file: file.name })}`);
    request.setRequestHeader("accept", "application/json");
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => Object.assign(bar, { max: total, value: loaded });
    const broken = "The upload broke off, and nothing of it was kept. Check the network, and the room on the station's disk.";
    request.onloadend = () => (request.status === 200 ? resolve() : reject(new Error(request.response?.detail ?? broken)));
    request.send(file);
  });
}

picker?.addEventListener("change", async () => {
  const [file] = picker.files, list = form.elements.file, maxBytes = Number(picker.dataset.maxBytes);
  if (!file) return;
  form.querySelector(":scope > [role=alert]")?.remove();
  [bar.hidden, picker.disabled] = [false, true];
  addEventListener("beforeunload", holdPage);
  try {
    if (file.size > maxBytes) throw new Error(`${file.name} is over ${maxBytes / 1e9} GB. Copy it into the watched folder instead.`);
    await send(file);
    list.add(new Option(file.name, file.name, true, true));
    form.requestSubmit();
  } catch (refusal) {
    showRefusal(form, refusal);
  }
  removeEventListener("beforeunload", holdPage);
  [bar.hidden, picker.disabled, picker.value] = [true, false, ""];
});

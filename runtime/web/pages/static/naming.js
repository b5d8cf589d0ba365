// A sheet of suggestions. An undo changes what is suggested, so the page is loaded again.
import { undoLabels } from "./label-keys.js";
import { complain, toast } from "./requests.js";
import "./sheet.js";
import { onKeys } from "./shortcuts.js";

const UNDONE = "exine-undone";
const button = document.querySelector("#undo"), said = document.querySelector("#toast");

async function undo() {
  if (button.disabled) return;
  button.disabled = true;
  try {
    await undoLabels();
    sessionStorage[UNDONE] = JSON.stringify([said.textContent, { isBad: said.matches(".bad") }]);
    location.reload();
  } catch (error) {
    complain(error);
  }
  button.disabled = false;
}

button.addEventListener("click", undo);
onKeys({ z: undo });
if (sessionStorage[UNDONE]) toast(...JSON.parse(sessionStorage[UNDONE]));
delete sessionStorage[UNDONE];

// Keeps the station's page current, and moves the stage by hand.
import { focusCrop } from "./crops.js";
import { complain, get, post, repeat } from "./requests.js";

const $ = (selector) => document.querySelector(selector);
const jogPad = $("#jog"), picture = $("#picture"), note = $("#picture-note");
const shown = {};

async function refresh(id) {
  try {
    const html = await (await get(`/station/${id}`)).text();
    if (html !== shown[id]) $(`#${id}`).innerHTML = shown[id] = html;
    $("#lost").hidden = true;
  } catch (error) {
    // A restart ends every login. Loading the page again leads to the login, and then back here.
    if (error.status === 401) location.reload();
    else $("#lost").hidden = false;
  }
}

function follow() {
  const { phase, picture: number, isLive } = $("[data-phase]").dataset;
  jogPad.querySelector("fieldset").disabled = !["idle", "paused", "stopped"].includes(phase);
  picture.hidden = number === "0";
  if (!picture.hidden && number !== shown.picture) {
    picture.src = `/station/picture?number=${(shown.picture = number)}`;
  }
  note.hidden = isLive === "True";
  note.textContent = picture.hidden ? "No picture" : "Not live";
  for (const end of document.querySelectorAll("[data-ends-in]")) {
    const time = new Date(Date.now() + 1000 * end.dataset.endsIn);
    end.textContent = `until ${time.toLocaleTimeString("en-GB", { timeStyle: "short" })}`;
  }
}

function focusCrops() {
  for (const crop of document.querySelectorAll(".crop")) focusCrop(crop, 0);
}

function move({ dataset: { axis, sign } }) {
  const [stepMm, stepUm] = jogPad.elements.step.value.split(" ");
  const [action, step] = axis === "z_um" ? ["focus", stepUm] : ["jog", stepMm];
  post("/station/command", { action, [axis]: sign * step }).catch(complain);
}

const buttons = [...jogPad.querySelectorAll("[data-axis]")];
for (const button of buttons) button.addEventListener("click", () => move(button));
// Only from within the pad, and never by a held key: scrolling must not move a microscope.
jogPad.addEventListener("keydown", (event) => {
  const button = buttons.find((each) => each.dataset.key === event.key);
  if (!button || event.target.matches("select")) return;
  event.preventDefault();
  if (!event.repeat) button.click();
});

follow();
repeat(1000, () => refresh("state").then(follow));
repeat(3000, () => refresh("holder").then(focusCrops));

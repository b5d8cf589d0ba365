// Adds missed grains to a whole field.
import { labelKeys, undoLabels } from "./label-keys.js";
import { complain, refresh, toast } from "./requests.js";
import { postDecision, SaveQueue } from "./saving.js";
import { onKeys } from "./shortcuts.js";

const AIM_STEPS = 50;
const $ = (selector) => document.querySelector(selector);

if ($("#field")) openField($("#field"), $("#aim"));

function openField(field, aim) {
  const saves = new SaveQueue(), check = $("#check");
  const redraw = () => refresh("#rings").catch(complain);
  let label = "unidentified", decisionsHere = 0;

  function choose(chosen) {
    label = chosen;
    toast(`A click now marks: ${label}.`);
    markButtons();
  }

  function markButtons() {
    for (const button of document.querySelectorAll("[data-label]")) {
      button.setAttribute("aria-pressed", button.dataset.label === label);
    }
  }

  function add(x_px, y_px) {
    const fields = { x_px, y_px, label };
    saves.add(async () => {
      const { kept } = await postDecision(field.dataset.add, fields);
      if (kept) toast(`That grain is ${kept} already.`);
      else decisionsHere += 1;
      await redraw();
    });
  }

  // Earlier decisions, such as an audit's answers, cannot be seen here and so are not undone here.
  async function undoHere() {
    if (!decisionsHere) return toast("Nothing is left to undo on this field.");
    decisionsHere -= 1;
    await undoLabels();
    await redraw();
  }

  const undo = () => saves.add(undoHere, { mayRepeat: false });
  const nudge = (axis, sign) => () => {
    aim[axis].baseVal.value += (sign * field.viewBox.baseVal.width) / AIM_STEPS;
    aim.removeAttribute("visibility");
  };

  labelKeys(choose);
  markButtons();
  field.addEventListener("click", ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(field.getScreenCTM().inverse());
    add(x, y);
  });
  $("[data-act=undo]").addEventListener("click", undo);
  // A button that kept the focus would take the Enter that is meant for the field.
  $(".tools").addEventListener("click", ({ target }) => target.closest("button")?.blur());
  check.querySelector("button").addEventListener("click", (event) => {
    event.preventDefault();
    const button = event.currentTarget;
    saves.whenSaved(() => check.requestSubmit(button));
  });
  onKeys({
    ArrowLeft: nudge("cx", -1),
    ArrowRight: nudge("cx", 1),
    ArrowUp: nudge("cy", -1),
    ArrowDown: nudge("cy", 1),
    " ": () => aim.hasAttribute("visibility") || add(aim.cx.baseVal.value, aim.cy.baseVal.value),
    Enter: () => check.querySelector("button:not([name])")?.click(),
    z: undo,
  });
}

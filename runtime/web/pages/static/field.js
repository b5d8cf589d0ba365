// Adds missed grains to a whole field.
import { labelKeys, undoLabels } from "./label-keys.js";
import { complain, get, post, toast } from "./requests.js";
import { onKeys } from "./shortcuts.js";

const AIM_STEPS = 50;
const $ = (selector) => document.querySelector(selector);

if ($("#field")) openField($("#field"), $("#aim"));

function openField(field, aim) {
  let label, queue = Promise.resolve();
  const inTurn = (work) => (queue = queue.then(work).then(redraw).catch(complain));

  function choose(chosen) {
    label = chosen;
    toast(`A click now marks: ${label}.`);
    markButtons();
  }

  function markButtons() {
    for (const button of document.querySelectorAll("[data-label]")) {
      button.setAttribute("aria-pressed", button.dataset.label === label);
    }
    document.activeElement.blur();
  }

  async function redraw() {
    const html = await (await get(location.href)).text();
    $("#rings").replaceWith(new DOMParser().parseFromString(html, "text/html").querySelector("#rings"));
  }

  function add(x_px, y_px) {
    const fields = { x_px, y_px, label };
    inTurn(() => post(field.dataset.add, fields));
  }

  const undo = () => inTurn(undoLabels);
  const nudge = (axis, sign) => () => {
    aim[axis].baseVal.value += (sign * field.viewBox.baseVal.width) / AIM_STEPS;
    aim.removeAttribute("visibility");
  };

  labelKeys(choose);
  label = "unidentified";
  markButtons();
  field.addEventListener("click", ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(field.getScreenCTM().inverse());
    add(x, y);
  });
  $("[data-act=undo]").addEventListener("click", undo);
  onKeys({
    ArrowLeft: nudge("cx", -1),
    ArrowRight: nudge("cx", 1),
    ArrowUp: nudge("cy", -1),
    ArrowDown: nudge("cy", 1),
    " ": () => aim.hasAttribute("visibility") || add(aim.cx.baseVal.value, aim.cy.baseVal.value),
    Enter: () => queue.then(() => $("#check button:not([name])")?.click()),
    z: undo,
  });
}

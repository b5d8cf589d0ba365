// Draws the deposit's edges and hours over a file's overview, and lets a person move them.
// The form's fields hold the placement, in the file's full-size pixels.

const MARGIN = 0.05, STEPS_ACROSS = 1000, SLANT_STEP_DEG = 0.1, LARGER = 10;
const KNOB_PX = 9, GRIP_PX = 26, TEXT_PX = 11, LABEL_ROOM_PX = 22;
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SLANTS = { Comma: -1, Period: 1 };

function edit(form) {
  const svg = form.querySelector("svg"), $ = (selector) => svg.querySelector(selector);
  const { corner_x: xField, corner_y: yField, turn: turnField, direction } = form.elements;
  const length = Number(form.dataset.length), width = Number(form.dataset.width);
  const size = ["width", "height"].map((side) => Number($("image").getAttribute(side)));
  const margin = MARGIN * Math.max(...size), step = Math.max(...size) / STEPS_ACROSS;
  const number = (field) => Number(field.value.replace(",", ".")) || 0;
  const set = (element, values) => Object.entries(values).forEach((each) => element.setAttribute(...each));
  const clamp = (value, most) => Math.min(Math.max(value, 0), most);
  let drag = null;

  const frame = () =>
    new DOMMatrix().translate(number(xField), number(yField)).rotate(number(turnField)).scale(direction.value === "reversed" ? -1 : 1, 1);
  const at = (along, across) => frame().transformPoint({ x: along, y: across });
  const inFrame = (x, y) => frame().inverse().transformPoint({ x, y });
  const pointer = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  const screenPx = () => 1 / (svg.getScreenCTM()?.a || 1);

  // Labels and the knob stay in view, also where the picture shows only a part of the deposit.
  function inView() {
    const middle = inFrame(size[0] / 2, size[1] / 2);
    const corners = [[0, 0], [size[0], 0], [0, size[1]], size].map((each) => inFrame(...each).x);
    return { across: clamp(middle.y, width), start: clamp(Math.min(...corners), length), end: clamp(Math.max(...corners), length) };
  }

  function draw() {
    const px = screenPx(), { across, end } = inView();
    const line = (element, along) => {
      const from = at(along, 0), to = at(along, width);
      set(element, { x1: from.x, y1: from.y, x2: to.x, y2: to.y });
    };
    const corners = [at(0, 0), at(length, 0), at(length, width), at(0, width)];
    set($("polygon"), { points: corners.map(({ x, y }) => `${x},${y}`).join(" ") });
    line($(".start"), 0);
    const hours = [...svg.querySelectorAll("[data-along]")];
    const every = Math.ceil((LABEL_ROOM_PX * px * Math.max(hours.length - 1, 1)) / length);
    hours.forEach((hour, index) => {
      const along = Number(hour.dataset.along), { x, y } = at(along, across);
      line(hour.firstChild, along);
      set(hour.lastChild, { x, y: y - (along > end - 2 * KNOB_PX * px ? 2 * KNOB_PX * px : 0), "font-size": TEXT_PX * px, visibility: index % every ? "hidden" : "visible" });
    });
    const knob = at(end, across);
    set($("circle"), { cx: knob.x, cy: knob.y, r: KNOB_PX * px });
  }

  function move(dx, dy) {
    xField.value = +(number(xField) + dx).toFixed(1);
    yField.value = +(number(yField) + dy).toFixed(1);
    draw();
  }

  function turn(degrees, along, across) {
    const before = at(along, across);
    turnField.value = +((number(turnField) + degrees) % 360).toFixed(2);
    const after = at(along, across);
    move(before.x - after.x, before.y - after.y);
  }

  svg.addEventListener("pointerdown", (event) => {
    if (!event.isPrimary || event.button) return;
    const from = pointer(event), { across, start, end } = inView(), knob = at(end, across);
    const isKnob = Math.hypot(from.x - knob.x, from.y - knob.y) < GRIP_PX * screenPx();
    drag = { from, pivot: isKnob && [start, across] };
    svg.setPointerCapture(event.pointerId);
  });
  svg.addEventListener("pointermove", (event) => {
    if (!drag || !event.isPrimary) return;
    const to = pointer(event), { from, pivot } = drag;
    if (pivot) {
      const centre = at(...pivot), angle = ({ x, y }) => (Math.atan2(y - centre.y, x - centre.x) * 180) / Math.PI;
      turn(((angle(to) - angle(from) + 540) % 360) - 180, ...pivot);
    } else move(to.x - from.x, to.y - from.y);
    drag.from = to;
  });
  svg.addEventListener("lostpointercapture", () => (drag = null));
  svg.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const times = event.shiftKey ? LARGER : 1, { start, across } = inView();
    if (MOVES[event.key]) move(...MOVES[event.key].map((sign) => sign * times * step));
    else if (SLANTS[event.code]) turn(SLANTS[event.code] * times * SLANT_STEP_DEG, start, across);
    else return;
    event.preventDefault();
  });
  // The other direction leaves the edges where they are: time begins at the other end.
  direction.addEventListener("change", () => {
    const now = at(0, 0), other = at(-length, 0);
    move(other.x - now.x, other.y - now.y);
  });
  form.querySelector("[data-quarter-turn]").addEventListener("click", () => turn(90, length / 2, width / 2));
  form.addEventListener("input", draw);
  set(svg, { viewBox: [-margin, -margin, size[0] + 2 * margin, size[1] + 2 * margin].join(" ") });
  new ResizeObserver(draw).observe(svg.parentElement);
}

document.querySelectorAll("#placement").forEach(edit);

// A sheet: tap the exceptions, and confirm the rest. It never confirms a tile that was not in view.
import { focusCrop, showCrop } from "./crops.js";
import { complain, toast } from "./requests.js";
import { postDecision } from "./saving.js";
import { onKeys } from "./shortcuts.js";

// A second press that was meant for the last sheet arrives sooner than this.
const LEAST_LOOK_MS = 1000;
const $ = (selector) => document.querySelector(selector);

if ($("#sheet")) openSheet($("#sheet"), $("#focus"), $("#confirm"));

function openSheet(grid, slider, button) {
  const tiles = [...grid.querySelectorAll("figure")], unseen = new Set(tiles), openedMs = performance.now();
  const isTapped = (tile) => tile.getAttribute("aria-selected") === "true";
  const idsOf = (some) => some.map((tile) => tile.dataset.id).join(" ");
  let at = -1, isLeaving = false;

  function tap(some, isOn) {
    if (button.disabled) return;
    for (const tile of some) tile.setAttribute("aria-selected", isOn ?? !isTapped(tile));
    const count = tiles.filter(isTapped).length;
    $("#tapped").textContent = `${count} of ${tiles.length} tapped`;
    $("#clear").style.visibility = count ? "" : "hidden";
  }

  function tapGroup(heading) {
    const group = [];
    for (let it = heading.nextElementSibling; it?.matches("figure"); it = it.nextElementSibling) group.push(it);
    tap(group, !group.every(isTapped));
    grid.focus({ preventScroll: true });
  }

  function moveTo(index) {
    tiles[at]?.classList.remove("cursor");
    at = Math.min(Math.max(index, 0), tiles.length - 1);
    tiles[at].classList.add("cursor");
    grid.setAttribute("aria-activedescendant", tiles[at].id);
    grid.focus({ preventScroll: true });
  }

  const step = (by) => () => {
    moveTo(at < 0 ? 0 : at + by());
    tiles[at].scrollIntoView({ block: "nearest" });
  };

  function focus(by = 0) {
    slider.value = slider.valueAsNumber + by;
    for (const crop of grid.querySelectorAll(".crop")) focusCrop(crop, slider.valueAsNumber);
  }

  async function confirm() {
    if (button.disabled) return;
    const isLoading = [...grid.querySelectorAll("img")].some((image) => !image.complete);
    if (isLoading) return toast("Some pictures are still on their way.");
    if (performance.now() - openedMs < LEAST_LOOK_MS) return toast("This is a new sheet. Look it over first.");
    if (unseen.size) {
      tiles.find((tile) => unseen.has(tile)).scrollIntoView({ block: "start" });
      return toast("Look at these too.");
    }
    // Nobody can vouch for a tile without a picture.
    const tapped = tiles.filter((tile) => isTapped(tile) || tile.querySelector(".gone"));
    button.disabled = true;
    try {
      const { to } = await postDecision(grid.dataset.action, { shown: idsOf(tiles), tapped: idsOf(tapped) });
      isLeaving = true;
      location.assign(to);
    } catch (error) {
      complain(error);
      button.disabled = false;
    }
  }

  const watcher = new IntersectionObserver(
    (entries) => entries.forEach((it) => it.intersectionRatio >= 0.6 && unseen.delete(it.target)),
    { threshold: 0.6 },
  );
  for (const tile of tiles) watcher.observe(tile);
  grid.addEventListener("click", ({ target }) => {
    if (target.matches("h2 button")) tapGroup(target.parentElement);
    const tile = target.closest("figure");
    if (!tile) return;
    tap([tile]);
    moveTo(tiles.indexOf(tile));
  });
  $("#clear").addEventListener("click", () => {
    tap(tiles, false);
    grid.focus({ preventScroll: true });
  });
  button.addEventListener("click", confirm);
  slider.addEventListener("input", () => focus());
  addEventListener("beforeunload", (event) => !isLeaving && tiles.some(isTapped) && event.preventDefault());
  const columns = () => getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  onKeys({
    ArrowLeft: step(() => -1),
    ArrowRight: step(() => 1),
    ArrowUp: step(() => -columns()),
    ArrowDown: step(columns),
    " ": () => (at < 0 ? moveTo(0) : tap([tiles[at]])),
    Escape: () => tap(tiles, false),
    Enter: confirm,
    ",": () => focus(-1),
    ".": () => focus(1),
  });
  // A reload would otherwise keep the last sheet's scroll position and disabled button.
  history.scrollRestoration = "manual";
  button.disabled = false;
  grid.querySelectorAll(".crop").forEach(showCrop);
  focus();
  tap([]);
}

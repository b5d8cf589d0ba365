// Labels the tiles of a gallery. A tile shows a person's label only once the station has kept it.
import { focusCrop, showCrop } from "./crops.js";
import { grains, inWords, labelKeys, undoLabels } from "./label-keys.js";
import { complain, get, post, toast } from "./requests.js";
import { Selection } from "./selection.js";
import { onKeys } from "./shortcuts.js";

const STORY_AFTER_MS = 120;
const $ = (selector) => document.querySelector(selector);

if ($("#tiles")) openGallery($("#tiles"), $("#focus"));

function openGallery(grid, slider) {
  const isBlind = "blind" in grid.dataset, selection = new Selection(grid, inspect);
  const learn = labelKeys((label) => decide(() => label));
  const answeredBefore = $("#answered")?.value, saving = new Set();
  const isOpen = (tile) => !(tile.dataset.person || saving.has(tile) || tile.querySelector(".gone"));
  let queue = Promise.resolve(), waiting = 0, storyTimer;

  // One after the other, so that an undo meets the decision that it follows.
  function inTurn(work) {
    waiting += 1;
    queue = queue.then(work).catch(complain).finally(() => (waiting -= 1));
  }

  function decide(labelOf) {
    const tiles = selection.targets, groups = new Map();
    for (const tile of tiles) {
      saving.add(tile);
      groups.set(labelOf(tile), [...(groups.get(labelOf(tile)) ?? []), tile]);
    }
    for (const [label, group] of groups) {
      inTurn(async () => {
        const fields = { label, grains: group.map((tile) => tile.dataset.id).join(" ") };
        const forget = () => group.forEach((tile) => saving.delete(tile));
        const { labels } = await post("/grains/label", fields).finally(forget);
        learn(Object.values(labels)[0]);
        showLabels(labels);
        if (tiles.length > 1) toast(`${grains(tiles.length)} decided.`);
      });
    }
    selection.select([]);
    const last = selection.tiles.indexOf(tiles.at(-1));
    const next = selection.tiles.findIndex((tile, index) => index > last && isOpen(tile));
    selection.moveTo(next < 0 ? last + 1 : next, { scroll: tiles.length === 1 || next >= 0 });
    grid.focus({ preventScroll: true });
  }

  function undo() {
    inTurn(async () => {
      const labels = await undoLabels();
      showLabels(labels);
      const first = selection.tiles.findIndex((tile) => tile.dataset.id in labels);
      if (first >= 0) selection.moveTo(first);
    });
  }

  function showLabels(labels) {
    for (const tile of selection.tiles) {
      const label = labels[tile.dataset.id];
      if (label) tile.dataset.person = label;
      else if (label === null) delete tile.dataset.person;
      tile.querySelector("b").textContent = inWords(tile.dataset.person ?? tile.dataset.model ?? "");
    }
    if (selection.cursor.dataset.id in labels) inspect(selection.cursor);
    if (!isBlind) return;
    const answered = selection.tiles.filter((tile) => tile.dataset.person).length;
    $("#answered").value = answeredBefore + answered;
    if (answered === selection.tiles.length) toast("This page is answered. Press n to go on.");
  }

  function inspect(tile) {
    const crop = tile.querySelector(".crop").cloneNode(true);
    $("#enlarged").replaceChildren(crop);
    showCrop(crop);
    $("#details").inert = true;
    clearTimeout(storyTimer);
    storyTimer = setTimeout(() => tellStory(tile).catch(complain), STORY_AFTER_MS);
  }

  async function tellStory(tile) {
    const html = await (await get(`/grain/${tile.dataset.id}?blind=${isBlind}`)).text();
    if (tile === selection.cursor) Object.assign($("#details"), { innerHTML: html, inert: false });
  }

  function focus(by = 0) {
    slider.value = slider.valueAsNumber + by;
    for (const crop of document.querySelectorAll(".crop")) focusCrop(crop, slider.valueAsNumber);
  }

  const acts = {
    confirm: () => isBlind || decide(({ dataset }) => dataset.person ?? dataset.model),
    all: () => selection.select(selection.tiles.filter(isOpen)),
    undo,
  };
  for (const button of document.querySelectorAll("[data-act]")) {
    button.addEventListener("click", () => {
      acts[button.dataset.act]();
      grid.focus({ preventScroll: true });
    });
  }
  onKeys({
    Enter: acts.confirm,
    a: acts.all,
    z: undo,
    m: () => decide(() => ""),
    n: () => queue.then(() => $("#next")?.click()),
    ",": () => focus(-1),
    ".": () => focus(1),
  });
  slider.addEventListener("input", () => focus());
  addEventListener("beforeunload", (event) => waiting && event.preventDefault());
  grid.querySelectorAll(".crop").forEach(showCrop);
  focus();
  showLabels({});
  selection.moveTo(0, { scroll: false });
}

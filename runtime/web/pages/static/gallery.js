// Labels the tiles of a gallery. A tile shows a person's label only once the station has kept it.
import { focusCrop, showCrop } from "./crops.js";
import { grains, inWords, labelKeys, undoLabels } from "./label-keys.js";
import { complain, get, refresh, toast } from "./requests.js";
import { postDecision, SaveQueue } from "./saving.js";
import { Selection } from "./selection.js";
import { onKeys } from "./shortcuts.js";

const STORY_AFTER_MS = 120, COUNTS_AFTER_MS = 400;
const $ = (selector) => document.querySelector(selector);

if ($("#tiles")) openGallery($("#tiles"), $("#focus"));

function openGallery(grid, slider) {
  const isBlind = "blind" in grid.dataset, selection = new Selection(grid, inspect);
  const respell = labelKeys((label) => decide(() => label));
  const answeredBefore = $("#answered")?.value, saves = new SaveQueue(recountSoon);
  // A decision is a label and its tiles. `unsaved` holds each tile's newest one that is on its way.
  const decisions = [], unsaved = new Map();
  const labelNow = (tile) => unsaved.get(tile)?.label ?? tile.dataset.person;
  const isOpen = (tile) => !(labelNow(tile) || tile.querySelector(".gone"));
  let storyTimer, countsTimer;

  function decide(labelOf) {
    const tiles = selection.targets, groups = new Map();
    if (!tiles.length) return toast("That key labelled nothing: the cursor is past the last grain.", { isBad: true });
    for (const tile of tiles) groups.set(labelOf(tile), [...(groups.get(labelOf(tile)) ?? []), tile]);
    for (const [label, group] of groups) save({ label, tiles: group });
    showLabels({});
    selection.select([]);
    moveOn(tiles.at(-1));
    grid.focus({ preventScroll: true });
  }

  function save(decision) {
    const { label, tiles } = decision, ids = tiles.map((tile) => tile.dataset.id);
    decisions.push(decision);
    for (const tile of tiles) unsaved.set(tile, decision);
    const settle = (labels) => {
      for (const tile of tiles) if (unsaved.get(tile) === decision) unsaved.delete(tile);
      showLabels(labels);
    };
    const send = async () => {
      const { labels, warning } = await postDecision("/grains/label", { label, grains: ids.join(" ") });
      respell(label, labels[ids[0]]);
      if (warning) toast(warning, { isBad: true });
      else if (tiles.length > 1) toast(`${grains(tiles.length)} decided.`);
      settle(labels);
    };
    const onRefused = () => {
      decision.isRefused = true;
      respell(label);
      settle({});
    };
    saves.add(send, { onRefused });
  }

  // To the next open tile or, among reviewed ones, to the next that was not decided just now.
  function moveOn(from) {
    const later = selection.tiles.slice(selection.tiles.indexOf(from) + 1);
    const decided = new Set(decisions.flatMap((it) => it.tiles));
    const next = later.find(isOpen) ?? later.find((tile) => !decided.has(tile));
    if (next) selection.moveTo(selection.tiles.indexOf(next));
    else selection.movePastEnd();
  }

  // The cursor goes back at once, since the next key may come before the station's reply.
  function undo() {
    const decision = decisions.pop();
    if (decision) selection.moveTo(selection.tiles.indexOf(decision.tiles[0]));
    saves.add(async () => decision?.isRefused || showLabels(await undoLabels()), { mayRepeat: false });
  }

  function recountSoon() {
    clearTimeout(countsTimer);
    if ($("#counts")) countsTimer = setTimeout(() => refresh("#counts").catch(complain), COUNTS_AFTER_MS);
  }

  function showLabels(labels) {
    for (const tile of selection.tiles) {
      const label = labels[tile.dataset.id];
      if (label) tile.dataset.person = label;
      else if (label === null) delete tile.dataset.person;
      tile.querySelector("b").textContent = inWords(labelNow(tile) || (tile.dataset.model ?? ""));
      tile.toggleAttribute("data-unsaved", unsaved.has(tile));
    }
    if (selection.cursor.dataset.id in labels) inspect(selection.cursor);
    if (!isBlind) return;
    const answered = selection.tiles.filter((tile) => tile.dataset.person).length;
    $("#answered").value = answeredBefore + answered;
    if (answered === selection.tiles.length && Object.keys(labels).length) toast("This page is answered. Press n to go on.");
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

  // Keys that are meant for the next page must not land on this one.
  function leaveFor(url) {
    selection.select([]);
    selection.movePastEnd();
    saves.whenSaved(() => location.assign(url));
  }

  const acts = {
    confirm: () => isBlind || decide((tile) => labelNow(tile) || tile.dataset.model),
    all: () => selection.select(selection.tiles.filter(isOpen)),
    undo,
  };
  for (const button of document.querySelectorAll(".tools [data-act], #several, #clear")) {
    button.addEventListener("click", () => {
      acts[button.dataset.act]?.();
      grid.focus({ preventScroll: true });
    });
  }
  onKeys({
    Enter: acts.confirm,
    a: acts.all,
    z: undo,
    m: () => decide(() => ""),
    n: () => $("#next")?.click(),
    l: () => $("#more")?.click(),
    ",": () => focus(-1),
    ".": () => focus(1),
  });
  slider.addEventListener("input", () => focus());
  $("#next")?.addEventListener("click", (event) => {
    event.preventDefault();
    leaveFor($("#next").href);
  });
  $("#more")?.addEventListener("click", () => leaveFor(`${$("#more").dataset.url}&like=${selection.cursor.dataset.id}`));
  grid.querySelectorAll(".crop").forEach(showCrop);
  focus();
  showLabels({});
  // A key must never act on a grain that is out of sight.
  selection.moveTo(0, { scroll: selection.cursor.querySelector(".crop").getBoundingClientRect().bottom > innerHeight });
}

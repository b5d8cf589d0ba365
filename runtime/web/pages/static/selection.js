// A cursor and a selection over a grid of tiles, by mouse, touch and keys.
import { onKeys } from "./shortcuts.js";

const $ = (selector) => document.querySelector(selector);

export class Selection {
  #chosen = new Set();
  #anchor = 0;
  #at = 0;
  #isPastEnd = false;
  #tapsSelect = false;

  constructor(grid, onCursor) {
    Object.assign(this, { grid, onCursor, tiles: [...grid.children] });
    grid.addEventListener("click", (event) => this.#click(event));
    addEventListener("scroll", () => grid.classList.add("in-use"), { once: true });
    $("#several").addEventListener("click", () => {
      this.#tapsSelect = !this.#tapsSelect;
      this.select(this.#tapsSelect ? this.#chosen : []);
    });
    $("#clear").addEventListener("click", () => this.select([]));
    const columns = () => getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const step = (by) => (event) => this.moveTo(this.#at + by(), { extend: event.shiftKey });
    onKeys({
      ArrowLeft: step(() => -1),
      ArrowRight: step(() => 1),
      ArrowUp: step(() => -columns()),
      ArrowDown: step(columns),
      " ": () => this.#toggle(this.cursor),
      Escape: () => this.select([]),
    });
  }

  get cursor() {
    return this.tiles[this.#at];
  }

  // What a key acts on.
  get targets() {
    if (this.#chosen.size) return this.tiles.filter((it) => this.#chosen.has(it));
    return this.#isPastEnd ? [] : [this.cursor];
  }

  select(tiles) {
    this.#chosen = new Set(tiles);
    for (const tile of this.tiles) tile.setAttribute("aria-selected", this.#chosen.has(tile));
    $("#several").setAttribute("aria-pressed", this.#tapsSelect);
    Object.assign($("#clear"), { hidden: !this.#chosen.size, textContent: `Clear ${this.#chosen.size} selected` });
  }

  // After the last tile a key has nothing to act on, until the cursor is moved again.
  movePastEnd() {
    this.#isPastEnd = true;
    this.cursor.classList.remove("cursor");
  }

  moveTo(index, { extend = false, scroll = true } = {}) {
    this.cursor.classList.remove("cursor");
    this.#isPastEnd = false;
    this.#at = Math.min(Math.max(index, 0), this.tiles.length - 1);
    this.cursor.classList.add("cursor");
    this.grid.setAttribute("aria-activedescendant", this.cursor.id);
    if (scroll) this.grid.classList.add("in-use");
    if (scroll) this.cursor.scrollIntoView({ block: "nearest" });
    const ends = [this.#anchor, this.#at];
    if (extend) this.select(this.tiles.slice(Math.min(...ends), Math.max(...ends) + 1));
    else this.#anchor = this.#at;
    this.onCursor(this.cursor);
  }

  #toggle(tile) {
    if (!this.#chosen.delete(tile)) this.#chosen.add(tile);
    this.select(this.#chosen);
  }

  #click(event) {
    const tile = event.target.closest("figure");
    if (!tile) return;
    if (event.ctrlKey || event.metaKey || this.#tapsSelect) this.#toggle(tile);
    else if (!event.shiftKey) this.select([]);
    this.moveTo(this.tiles.indexOf(tile), { extend: event.shiftKey });
  }
}

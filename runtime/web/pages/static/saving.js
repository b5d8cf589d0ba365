// Sends a page's decisions in the order they were made, and shows those that are not yet stored.
import { complain, post, toast } from "./requests.js";

const BROWSER_ID = "exine-browser";
const $ = (selector) => document.querySelector(selector);

// The station refused what was sent, so sending it again would not help.
const isFinal = ({ status }) => status >= 400 && status < 500 && ![401, 408].includes(status);

export function postDecision(url, fields = {}) {
  localStorage[BROWSER_ID] ??= crypto.getRandomValues(new Uint32Array(2)).join("-");
  return post(url, { ...fields, browser_id: localStorage[BROWSER_ID] });
}

// A decision that does not arrive holds up the later ones, until it is sent again or given up.
export class SaveQueue {
  #jobs = [];
  #isHalted = false;
  #leave;
  #onSaved;

  constructor(onSaved = () => {}) {
    this.#onSaved = onSaved;
    addEventListener("beforeunload", (event) => this.#jobs.length && event.preventDefault());
    $("#retry").addEventListener("click", () => this.#isHalted && this.#run());
    $("#discard").addEventListener("click", () => {
      this.#jobs = [];
      location.reload();
    });
  }

  // An undo must not be repeated: the first may have arrived although its reply did not.
  add(send, { mayRepeat = true, onRefused } = {}) {
    this.#jobs.push({ send, mayRepeat, onRefused });
    if (this.#jobs.length === 1) this.#run();
    else this.#show();
  }

  // Calls `leave` once all is stored, and never if something fails before that.
  whenSaved(leave) {
    if (this.#isHalted) toast("Some decisions are not saved. Try again first.", { isBad: true });
    else if (this.#jobs.length) this.#leave = leave;
    else leave();
  }

  async #run() {
    this.#isHalted = false;
    while (this.#jobs.length && !this.#isHalted) {
      this.#show();
      await this.#sendFirst();
    }
    this.#show();
    if (this.#isHalted) return;
    const next = this.#leave ?? this.#onSaved;
    this.#leave = undefined;
    next();
  }

  async #sendFirst() {
    const [job] = this.#jobs;
    try {
      await job.send();
    } catch (error) {
      complain(error);
      this.#leave = undefined;
      this.#isHalted = job.mayRepeat && !isFinal(error);
      if (this.#isHalted) return;
      job.onRefused?.();
    }
    this.#jobs.shift();
  }

  #show() {
    const count = this.#jobs.length;
    $("#unsaved").hidden = !this.#isHalted;
    $("#unsaved b").textContent = `${count} ${count === 1 ? "decision is" : "decisions are"} not saved.`;
  }
}

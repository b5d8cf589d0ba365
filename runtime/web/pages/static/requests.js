// Sends requests to the station, and shows its replies and errors.

const TOAST_MS = 4000;
let toastTimer;

export class Refusal extends Error {}

export async function post(url, fields = {}) {
  return answerOf(await postFile(url, new URLSearchParams(fields)));
}

export async function postFile(url, body) {
  return ask(url, { method: "POST", body });
}

// The station's response, unless that is a refusal.
export async function ask(url, options = {}) {
  const response = await fetch(url, { headers: { accept: "application/json" }, ...options }).catch(() => {
    throw new Refusal(`The station's computer does not answer${options.body ? ", so this may not have been saved" : ""}.`);
  });
  if (response.ok) return response;
  const answer = await answerOf(response);
  throw Object.assign(new Refusal(answer.detail), { reveal: answer.reveal, doubts: answer.doubts, addUrl: answer.add_url, status: response.status });
}

function answerOf(response) {
  return response.json().catch(() => ({ detail: `Error ${response.status}.` }));
}

export async function get(url) {
  const signal = AbortSignal.timeout(10_000);
  const response = await fetch(url, { headers: { accept: "application/json" }, signal });
  if (!response.ok) throw Object.assign(new Refusal((await response.json()).detail), { status: response.status });
  return response;
}

// Replaces one element by what the station would show in its place now, at this page or its `data-source`.
export async function refresh(selector) {
  const html = await (await get(document.querySelector(selector).dataset.source ?? location.href)).text();
  const fresh = new DOMParser().parseFromString(html, "text/html").querySelector(selector);
  document.querySelector(selector).replaceChildren(...fresh.childNodes);
}

export function toast(message, { isBad = false } = {}) {
  const element = document.querySelector("#toast");
  Object.assign(element, { textContent: message, hidden: false, className: isBad ? "bad" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), TOAST_MS * (isBad ? 3 : 1));
}

// The link opens another tab, so that what was typed or selected here stays.
export function offerToAdd(element, { addUrl }) {
  const link = { href: addUrl, target: "_blank", textContent: "Add it to the list" };
  if (addUrl) element.append(" ", Object.assign(document.createElement("a"), link));
}

export function complain(error) {
  toast(error.message, { isBad: true });
  offerToAdd(document.querySelector("#toast"), error);
}

// Waits for each round before the next, and rests while nobody looks.
export async function repeat(everyMs, work) {
  for (;;) {
    if (!document.hidden) await work();
    await new Promise((resolve) => setTimeout(resolve, everyMs));
  }
}

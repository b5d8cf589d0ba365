// Sends a form without leaving the page, so that a refusal loses nothing that was typed.
import { ask, offerToAdd, post, toast } from "./requests.js";

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  const isPosted = form.getAttribute("method") === "post";
  if (event.defaultPrevented || !(isPosted || form.matches(".fields[action]"))) return;
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const fields = new FormData(form);
  if (submitter?.name) fields.set(submitter.name, submitter.value);
  // Only this button waits: Stop must work while Start is on its way.
  if (submitter) submitter.disabled = true;
  form.querySelector(":scope > [role=alert]")?.remove();
  try {
    const next = await (isPosted ? store : choose)(form, fields);
    if (next) return location.assign(next);
  } catch (refusal) {
    showRefusal(form, refusal);
  }
  if (submitter) submitter.disabled = false;
});

// This and `choose` return the page to open next, if there is one.
async function store(form, fields) {
  const answer = await post(form.getAttribute("action"), fields);
  form.dispatchEvent(new Event("stored"));
  if (!answer.said) return answer.to ?? (form.dataset.then || location.href);
  toast(answer.said);
}

async function choose(form, fields) {
  const url = `${form.getAttribute("action")}?${new URLSearchParams(fields)}`;
  const response = await ask(url);
  const download = response.headers.get("content-disposition")?.match(/filename="(.*)"/)?.[1];
  if (!download) return response.redirected ? url : show(url, await response.text());
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(await response.blob()), download }).click();
}

// Opening the address instead would have the station work the report out a second time.
function show(url, html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  document.querySelector("main").replaceWith(fresh.querySelector("main"));
  document.querySelector("form.fields > button").focus({ preventScroll: true });
  history.pushState(null, "", url);
  addEventListener("popstate", () => location.reload(), { once: true });
}

// Each doubt has a tick of its own. Those that were ticked stay, since a later round may raise them again.
function showDoubts(form, notice, doubts) {
  const list = form.querySelector(".doubts") ?? Object.assign(document.createElement("div"), { className: "doubts" });
  for (const box of list.querySelectorAll("input:not(:checked)")) box.parentElement.remove();
  for (const [name, sentence] of Object.entries(doubts)) {
    if (form.elements[name]) continue;
    const label = Object.assign(document.createElement("label"), { className: "tick" });
    label.append(Object.assign(document.createElement("input"), { type: "checkbox", name }), sentence);
    list.append(label);
  }
  notice.textContent = "Nothing is stored yet. Change the form, or tick each of these to accept it.";
  notice.after(list);
  list.scrollIntoView({ block: "nearest" });
}

export function showRefusal(form, { message, reveal, doubts, addUrl }) {
  if (!form.matches(".fields, .stack")) return toast(message, { isBad: true });
  const notice = Object.assign(document.createElement("p"), { className: "notice bad" });
  notice.setAttribute("role", "alert");
  notice.textContent = message;
  offerToAdd(notice, { addUrl });
  form.insertBefore(notice, form.querySelector(":scope > :is(.objection, button, .buttons)"));
  form.querySelector(`[data-reveal="${reveal}"]`)?.removeAttribute("hidden");
  if (doubts) showDoubts(form, notice, doubts);
  notice.scrollIntoView({ block: "nearest" });
}

document.addEventListener("click", ({ target }) => target.matches("[data-print]") && print());

// Sends a form without leaving the page, so that a refusal loses nothing that was typed.
import { offerToAdd, post, toast } from "./requests.js";

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const fields = new FormData(form);
  if (submitter?.name) fields.set(submitter.name, submitter.value);
  // Only this button waits: Stop must work while Start is on its way.
  if (submitter) submitter.disabled = true;
  form.querySelector(":scope > [role=alert]")?.remove();
  try {
    const answer = await post(form.getAttribute("action"), fields);
    form.dispatchEvent(new Event("stored"));
    if (answer.said) toast(answer.said);
    else return location.assign(answer.to ?? (form.dataset.then || location.href));
  } catch (refusal) {
    showRefusal(form, refusal);
  }
  if (submitter) submitter.disabled = false;
});

export function showRefusal(form, { message, reveal, addUrl }) {
  if (!form.matches(".fields, .stack")) return toast(message, { isBad: true });
  const notice = Object.assign(document.createElement("p"), { className: "notice bad" });
  notice.setAttribute("role", "alert");
  notice.textContent = message;
  offerToAdd(notice, { addUrl });
  form.insertBefore(notice, form.querySelector(":scope > :is(.objection, button, .buttons)"));
  form.querySelector(`[data-reveal="${reveal}"]`)?.removeAttribute("hidden");
  notice.scrollIntoView({ block: "nearest" });
}

document.querySelector("[data-print]")?.addEventListener("click", () => print());

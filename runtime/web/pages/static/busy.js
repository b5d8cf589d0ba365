// Follows the background job of the #busy panel, and shows its result once it is there.
import { complain, get, repeat } from "./requests.js";

export const busy = document.querySelector("#busy");

async function follow() {
  const status = await (await get(busy.dataset.status)).json();
  if (!status.is_busy) return new Promise(() => location.reload());
  busy.querySelector("b").textContent = status.text;
  Object.assign(busy.querySelector("progress"), { max: status.total || 1, value: status.done });
}

if (busy) repeat(700, () => follow().catch(complain));

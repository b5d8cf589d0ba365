// Follows the teaching, and shows its result once it is there. The counts follow reviews made elsewhere.
import { complain, get, refresh, repeat } from "./requests.js";

const RECOUNT_MS = 3000;
const busy = document.querySelector("#busy");

async function follow() {
  const status = await (await get("/teach/status")).json();
  if (!status.is_busy) return new Promise(() => location.reload());
  busy.querySelector("b").textContent = status.text;
  Object.assign(busy.querySelector("progress"), { max: status.total || 1, value: status.done });
}

if (busy) repeat(700, () => follow().catch(complain));
else setTimeout(() => repeat(RECOUNT_MS, () => refresh("#reviews").catch(complain)), RECOUNT_MS);

// While nothing is being taught, the counts follow reviews made elsewhere.
import { busy } from "./busy.js";
import { complain, refresh, repeat } from "./requests.js";

const RECOUNT_MS = 3000;

if (!busy) setTimeout(() => repeat(RECOUNT_MS, () => refresh("#reviews").catch(complain)), RECOUNT_MS);

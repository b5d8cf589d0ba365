// Keeps the list of slides current, at a station that has no microscope.
import { complain, refresh, repeat } from "./requests.js";

const EVERY_MS = 3000;
setTimeout(() => repeat(EVERY_MS, () => refresh("#holder").catch(complain)), EVERY_MS);

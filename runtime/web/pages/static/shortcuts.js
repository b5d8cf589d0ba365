// Calls `actions[key]` for a key, unless the person is typing or it belongs to the focused control.
const TYPING = "input:not([type=range]), select, textarea";
const PRESSING = "a, button, summary";
// A held key would decide about grains that nobody saw.
const MAY_REPEAT = /^(Arrow|,|\.)/;

export function onKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || target.matches(TYPING)) return;
    if ((key === "Enter" || key === " ") && target.matches(PRESSING)) return;
    if (key.startsWith("Arrow") && target.matches("input")) return;
    const action = actions[key] ?? actions[key.toLowerCase()] ?? actions[event.code];
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || MAY_REPEAT.test(key)) action(event);
  });
}

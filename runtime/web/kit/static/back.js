// A browser may keep a whole page in memory for its Back button, even one marked no-store.
// That page has old figures, and after a logout it is private.
addEventListener("pagehide", (event) => (document.body.hidden = event.persisted));
addEventListener("pageshow", (event) => event.persisted && location.reload());

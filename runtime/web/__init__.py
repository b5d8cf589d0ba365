"""The browser's side: the station's `pages`, their `teaching` jobs, and the shared `kit`."""

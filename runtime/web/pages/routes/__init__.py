"""One module for each page, with the forms on it."""

"""Files from slide scanners and other microscopes, and where the tape lies in them."""

"""Reads what slide scanners and other microscopes write, for pollen and glomeruli alike."""

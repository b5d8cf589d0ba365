"""A whole station on the virtual microscope, scored against what was planted."""

"""What concentrations are computed from, counts by eye and imports too, and their cache."""

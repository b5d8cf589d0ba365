"""Sets a station up: `exine init`, `exine calibrate` and `exine check`."""

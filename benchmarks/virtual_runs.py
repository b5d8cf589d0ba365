"""Scans on the reference instrument, for the benchmarks that count or time them."""

import math
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import linear_regression

from exine.core.errors import StoppedError
from exine.runtime.pollen.model import load_model
from exine.runtime.station.config import StationConfig
from exine.runtime.station.demo.station import demo_config, run_demo

ACCELERATION_MM_S2, SETTLE_S, PLANES = 100, 0.06, 21
LEAST = "Its frames and the least motion"


def least_field_s(config):
    pitch_mm = config.camera.optics.window_mm[0] - config.scan.overlap_um / 1000
    move_s = 2 * math.sqrt(pitch_mm / ACCELERATION_MM_S2)
    return move_s + SETTLE_S + PLANES / config.camera.frames_per_s


def config_of(seed=1, *, fast_forward=True, slide=(), camera=(), **scan):
    values = demo_config(seed).model_dump()
    values["camera"].update(camera)
    values["virtual"]["camera"].update(camera)
    values["scan"] |= scan
    values["virtual"]["fast_forward"] = fast_forward
    values["virtual"]["slide"].update(slide)
    return StationConfig.model_validate(values)


def field_times_s(config, fields=None):
    """When each of the first fields, or of all, was stored, from the end of homing."""
    times_s = []

    def note(done, total):
        times_s.append(time.perf_counter())
        if fields and done >= fields:
            raise StoppedError

    with tempfile.TemporaryDirectory() as folder, suppress(StoppedError):
        run_demo(Path(folder), config, load_model(), on_progress=note)
    return [at_s - times_s[0] for at_s in times_s[1:]]


def steady_field_s(config, fields):
    """The time for a field once the scan is under way. Fields are stored in bursts, hence a fit."""
    times_s = field_times_s(config, fields)[fields // 5 :]
    return linear_regression(range(len(times_s)), times_s).slope

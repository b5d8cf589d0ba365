"""Scans on the reference instrument, for the benchmarks that count or time them."""

import math
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from exine.core.errors import StoppedError
from exine.runtime.pollen.model import load_model
from exine.runtime.station.config import StationConfig
from exine.runtime.station.demo.station import demo_config, run_demo

PITCH_MM, ACCELERATION_MM_S2, SETTLE_S, FRAMES_S = 0.24, 100, 0.06, 21 / 60
LEAST_FIELD_S = 2 * math.sqrt(PITCH_MM / ACCELERATION_MM_S2) + SETTLE_S + FRAMES_S
LEAST = "Its frames and the least motion"


def config_of(seed=1, *, fast_forward=True, slide=(), **scan):
    values = demo_config(seed).model_dump()
    values["scan"] |= scan
    values["virtual"]["fast_forward"] = fast_forward
    values["virtual"]["slide"].update(slide)
    return StationConfig.model_validate(values)


def field_times_s(config, fields=None):
    """When each of the first fields, or of all, was stored, from the end of homing."""
    times_s = []

    def note(done, total):
        times_s.append(time.perf_counter())
        if done == fields:
            raise StoppedError

    with tempfile.TemporaryDirectory() as folder, suppress(StoppedError):
        run_demo(Path(folder), config, load_model(), on_progress=note)
    return [at_s - times_s[0] for at_s in times_s[1:]]

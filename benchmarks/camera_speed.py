"""A camera of 2592 x 1944 pixels at 0.25 um/px and 30 frames a second, with everything on one core.
The virtual microscope scans most of one sweep in real time, through the GRBL driver, and the same
core draws its frames. The drawn tape has 155 grains, spores and bubbles to a mm2. The way to the
slide and the first focus search are left out. The second row is the processor time for the real
dirty stack of [analysis](#analysis), repeated to fill the picture, with the flat-field correction.
"""

import os
import time

import numpy as np

from exine.calibration.flat_field import GLASS_LEVEL, FlatField
from exine.firmware_bridge.virtual.camera import CameraBuild
from exine.runtime.store.database import Store
from measuring import interleaved_s, limit_row
from simulated_stacks import dirty_stack
from stored_fields import FieldReader
from virtual_runs import LEAST, config_of, least_field_s, steady_field_s

CAMERA = {"width_px": 2592, "height_px": 1944, "frames_per_s": 30}
DIRTY = {"grains_per_mm2": 20, "spores_per_mm2": 110, "bubbles_per_mm2": 25}


def rows(bench, fields=75):
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    config = config_of(fast_forward=False, camera=CAMERA, slide=DIRTY)
    limit = LEAST, least_field_s(config)
    yield limit_row("Scan a dirty field of 5 megapixels", steady_field_s(config, fields), *limit)

    build = CameraBuild(**CAMERA)
    planes = dirty_stack(bench.data, build)
    with Store(bench.scratch) as store:
        reader = FieldReader(store, build, FlatField(np.full_like(planes[0], GLASS_LEVEL)))
        found = len(reader.read(planes).candidates)
        [seconds] = interleaved_s(lambda: reader.read(planes), rounds=5, clock=time.process_time)
    yield limit_row(f"Read and store a real one, {found} candidates", seconds, *limit)

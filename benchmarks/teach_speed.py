"""`exine model teach` learns from folders of JPEG crops, which are the 600 real crops of tape in
turn, each with noise of its own. A model holds at most 2,400,
so the rest of a larger set is listed and never read.
"""

from itertools import cycle, islice

import numpy as np
from PIL import Image

from exine.runtime.pollen.labelled_crops import folder_crops
from measuring import growth_row, run_exine

UM_PER_PX = 0.45


def teaching_cost(bench, count):
    random, folder = np.random.default_rng(0), bench.scratch / str(count)
    taught = folder_crops(bench.data / "pollen/tape-crops/learn", UM_PER_PX)
    crops = [(taught[at].label, taught[at].read()[0]) for at in random.permutation(len(taught))]
    for number, (label, crop) in enumerate(islice(cycle(crops), count)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        noisy = crop.clip(max=247) + random.integers(0, 8, crop.shape, np.uint8)
        Image.fromarray(noisy).save(folder / label / f"{number}.jpg", quality=90)
    model = bench.scratch / f"model of {count}"
    return run_exine("model", "teach", folder, "--um-per-px", UM_PER_PX, "--out", model)


def rows(bench, few=500, many=50_000):
    small, large = teaching_cost(bench, few), teaching_cost(bench, many)
    yield growth_row(f"Teach from {many:,} crops", large, f"{few:,} crops", small)

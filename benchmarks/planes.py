"""Recall and time against the number of planes: python benchmarks/planes.py DATA"""

import sys
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from exine import GrainCounter
from exine.core.boxes import iou, pair_best_first
from exine.runtime.pollen.reading import read_stack
from simulated_stacks import CAMERA, PHOTO_UM_PER_PX, cut_grains, render

PLANES = (1, 3, 5, 7, 11, 21)
METHODS = ("fused", "every-plane")
HEIGHTS_UM = np.arange(-20, 21, 2)
SITES_UM = list(product((45, 122, 198, 275), (45, 128, 211)))
BIRCH_UM_PER_PX = 0.25


def spread(count):
    """Evenly over the stack's depth, each in the middle of its share."""
    return ((np.arange(count) + 0.5) * len(HEIGHTS_UM) / count).astype(int)


def at_different_depths(grains, rng):
    for first in range(0, len(grains), len(SITES_UM)):
        sites = zip(grains[first:], SITES_UM, strict=False)
        yield [(pixels, x, y, rng.uniform(-20, 20)) for pixels, (x, y) in sites]


def one_above_another(grains, rng):
    """Pairs 20 um apart in depth, with centres 0.3 to 0.7 of the larger one's width apart."""
    for first in range(0, len(grains) - 1, 2 * len(SITES_UM)):
        placed, pairs = [], zip(grains[first::2], grains[first + 1 :: 2], SITES_UM, strict=False)
        for low, high, (x, y) in pairs:
            apart_um = max(len(low), len(high)) * PHOTO_UM_PER_PX * rng.uniform(0.3, 0.7)
            turn, z = rng.uniform(0, 2 * np.pi), rng.uniform(-20, 0)
            placed += [(low, x, y, z)]
            placed += [(high, x + apart_um * np.cos(turn), y + apart_um * np.sin(turn), z + 20)]
        yield placed


def measure(scenes):
    counters = {method: GrainCounter(CAMERA.um_per_px, method=method) for method in METHODS}
    rows = defaultdict(list)
    for placed in scenes:
        planes, truth = render(placed, HEIGHTS_UM)
        for count, method in product(PLANES, METHODS):
            chosen, began_s = [planes[index] for index in spread(count)], time.process_time()
            grains = counters[method].count_field(chosen).grains
            boxes = np.array([grain.box for grain in grains]).reshape(-1, 4)
            spent_s = time.process_time() - began_s
            pairs = pair_best_first(iou(boxes, truth), 0.5)
            rows[count, method].append((len(pairs), len(truth), len(boxes), spent_s))
    return rows


def print_simulated(title, rows):
    grains = sum(row[1] for row in rows[1, "fused"])
    print(f"\n{title}: {grains} real grains, simulated depth and defocus\n")
    print("| Planes |", *(f"{m}: recall | precision | ms |" for m in METHODS))
    print("|---" * 7 + "|")
    for count in PLANES:
        cells = []
        for method in METHODS:
            found, true, reported, spent_s = np.mean(rows[count, method], axis=0)
            cells.append(f"{found / true:.3f} | {found / reported:.3f} | {spent_s * 1000:.0f} |")
        print(f"| {count} |", *cells)


def print_real(folder, rng):
    stacks = [read_stack(path) for path in sorted(folder.glob("*.tif"))]
    print(f"\nReal stacks: {len(stacks)} birch grains in debris, planes drawn at random from 13\n")
    print("| Planes |", *(f"{method}: grain found |" for method in METHODS), "\n|---|---|---|")
    counters = [GrainCounter(BIRCH_UM_PER_PX, method=method) for method in METHODS]
    for count in (*PLANES[:-1], 13):
        subsets = [[each[i] for i in rng.permutation(len(each))[:count]] for each in stacks]
        found = [sum(is_found(counter, planes) for planes in subsets) for counter in counters]
        print(f"| {count} |", *(f"{each} |" for each in found))


def is_found(counter, planes):
    y, x = np.array(planes[0].shape[:2]) / 2
    boxes = (grain.box for grain in counter.count_field(planes).grains)
    return any(x0 < x < x1 and y0 < y < y1 for x0, y0, x1, y1 in boxes)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    data, rng = Path(sys.argv[1]), np.random.default_rng(0)
    grains = cut_grains(data / "pollen/fields/test")
    grains = [grains[index] for index in rng.permutation(len(grains))]
    print_simulated("At different depths", measure(at_different_depths(grains, rng)))
    print_simulated("One above another", measure(one_above_another(grains, rng)))
    print_real(data / "pollen/stacks/birch-grains", rng)

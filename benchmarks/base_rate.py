"""Teaching where debris is 20 times as common as pollen: python benchmarks/base_rate.py DATA

The grains are tape crops. The debris is the tape's, and every candidate in the pictures without
pollen and in the fossil stacks. Teaching and scoring share no picture. All held-out crops are
scored, and the debris is then weighted to 20 pieces a grain.
"""

import sys
from pathlib import Path

import numpy as np

from accuracy import row, share_of, taught_names
from exine.core.boxes import box_centres, box_sizes
from exine.core.labels import NOT_POLLEN
from exine.runtime.pollen.boundary import DEBRIS_PER_GRAIN
from exine.runtime.pollen.labelled_crops import LabelledCrop, crops_in, folder_crops
from exine.runtime.pollen.model import PollenModel
from exine.runtime.pollen.preprocessing import whitened
from exine.runtime.pollen.reading import read_picture, read_stack

LAMP = np.array([0.95, 0.9, 0.8])
REJECTS = 400


def under_the_lamp(label, picture, um_per_px):
    """Gives every source one background colour, so that the colour tells nothing."""
    crop = (whitened(picture) * LAMP).astype(np.uint8)
    return LabelledCrop(label, lambda: (crop, um_per_px))


def candidates_in(picture, um_per_px, model):
    boxes = model.detect(picture, um_per_px).boxes
    for centre, side in zip(box_centres(boxes), box_sizes(boxes).max(axis=1), strict=True):
        half = min(side, *centre, *(picture.shape[1::-1] - centre))
        if half >= side / 2:  # A scan takes what the edge cuts from the next field.
            left, top, right, bottom = np.rint([*(centre - half), *(centre + half)]).astype(int)
            yield under_the_lamp(NOT_POLLEN, picture[top:bottom, left:right], um_per_px)


def material(model, tape_folder, no_pollen_folder, fossil_planes):
    """The crops, which of them are pollen, and which the untaught model accepts."""
    crops = [under_the_lamp(each.label, *each.read()) for each in folder_crops(tape_folder, 0.45)]
    for path in crops_in([no_pollen_folder]):
        crops += candidates_in(read_picture(path), 0.5, model)
    for plane in fossil_planes:
        crops += candidates_in(plane, 0.25, model)
    is_pollen = np.array([each.label != NOT_POLLEN for each in crops])
    is_accepted = np.array([model.name(*each.read()).label != NOT_POLLEN for each in crops])
    return crops, is_pollen, is_accepted


def scores(is_pollen, is_accepted):
    recall, false_share = is_accepted[is_pollen].mean(), is_accepted[~is_pollen].mean()
    f1 = 2 * recall / (1 + recall + DEBRIS_PER_GRAIN * false_share)
    return f"{share_of(is_accepted[is_pollen])} | {share_of(is_accepted[~is_pollen])} | {f1:.3f}"


def main(data):
    model, stacks = PollenModel(device="cpu"), data / "pollen/stacks"
    planes = [read_stack(path)[2] for path in sorted(stacks.glob("fossil-5-*"))]
    crops, is_pollen, is_accepted = material(
        model, data / "pollen/tape-crops/learn", data / "no-pollen/train", planes
    )
    planes = [read_picture(stacks / "fossil-9-planes/4z.jpg")]
    tests, truth, untaught = material(
        model, data / "pollen/tape-crops/test", data / "no-pollen/test", planes
    )
    rejected = np.flatnonzero(~is_accepted)
    rejects = [crops[i] for i in np.random.default_rng(0).permutation(rejected)[:REJECTS]]
    ways = {
        "Pollen only, from a folder": (is_pollen, []),
        "Pollen and the false grains, from a folder": (is_pollen | is_accepted, []),
        "A reference slide: accepted pollen, with rejects": (is_pollen & is_accepted, rejects),
        "A review of all that was accepted, with rejects": (is_accepted, rejects),
    }
    print(f"{truth.sum()} grains and {(~truth).sum()} pieces of debris are held out.\n")
    print("| Taught | Pollen accepted | Debris accepted | F1 |\n|---|---|---|---|")
    row("Nothing", scores(truth, untaught))
    for way, (chosen, presumed_debris) in ways.items():
        labelled = [crops[index] for index in np.flatnonzero(chosen)]
        names = taught_names(model, labelled, tests, presumed_debris)
        row(way, scores(truth, names != NOT_POLLEN))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

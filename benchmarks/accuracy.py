"""The model's accuracy on the test sets: python benchmarks/accuracy.py DATA [MODEL]"""

import sys
import tempfile
from itertools import compress
from pathlib import Path

import numpy as np

from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.export.datasets import read_fields
from exine.export.evaluation import evaluate, pollen_in
from exine.export.synthesis.compound_taxa import compound_kind
from exine.runtime.pollen.counter import GrainCounter
from exine.runtime.pollen.labelled_crops import crops_in, folder_crops
from exine.runtime.pollen.model import PollenModel
from exine.runtime.pollen.reading import read_picture, read_stack
from exine.runtime.pollen.scoring import rate, share
from exine.runtime.pollen.teaching import teach

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.specimens import carpet, on_glass

# 10 l/min deposits an hour on 2 mm x 14 mm of tape.
MM2_PER_M3 = 28 / 0.6


def row(test, result):
    print(f"| {test} | {result} |", flush=True)


def interval(estimate):
    return f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"


def share_of(flags):
    return interval(share(int(np.sum(flags)), len(flags)))


def first_of_each(labelled, count):
    labels = [each.label for each in labelled]
    return np.array([labels[:index].count(label) < count for index, label in enumerate(labels)])


def taught_names(model, labelled, tests, presumed_debris=()):
    with tempfile.TemporaryDirectory() as folder:
        teach(model, list(labelled), Path(folder, "model"), presumed_debris)
        taught = PollenModel(Path(folder, "model"), device="cpu")
        return np.array([taught.name(*each.read()).label for each in tests])


def fields(model, data):
    scores = evaluate(model, read_fields(data / "pollen/fields/test", 0.21)).all_grains
    row("Fields: found, missed, false", f"{scores.found}, {scores.missed}, {scores.false}")
    row("Fields: recall", interval(scores.recall))
    row("Fields: precision", interval(scores.precision))
    row("Fields: F1, mean IoU", f"{scores.f1:.3f}, {scores.mean_iou:.3f}")


def no_pollen(model, data):
    count, area_mm2, paths = 0, 0.0, crops_in([data / "no-pollen/test"])
    for picture in map(read_picture, paths):
        count += len(pollen_in(picture, 0.5, model).boxes)
        area_mm2 += picture.shape[0] * picture.shape[1] * 0.0005**2
    per_m3 = rate(count, area_mm2 / MM2_PER_M3)
    row(f"No pollen: false grains in {len(paths)} pictures, {area_mm2:.1f} mm2", count)
    row("The same in grains/m3", f"{per_m3.value:.0f} ({per_m3.low:.0f} to {per_m3.high:.0f})")


def counted_once(test, pictures, um_per_px, model):
    counts = np.array([len(pollen_in(picture, um_per_px, model).boxes) for picture in pictures])
    tally = f"{(counts == 1).sum()} of {len(counts)}; {(counts == 0).sum()} missed"
    row(f"{test}: counted once", tally)


def every_kind(model, data):
    for kind in ("simple", "compound"):
        pictures = map(read_picture, crops_in([data / "pollen/single-grains" / kind]))
        counted_once(f"Single grains, {kind}", pictures, 0.25, model)
    paths = crops_in([data / "pollen/grains-europe"])
    crops = [read_picture(path) for path in paths]
    counted_once("European training crops on plain glass", map(on_glass, crops), 0.24, model)
    simple = [crop for crop, path in zip(crops, paths, strict=True) if not compound_kind(path.stem)]
    counter = GrainCounter(0.24, device="cpu", model=model.bundle.folder)
    for overlap in (0.15, 0.3, 0.45):
        rng = np.random.default_rng(1)
        found = [counter.count_field([carpet(simple, overlap, rng)[0]]) for _ in range(10)]
        grains, flagged = sum(len(it.grains) for it in found), sum(it.is_crowded for it in found)
        row(f"Carpets of those, {overlap:.0%} overlap", f"{grains} of 640; {flagged} of 10 crowded")
    counter = GrainCounter(0.25, device="cpu", model=model.bundle.folder)
    stacks = map(read_stack, sorted((data / "pollen/stacks/birch-grains").glob("*.tif")))
    counts = np.array([len(counter.count(planes)) for planes in stacks])
    row("Acetolysed birch grains: stacks with a grain", f"{(counts > 0).sum()} of {len(counts)}")


def tape(model, data):
    tests = folder_crops(data / "pollen/tape-crops/test", 0.45)
    truth = np.array([each.label for each in tests])
    accepted = np.array([model.name(*each.read()).label != NOT_POLLEN for each in tests])
    row("Tape, untaught: pollen accepted", share_of(accepted[truth != NOT_POLLEN]))
    row("Tape, untaught: debris accepted", share_of(accepted[truth == NOT_POLLEN]))
    labelled = folder_crops(data / "pollen/tape-crops/learn", 0.45)
    for count in (50, 200):
        names = taught_names(model, compress(labelled, first_of_each(labelled, count)), tests)
        row(f"Tape, taught {count} a class: accuracy", share_of(names == truth))
    more = folder_crops(data / "pollen/tape-crops/learn-more", 0.45)
    names = taught_names(model, labelled + more, tests)
    row(f"Tape, taught all {len(labelled + more)}: accuracy", share_of(names == truth))
    names = taught_names(model, [each for each in labelled if each.label != NOT_POLLEN], tests)
    is_false = names[truth == NOT_POLLEN] != NOT_POLLEN
    row("Tape, taught pollen only: debris accepted", share_of(is_false))


def unseen_taxa(model, data):
    labelled = folder_crops(data / "pollen/grains-brazil/unseen-taxa", 0.25)
    labels, is_taught = np.array([each.label for each in labelled]), first_of_each(labelled, 10)

    def names(taught, asked):
        return taught_names(model, compress(labelled, taught), compress(labelled, asked))

    accepted = [model.name(*each.read()).label != NOT_POLLEN for each in labelled]
    row("Unseen taxa, untaught: pollen accepted", share_of(accepted))
    named, truth = names(is_taught, ~is_taught), labels[~is_taught]
    row("Unseen taxa, taught 10 each: accuracy", share_of(named == truth))
    row("The same: `unidentified`", share_of(named == UNIDENTIFIED))
    row("The same: another taxon's name", share_of((named != truth) & np.isin(named, truth)))
    masks = [labels == label for label in np.unique(labels)]
    left_out = np.concatenate([names(is_taught & ~mask, mask) for mask in masks])
    row("One taxon left out: `unidentified`", share_of(left_out == UNIDENTIFIED))


if __name__ == "__main__":
    bundle = PollenModel(Path(sys.argv[2]) if len(sys.argv) > 2 else None, device="cpu")
    print("| Test | Result (95 % interval) |\n|---|---|")
    for measure in (fields, no_pollen, every_kind, tape, unseen_taxa):
        measure(bundle, Path(sys.argv[1]))

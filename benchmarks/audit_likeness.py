"""What likeness groups add to an untaught audit: python benchmarks/audit_likeness.py DATA [RUNS]

The weeks are those of benchmarks/audit.py, but each accepted candidate has a real crop's embedding.
The number of groups was chosen on `train` and `learn-more`, which are not used here.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from audit import DIRTY_HEADINGS, print_table
from exine.runtime.pollen.detector import open_detector
from exine.runtime.pollen.labelled_crops import folder_crops
from exine.runtime.pollen.likeness import likeness_features
from exine.runtime.pollen.model import PollenModel
from naming import described
from support.audit_weeks import Dirty, dirty_scores


def features_by_label(crops):
    model, found = PollenModel(device="cpu"), defaultdict(list)
    detector = open_detector(model.bundle, model.settings.detector, 1, "cpu")
    for crop in crops:
        found[crop.label].append(described(model, detector, crop))
    return {
        label: likeness_features(*map(np.array, zip(*found[label], strict=True)))
        for label in sorted(found)
    }


def main():
    pollen, runs = Path(sys.argv[1]) / "pollen", int(sys.argv[2]) if sys.argv[2:] else 100
    tape = features_by_label(folder_crops(pollen / "tape-crops/test", 0.45))
    debris = tape.pop("not-pollen")
    crops = folder_crops(pollen / "grains-brazil/unseen-taxa", 0.25)
    six = sorted({crop.label for crop in crops})[:6]
    brazil = list(features_by_label([crop for crop in crops if crop.label in six]).values())
    cases = {
        "No groups": Dirty(),
        "Tape: three taxa look like alder, three like hazel": Dirty(
            looks=(debris, *[*tape.values()] * 3)
        ),
        "Six Brazilian taxa, and debris that looks like any": Dirty(
            looks=(np.vstack(brazil), *brazil)
        ),
    }
    print_table(DIRTY_HEADINGS, cases, dirty_scores, runs)


if __name__ == "__main__":
    main()

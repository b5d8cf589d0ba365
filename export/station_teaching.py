"""Teaches from a station's reviews and reference slides by command, and judges the result."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from exine.core.errors import InputError
from exine.export.station_data import presumed_debris, reference_labels, reviewed_crops
from exine.runtime.inference.bundle import copy_bundle, read_bundle
from exine.runtime.pollen.labelled_crops import LabelledCrop
from exine.runtime.pollen.model import PollenModel, model_in_use
from exine.runtime.pollen.settings import TASK
from exine.runtime.pollen.teaching import LabelReport, check_out_folder, teach
from exine.runtime.store.database import Store
from exine.runtime.store.scans.pictures import sharpest_crop
from exine.runtime.web.teaching import trial
from exine.runtime.web.teaching.trial import Review
from exine.runtime.web.teaching.verdict import Verdict, judge
from exine.runtime.web.teaching.verdict_card import in_words, is_refused, write_verdict


def teach_and_judge(
    store: Store,
    base: PollenModel,
    other_crops: Sequence[LabelledCrop],
    out: Path,
    *,
    references: Sequence[tuple[str, str]],
    reviewed: bool,
) -> tuple[list[LabelReport], Verdict]:
    """Judges a draft that lacks the held-out grains, and then teaches `out` from all of them."""
    check_out_folder(out)
    labels = {
        grain_id: label
        for slide, taxon in references
        for grain_id, label in reference_labels(store, slide, taxon).items()
    }
    reviews = {each.grain_id: each.label for each in reversed(trial.usable_reviews(store))}
    unreviewed = [Review(*each) for each in labels.items() if each[0] not in reviews]
    if reviewed:
        reviewed_crops(store)  # It explains a station without reviews.
        labels |= reviews
    crops = {
        grain_id: LabelledCrop(label, partial(sharpest_crop, store, grain_id))
        for grain_id, label in labels.items()
    }
    held_out = set(filter(trial.is_held_out, crops))
    learnt = [*other_crops, *(crop for key, crop in crops.items() if key not in held_out)]
    debris, verdict = presumed_debris(store), judge([], [], [])
    if learnt:
        with tempfile.TemporaryDirectory() as scratch:
            teach(base, learnt, Path(scratch), presumed_debris=debris)
            verdict = trial.run_trial(
                store,
                PollenModel(model_in_use(store.data_dir), device="cpu"),
                PollenModel(Path(scratch), device="cpu"),
                lambda *_: None,
                base_identity=base.identity,
                references=unreviewed,
            ).verdict
    spent = held_out | trial.spent_grains(store.data_dir, base.identity)
    installed = model_in_use(store.data_dir)
    if is_refused(verdict) and installed and installed.resolve() == out.resolve():
        raise InputError(
            f"The model in use stays as it is, because of the verdict.\n{in_words(verdict)}\n",
            command_hint="Name another folder with --out.",
        )
    # The model and its verdict arrive together, so that a kill cannot leave it unjudged.
    with tempfile.TemporaryDirectory() as scratch:
        reports = teach(base, [*other_crops, *crops.values()], Path(scratch), debris)
        write_verdict(Path(scratch), verdict)
        taught = read_bundle(Path(scratch), TASK)
        trial.record_spent_grains(store.data_dir, taught.identity, spent)
        copy_bundle(taught, out)
    return reports, verdict

"""Refits the head from the reviews, and compares it with the model in use."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN
from exine.runtime.pollen.labelled_crops import LabelledCrop
from exine.runtime.pollen.model import PollenModel
from exine.runtime.pollen.teaching import MOST_EXAMPLES, teach
from exine.runtime.store.database import Store
from exine.runtime.store.journal import Signature
from exine.runtime.store.review import teachings
from exine.runtime.store.scans.pictures import sharpest_crop
from exine.runtime.web.teaching import models
from exine.runtime.web.teaching.models import OnProgress

HELD_OUT_ONE_IN = 5
MIN_TRAINING_GRAINS, MIN_HELD_OUT = 8, 2
MAX_HELD_OUT = 600


class Review(NamedTuple):
    grain_id: int
    label: str


def is_held_out(grain_id: int) -> bool:
    """Whether a grain is for testing. It never changes, so no earlier model has learnt from it."""
    return hashlib.sha256(b"%d" % grain_id).digest()[0] % HELD_OUT_ONE_IN == 0


def refit(store: Store, by: Signature, on_progress: OnProgress) -> str:
    """Fits a draft model to the reviews, and stores its comparison. No figure changes.

    It always starts from the model that no review has touched, so a review that was corrected or
    undone is forgotten.
    """
    learnt, held_out = _split(store)
    former = models.identity_in_use(store.data_dir)
    bases = {each.identity: each.base_identity for each in teachings.list_teachings(store)}
    base = bases.get(former, former) if former else None
    read_so_far = iter(range(len(learnt)))

    def read(grain_id: int) -> tuple[Picture, float]:
        on_progress("Learning", next(read_so_far), min(len(learnt), MOST_EXAMPLES))
        return sharpest_crop(store, grain_id)

    crops = [LabelledCrop(each.label, partial(read, each.grain_id)) for each in learnt]
    draft = models.draft_folder(store.data_dir)
    reports = teach(models.open_model(store.data_dir, base), crops, draft)
    old, new = models.open_model(store.data_dir, former), PollenModel(draft, device="cpu")
    if new.identity == old.identity:
        return "The model in use has learnt all that these reviews can teach."
    answers = []
    for done, review in enumerate(held_out):
        on_progress("Comparing", done, len(held_out))
        crop = sharpest_crop(store, review.grain_id)
        answers.append((review.label, old.name(*crop).label, new.name(*crop).label))
    teachings.add_teaching(
        store,
        by,
        identity=new.identity,
        base_identity=base,
        former_identity=former,
        comparison=_comparison({report.label: report.used for report in reports}, answers),
    )
    return "The new model is ready. Nothing changes until you apply it."


def _split(store: Store) -> tuple[list[Review], list[Review]]:
    is_kept = cache(lambda path: (store.data_dir / path).exists())
    usable = [
        Review(row.id, row.person_label) for row in teachings.reviews(store) if is_kept(row.path)
    ]
    held_out = [each for each in usable if is_held_out(each.grain_id)]
    learnt = [each for each in usable if not is_held_out(each.grain_id)]
    if len(learnt) < MIN_TRAINING_GRAINS or len(held_out) < MIN_HELD_OUT:
        raise InputError(
            f"{len(usable)} reviewed grains with pictures are too few to learn from and to test "
            "on. Review about 30 of each taxon, and as many that are not pollen."
        )
    return learnt, held_out[:MAX_HELD_OUT]


def _comparison(learnt: dict[str, int], answers: Sequence[tuple[str, str, str]]) -> dict[str, Any]:
    """Scores both models. An answer holds the person's label, the old model's and the new's."""
    tested = Counter(answer[0] for answer in answers)
    sides = {}
    for column, side in ((1, "old"), (2, "new")):
        pairs = [(answer[0], answer[column]) for answer in answers]
        sides[side] = {
            "right": Counter(truth for truth, predicted in pairs if truth == predicted),
            "false_grains": sum(truth == NOT_POLLEN != predicted for truth, predicted in pairs),
            "lost_grains": sum(predicted == NOT_POLLEN != truth for truth, predicted in pairs),
        }
    return {"learnt": learnt, "tested": tested, **sides}

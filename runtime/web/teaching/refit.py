"""Refits the head from the reviews, and compares it with the model in use."""

from collections.abc import Mapping
from functools import partial
from itertools import count

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.pollen.labelled_crops import LabelledCrop
from exine.runtime.pollen.model import PollenModel
from exine.runtime.pollen.teaching import MOST_EXAMPLES, teach
from exine.runtime.store.database import Store
from exine.runtime.store.journal import Signature
from exine.runtime.store.review import teachings
from exine.runtime.store.scans.pictures import sharpest_crop
from exine.runtime.web.teaching import models
from exine.runtime.web.teaching.models import OnProgress
from exine.runtime.web.teaching.trial import Review, is_held_out, run_trial, usable_reviews
from exine.runtime.web.teaching.verdict_card import write_verdict

MIN_TRAINING_GRAINS, MIN_HELD_OUT = 8, 2
ENOUGH_PER_LABEL = 30


def refit(store: Store, by: Signature, on_progress: OnProgress) -> str:
    """Fits a draft model to the reviews, and stores its comparison. No figure changes.

    It always starts from the model that no review has touched, so a review that was corrected or
    undone is forgotten.
    """
    learnt = _reviews_to_learn(store)
    former = models.identity_in_use(store.data_dir)
    bases = {each.identity: each.base_identity for each in teachings.list_teachings(store)}
    base = bases.get(former, former) if former else None
    rejects = teachings.unreviewed_rejects(store)
    read_so_far, to_read = count(), min(len(learnt), MOST_EXAMPLES) + len(rejects)

    def read(grain_id: int) -> tuple[Picture, float]:
        on_progress("Learning", next(read_so_far), to_read)
        return sharpest_crop(store, grain_id)

    crops = [LabelledCrop(each.label, partial(read, each.grain_id)) for each in learnt]
    debris = [LabelledCrop(NOT_POLLEN, partial(read, grain_id)) for grain_id in rejects]
    draft = models.draft_folder(store.data_dir)
    base_model = models.open_model(store.data_dir, base)
    reports = teach(base_model, crops, draft, presumed_debris=debris)
    old, new = models.open_model(store.data_dir, former), PollenModel(draft, device="cpu")
    if new.identity == old.identity:
        return "The model in use has learnt all that these reviews can teach."
    verdict, counts = run_trial(store, old, new, on_progress, base_identity=base_model.identity)
    write_verdict(draft, verdict)
    used = {report.label: report.used for report in reports}
    teachings.add_teaching(
        store,
        by,
        identity=new.identity,
        base_identity=base,
        former_identity=former,
        comparison={"learnt": used, **counts, "verdict": verdict.model_dump()},
    )
    return "The draft is ready. Nothing changes until you apply it."


def taxa_with_enough(review_counts: Mapping[str, int]) -> list[str]:
    enough = (label for label, count in review_counts.items() if count >= ENOUGH_PER_LABEL)
    return [label for label in enough if label not in (NOT_POLLEN, UNIDENTIFIED)]


def _reviews_to_learn(store: Store) -> list[Review]:
    usable = usable_reviews(store)
    held_out = [each for each in usable if is_held_out(each.grain_id)]
    learnt = [each for each in usable if not is_held_out(each.grain_id)]
    if len(learnt) < MIN_TRAINING_GRAINS or len(held_out) < MIN_HELD_OUT:
        raise InputError(
            f"{len(usable)} reviewed grains with pictures are too few to learn from and to test "
            f"on. Review about {ENOUGH_PER_LABEL} of each taxon, and as many that are not pollen."
        )
    return learnt

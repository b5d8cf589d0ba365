"""Runs the model in use and a draft on held-out labels and on a sample of the recent drums."""

import hashlib
import json
import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from exine.core.errors import InputError
from exine.core.files import write_synced
from exine.core.labels import NOT_POLLEN
from exine.runtime.pollen.model import PollenModel
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.review import teachings
from exine.runtime.store.scans.pictures import sharpest_crop
from exine.runtime.web.teaching.models import OnProgress
from exine.runtime.web.teaching.verdict import Answers, DrumTotal, Verdict, judge

HELD_OUT_ONE_IN = 5
MAX_HELD_OUT = 600
RECENT_DRUMS = 3
SAMPLED_PER_STRATUM = 100
"""Of each drum's sure grains, doubtful grains, doubtful rejects and sure rejects."""

SURE_REJECT_SCORE, SURE_GRAIN_SCORE = 0.05, 0.95


class Review(NamedTuple):
    grain_id: int
    label: str
    was_doubtful: bool = False


class Trial(NamedTuple):
    verdict: Verdict
    counts: dict[str, Any]
    """The held-out reviews of each label, and how many each model got right. Not weighted."""


def is_held_out(grain_id: int) -> bool:
    """Whether a grain is for testing. It never changes, so no earlier draft has learnt from it."""
    return hashlib.sha256(b"%d" % grain_id).digest()[0] % HELD_OUT_ONE_IN == 0


def usable_reviews(store: Store) -> list[Review]:
    """The reviews whose pictures are kept, the newest first."""
    is_kept = cache(lambda path: (store.data_dir / path).exists())
    taxa = store.taxa
    rows = [row for row in teachings.reviews(store) if is_kept(row.path)]
    return [Review(row.id, taxa.label(row.person_label), _is_doubtful(row.score)) for row in rows]


def spent_grains(data_dir: Path, identity: str) -> set[int]:
    """The held-out grains that a model has learnt all the same, and so cannot be tested on."""
    path = _spent_path(data_dir, identity)
    return set(json.loads(path.read_bytes())) if path.exists() else set()


def record_spent_grains(data_dir: Path, identity: str, grain_ids: Collection[int]) -> None:
    path = _spent_path(data_dir, identity)
    path.parent.mkdir(exist_ok=True)
    write_synced(path, json.dumps(sorted(grain_ids)).encode())


def run_trial(
    store: Store,
    old: PollenModel,
    new: PollenModel,
    on_progress: OnProgress,
    *,
    base_identity: str,
    references: Sequence[Review] = (),
) -> Trial:
    """Judges `new`, which was taught on top of `base_identity` and without the held-out grains."""
    spent = spent_grains(store.data_dir, old.identity) | spent_grains(store.data_dir, base_identity)
    counted_as = cache(store.taxa.pollen_label)

    def answered(activity: str, grains: Sequence[Review]) -> list[tuple[str, Answers]]:
        pairs = []
        for done, grain in enumerate(grains):
            on_progress(activity, done, len(grains))
            crop = sharpest_crop(store, grain.grain_id)
            by_old, by_new = (counted_as(model.name(*crop).label) for model in (old, new))
            pairs.append((counted_as(grain.label), Answers(by_old, by_new, grain.was_doubtful)))
        return pairs

    def tested(grains: Sequence[Review]) -> list[tuple[str, Answers]]:
        fresh = [it for it in grains if is_held_out(it.grain_id) and it.grain_id not in spent]
        return answered("Comparing on held-out labels", fresh[:MAX_HELD_OUT])

    reviews, drums, tape = tested(usable_reviews(store)), [], []
    for name, rows in teachings.recent_candidates(store, RECENT_DRUMS).items():
        by_people = sum(counted_as(row.person_label or NOT_POLLEN) != NOT_POLLEN for row in rows)
        now = sum(counted_as(row.person_label or row.model_label) != NOT_POLLEN for row in rows)
        try:
            strata = [
                (size, [answers for _, answers in answered(f"Trying both on {name}", sampled)])
                for size, sampled in _sampled_strata(rows)
            ]
        except (InputError, StoreError):
            continue  # Pictures are gone, so Apply would leave these slides as they are.
        tape += [(size / len(sample), each) for size, sample in strata for each in sample]
        drums.append(_drum_total(name, now, by_people, strata))
    return Trial(judge(reviews, tape, drums, tested(references)), _counts(reviews))


def _is_doubtful(score: float) -> bool:
    return SURE_REJECT_SCORE < score < SURE_GRAIN_SCORE


def _spent_path(data_dir: Path, identity: str) -> Path:
    return data_dir / "learnt-grains" / f"{identity}.json"


def _sampled_strata(rows: Sequence[Any]) -> list[tuple[int, list[Review]]]:
    """The size of each stratum of the unreviewed candidates, and a seeded sample of it."""
    strata = defaultdict(list)
    for row in rows:
        if row.person_label is None:
            grain = Review(row.id, row.model_label, _is_doubtful(row.score))
            strata[grain.label == NOT_POLLEN, grain.was_doubtful].append(grain)
    return [
        (len(members), random.Random(0).sample(members, min(len(members), SAMPLED_PER_STRATUM)))
        for members in strata.values()
    ]


def _drum_total(
    name: str, now: int, by_people: int, strata: Sequence[tuple[int, list[Answers]]]
) -> DrumTotal:
    old, new, variance = float(by_people), float(by_people), 0.0
    for size, sample in strata:
        share = sum(each.new != NOT_POLLEN for each in sample) / len(sample)
        old += size * sum(each.old != NOT_POLLEN for each in sample) / len(sample)
        new += size * share
        variance += size * (size - len(sample)) * share * (1 - share) / len(sample)
    return DrumTotal(name=name, now=now, old=old, new=new, margin=1.96 * math.sqrt(variance))


def _counts(reviews: Sequence[tuple[str, Answers]]) -> dict[str, Any]:
    counts: dict[str, Any] = {"tested": Counter(label for label, _ in reviews)}
    for side in ("old", "new"):
        pairs = [(label, getattr(answers, side)) for label, answers in reviews]
        counts[side] = {
            "right": Counter(truth for truth, predicted in pairs if truth == predicted),
            "false_grains": sum(truth == NOT_POLLEN != predicted for truth, predicted in pairs),
            "lost_grains": sum(predicted == NOT_POLLEN != truth for truth, predicted in pairs),
        }
    return counts

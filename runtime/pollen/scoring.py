"""Scores reported grains against annotated ones, as Gallardo-Caballero et al. (2019) do."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import beta, chi2

from exine.core.arrays import Boxes
from exine.core.boxes import iou, pair_best_first

LEAST_IOU = 0.5
EDGE_PX = 1.0
NOTHING = "(nothing)"
"""In the confusion matrix, the other side of a missed or a false grain."""


class Labelled(NamedTuple):
    boxes: Boxes
    labels: Sequence[str]


@dataclass(frozen=True)
class Outcome:
    """One annotated grain, one reported grain, or the two as a pair."""

    box: tuple[float, ...]
    annotated: str | None
    reported: str | None
    iou: float = 0.0
    at_edge: bool = False
    """The picture's edge cuts the annotated grain."""


@dataclass(frozen=True)
class ScoreWithLimits:
    """A score and its exact 95 % interval. The value is None if there was nothing to measure."""

    value: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class MatchCounts:
    found: int
    missed: int
    false: int
    recall: ScoreWithLimits
    precision: ScoreWithLimits
    f1: float | None
    mean_iou: float | None


@dataclass(frozen=True)
class Evaluation:
    area_mm2: float
    all_grains: MatchCounts
    whole_grains: MatchCounts
    """The paper's figures: grains that the edge cuts are neither found, missed nor false."""
    found_at_edge: int
    false_per_mm2: ScoreWithLimits
    count_bias: float | None
    """Reported grains / annotated grains - 1."""
    by_taxon: dict[str, MatchCounts]
    confusion: dict[str, dict[str, int]]
    """By annotated label, then by reported label."""


def match(annotated: Labelled, reported: Labelled, width_px: int, height_px: int) -> list[Outcome]:
    limits = (width_px, height_px)
    truth = np.clip(annotated.boxes, 0, limits * 2)
    at_edge = (np.minimum(truth[:, :2], limits - truth[:, 2:]) <= EDGE_PX).any(axis=1).tolist()
    overlap = iou(truth, reported.boxes)
    pairs = dict(pair_best_first(overlap, LEAST_IOU))
    outcomes = []
    for row, label in enumerate(annotated.labels):
        column = pairs.get(row)
        if column is None:
            outcomes.append(Outcome(tuple(truth[row]), label, None, at_edge=at_edge[row]))
        else:
            box, name = tuple(reported.boxes[column]), reported.labels[column]
            outcomes.append(Outcome(box, label, name, float(overlap[row, column]), at_edge[row]))
    unpaired = sorted(set(range(len(reported.boxes))) - set(pairs.values()))
    return outcomes + [
        Outcome(tuple(reported.boxes[i]), None, reported.labels[i]) for i in unpaired
    ]


def share(count: int, total: int) -> ScoreWithLimits:
    """The share k / n, with its Clopper-Pearson limits.

    These are the 2.5 % quantile of Beta(k, n - k + 1) and the 97.5 % one of Beta(k + 1, n - k).
    """
    if not total:
        return ScoreWithLimits(None)
    low = beta.ppf(0.025, count, total - count + 1) if count else 0
    high = beta.ppf(0.975, count + 1, total - count) if count < total else 1
    return ScoreWithLimits(count / total, float(low), float(high))


def rate(count: int, area_mm2: float) -> ScoreWithLimits:
    """The rate k / area, with exact limits for k: chi2(0.025; 2k) / 2, chi2(0.975; 2k + 2) / 2."""
    low = chi2.ppf(0.025, 2 * count) / 2 if count else 0
    high = chi2.ppf(0.975, 2 * count + 2) / 2
    return ScoreWithLimits(count / area_mm2, float(low / area_mm2), float(high / area_mm2))


def count_outcomes(outcomes: Sequence[Outcome]) -> MatchCounts:
    missed = sum(each.reported is None for each in outcomes)
    false = sum(each.annotated is None for each in outcomes)
    found = len(outcomes) - missed - false
    return MatchCounts(
        found,
        missed,
        false,
        recall=share(found, found + missed),
        precision=share(found, found + false),
        f1=2 * found / (2 * found + missed + false) if outcomes else None,
        mean_iou=sum(each.iou for each in outcomes) / found if found else None,
    )


def summarise(outcomes: Sequence[Outcome], area_mm2: float) -> Evaluation:
    uncut = [each for each in outcomes if not each.at_edge]
    every, whole = count_outcomes(outcomes), count_outcomes(uncut)
    confusion: dict[str, Counter[str]] = defaultdict(Counter)
    for each in outcomes:
        confusion[each.annotated or NOTHING][each.reported or NOTHING] += 1
    annotated = every.found + every.missed
    return Evaluation(
        area_mm2=area_mm2,
        all_grains=every,
        whole_grains=whole,
        found_at_edge=every.found - whole.found,
        false_per_mm2=rate(every.false, area_mm2),
        count_bias=(every.false - every.missed) / annotated if annotated else None,
        by_taxon={
            taxon: count_outcomes([each for each in uncut if each.annotated == taxon])
            for taxon in sorted(confusion.keys() - {NOTHING})
        },
        confusion={label: dict(row) for label, row in sorted(confusion.items())},
    )

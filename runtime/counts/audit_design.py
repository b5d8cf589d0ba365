"""Divides a drum's candidates into strata, and draws the audit's sample. See docs/audit.md."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from exine.core.arrays import Floats
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED

Indices = NDArray[np.intp]

_ANSWERS_PER_STRATUM = 12
_LEAST_ANSWERS_PER_CLASS = 4
# The share of pollen among real candidates, by their log odds above the threshold. It only steers
# the questions: where it is wrong the limits are wider, and the drum's total stays unbiased.
_POLLEN_BY_LOG_ODDS = {-6: 0.0034, -4: 0.03, -2: 0.14, -0.5: 0.31, 1: 0.62, 3: 0.91}
# The variance that a grain's taxon adds to that of its being pollen.
_TAXON_VARIANCE_UNTAUGHT, _TAXON_VARIANCE_TAUGHT = 1.0, 0.3


class Design(NamedTuple):
    strata: Indices
    """For each candidate, its stratum."""
    drawn: Indices
    """The candidates to ask about, in random order."""


def crowding(labels: NDArray[np.str_], hours: Indices, area_mm2: Floats) -> Floats:
    """For each candidate, how many of its label lie on a mm2 of its hour, which has `area_mm2`.

    False grains come with the dirt and true ones in bursts, so a crowded hour is a purer one.
    A rejected candidate is likelier to be pollen among pollen, and goes by all the accepted.
    """
    per_mm2 = np.empty(len(labels))
    for label in np.unique(labels):
        own = labels == label
        counts = np.bincount(hours, ~own if label == NOT_POLLEN else own)
        per_mm2[own] = (counts[hours[own]] + 0.5) / area_mm2[own]
    return per_mm2


def design(
    labels: NDArray[np.str_],
    scores: Floats,
    crowds: Floats,
    hours: Indices,
    size: int,
    random: np.random.Generator,
) -> Design:
    """Draws about `size` candidates: more only if that is too few to ask twice of each label.

    The strata are numbered in the order of their labels.
    """
    names, group_of = np.unique(labels, return_inverse=True)
    spreads = _expected_spreads(labels, scores)
    least = min(max(size // (2 * len(names) or 1), 2), _ANSWERS_PER_STRATUM)
    by_label = _allot(np.bincount(group_of, spreads), np.bincount(group_of), size, least)
    strata = np.zeros(len(labels), np.intp)
    drawn: list[Indices] = []
    for group, answers in enumerate(by_label):
        members = np.flatnonzero(group_of == group)
        classes = _crowd_classes(np.log(crowds[members]), answers)
        weights, sizes = np.bincount(classes, spreads[members]), np.bincount(classes)
        for number, share in enumerate(_allot(weights, sizes, answers, _LEAST_ANSWERS_PER_CLASS)):
            inside = members[classes == number]
            parts = _score_classes(scores[inside], spreads[inside], share)
            counts = _allot(np.ones(len(parts)), np.array([*map(len, parts)]), share, 2)
            for part, count in zip(parts, counts, strict=True):
                strata[inside[part]] = len(drawn)
                drawn.append(_spread_over_time(inside[part], hours, count, random))
    return Design(strata, random.permutation(np.concatenate([np.empty(0, np.intp), *drawn])))


def _expected_spreads(labels: NDArray[np.str_], scores: Floats) -> Floats:
    """Each answer's expected standard deviation, to which Neyman's allocation is proportional."""
    log_odds, is_accepted = logit(scores.clip(1e-9, 1 - 1e-9)), labels != NOT_POLLEN
    threshold = log_odds[is_accepted].min() if is_accepted.any() else 0
    known_at, known = zip(*_POLLEN_BY_LOG_ODDS.items(), strict=True)
    pollen = np.exp(np.interp(log_odds - threshold, known_at, np.log(known)))
    is_taught = (labels[is_accepted] != UNIDENTIFIED).any()
    of_taxon = _TAXON_VARIANCE_TAUGHT if is_taught else _TAXON_VARIANCE_UNTAUGHT
    spreads: Floats = np.sqrt(pollen * (1 - pollen + of_taxon))
    return spreads


def _spread_over_time(
    members: Indices, hours: Indices, count: int, random: np.random.Generator
) -> Indices:
    """A systematic sample in order of time: all have the same chance, and each day its share."""
    shuffled = random.permutation(members)
    in_order = shuffled[hours[shuffled].argsort(kind="stable")]
    places = (random.integers(len(members)) + len(members) * np.arange(count)) // count
    chosen: Indices = in_order[places]
    return chosen


def _allot(weights: Floats | Indices, sizes: Indices, total: int, least: int) -> Indices:
    """Divides `total` by the weights, with `least` for each group and no more than its size."""
    counts: Indices = np.minimum(sizes, min(least, max(total // max(len(sizes), 1), 2)))
    left = max(int(total - counts.sum()), 0)
    after = counts[:, None] + np.arange(left)
    claims = np.where(after < sizes[:, None], weights[:, None] / (after + 0.5), 0).ravel()
    best = np.argsort(-claims, kind="stable")[:left]
    return counts + np.bincount(best[claims[best] > 0] // max(left, 1), minlength=len(sizes))


def _crowd_classes(values: Floats, answers: int) -> Indices:
    """Natural breaks, so that one falls between the hours with pollen and those without."""
    wanted = min(answers // _LEAST_ANSWERS_PER_CLASS, math.ceil(math.sqrt(answers / 6)))
    least = len(values) * _LEAST_ANSWERS_PER_CLASS / answers
    levels, level_of, counts = np.unique(values, return_inverse=True, return_counts=True)
    sizes, sums = np.cumsum([0, *counts]), np.cumsum([0, *(counts * levels)])
    cuts, inner = np.array([0, len(levels)]), np.arange(1, len(levels))
    while len(cuts) <= wanted:
        after = cuts.searchsorted(inner)
        low, high = cuts[after - 1], cuts[after]
        below, above = sizes[inner] - sizes[low], sizes[high] - sizes[inner]
        apart = (sums[inner] - sums[low]) / below - (sums[high] - sums[inner]) / above.clip(1)
        gain = (np.minimum(below, above) >= least) * apart**2 * below * above / (below + above)
        if not gain.any():
            break
        cuts = np.sort([*cuts, inner[gain.argmax()]])
    return cuts.searchsorted(level_of, "right") - 1


def _score_classes(scores: Floats, spreads: Floats, answers: int) -> list[Indices]:
    """Classes that deserve equally many answers, so the surest candidates form the largest."""
    count = max(answers // _ANSWERS_PER_STRATUM, 1)
    order = np.argsort(-scores, kind="stable")
    sums = spreads[order].cumsum()
    parts = np.split(order, sums.searchsorted(np.linspace(0, sums[-1], count + 1)[1:-1]) + 1)
    return [part for part in parts if len(part)]

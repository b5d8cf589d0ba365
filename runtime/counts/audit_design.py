"""Divides a drum's candidates into strata, and draws the audit's sample. See docs/audit.md."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.labels import NOT_POLLEN

Indices = NDArray[np.intp]

_ANSWERS_PER_STRATUM = 12
_LEAST_ANSWERS_PER_CLASS = 4
# Few of the rejected are pollen, so an answer there tells less.
_WEIGHT_OF_REJECTED = 0.3
_MOST_FOR_REJECTED = 1 / 3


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
    labels: NDArray[np.str_], scores: Floats, crowds: Floats, size: int, random: np.random.Generator
) -> Design:
    """Draws about `size` candidates: more only if that is too few to ask twice of each label."""
    names, group_of = np.unique(labels, return_inverse=True)
    strata = np.zeros(len(labels), np.intp)
    drawn: list[Indices] = []
    for group, answers in enumerate(_answers_by_label(names, np.bincount(group_of), size)):
        members = np.flatnonzero(group_of == group)
        classes = _crowd_classes(np.log(crowds[members]), answers)
        sizes = np.bincount(classes)
        for number, share in enumerate(_allot(sizes, sizes, answers, _LEAST_ANSWERS_PER_CLASS)):
            inside = members[classes == number]
            parts = _score_classes(scores[inside], share, names[group] == NOT_POLLEN)
            counts = _allot(np.ones(len(parts)), np.array([*map(len, parts)]), share, 2)
            for part, count in zip(parts, counts, strict=True):
                strata[inside[part]] = len(drawn)
                drawn.append(random.choice(inside[part], count, replace=False))
    return Design(strata, random.permutation(np.concatenate([np.empty(0, np.intp), *drawn])))


def _answers_by_label(names: NDArray[np.str_], sizes: Indices, size: int) -> Indices:
    weights, is_rejected = sizes.astype(float), names == NOT_POLLEN
    most = max(sizes[~is_rejected].sum(), 1) * _MOST_FOR_REJECTED / (1 - _MOST_FOR_REJECTED)
    weights[is_rejected] = np.minimum(_WEIGHT_OF_REJECTED * sizes[is_rejected], most)
    least = min(max(size // (2 * len(names) or 1), 2), _ANSWERS_PER_STRATUM)
    return _allot(weights, sizes, size, least)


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


def _score_classes(scores: Floats, answers: int, is_rejected: bool) -> list[Indices]:
    """Classes with equally many answers. Of the rejected, the best scores get the smallest."""
    count = max(answers // _ANSWERS_PER_STRATUM, 1)
    ends = np.linspace(0, 1, count + 1)[1:-1] ** (2 if is_rejected else 1) * len(scores)
    parts = np.split(np.argsort(-scores, kind="stable"), np.ceil(ends).astype(int))
    return [part for part in parts if len(part)]

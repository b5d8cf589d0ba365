"""Draws an audit's sample from strata of candidates. See docs/explanations/audit.md."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from exine.core.arrays import Floats
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED

Indices = NDArray[np.intp]

DRAWN_PER_SHEET = 58
"""Up to two check tiles make it 60."""
MORE_OF_A_DAY = 100, 10
"""Single answers and sheets."""
LIKENESS_GROUP = f"{UNIDENTIFIED}/"
"""With a number after it, it takes the place of the model's label for grains that look alike."""

_ANSWERS_PER_STRATUM = 12
# Few tiles of a sheet are exceptions, so a stratum needs more of them.
_TILES_PER_ANSWER = 8
# In log odds above the threshold. Beyond them, at most about one in ten is an exception.
_SURELY_DEBRIS, _SURELY_POLLEN = -1, 2
_LEAST_ANSWERS_PER_CLASS = 4
# The share of pollen among real candidates, by their log odds above the threshold. It only steers
# the questions: where it is wrong the limits are wider, and the drum's total stays unbiased.
# benchmarks/audit.md has the counts behind it.
_POLLEN_BY_LOG_ODDS = {-6: 0.0034, -4: 0.03, -2: 0.14, -0.5: 0.31, 1: 0.62, 3: 0.91}
# The variance that a grain's taxon adds to that of its being pollen.
_TAXON_VARIANCE_UNTAUGHT, _TAXON_VARIANCE_TAUGHT = 1.0, 0.3


class Design(NamedTuple):
    strata: Indices
    """For each candidate, its stratum."""
    drawn: Indices
    """The candidates to ask about singly, in random order."""
    sheets: list[Indices]
    """Those to show on sheets. Each sheet has one label of the model."""

    @property
    def asked(self) -> Indices:
        return np.concatenate([self.drawn, *self.sheets])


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
    sheets: int = 0,
) -> Design:
    """Draws about `size` single candidates, and up to `sheets` sheets.

    It draws more only if that is too few to ask twice of each label. A stratum is asked about
    either singly or on sheets. The strata are numbered in the order of their labels.
    """
    names, label_of = np.unique(labels, return_inverse=True)
    spreads, log_odds = _expected_spreads(labels, scores), _log_odds_above_threshold(labels, scores)
    is_sure = np.where(labels == NOT_POLLEN, log_odds < _SURELY_DEBRIS, log_odds > _SURELY_POLLEN)
    is_sure &= ~_is_unnamed(labels) & (len(labels) > size)

    def by_label(values: Floats | NDArray[np.bool_]) -> Floats:
        return np.bincount(label_of, values, len(names)).astype(float)

    sure = by_label(is_sure).astype(np.intp)
    most_sheets = -(-sure // DRAWN_PER_SHEET) * (sure >= DRAWN_PER_SHEET / 2)
    tiles = DRAWN_PER_SHEET * _allot(by_label(spreads * is_sure), most_sheets, sheets, 0)
    is_single = ~(is_sure & (tiles > 0)[label_of])
    least = min(max(size // (2 * len(names) or 1), 2), _ANSWERS_PER_STRATUM)
    singles = _allot(
        by_label(spreads * is_single), by_label(is_single).astype(np.intp), size, least
    )
    strata = np.zeros(len(labels), np.intp)
    drawn: list[Indices] = []
    for label in range(len(names)):
        for is_kind, answers, per_answer in (
            (is_single, singles[label], 1),
            (~is_single, min(tiles[label], sure[label]), _TILES_PER_ANSWER),
        ):
            members = np.flatnonzero(is_kind & (label_of == label))
            own = scores[members], spreads[members], crowds[members]
            for part, count in _strata(*own, answers, per_answer):
                strata[members[part]] = len(drawn)
                drawn.append(_spread_over_time(members[part], hours, count, random))
    return Design(strata, *_in_turn(drawn, labels, is_single, random))


def more_of_a_day(
    earlier: Design,
    labels: NDArray[np.str_],
    scores: Floats,
    is_of_day: NDArray[np.bool_],
    size: int,
    sheets: int,
    random: np.random.Generator,
) -> Design:
    """The earlier design, with about `size` more answers and `sheets` more sheets of one day.

    The day's part of each stratum becomes a stratum. Its earlier answers and the new ones are
    together a random sample of it, and the other days' candidates keep their weights.
    """
    _, strata = np.unique(2 * earlier.strata + is_of_day, return_inverse=True)
    is_single = ~np.isin(
        earlier.strata, earlier.strata[np.concatenate([earlier.drawn[:0], *earlier.sheets])]
    )
    is_open = np.ones(len(strata), bool)
    is_open[earlier.asked] = False
    sizes = np.bincount(strata)
    left = np.bincount(strata[is_open], minlength=len(sizes))
    counts = (np.minimum(sizes, 2) - (sizes - left)).clip(0)
    spreads = _expected_spreads(labels, scores) * is_of_day
    for is_kind, total in ((is_single, size), (~is_single, sheets * DRAWN_PER_SHEET)):
        weights = np.bincount(strata, spreads * is_kind)
        counts += _allot(weights, left - counts, total - counts[weights > 0].sum(), 0)
    drawn = [
        random.choice(np.flatnonzero(is_open & (strata == stratum)), counts[stratum], replace=False)
        for stratum in np.flatnonzero(counts)
    ]
    singles, on_sheets = _in_turn(drawn, labels, is_single, random)
    return Design(strata, np.append(earlier.drawn, singles), earlier.sheets + on_sheets)


def _strata(
    scores: Floats, spreads: Floats, crowds: Floats, answers: int, per_answer: int
) -> Iterator[tuple[Indices, int]]:
    """Divides like candidates by crowding and score, and yields each part with its answers."""
    if not len(scores):
        return
    classes = _crowd_classes(np.log(crowds), max(answers // per_answer, 1))
    weights, sizes = np.bincount(classes, spreads), np.bincount(classes)
    for number, share in enumerate(_allot(weights, sizes, answers, _LEAST_ANSWERS_PER_CLASS)):
        inside = np.flatnonzero(classes == number)
        parts = _score_classes(scores[inside], spreads[inside], share // per_answer)
        counts = _allot(np.ones(len(parts)), np.array([*map(len, parts)]), share, 2)
        yield from ((inside[part], count) for part, count in zip(parts, counts, strict=True))


def _in_turn(
    drawn: list[Indices],
    labels: NDArray[np.str_],
    is_single: NDArray[np.bool_],
    random: np.random.Generator,
) -> tuple[Indices, list[Indices]]:
    """Shuffles the drawn candidates into single questions and sheets."""
    shuffled = random.permutation(np.concatenate([np.empty(0, np.intp), *drawn]))
    tiles = shuffled[~is_single[shuffled]]
    sheets: list[Indices] = []
    for label in np.unique(labels[tiles]):
        own = tiles[labels[tiles] == label]
        sheets += np.array_split(own, math.ceil(len(own) / DRAWN_PER_SHEET))
    return shuffled[is_single[shuffled]], sheets


def _is_unnamed(labels: NDArray[np.str_]) -> NDArray[np.bool_]:
    return np.asarray((labels == UNIDENTIFIED) | np.char.startswith(labels, LIKENESS_GROUP))


def _log_odds_above_threshold(labels: NDArray[np.str_], scores: Floats) -> Floats:
    log_odds, is_accepted = logit(scores.clip(1e-9, 1 - 1e-9)), labels != NOT_POLLEN
    above: Floats = log_odds - (log_odds[is_accepted].min() if is_accepted.any() else 0)
    return above


def expected_pollen(labels: NDArray[np.str_], scores: Floats) -> Floats:
    """Each candidate's chance of being pollen, if this tape is like the real candidates above."""
    known_at, known = zip(*_POLLEN_BY_LOG_ODDS.items(), strict=True)
    log_odds = _log_odds_above_threshold(labels, scores)
    chances: Floats = np.exp(np.interp(log_odds, known_at, np.log(known)))
    return chances


def _expected_spreads(labels: NDArray[np.str_], scores: Floats) -> Floats:
    """Each answer's expected standard deviation, to which Neyman's allocation is proportional."""
    pollen = expected_pollen(labels, scores)
    is_taught = not _is_unnamed(labels[labels != NOT_POLLEN]).all()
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

"""From an audit's answers to the grains that unlabelled candidates stand for. See docs/audit.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.runtime.counts.statuses import TOTAL

_MOST_VARIANCE = 0.25  # Of anything between 0 and 1.
_MOST_GRAINS = 1.25  # For one candidate, so that the last few cannot inherit all the error.
_RAKING_ROUNDS = 100
_TINY = 1e-9


class AnswerCounts(NamedTuple):
    """Strata x labels. Column 0 is `not-pollen`, and the others are the taxa."""

    sizes: Floats
    """For each stratum, its candidates."""
    drawn: Floats
    seen: Floats
    """The drawn, and those that somebody chose to label after the draw."""


class Misses(NamedTuple):
    """The grains that a person added in the whole fields."""

    in_drawn: Floats
    """Drawn fields x taxa."""
    everywhere: Floats
    drawn_mm2: float
    read_mm2: float


class Rates(NamedTuple):
    """Sources x columns. The columns are the total, the taxa, and any other taxon."""

    grains: Floats
    """The grains that one unit of the source stands for."""
    variances: Floats
    steps: Floats
    """What one more answer would add. It keeps a limit above zero where none was seen."""
    scatter: Floats
    """The variance of each unit by itself, beyond that of counting: hours differ in a stratum."""


@dataclass(frozen=True, eq=False)
class Correction:
    """An audit's rates. Its sources are each stratum, all strata as one, and the missed grains:
    those that follow each taxon, those that follow all pollen, and those that follow the area.
    """

    taxa: Sequence[str]
    named: frozenset[str]
    """The taxa that the random answers hold."""
    is_measured: NDArray[np.bool_]
    """For each stratum. A rescan can take away all its answers."""
    rates: Rates
    covers_misses: bool

    def rates_of(self, taxa: Sequence[str]) -> Rates:
        known = {name: column for column, name in enumerate([TOTAL, *self.taxa])}
        columns = [known.get(taxon, -1) for taxon in taxa]
        return Rates(*(part[:, columns] for part in self.rates))

    def source_amounts(
        self, unlabelled: Floats, counts: Mapping[str, Floats], area_mm2: Floats
    ) -> Floats:
        """Segments x sources, from segments x strata and the grains that count as themselves."""
        found = unlabelled @ self.rates.grains[: unlabelled.shape[1], 1:-1]
        for column, taxon in enumerate(self.taxa):
            found[:, column] += counts.get(taxon, 0)
        return np.column_stack(
            [unlabelled, unlabelled.sum(axis=1), found, found.sum(axis=1), area_mm2]
        )


def correction(
    taxa: Sequence[str], answers: AnswerCounts, labelled: Floats, misses: Misses | None
) -> Correction:
    """`labelled` counts, for each taxon, all the grains that have a person's label."""
    is_measured = answers.drawn.sum(axis=1) > 0
    unlabelled = (answers.sizes - answers.seen.sum(axis=1)) * is_measured
    of_candidates = _of_candidates(answers, unlabelled)
    found = labelled + unlabelled @ of_candidates.grains[:-1, 1:-1]
    rates = Rates(*map(np.vstack, zip(of_candidates, _of_misses(misses, found), strict=True)))
    named = answers.drawn[:, 1:].sum(axis=0) + (0 if misses is None else misses.in_drawn.sum(0))
    names = frozenset(taxon for taxon, count in zip(taxa, named, strict=True) if count)
    return Correction(taxa, names, is_measured, rates, misses is not None)


def _with_total(of_taxa: Floats) -> Floats:
    return np.column_stack([of_taxa.sum(axis=1), of_taxa, np.zeros(len(of_taxa))])


def _of_candidates(answers: AnswerCounts, unlabelled: Floats) -> Rates:
    """N candidates with x grains in n answers hold N x / n, less the grains with a label."""
    is_open = (unlabelled > 0)[:, None]
    sizes, asked = answers.sizes[:, None], answers.drawn.sum(axis=1, keepdims=True).clip(1)
    expected = is_open * sizes * answers.drawn / asked
    left = unlabelled.clip(1)[:, None]
    grains = _with_total(_possible(expected, is_open * answers.seen, unlabelled)[:, 1:] / left)
    hits = _with_total(answers.drawn[:, 1:])
    # Half an answer each way, since twelve out of twelve is no certainty.
    share = (hits + 0.5) / (asked + 1) * (hits > 0)
    of_count = is_open * sizes * (sizes - asked) * share * (1 - share) / (asked - 1).clip(1)
    variances = np.minimum(of_count / left**2, _MOST_VARIANCE)
    # The error of a stratum that is nearly all seen was passed on to the others.
    passed_on = (of_count - variances * left**2).sum(axis=0).clip(0) / max(unlabelled.sum(), 1) ** 2
    steps = is_open * np.minimum(sizes / asked / left, 1 - grains).clip(0)
    nothing = np.zeros(grains.shape[1])
    return Rates(
        np.vstack([grains, nothing]),
        np.vstack([variances, np.minimum(passed_on, _MOST_VARIANCE)]),
        np.vstack([steps, nothing]),
        np.vstack([(grains * (1 - grains)).clip(0), nothing]),
    )


def _possible(expected: Floats, seen: Floats, unlabelled: Floats) -> Floats:
    """What is left of each label, raked so that no count is negative and the drum's sums hold.

    Cutting each stratum off at zero would be biased as soon as a reviewer weeds out one label.
    So would stopping at one grain a candidate: that trims the high estimates and keeps the low.
    """
    rest = expected - seen
    if (rest > -_TINY).all():
        return rest.clip(0)
    sums = rest.sum(axis=0).clip(_TINY)
    pollen = np.clip(rest[:, 1:].sum(), _TINY, unlabelled.sum() - _TINY)
    sums = np.array([unlabelled.sum() - pollen, *(pollen * sums[1:] / sums[1:].sum())])
    table: Floats = rest.clip(0) + 1e-3 * expected
    for _ in range(_RAKING_ROUNDS):
        table *= sums / table.sum(axis=0).clip(_TINY**2)
        table *= (unlabelled / table.sum(axis=1).clip(_TINY**4))[:, None]
    table[:, 1:] *= np.clip(rest[:, 1:].sum() / unlabelled.sum(), 1, _MOST_GRAINS)
    return table.round(6)


def _of_misses(misses: Misses | None, found: Floats) -> Rates:
    """Missed grains follow the found ones of their taxon, unless those are the fewer."""
    size = len(found)
    grains, variances, steps = np.zeros((3, size + 2, size))
    step_of_total = np.zeros(size + 2)
    if misses is not None:
        weight = misses.read_mm2 / misses.drawn_mm2
        amounts = np.array([*found, found.sum(), misses.read_mm2])

        def source(taxon: int, count: float) -> int:
            return next((it for it in (taxon, size) if amounts[it] >= max(count, 1)), size + 1)

        for taxon, counts in enumerate(misses.in_drawn.T):
            rest = max(weight * counts.sum() - misses.everywhere[taxon], 0)
            row = source(taxon, rest)
            grains[row, taxon] = rest / amounts[row]
            variances[row, taxon] = weight * (weight - 1) * (counts**2).sum() / amounts[row] ** 2
            steps[taxon, taxon] = (weight - 1) / max(found.sum(), weight)
            steps[row, taxon] += (rest > 0) * (weight - 1) / amounts[row]
        row = source(size, weight)
        step_of_total[row] = (weight - 1) / amounts[row]
    all_steps = np.column_stack([step_of_total, _with_total(steps)[:, 1:]])
    of_source = _with_total(grains)
    scatter = of_source * (1 + of_source)
    scatter[-1] = 0  # An area is measured, not counted.
    return Rates(of_source, _with_total(variances), all_steps, scatter)

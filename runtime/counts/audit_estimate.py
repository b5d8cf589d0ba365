"""Estimates the unlabelled grains from an audit's answers. See docs/explanations/audit.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.labels import UNIDENTIFIED
from exine.runtime.counts.audit_taxa import AnswerCounts, share_of, taxon_shares
from exine.runtime.counts.statuses import TOTAL
from exine.runtime.taxa.taxon_list import TaxonList

_MOST_VARIANCE = 0.25  # Of anything between 0 and 1.
_MOST_GRAINS = 1.25  # For one candidate, so that the last few cannot inherit all the error.
# Of a day's log odds of pollen, since a few hundred answers cannot show that all days are alike.
_LEAST_VARIANCE_BETWEEN_DAYS = 0.05
_RAKING_ROUNDS = 100
_TINY = 1e-9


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
    errors: Floats
    """The standard error of `grains`."""
    steps: Floats
    """What one more answer would add. It keeps a limit above zero where none was seen."""
    scatter: Floats
    """The variance of each unit by itself, beyond that of counting: hours differ in a stratum."""
    unconfirmed: Floats
    """The `grains` of a taxon that the model has named, but no person on that day."""


@dataclass(frozen=True, eq=False)
class Correction:
    """An audit's rates. Every day has the same sources, with rates of its own.

    They are each stratum; all strata as one; the doubtful candidates, whose share of pollen differs
    between days; the estimated pollen, whose taxa are uncertain; and the missed grains: those that
    follow each taxon, those that follow all pollen, and those that follow the area.
    """

    taxa: Sequence[str]
    """They include `unidentified`, which takes the pollen of a day that has no evidence of taxa."""
    found_taxa: frozenset[str]
    """The taxa that have any grains."""
    named: frozenset[str]
    """The taxa that the random answers hold."""
    day_starts_s: Floats
    is_day_unnamed: NDArray[np.bool_]
    """For each day: it has unidentified pollen, and no answer of that day names a taxon."""
    is_estimated: NDArray[np.bool_]
    """Days x taxa: whether unlabelled candidates stand for any of its grains."""
    is_measured: NDArray[np.bool_]
    """For each stratum. A rescan can take away all its answers."""
    spans_days: NDArray[np.bool_]
    rates: Rates
    error_groups: NDArray[np.intp]
    """For each source. Those with the same number share one error, as a stratum's days do."""
    covers_misses: bool

    def rates_of(self, taxa: Sequence[str], taxon_list: TaxonList) -> Rates:
        """A parent takes in its children. Their errors are added in full, which errs wide."""
        known = {name: column for column, name in enumerate([TOTAL, *self.taxa])}
        columns = [known.get(taxon, -1) for taxon in taxa]
        rates = Rates(*(part[:, columns] for part in self.rates))
        uncounted_parents = taxon_list.with_sums(self.taxa).difference(self.taxa)
        for part in rates:
            part[:, [taxon in uncounted_parents for taxon in taxa]] = 0
        for child in self.taxa:
            for parent in set(taxon_list.ancestors(child)).intersection(taxa):
                for name, part, source in zip(Rates._fields, rates, self.rates, strict=True):
                    own, join = (
                        part[:, taxa.index(parent)],
                        np.maximum if name == "steps" else np.add,
                    )
                    join(own, source[:, known[child]], out=own)
        return rates

    def is_unknown(
        self,
        days: NDArray[np.intp],
        taxa: Sequence[str],
        known: frozenset[str],
        taxon_list: TaxonList,
    ) -> NDArray[np.bool_]:
        """Segments x `taxa`, for a slide that has the `known` taxa without the audit.

        On a day whose answers name no taxon, only the model's own named grains give a value.
        """
        own_days, places = np.unique(days, return_inverse=True)
        by_day = [
            {*np.compress(self.is_estimated[day], self.taxa)}
            if self.is_day_unnamed[day]
            else known | self.named
            for day in own_days
        ]
        with_sums = (taxon_list.with_sums({TOTAL, UNIDENTIFIED, *own}) for own in by_day)
        is_unknown = [[it not in own for it in taxa] for own in with_sums]
        return np.array(is_unknown, bool)[places]

    def source_amounts(
        self,
        days: NDArray[np.intp],
        unlabelled: Floats,
        counts: Mapping[str, Floats],
        area_mm2: Floats,
    ) -> Floats:
        """Segments x sources, from segments x strata and the grains that count as themselves."""
        day_count, (size, strata) = len(self.day_starts_s), unlabelled.shape
        grains = self.rates.grains.reshape(day_count, -1, len(self.taxa) + 2)[days, :strata]
        estimated = np.einsum("is,isc->ic", unlabelled, grains)
        doubtful = (unlabelled * _doubt(grains[..., 0])) @ self.spans_days
        found = estimated[:, 1:-1].copy()
        for column, taxon in enumerate(self.taxa):
            found[:, column] += counts.get(taxon, 0)
        of_candidates = [unlabelled, unlabelled.sum(axis=1), doubtful, estimated[:, 0]]
        of_day = np.column_stack([*of_candidates, found, found.sum(axis=1), area_mm2])
        amounts = np.zeros((size, day_count, of_day.shape[1]))
        amounts[np.arange(size), days] = of_day
        return amounts.reshape(size, -1)


def day_numbers(day_starts_s: Floats, times_s: Floats) -> NDArray[np.intp]:
    """A time outside the days goes to the nearest."""
    # A slide's times span two days, so this is several times as fast as a search for each.
    earliest_s, latest_s = times_s.min(initial=np.inf), times_s.max(initial=-np.inf)
    days = np.full(len(times_s), np.sum(day_starts_s[1:] <= earliest_s))
    for start_s in day_starts_s[1:]:
        if earliest_s < start_s <= latest_s:
            days += times_s >= start_s
    return days


def correction(
    taxa: Sequence[str],
    day_starts_s: Floats,
    answers: AnswerCounts,
    labelled: Floats,
    misses: Misses | None,
) -> Correction:
    """`labelled` is days x taxa: all the grains that have a person's label."""
    is_measured = answers.drawn.sum(axis=(1, 2)) > 0
    unlabelled = (answers.sizes - answers.seen.sum(axis=2)) * is_measured[:, None]
    of_candidates = _of_candidates(taxa, answers, unlabelled)
    estimated = np.einsum("sd,dst->dt", unlabelled, of_candidates.grains[:, :-3, 1:-1])
    found = labelled + estimated
    is_unidentified = np.array(taxa) == UNIDENTIFIED
    of_misses = _of_misses(misses, found, is_unidentified)
    rates = Rates(*map(np.hstack, zip(of_candidates, of_misses, strict=True)))
    unconfirmed = rates.grains * (_with_total(labelled) == 0)[:, None]
    # The sources of missed grains begin with one for each taxon, whose amount is its found grains.
    day, taxon = np.nonzero(answers.sheets.is_doubtful(labelled))
    unconfirmed[day, of_candidates.grains.shape[1] + taxon, 1 + taxon] = 1
    unconfirmed[day, :, 1 + taxon] += rates.grains[day, :, 1 + taxon]
    unconfirmed[..., [0, 1 + taxa.index(UNIDENTIFIED)]] = 0

    days, sources, columns = rates.grains.shape
    error_groups = np.tile(np.arange(sources), (days, 1))
    of_one_day = slice(len(is_measured) + 1, len(is_measured) + 3)
    error_groups[:, of_one_day] += sources * np.arange(days)[:, None]
    answered = answers.drawn[..., 1:].sum(axis=0)
    named = answered.sum(axis=0) + (0 if misses is None else misses.in_drawn.sum(axis=0))
    # Missed grains follow a taxon, all pollen, or the area, which every day has.
    amounts = np.column_stack([found, found.sum(axis=1), np.ones(days)])
    has_grains = found + np.einsum("ds,dst->dt", amounts, of_misses.grains[..., 1:-1]) > _TINY
    return Correction(
        taxa,
        frozenset(np.compress(has_grains.any(axis=0), taxa).tolist()),
        frozenset(np.compress(named > 0, taxa).tolist()),
        day_starts_s,
        (has_grains @ is_unidentified) & (answered @ ~is_unidentified == 0),
        estimated > _TINY,
        is_measured,
        answers.spans_days,
        Rates(*(it.reshape(-1, columns) for it in rates._replace(unconfirmed=unconfirmed))),
        error_groups.ravel(),
        misses is not None,
    )


def _with_total(of_taxa: Floats) -> Floats:
    total = of_taxa.sum(axis=-1, keepdims=True)
    return np.concatenate([total, of_taxa, np.zeros_like(total)], axis=-1)


def _doubt(share: Floats) -> Floats:
    return (share * (1 - share)).clip(0)


def _of_candidates(taxa: Sequence[str], answers: AnswerCounts, unlabelled: Floats) -> Rates:
    """Days x sources x columns, for the sources other than missed grains."""
    pooled, errors, steps = _pollen_by_stratum(answers, unlabelled.sum(axis=1))
    pollen, day_errors = _pollen_by_day(answers, unlabelled, pooled)
    of_taxa = taxon_shares(taxa, answers, pollen * unlabelled)
    shares = _with_total(of_taxa.shares.swapaxes(0, 1))
    days, strata, columns = shares.shape
    grains = shares * pollen.T[..., None]
    of_day = np.einsum("sd,dsc->dc", unlabelled, grains)
    of_day = share_of(of_day, of_day[:, :1])
    of_day[:, 0] = 1

    rates = Rates(*np.zeros((len(Rates._fields), days, strata + 3, columns)))
    rates.grains[:, :strata], rates.scatter[:, :strata] = grains, _doubt(grains)
    rates.errors[:, :strata] = shares * errors[:-1, None]
    rates.errors[:, strata] = of_day * errors[-1]
    rates.errors[:, strata + 1] = of_day * day_errors[:, None]
    rates.errors[:, strata + 2, 1:-1] = np.sqrt(of_taxa.variances)
    # On a day without answers, one more grain could be of any taxon.
    is_open = answers.drawn[..., 1:].sum(axis=(0, 2)) == 0
    rates.steps[:, :strata] = np.where(is_open[:, None, None], 1, shares) * steps[:, None]
    rates.steps[:, strata + 2, 1:] = of_taxa.steps[:, None]
    return rates


def _pollen_by_stratum(answers: AnswerCounts, unlabelled: Floats) -> tuple[Floats, Floats, Floats]:
    """N candidates with x grains in n answers hold N x / n, less the grains with a label.

    Returns the grains for one unlabelled candidate, their error and their step. The errors have
    one more entry, for all strata as one.
    """
    drawn, seen = (
        np.column_stack([it[..., 0].sum(axis=1), it[..., 1:].sum(axis=(1, 2))])
        for it in (answers.drawn, answers.seen)
    )
    is_open, left = unlabelled > 0, unlabelled.clip(1)
    sizes, asked, hits = answers.sizes.sum(axis=1), drawn.sum(axis=1).clip(1), drawn[:, 1]
    weights, sheets = (is_open * sizes / asked)[:, None], answers.sheets
    expected = weights * (drawn + np.outer(sheets.overlooked(drawn), [-1, 1]))
    per_hit = np.where(sheets.is_of_rejects, sheets.exceptions_per_found, 1)
    grains = _possible(expected, is_open[:, None] * seen, unlabelled)[:, 1] / left
    # Half an answer each way, since twelve out of twelve is no certainty.
    share = (hits + 0.5) / (asked + 1) * (hits > 0)
    of_count = is_open * sizes * (sizes - asked) * _doubt(share) / (asked - 1).clip(1)
    of_count *= per_hit**2
    variances = np.minimum(of_count / left**2, _MOST_VARIANCE)
    # The error of a stratum that is nearly all seen was passed on to the others.
    shared = (of_count - variances * left**2).sum().clip(0) + sheets.variance(weights * drawn)
    passed_on = shared / max(unlabelled.sum(), 1) ** 2
    steps = is_open * np.minimum(per_hit * sizes / asked / left, 1 - grains).clip(0)
    return grains, np.sqrt(np.append(variances, min(passed_on, _MOST_VARIANCE))), steps


def _pollen_by_day(
    answers: AnswerCounts, unlabelled: Floats, pooled: Floats
) -> tuple[Floats, Floats]:
    """Moves pollen to the days whose answers hold more than their strata predict.

    Each day has one shift of the log odds, shrunk by how much the days differ beyond chance.
    Returns strata x days, the grains for one candidate, and the error of each day's shift.
    """
    drawn = answers.drawn * answers.spans_days[:, None, None]
    asked, hits = drawn.sum(axis=2), drawn[..., 1:].sum(axis=2)
    share = share_of(hits.sum(axis=1), asked.sum(axis=1))
    surplus, information = hits.sum(axis=0) - share @ asked, _doubt(share) @ asked
    beyond_chance = share_of(surplus**2, information).sum() - (information > 0).sum() + 1
    between_days = max(beyond_chance / max(information.sum(), 1), _LEAST_VARIANCE_BETWEEN_DAYS)
    variances = 1 / (information + 1 / between_days)
    grains = (pooled[:, None] + np.outer(_doubt(pooled), surplus * variances)).clip(0)
    # Each stratum keeps its sum, so that the drum's total stays unbiased.
    sums = (grains * unlabelled).sum(axis=1, keepdims=True)
    kept = grains * share_of((pooled * unlabelled.sum(axis=1))[:, None], sums)
    of_other_days = 1 - share_of(information, information.sum())
    return np.where(sums > 0, kept, pooled[:, None]), np.sqrt(variances * of_other_days)


def _possible(expected: Floats, seen: Floats, unlabelled: Floats) -> Floats:
    """The debris and pollen left, raked so that no count is negative and the drum's sums hold.

    Cutting each stratum off at zero would be biased as soon as a reviewer weeds out one label.
    So would stopping at one grain a candidate: that trims the high estimates and keeps the low.
    """
    rest = expected - seen
    if (rest > -_TINY).all():
        return rest.clip(0)
    pollen = np.clip(rest[:, 1:].sum(), _TINY, unlabelled.sum() - _TINY)
    sums = np.array([unlabelled.sum() - pollen, pollen])
    table: Floats = rest.clip(0) + 1e-3 * expected
    for _ in range(_RAKING_ROUNDS):
        table *= sums / table.sum(axis=0).clip(_TINY**2)
        table *= (unlabelled / table.sum(axis=1).clip(_TINY**4))[:, None]
    table[:, 1:] *= np.clip(rest[:, 1:].sum() / unlabelled.sum(), 1, _MOST_GRAINS)
    return table.round(6)


def _of_misses(misses: Misses | None, by_day: Floats, is_unidentified: NDArray[np.bool_]) -> Rates:
    """Days x sources x columns, from days x taxa: the grains that were found.

    Missed grains follow the found ones of their taxon, unless those are the fewer. Those that so
    come to a day on which their taxon was not found are unidentified.
    """
    found = by_day.sum(axis=0)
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
    is_found = (by_day > 0)[:, None]

    def on_days(values: Floats) -> Floats:
        elsewhere = (values * ~is_found).sum(axis=2, keepdims=True)
        return _with_total(values * is_found + elsewhere * is_unidentified)

    of_source = on_days(grains)
    all_steps = np.column_stack([step_of_total, _with_total(steps)[:, 1:]])
    scatter = of_source * (1 + of_source)
    scatter[:, -1] = 0  # An area is measured, not counted.
    return Rates(
        of_source,
        np.sqrt(on_days(variances)),
        np.broadcast_to(all_steps, of_source.shape),
        scatter,
        np.zeros_like(of_source),
    )

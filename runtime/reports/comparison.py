"""The comparison of two series: machine against reader, reader against reader, or two sites."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exine.core.errors import InputError
from exine.core.labels import UNIDENTIFIED
from exine.runtime.counts.agreement import Agreement, agreement
from exine.runtime.counts.season import percentage_season
from exine.runtime.counts.statuses import ComparisonStep
from exine.runtime.reports.levels import Scheme, read_schemes
from exine.runtime.reports.methods import provenance
from exine.runtime.reports.pairing import Pairing, Pairs, Side
from exine.runtime.store.database import Store

_SEASON_PERCENT = 95
# A few check counts say nothing of a season's dates.
_LEAST_DAYS_OF_A_SEASON = 14


@dataclass(frozen=True)
class LevelAgreement:
    """Of the paired days on which either side is above zero."""

    days: int
    same: float
    within_one: float


@dataclass(frozen=True)
class SeasonShift:
    """How many days later a's dates are than b's. Both rest on the year's paired days only."""

    year: int
    days: int
    start: int
    peak: int
    end: int


@dataclass(frozen=True)
class TaxonComparison:
    taxon: str
    unit: str
    agreement: Agreement
    levels: LevelAgreement | None
    """None if the scheme lacks the taxon, or no day is above zero."""
    season_shifts: list[SeasonShift]

    def record(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "agreement"}
        return {"taxon": self.taxon, **vars(self.agreement), **own}


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    step: ComparisonStep
    first_day: date
    last_day: date
    taxa: list[TaxonComparison]
    methods: str
    drawn: list[str]
    """The taxa that a printout draws."""
    pairs: Pairs = field(repr=False)
    daily_pairs: Pairs = field(repr=False)

    @property
    def site(self) -> str:
        """The heading of a printout."""
        return f"{self.a.title} against {self.b.title}"

    def record(self) -> dict[str, Any]:
        sides = {"site": self.a.site, "reader": self.a.reader}
        sides |= {"with": self.b.site, "with_reader": self.b.reader}
        period = {"step": self.step.value, "from": self.first_day, "to": self.last_day}
        taxa = [each.record() for each in self.taxa]
        return {**sides, **period, "taxa": taxa, "methods": self.methods}


def compare(
    store: Store,
    a: Side,
    b: Side,
    step: ComparisonStep | None = None,
    *,
    first_day: date | None = None,
    last_day: date | None = None,
    taxa: Sequence[str] = (),
    scheme: str | None = None,
) -> Comparison:
    """Judges `a` against `b`, by default in every taxon that has a pair.

    The default step is the day, or the slide where readers have no whole day in common.
    """
    levels = read_schemes(store.data_dir).named(scheme)
    pairing = Pairing(store, (a, b), first_day, last_day, taxa)
    (a, b), daily = pairing.sides, pairing.pairs(ComparisonStep.DAY)
    if step is None:
        is_by_slide = a.reader and b.reader and not daily.is_paired.any()
        step = ComparisonStep.SLIDE if is_by_slide else ComparisonStep.DAY
    pairs = daily if step is ComparisonStep.DAY else pairing.pairs(step)
    if not pairing.is_one_clock and not pairs.is_paired.any():
        _refuse_other_edges(pairing, step)
    years = np.array([day.year for day in daily.a.days])
    rows = np.flatnonzero(pairs.is_paired.any(axis=1) | bool(taxa)).tolist() or [0]
    compared = [
        TaxonComparison(
            pairing.taxa[row],
            store.taxa.unit(pairing.taxa[row]),
            agreement(*pairs.of_row(row), pairs.counting_variance(row, pairing.sides)),
            _level_agreement(daily, row, levels),
            _season_shifts(daily, row, years),
        )
        for row in rows
    ]
    if not taxa:
        compared = [
            it for it in compared if it.taxon != UNIDENTIFIED or it.agreement.pairs_above_zero
        ]
    drawn = [each.taxon for each in (compared if taxa else compared[:1])]
    methods = _methods(pairing, pairs, step, levels)
    return Comparison(a, b, step, *pairing.days, compared, methods, drawn, pairs, daily)


def _refuse_other_edges(pairing: Pairing, step: ComparisonStep) -> None:
    """Sites with different clocks may share hours, and yet no longer interval."""
    if step is not ComparisonStep.HOUR and pairing.pairs(ComparisonStep.HOUR).is_paired.any():
        a, b = pairing.sides
        raise InputError(
            f"The days of {a.site} and {b.site} begin at different moments, so no interval of "
            f"the step {step.value} is the same. Compare by 1h, or give both the same time zone "
            "and start of the day."
        )


def _level_agreement(daily: Pairs, row: int, scheme: Scheme) -> LevelAgreement | None:
    a, b = daily.of_row(row)
    taxon, is_above_zero = daily.a.taxa[row], a + b > 0
    own, other = (
        scheme.levels(taxon, means[is_above_zero].tolist(), daily.a.taxon_list) for means in (a, b)
    )
    apart = np.abs([x.rank - y.rank for x, y in zip(own, other, strict=True) if x and y])
    if not len(apart):
        return None
    return LevelAgreement(len(apart), float((apart == 0).mean()), float((apart <= 1).mean()))


def _season_shifts(daily: Pairs, row: int, years: NDArray[np.int64]) -> list[SeasonShift]:
    shifts = []
    for year in np.unique(years).tolist():
        a, b = (curves.values[row, years == year] for curves in (daily.a, daily.b))
        days = int(np.isfinite(a).sum())
        own, other = (percentage_season(means, _SEASON_PERCENT) for means in (a, b))
        if own and other and days >= _LEAST_DAYS_OF_A_SEASON:
            peak = int(np.nanargmax(a) - np.nanargmax(b))
            shifts.append(SeasonShift(year, days, own[0] - other[0], peak, own[1] - other[1]))
    return shifts


def _methods(pairing: Pairing, pairs: Pairs, step: ComparisonStep, scheme: Scheme) -> str:
    a, b = pairing.sides
    if not pairs.is_paired.any():
        hint = " Slides that are read singly pair by the step slide." if a.reader else ""
        return f"No interval has a value from both {a.title} and {b.title}.{hint}"
    of_a, of_b = provenance(pairs.a), provenance(pairs.b)
    sentences = [
        f"A is {a.title}, and B is {b.title}. They were paired by "
        f"{step.value.replace('h', ' h')}, only where both have a value.",
        f"Both: {of_a}" if of_a == of_b else f"A: {of_a} B: {of_b}",
        "The slope is Deming's, of A on B with equal errors, and has jackknife 95 % limits. The "
        "bias is the mean of A \N{MINUS SIGN} B, and the limits of agreement lie 1.96 standard "
        "deviations from it. Counting's share takes the two counts for independent Poisson counts.",
        f"Levels ({scheme.title}) are compared on the days on which either is above zero. "
        f"Seasons ({_SEASON_PERCENT} %) rest on each calendar year's paired days.",
        "This comparison shows no conformity with any standard.",
    ]
    return " ".join(sentences)

"""From a site's evidence to its concentrations. See docs/explanations/concentrations.md."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.labels import TOTAL_SPORES
from exine.runtime.counts.clock import SiteClock
from exine.runtime.counts.evidence import Evidence
from exine.runtime.counts.imported import ImportedSeries
from exine.runtime.counts.imported_sums import with_children
from exine.runtime.counts.limits import weighted_mean
from exine.runtime.counts.statuses import (
    ANY_OTHER_TAXON,
    NOTES,
    STATUSES,
    Basis,
    Flag,
    FlowBasis,
    Status,
    Step,
)
from exine.runtime.counts.strata import Strata, pool, ratio, sum_by
from exine.runtime.counts.tape import Span
from exine.runtime.counts.timeline import STATUS_CODE, ReviewState, Timeline
from exine.runtime.counts.values import (
    EXAMINED,
    Interval,
    Series,
    not_looked_for,
    or_none,
    series_from_columns,
)
from exine.runtime.taxa.taxon_list import TaxonList

LEAST_COVERAGE_OF_A_DAY = 0.75
LEAST_COVERAGE = 0.5
LEAST_SHARE_OF_DEPOSIT = 0.1
_ROUNDING, _DECIMALS = 1e-6, 9
STEP_H = {Step.HOUR: 1, Step.TWO_HOURS: 2, Step.THREE_HOURS: 3, Step.DAY: 24}


@dataclass(frozen=True)
class SeriesTable:
    """Several taxa's series over the same intervals."""

    edges_s: list[float]
    series: Mapping[str, Series]

    def during(self, period: Span, taxa: Iterable[str]) -> "SeriesTable":
        """The part for one day or week, whose ends must be edges."""
        first, last = map(self.edges_s.index, period)
        series = {taxon: self.series[taxon][first:last] for taxon in taxa}
        return SeriesTable(self.edges_s[first : last + 1], series)

    def intervals(self, clock: SiteClock, taxon_list: TaxonList) -> Iterator[Interval]:
        """The table's rows in order of time, then of its taxa."""
        times = [clock.local(edge_s) for edge_s in self.edges_s]
        units = list(map(taxon_list.unit, self.series))
        return (
            Interval(start, end, taxon, *values, unit)  # type: ignore[call-arg]
            for start, end, *of_taxa in zip(times, times[1:], *self.series.values(), strict=False)
            for taxon, values, unit in zip(self.series, of_taxa, units, strict=True)
        )


def intervals(
    evidence: Evidence, taxa: Sequence[str], clock: SiteClock, days: tuple[date, date], step: Step
) -> list[Interval]:
    """A report's rows in order of time, then of `taxa`. Both of the days are included."""
    rows = series_table(evidence, taxa, clock, days, step).intervals(clock, evidence.taxon_list)
    if step is Step.SAMPLE:
        starts_s = {sample.span.start_s for sample in evidence.samples}
        return [row for row in rows if row.start.timestamp() in starts_s]
    return list(rows)


def series_table(
    evidence: Evidence,
    taxa: Sequence[str],
    clock: SiteClock,
    days: tuple[date, date],
    step: Step,
    own_edges_s: Floats | None = None,
) -> SeriesTable:
    """Cuts the days into segments, pools those into strata, and averages the strata by interval.

    `own_edges_s` gives other intervals within the days, which keep the step's rules.
    """
    hours_s = clock.edges_s(*days, 1)
    if own_edges_s is not None:
        edges_s = own_edges_s
    elif step is Step.SAMPLE:
        edges_s = np.unique(np.array([sample.span for sample in evidence.samples], float))
    else:
        edges_s = clock.edges_s(*days, STEP_H[step])
    if not len(edges_s):
        return SeriesTable([], {})
    bands_s = clock.edges_s(*days, 2) if step in (Step.TWO_HOURS, Step.DAY) else None
    least = LEAST_COVERAGE_OF_A_DAY if step is Step.DAY else LEAST_COVERAGE

    def series_of(facts: Evidence, asked: Sequence[str]) -> dict[str, Series]:
        stand_ins = evidence.stand_ins(asked)
        names = sorted(set(stand_ins.values()))
        strata, missing_s = pool(
            Timeline(facts, names, edges_s, hours_s, bands_s), len(edges_s) - 1
        )
        series = {
            taxon: _series(strata, column, missing_s, np.diff(edges_s), least)
            for column, taxon in enumerate(names)
        }
        if facts.imported and step is not Step.SAMPLE:
            imported = ImportedSeries(facts.imported, facts.decisions, edges_s, STEP_H[step], least)
            for taxon in names:
                records = with_children(
                    taxon, facts.imported, facts.imported_taxa, facts.taxon_list
                )
                series[taxon] = imported.fill_gaps(series[taxon], records)
        return {taxon: series[stand_in] for taxon, stand_in in stand_ins.items()}

    spores = [taxon for taxon in taxa if evidence.taxon_list.is_spore(taxon)]
    if not spores:
        return SeriesTable(edges_s.tolist(), series_of(evidence, taxa))
    series = series_of(evidence, [*{*taxa, ANY_OTHER_TAXON}.difference(spores)])
    of_spores = series_of(evidence.of_spores(), [*{*spores, TOTAL_SPORES}])
    series |= _with_shared_gaps(of_spores, series[ANY_OTHER_TAXON])
    return SeriesTable(edges_s.tolist(), {taxon: series[taxon] for taxon in taxa})


def _with_shared_gaps(spores: Mapping[str, Series], any_pollen: Series) -> dict[str, Series]:
    """Gives the spores, where they have no figure, the gaps that the cache and the server derive.

    A spore takes its gaps from the total of spores, and that total from the pollen.
    """

    def filled(own: Series, source: Series, kept_status: str | None = None) -> Series:
        return [
            row if row.count is not None or row.status in (*EXAMINED, kept_status) else gap
            for row, gap in zip(own, not_looked_for(source), strict=True)
        ]

    total = filled(spores[TOTAL_SPORES], any_pollen, Status.TOO_COARSE.value)
    return {name: filled(own, total) for name, own in spores.items()} | {TOTAL_SPORES: total}


def _series(
    strata: Strata, column: int, missing_s: Floats, length_s: Floats, least_coverage: float
) -> Series:
    """The values of the taxon in `column`. `missing_s` is intervals x statuses."""
    size, is_known, counts = len(length_s), strata.is_known[:, column], strata.counts[:, column]

    def total(values: NDArray[Any], where: NDArray[np.bool_] = is_known) -> Floats:
        return sum_by(strata.interval[where], values[where], size)

    missing_s = missing_s.copy()
    missing_s[:, STATUS_CODE[Status.TAXON_UNKNOWN]] = total(strata.read_s, ~is_known)
    coverage, area_mm2 = total(strata.read_s) / length_s, total(strata.area_mm2)
    is_issued, is_examined = coverage >= least_coverage - _ROUNDING, area_mm2 > 0
    weight_s = strata.weight_s * is_known * is_issued[strata.interval]
    audit_variance = partial(strata.audit_variance.of, column) if strata.audit_variance else None
    own, corrected = (
        weighted_mean(strata.interval, weight_s, counts, air_m3, size, audit_variance)
        for air_m3 in strata.air_m3.T
    )
    # Grains that a person named are shown even where the model did not know their taxon.
    whole = counts + strata.rounding[:, column]
    count = np.where(is_examined, total(whole), total(whole, ~is_known)).round().astype(int)
    notes = total(strata.notes) > 0
    share_read = ratio(area_mm2, total(strata.deposit_mm2))
    is_thin = is_examined & (share_read < LEAST_SHARE_OF_DEPOSIT - _ROUNDING)
    notes[:, NOTES.index(Flag.UNDER_10_PERCENT)] = is_thin
    flags = np.hstack([missing_s >= 1, notes[:, : len(Flag)]])
    flow_bases = _names(notes[:, len(Flag) :], [*FlowBasis])
    review = ReviewState(*(sum_by(strata.interval, each, size) > 0 for each in strata.review))
    # An empty hour that nobody has vouched for rests on the model alone.
    is_unchecked = strata.review.evidence + strata.review.audited == 0
    has_unchecked = total(strata.area_mm2, is_unchecked) > 0
    basis = np.select(
        [review.automatic, review.evidence & ~review.estimated & ~has_unchecked, review.audited],
        [Basis.AUTOMATIC.value, Basis.REVIEWED.value, Basis.AUDITED.value],
        Basis.AUTOMATIC.value,
    )
    is_corrected = np.isfinite(corrected.mean)
    return series_from_columns(
        status=_statuses(is_issued, coverage, missing_s),
        count=or_none(count, is_examined | (count > 0)),
        area_mm2=or_none(area_mm2.round(_DECIMALS), is_examined),
        air_m3=or_none(total(strata.air_m3[:, 0]).round(_DECIMALS), is_examined),
        grains_per_m3=or_none(own.mean.round(_DECIMALS), is_issued),
        low=or_none(own.low.round(_DECIMALS), is_issued),
        high=or_none(own.high.round(_DECIMALS), is_issued),
        limits=or_none(np.where(own.is_pooled, "poisson", "gamma"), is_issued),
        coverage=coverage.round(6).tolist(),
        flow_basis=["+".join(names) or None for names in flow_bases],
        corrected_grains_per_m3=or_none(corrected.mean.round(_DECIMALS), is_corrected),
        corrected_low=or_none(corrected.low.round(_DECIMALS), is_corrected),
        corrected_high=or_none(corrected.high.round(_DECIMALS), is_corrected),
        basis=basis.tolist(),
        flags=_names(flags, [*Status, *Flag]),
    )


def _statuses(is_issued: NDArray[np.bool_], coverage: Floats, missing_s: Floats) -> list[str]:
    codes = missing_s.round().argmax(axis=1)
    codes[missing_s[:, STATUS_CODE[Status.TAXON_UNKNOWN]] > 0] = STATUS_CODE[Status.TAXON_UNKNOWN]
    codes[coverage > 0] = STATUS_CODE[Status.INCOMPLETE]
    codes[is_issued] = STATUS_CODE[Status.COUNTED]
    return [STATUSES[code] for code in codes.tolist()]


def _names(
    marks: NDArray[np.bool_], members: Sequence[Status | Flag | FlowBasis]
) -> list[tuple[str, ...]]:
    """For each row, the members whose columns are marked."""
    masks = (marks @ (1 << np.arange(len(members)))).tolist()
    named = {
        mask: tuple(member.value for bit, member in enumerate(members) if mask >> bit & 1)
        for mask in set(masks)
    }
    return [named[mask] for mask in masks]

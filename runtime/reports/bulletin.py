"""Daily means with their levels: over any period, and as the week's bulletin."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np

from exine.core.arrays import Floats
from exine.core.labels import UNIDENTIFIED
from exine.runtime.counts.clock import check_year
from exine.runtime.counts.statuses import BASES, TOTAL
from exine.runtime.reports.curves import Curves, load_curves
from exine.runtime.reports.levels import Scheme, read_schemes
from exine.runtime.reports.methods import provenance
from exine.runtime.store.database import Store

_LEAST_DAYS_OF_A_WEEK = 5


@dataclass(frozen=True)
class Day:
    day: date
    status: str
    """`counted`, the reason for a gap, or `unreviewed` for a value that is withheld."""
    grains_per_m3: float | None
    low: float | None
    high: float | None
    basis: str | None
    rank: int | None
    """The level's rank: 0 for none, then from 1."""
    level: str | None


@dataclass(frozen=True)
class TaxonWeek:
    taxon: str
    days: list[Day]
    mean: float | None
    """The week's mean, if at least five days have a value."""
    mean_of_week_before: float | None
    unit: str


@dataclass(frozen=True)
class Bulletin:
    site: str
    first_day: date
    last_day: date
    scheme: str
    level_names: list[str]
    taxa: list[TaxonWeek]
    """The total, then the most abundant first, and the spores last."""
    none_found: list[str]
    withheld_days: int
    """Days with automatic values, which are left out."""
    provenance: str


def level_records(
    store: Store,
    site: str,
    *,
    first_day: date | None = None,
    last_day: date | None = None,
    taxa: Sequence[str] = (),
    scheme: str | None = None,
) -> list[dict[str, Any]]:
    """The daily means with their levels, for each day and taxon, in order of time."""
    chosen = read_schemes(store.data_dir).named(scheme)
    curves = load_curves(store, site, first_day=first_day, last_day=last_day, taxa=taxa)
    curves = curves if taxa else curves.with_values()
    by_taxon = [_days(curves, row, chosen) for row in range(len(curves.taxa))]
    return [
        {"day": day.day, "taxon": taxon, **vars(day), "unit": curves.taxon_list.unit(taxon)}
        for days in zip(*by_taxon, strict=True)
        for taxon, day in zip(curves.taxa, days, strict=True)
    ]


def bulletin(
    store: Store,
    site: str,
    first_day: date | None = None,
    *,
    scheme: str | None = None,
    with_automatic: bool = False,
) -> Bulletin:
    """The bulletin of seven days; by default those that end with the last daily value."""
    chosen = read_schemes(store.data_dir).named(scheme)
    first_day = first_day or _last_day_with_a_value(store, site) - timedelta(days=6)
    check_year(first_day)
    before, eve, last_day = (first_day + timedelta(days=days) for days in (-7, -1, 6))
    everything = load_curves(store, site, first_day=before, last_day=last_day)
    shown = everything if with_automatic else everything.only_checked()
    week, earlier = shown.between(first_day, last_day), shown.between(before, eve)
    exists = np.isfinite(everything.between(first_day, last_day).values)
    is_withheld, sums = exists & np.isnan(week.values), np.nansum(week.values, axis=1)
    is_total = np.array(week.taxa) == TOTAL
    # "None found" must not cover a gap, unless the total's row shows that gap.
    has_gap = ~exists & (exists[is_total] if exists[is_total].any() else True)
    is_listed = exists.any(axis=1) & ((sums > 0) | (is_withheld | has_gap).any(axis=1) | is_total)
    absent = np.array(week.taxa)[exists.any(axis=1) & ~is_listed].tolist()
    is_spore = list(map(week.taxon_list.is_spore, week.taxa))
    rows = sorted(
        np.flatnonzero(is_listed).tolist(), key=lambda it: (~is_total[it], is_spore[it], -sums[it])
    )
    return Bulletin(
        site=week.site.name,
        first_day=first_day,
        last_day=last_day,
        scheme=chosen.title,
        level_names=["none", *chosen.names],
        taxa=[
            TaxonWeek(
                week.taxa[row],
                _days(week, row, chosen),
                _mean(week.values[row]),
                _mean(earlier.values[row]),
                week.taxon_list.unit(week.taxa[row]),
            )
            for row in rows
        ],
        none_found=[taxon for taxon in absent if taxon != UNIDENTIFIED],
        withheld_days=int(is_withheld.any(axis=0).sum()),
        provenance=provenance(week),
    )


def _last_day_with_a_value(store: Store, site: str) -> date:
    curves = load_curves(store, site)
    with_value = np.flatnonzero(np.isfinite(curves.values).any(axis=0))
    return curves.days[with_value[-1]] if len(with_value) else curves.last_day


def _days(curves: Curves, row: int, scheme: Scheme) -> list[Day]:
    means, lows, highs = (curves.numbers(row, name) for name in ("value", "low", "high"))
    levels = scheme.levels(curves.taxa[row], means, curves.taxon_list)
    bases = [BASES[code] for code in curves.cells["basis"][row].tolist()]
    columns = curves.days, curves.statuses(row), means, lows, highs, bases, levels
    return [
        Day(day, status, mean, low, high, None if mean is None else basis, *(level or (None, None)))
        for day, status, mean, low, high, basis, level in zip(*columns, strict=True)
    ]


def _mean(values: Floats) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) >= _LEAST_DAYS_OF_A_WEEK else None

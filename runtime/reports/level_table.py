"""Daily means with their levels, over any period."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import compress
from typing import Any

import numpy as np

from exine.runtime.counts.statuses import BASES, UNREVIEWED, Flag
from exine.runtime.reports.amounts import amount
from exine.runtime.reports.curves import Curves, Source, load_curves, present_taxa, site_days
from exine.runtime.reports.levels import Scheme, read_schemes
from exine.runtime.reports.methods import provenance

AT_LEAST = "\N{GREATER-THAN OR EQUAL TO}"
_YEAR = timedelta(days=366)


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
    is_lower_bound: bool
    printed: str
    """The mean as text that fits its level, after a sign if it is a lower bound."""

    @property
    def gap_in_words(self) -> str:
        return "not yet checked" if self.status == UNREVIEWED else "not measured"


@dataclass(frozen=True)
class TaxonDays:
    taxon: str
    common_name: str
    unit: str
    level_starts: list[str]
    """Where each level above the lowest begins. Empty for a taxon that the scheme lacks."""
    days: list[Day]


@dataclass(frozen=True)
class LevelTable:
    site: str
    first_day: date
    last_day: date
    scheme: str
    level_names: list[str]
    taxa: list[TaxonDays]
    provenance: str

    def records(self) -> list[dict[str, Any]]:
        """One for each day and taxon, in order of time."""
        return [
            {"day": day.day, "taxon": row.taxon, **vars(day), "unit": row.unit}
            for days in zip(*(row.days for row in self.taxa), strict=True)
            for row, day in zip(self.taxa, days, strict=True)
        ]


def level_table(
    store: Source,
    site: str,
    *,
    first_day: date | None = None,
    last_day: date | None = None,
    taxa: Sequence[str] = (),
    scheme: str | None = None,
) -> LevelTable:
    chosen = read_schemes(store.data_dir).named(scheme)
    if not taxa and (days := site_days(store, site, first_day, last_day)[1]):
        taxa = measured_taxa(store, site, *days)
    curves = load_curves(store, site, first_day=first_day, last_day=last_day, taxa=taxa)
    return LevelTable(
        site=curves.site.name,
        first_day=curves.first_day,
        last_day=curves.last_day,
        scheme=chosen.title,
        level_names=["none", *chosen.names],
        taxa=[taxon_days(curves, row, chosen) for row in range(len(curves.taxa))],
        provenance=provenance(curves),
    )


def measured_taxa(
    store: Source, site: str, first_day: date, last_day: date, *, only_checked: bool = False
) -> list[str]:
    """The taxa with a value within a year of these days. A reader expects to hear of them."""
    sampled = site_days(store, site)[1]
    if sampled is None:
        return []
    around = max(first_day - _YEAR, sampled[0]), min(last_day + _YEAR, sampled[1])
    if around[0] > around[1]:
        return []

    def with_a_value(first: date, last: date, taxa: Sequence[str]) -> set[str]:
        curves = load_curves(store, site, first_day=first, last_day=last, taxa=taxa)
        values = (curves.only_checked() if only_checked else curves).values
        return set(compress(curves.taxa, np.asarray(np.isfinite(values).any(axis=1))))

    # The days themselves usually settle every taxon, and spare a server the years.
    present, measured = present_taxa(store, site, *around), with_a_value(first_day, last_day, ())
    if others := [taxon for taxon in present if taxon not in measured]:
        measured |= with_a_value(*around, others)
    return [taxon for taxon in present if taxon in measured]


def taxon_days(curves: Curves, row: int, scheme: Scheme, language: str = "en") -> TaxonDays:
    taxon, taxon_list = curves.taxa[row], curves.taxon_list
    group = scheme.group_of(taxon, taxon_list)
    means, lows, highs = (curves.numbers(row, name) for name in ("value", "low", "high"))
    levels = scheme.levels(taxon, means, taxon_list)
    bases = [BASES[code] for code in curves.cells["basis"][row].tolist()]
    bounds = curves.has_flag(row, Flag.LOWER_BOUND)
    columns = curves.days, curves.statuses(row), means, lows, highs, bases, levels, bounds
    days = []
    for day, status, mean, low, high, basis, level, is_flagged in zip(*columns, strict=True):
        is_bound = is_flagged and mean is not None
        printed = AT_LEAST * is_bound + amount(mean, group.limits if group else ())
        figures = mean, low, high, None if mean is None else basis
        rank, name = level or (None, None)
        days.append(Day(day, status, *figures, rank, name, is_bound, printed))
    names = taxon, taxon_list.common_name(taxon, language), taxon_list.unit(taxon)
    return TaxonDays(*names, group.starts if group else [], days)

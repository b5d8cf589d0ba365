"""The pollen calendar: each taxon's mean in the thirds of each month, over the years."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from exine.core.labels import UNIDENTIFIED
from exine.runtime.counts.statuses import TOTAL
from exine.runtime.counts.strata import sum_by
from exine.runtime.counts.values import or_none
from exine.runtime.reports.curves import Source, load_curves
from exine.runtime.reports.methods import provenance
from exine.runtime.taxa.taxon_list import TaxonList

THIRDS = 36
_LEAST_DAYS = 5


@dataclass(frozen=True)
class TaxonYear:
    taxon: str
    means: list[float | None]
    """For days 1 to 10, 11 to 20 and the rest of each month, in grains/m3."""
    years: list[int]
    """How many years stand behind each mean."""


@dataclass(frozen=True)
class PollenCalendar:
    site: str
    first_day: date
    last_day: date
    taxa: list[TaxonYear]
    """In the order of their peaks."""
    provenance: str


def pollen_calendar(
    store: Source,
    site: str,
    *,
    first_day: date | None = None,
    last_day: date | None = None,
    taxa: Sequence[str] = (),
) -> PollenCalendar:
    """A third counts in a year in which five of its days have a value. Years weigh the same."""
    curves = load_curves(store, site, first_day=first_day, last_day=last_day, taxa=taxa)
    if not taxa:
        curves = curves.with_values()
        named = [row for row, it in enumerate(curves.taxa) if _is_named_pollen(it, store.taxa)]
        curves = curves.of_rows(named or [0])
    first_year, years = curves.first_day.year, curves.last_day.year - curves.first_day.year + 1
    thirds = np.array([THIRDS * (day.year - first_year) + _third(day) for day in curves.days])
    sums, days = (
        sum_by(thirds, values.T, years * THIRDS).reshape(years, THIRDS, -1)
        for values in (np.nan_to_num(curves.values), np.isfinite(curves.values))
    )
    counted = (days >= _LEAST_DAYS).sum(axis=0)
    totals = (sums / days.clip(1) * (days >= _LEAST_DAYS)).sum(axis=0)
    means = np.where(counted > 0, totals / counted.clip(1), np.nan).round(6)
    rows = [
        TaxonYear(curves.taxa[row], or_none(means[:, row]), counted[:, row].tolist())
        for row in np.nan_to_num(means).argmax(axis=0).argsort(kind="stable").tolist()
    ]
    period = curves.first_day, curves.last_day
    return PollenCalendar(curves.site.name, *period, rows, provenance(curves))


def _is_named_pollen(taxon: str, taxon_list: TaxonList) -> bool:
    return taxon not in (TOTAL, UNIDENTIFIED) and not taxon_list.is_spore(taxon)


def _third(day: date) -> int:
    return 3 * (day.month - 1) + min((day.day - 1) // 10, 2)

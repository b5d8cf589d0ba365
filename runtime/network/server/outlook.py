"""What the public page says of a site: each plant's level and trend, and its season so far."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import chain
from typing import Literal

import numpy as np

from exine.core.arrays import Floats
from exine.core.labels import TOTAL, TOTAL_SPORES, UNIDENTIFIED
from exine.runtime.counts.clock import YEARS
from exine.runtime.counts.statuses import Flag
from exine.runtime.network.server.day_table import DailyMean, are_automatic, daily_means, severity
from exine.runtime.reports.curves import Curves, Source, load_curves
from exine.runtime.reports.levels import Scheme

NO_PLANTS = (TOTAL, TOTAL_SPORES, UNIDENTIFIED)
USUAL_YEARS = 5
_LEAST_YEARS = 2
_TREND_DAYS = 3
_TREND_RATIO = 1.5
_TREND_LEAST_CHANGE_PER_M3 = 2
_LEAST_USUAL_SUM_PER_M3 = 10
_WHOLE_SHARE = 0.9

Trend = Literal["rising", "steady", "falling"]


@dataclass(frozen=True)
class PlantWeek:
    taxon: str
    means: list[DailyMean]
    """Of seven days, the newest last."""
    trend: Trend | None

    @property
    def last(self) -> DailyMean:
        return self.means[-1]


@dataclass(frozen=True)
class Outlook:
    days: list[date]
    in_season: list[PlantWeek]
    """The plants that were found on any of the days, the highest level first."""
    others: dict[str, DailyMean]
    """The last day of the remaining plants, which is zero or has no value."""
    total: DailyMean

    @property
    def first_taxon(self) -> str:
        return next(chain((it.taxon for it in self.in_season), self.others), TOTAL)


@dataclass(frozen=True)
class SeasonSoFar:
    taxon: str
    year: Curves
    usual: Floats
    """For each day of the year, the mean of the week around it in the earlier years."""
    usual_years: list[int]
    share_of_usual: float | None
    """This year's sum over the usual one, on the days that have both."""
    has_gaps: bool
    """The share leaves out days on which a tenth or more of the usual amount comes."""
    is_automatic: bool
    is_simulated: bool
    is_lower_bound: bool

    @property
    def choices(self) -> set[str]:
        return set(self.year.present_taxa).difference(NO_PLANTS) | {self.taxon}


def outlook(source: Source, site: str, day: date, scheme: Scheme, taxa: Sequence[str]) -> Outlook:
    """`taxa` must hold the total."""
    week = load_curves(source, site, first_day=day - timedelta(days=6), last_day=day, taxa=taxa)
    plants = [
        PlantWeek(taxon, daily_means(week, row, scheme), _trend_of(week, row))
        for row, taxon in enumerate(week.taxa)
        if taxon not in NO_PLANTS
    ]
    in_season = [it for it in plants if any(mean.grains_per_m3 for mean in it.means)]
    return Outlook(
        week.days,
        sorted(in_season, key=lambda it: severity(it.last), reverse=True),
        others={it.taxon: it.last for it in plants if it not in in_season},
        total=daily_means(week, week.taxa.index(TOTAL), scheme)[-1],
    )


def _trend_of(week: Curves, row: int) -> Trend | None:
    """A lower bound may stand for far more, so it tells no fall, and no steady level."""
    *before, is_last_a_bound = week.has_flag(row, Flag.LOWER_BOUND)[-1 - _TREND_DAYS :]
    found = trend(week.values[row])
    if (is_last_a_bound and found != "rising") or (any(before) and found != "falling"):
        return None
    return found


def trend(values: Floats) -> Trend | None:
    """The last day against the mean of the three before it, of which two must have a value."""
    last, before = values[-1], values[-1 - _TREND_DAYS : -1]
    if np.isnan(last) or np.isfinite(before).sum() < _TREND_DAYS - 1:
        return None
    low, high = sorted((last, np.nanmean(before)))
    if high < _TREND_RATIO * low or high - low < _TREND_LEAST_CHANGE_PER_M3:
        return "steady"
    return "rising" if high == last else "falling"


def season_so_far(source: Source, site: str, taxon: str, day: date) -> SeasonSoFar:
    first, last = date(max(day.year - USUAL_YEARS, YEARS[0]), 1, 1), date(day.year, 12, 31)
    curves = load_curves(source, site, first_day=first, last_day=last, taxa=[taxon])
    year = curves.between(date(day.year, 1, 1), last)
    earlier = {
        number: curves.between(date(number, 1, 1), date(number, 12, 31)).values[0]
        for number in range(first.year, day.year)
    }
    earlier = {number: values for number, values in earlier.items() if np.isfinite(values).any()}
    by_day = _mean_of(earlier.values(), len(year.days), _LEAST_YEARS)
    has_both = np.isfinite(by_day) & np.isfinite(year.values[0])
    usual_sum = by_day[has_both].sum()
    is_telling = usual_sum >= _LEAST_USUAL_SUM_PER_M3
    padded = np.pad(by_day, 3, constant_values=np.nan)
    smooth = _mean_of((padded[shift:] for shift in range(7)), len(by_day), 1)
    shown = curves if np.isfinite(by_day).any() else year
    return SeasonSoFar(
        taxon=curves.taxa[0],
        year=year,
        usual=np.where(np.isfinite(by_day), smooth, np.nan),
        usual_years=list(earlier) if shown is curves else [],
        share_of_usual=float(year.values[0][has_both].sum() / usual_sum) if is_telling else None,
        has_gaps=bool(usual_sum < _WHOLE_SHARE * np.nansum(by_day[: day.timetuple().tm_yday])),
        is_automatic=any(are_automatic(shown, 0)),
        is_simulated=Flag.SIMULATED in shown.notes,
        is_lower_bound=Flag.LOWER_BOUND in year.notes,
    )


def _mean_of(series: Iterable[Floats], length: int, least: int) -> Floats:
    """The mean at each place. It is NaN where fewer than `least` series have a value."""
    sums, counts = np.zeros(length), np.zeros(length)
    for values in series:
        known = np.flatnonzero(np.isfinite(values[:length]))
        sums[known] += values[known]
        counts[known] += 1
    return np.where(counts >= least, sums / np.maximum(counts, 1), np.nan)

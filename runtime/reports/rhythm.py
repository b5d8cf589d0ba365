"""The daily rhythm: how a day's pollen is spread over its hours."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from scipy.special import stdtrit

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.runtime.counts.clock import DAY_S
from exine.runtime.counts.intervals import STEP_H
from exine.runtime.counts.statuses import TOTAL, Step
from exine.runtime.counts.values import or_none
from exine.runtime.reports.curves import Curves, Source, load_curves, site_days
from exine.runtime.reports.methods import provenance

_FINEST_FIRST = (Step.HOUR, Step.TWO_HOURS, Step.THREE_HOURS)
_YEAR_DAYS = 365


@dataclass(frozen=True)
class TimeOfDay:
    hour: int
    """The hour at which the slot starts, on the wall clock."""
    grains_per_m3: float | None
    percent: float | None
    """The mean over the days of the slot's share in each, so that no one peak decides."""
    low: float | None
    high: float | None
    """95 % limits of `percent`, from how the days differ."""


@dataclass(frozen=True)
class Rhythm:
    site: str
    taxon: str
    first_day: date
    last_day: date
    step_h: int
    days_used: int
    least_daily_mean: float
    slots: list[TimeOfDay]
    provenance: str
    particle: str
    """`grain` or `spore`."""


def daily_rhythm(
    store: Source,
    site: str,
    taxon: str = TOTAL,
    *,
    first_day: date | None = None,
    last_day: date | None = None,
    step: Step | str | None = None,
    least_daily_mean: float = 10,
) -> Rhythm:
    """The rhythm of complete days with enough pollen; by default a year's, at the finest step."""
    if step is not None and Step(step) not in _FINEST_FIRST:
        raise InputError("A rhythm has the step 1h, 2h or 3h.")
    if not 0 <= least_daily_mean < np.inf:
        raise InputError("The least daily mean must be a number, zero or more.")
    if first_day is None and (days := site_days(store, site, last_day=last_day)[1]):
        first_day = max(days[0], date.fromordinal(days[1].toordinal() - _YEAR_DAYS + 1))
    for each in _FINEST_FIRST if step is None else [Step(step)]:
        curves = load_curves(
            store, site, each, first_day=first_day, last_day=last_day, taxa=[taxon]
        )
        if len(table := _complete_days(curves, least_daily_mean)):
            break
    step_h, site_hour = STEP_H[curves.step], curves.site.day_start_hour
    hours = [(site_hour + hour) % 24 for hour in range(0, 24, step_h)]
    slots = [TimeOfDay(*slot) for slot in zip(hours, *map(or_none, _profile(table)), strict=True)]
    subject = curves.site.name, curves.taxa[0], curves.first_day, curves.last_day
    notes = provenance(curves), curves.taxon_list.particle(curves.taxa[0])
    return Rhythm(*subject, step_h, len(table), least_daily_mean, slots, *notes)


def _complete_days(curves: Curves, least_daily_mean: float) -> Floats:
    """Days x slots. A slot that never has a value, as with a trap that pauses, is not required."""
    starts_s = curves.site.clock.edges_s(curves.first_day, curves.last_day, 24)
    firsts = curves.edges_s.searchsorted(starts_s[:-1][np.diff(starts_s) == DAY_S])
    table: Floats = curves.values[0][firsts[:, None] + np.arange(24 // STEP_H[curves.step])]
    in_use = np.isfinite(table).any(axis=0)
    means = table[:, in_use].sum(axis=1) / max(in_use.sum(), 1)
    return table.compress((means > 0) & (means >= least_daily_mean), axis=0)


def _profile(table: Floats) -> list[Floats]:
    """From n days x slots: mean grains/m3, mean share p, and p -/+ t(0.975, n-1) sd / sqrt(n)."""
    count, nothing = len(table), np.full(table.shape[1], np.nan)
    if not count:
        return [nothing] * 4
    shares = 100 * table / np.nansum(table, axis=1, keepdims=True)
    mean, reach = shares.mean(axis=0), nothing
    if count > 1:
        reach = stdtrit(count - 1, 0.975) * shares.std(axis=0, ddof=1) / np.sqrt(count)
    return [table.mean(axis=0), mean, (mean - reach).clip(0), (mean + reach).clip(0, 100)]

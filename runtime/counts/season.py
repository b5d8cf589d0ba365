"""Pollen seasons, from one daily mean for each day of a year. A gap is NaN, and stays unfilled."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from exine.core.arrays import Floats

_WINDOW_DAYS, _DAYS_NEEDED = 7, 5
GAP_REACH_DAYS = 14


class ClinicalRule(NamedTuple):
    """The least daily mean and the least sum of five days, in grains/m3."""

    threshold: float
    least_sum: float


CLINICAL_RULES = {
    "betula": ClinicalRule(10, 100),
    **dict.fromkeys(("poaceae", "ambrosia"), ClinicalRule(3, 30)),
    **dict.fromkeys(("cupressaceae", "cupressus", "olea"), ClinicalRule(20, 200)),
}
"""The rules of EAACI 2017, by taxon."""


def percentage_season(means: Floats, percent: float) -> tuple[int, int] | None:
    """The day on which the running sum reaches the lower tail, and that on which it passes the
    upper one."""
    running = np.nancumsum(means)
    if not running[-1] > 0:
        return None
    # Rounded, so that a sum which meets a tail exactly is not decided by floating point.
    shares, tail = (100 * running / running[-1]).round(9), round((100 - percent) / 2, 9)
    return int(shares.searchsorted(tail)), int(shares.searchsorted(100 - tail, "right"))


def gaps_at_most(means: Floats) -> Floats:
    """The means, with each missing day as high as the higher of the values on its gap's two sides.

    A value speaks for GAP_REACH_DAYS. This only tests a season's dates, and is never reported.
    """

    def carried(values: Floats) -> Floats:
        days = np.arange(len(values))
        latest = np.maximum.accumulate(np.where(np.isfinite(values), days, 0))
        return np.where(days - latest <= GAP_REACH_DAYS, np.nan_to_num(values[latest]), 0)

    return np.maximum(carried(means), carried(means[::-1])[::-1])


def hidden_ends(means: Floats, season: tuple[int, int], percent: float) -> tuple[bool, bool]:
    """Whether the gaps before the start, and those after the end, could hold a whole tail."""
    in_gaps = np.where(np.isnan(means), gaps_at_most(means), 0)
    tail = np.nansum(means) * (100 - percent) / 200
    return bool(in_gaps[: season[0]].sum() >= tail), bool(in_gaps[season[1] :].sum() >= tail)


def clinical_season(means: Floats, rule: ClinicalRule) -> tuple[int, int] | None:
    """The first and last day of any five in seven that each reach the threshold, and together
    the sum."""
    high = np.where(means >= rule.threshold, means, -np.inf)

    def first(days: Floats) -> int | None:
        weeks = sliding_window_view(np.append(days, [-np.inf] * (_WINDOW_DAYS - 1)), _WINDOW_DAYS)
        sums = weeks[:, 0] + np.sort(weeks[:, 1:])[:, 1 - _DAYS_NEEDED :].sum(axis=1)
        return next(iter(np.flatnonzero(sums >= rule.least_sum).tolist()), None)

    start, from_end = first(high), first(high[::-1])
    return None if start is None or from_end is None else (start, len(means) - 1 - from_end)

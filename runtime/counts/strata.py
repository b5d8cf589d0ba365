"""Pools a timeline's segments into strata: the finest stretches that have a concentration."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.runtime.counts.audit_variance import AuditVariance
from exine.runtime.counts.evidence import READ
from exine.runtime.counts.statuses import Status
from exine.runtime.counts.timeline import STATUS_CODE, ReviewState, Timeline

# Below this share, one grain in the corner of a field would outweigh the rest of its day.
_LEAST_SHARE = 0.1


def sum_by(groups: NDArray[np.intp], values: NDArray[Any], group_count: int) -> Floats:
    """Sums the rows of each group."""
    width = int(np.prod(values.shape[1:]))
    bins = (groups[:, None] * width + np.arange(width)).ravel()
    sums = np.bincount(bins, values.ravel(), group_count * width).astype(float)
    return sums.reshape(group_count, *values.shape[1:])


def ratio(above: NDArray[Any], below: NDArray[Any]) -> Floats:
    """The quotient, or zero where there is nothing to divide by."""
    quotient: Floats = above / np.where(below > 0, below, np.inf)
    return quotient


@dataclass(frozen=True)
class Strata:
    """The sums of a Timeline's arrays: one row for each stratum, and the same columns."""

    interval: NDArray[np.intp]
    weight_s: Floats
    """The stratum's duration, or zero if too little of it was read to stand for that time."""
    read_s: Floats
    """The stratum's duration, scaled by the share of its plan that was read."""
    area_mm2: Floats
    deposit_mm2: Floats
    air_m3: Floats
    counts: Floats
    rounding: Floats
    review: ReviewState
    is_known: NDArray[np.bool_]
    notes: Floats
    audit_variance: AuditVariance | None


def pool(timeline: Timeline, interval_count: int) -> tuple[Strata, Floats]:
    """The strata, and intervals x statuses: the seconds that are missing for each reason."""
    in_period = (timeline.interval >= 0) & (timeline.interval < interval_count)
    is_scanned = timeline.status == STATUS_CODE[Status.COUNTED]
    missing_s = np.zeros((interval_count, len(Status)))
    gaps = in_period & ~is_scanned
    np.add.at(
        missing_s, (timeline.interval[gaps], timeline.status[gaps]), timeline.duration_s[gaps]
    )

    rows = np.flatnonzero(in_period & is_scanned)
    _, firsts, groups = np.unique(timeline.stratum[rows], return_index=True, return_inverse=True)
    interval = timeline.interval[rows[firsts]]

    def pooled(values: NDArray[Any]) -> Floats:
        return sum_by(groups, values[rows], len(firsts))

    duration_s = pooled(timeline.duration_s)
    planned, read, unreadable = pooled(timeline.areas_mm2).T
    is_planned = planned > _LEAST_SHARE * pooled(timeline.even_share_mm2)
    s_per_mm2 = ratio(duration_s * is_planned, planned)
    for status, seconds in {
        Status.OUTSIDE_PLAN: duration_s * ~is_planned,
        Status.UNREADABLE: unreadable * s_per_mm2,
        Status.NOT_SCANNED: (planned - read - unreadable) * s_per_mm2,
    }.items():
        missing_s[:, STATUS_CODE[status]] += sum_by(interval, seconds, interval_count)
    stratum_of = np.full(len(in_period), -1)
    stratum_of[rows] = groups
    review = ReviewState(*map(pooled, timeline.review))
    is_known = (pooled(timeline.is_unknown) == 0) | _is_all_named(review, interval)[:, None]
    strata = Strata(
        interval=interval,
        weight_s=duration_s * (is_planned & (read >= _LEAST_SHARE * planned)),
        read_s=read * s_per_mm2,
        area_mm2=read,
        deposit_mm2=pooled(timeline.deposit_mm2) * (read > 0),
        air_m3=pooled(timeline.air_m3_per_mm2 * timeline.areas_mm2[:, [READ]]),
        counts=pooled(timeline.counts),
        rounding=pooled(timeline.rounding),
        review=review,
        is_known=is_known & (pooled(timeline.is_lumped) == 0),
        notes=pooled(timeline.notes) * (read > 0)[:, None],
        audit_variance=timeline.sources.pooled(stratum_of, interval),
    )
    return strata, missing_s


def _is_all_named(review: ReviewState, interval: NDArray[np.intp]) -> NDArray[np.bool_]:
    """For each stratum, whether a person has given a taxon to every grain of its interval.

    Whole intervals are judged: a day's mean over only its named hours would be biased.
    """
    open_grains = np.bincount(interval, review.automatic + review.estimated + review.unnamed)
    is_named: NDArray[np.bool_] = (np.bincount(interval, review.evidence) > 0) & (open_grains == 0)
    return is_named[interval]

"""Values that came from a table. They fill the intervals for which the site has none of its own."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.runtime.counts.clock import HOUR_S
from exine.runtime.counts.statuses import BASES, Flag, Status
from exine.runtime.counts.tape import Span
from exine.runtime.counts.values import (
    VALUE_COLUMNS,
    IntervalValues,
    Series,
    or_none,
    series_from_columns,
)

NUMBERS = (
    *("count", "area_mm2", "air_m3", "grains_per_m3", "low", "high"),
    *("corrected_grains_per_m3", "corrected_low", "corrected_high", "coverage"),
)
"""The columns that a table may give, in their stored order. All but `grains_per_m3` may be NaN."""
RECORD = np.dtype(
    [
        *((name, "<i8") for name in ("start_s", "end_s")),
        *((name, "<f8") for name in NUMBERS),
        ("basis", "u1"),  # Its place in BASES.
        ("is_simulated", "?"),
        ("is_moved", "?"),
    ]
)

Records = NDArray[np.void]
"""One taxon's records in order of time. Two overlap only if one is daily and the other shorter."""

_COUNTED, _INCOMPLETE = Status.COUNTED.value, Status.INCOMPLETE.value
_NO_SAMPLE = Status.NO_SAMPLE.value


def is_daily(records: Records) -> NDArray[np.bool_]:
    daily: NDArray[np.bool_] = records["end_s"] - records["start_s"] >= 22 * HOUR_S
    return daily


def clashes(records: Records, others: Records) -> NDArray[np.bool_]:
    """A day's value and its hours' may stand side by side."""
    found = np.zeros(len(records), bool)
    for daily in (False, True):
        alike = others[is_daily(others) == daily]
        found |= (is_daily(records) == daily) & overlaps(records, alike["start_s"], alike["end_s"])
    return found


def overlaps(
    records: Records, starts_s: NDArray[np.int64], ends_s: NDArray[np.int64]
) -> NDArray[np.bool_]:
    begun = np.sort(starts_s).searchsorted(records["end_s"])
    return begun > np.sort(ends_s).searchsorted(records["start_s"], "right")


def during(imported: Mapping[str, Records], period: Span) -> dict[str, Records]:
    inside = {
        taxon: records[(records["start_s"] < period.end_s) & (records["end_s"] > period.start_s)]
        for taxon, records in imported.items()
    }
    return {taxon: records for taxon, records in inside.items() if len(records)}


def on_days(records: Records, day_edges_s: Floats) -> Records:
    """A daily value goes to the day that holds its middle, whatever clock it was counted by."""
    day = day_edges_s.searchsorted((records["start_s"] + records["end_s"]) / 2) - 1
    which = is_daily(records) & (day >= 0) & (day < len(day_edges_s) - 1)
    moved = records.copy()
    moved["start_s"][which] = day_edges_s[day[which]]
    moved["end_s"][which] = day_edges_s[day[which] + 1]
    moved["is_moved"] = moved["start_s"] != records["start_s"]
    return moved


class ImportedSeries:
    """A site's imported records, fitted to the intervals of one report."""

    def __init__(
        self,
        imported: Mapping[str, Records],
        decisions: Sequence[tuple[Span, bool]],
        edges_s: Floats,
        step_h: int,
        least_coverage: float,
    ) -> None:
        self._decisions, self._edges_s = decisions, edges_s
        self._step_s, self._least_coverage = step_h * HOUR_S, least_coverage
        self._has_any = np.zeros(len(edges_s) - 1, bool)
        for records in imported.values():
            self._has_any |= self._touched(records)

    def fill_gaps(self, own: Series, records: Records) -> Series:
        """The site's own series of a taxon, with its records where it has no concentration."""
        rows = list(own)
        touched = self._touched(records)
        for index, row in self._values(records).items():
            old = own[index]
            if old.status != _COUNTED and (row.status == _COUNTED or old.count is None):
                rows[index] = row
        for index in np.flatnonzero(self._has_any).tolist():
            if rows[index].status == _NO_SAMPLE:
                reason = (Status.TOO_COARSE if touched[index] else Status.TAXON_UNKNOWN).value
                if touched[index] and Status.WITHDRAWN.value in rows[index].flags:
                    reason = Status.WITHDRAWN.value
                rows[index] = _with_reason(rows[index], reason)
        return rows

    def _touched(self, records: Records) -> NDArray[np.bool_]:
        size = len(self._edges_s)
        firsts = (self._edges_s.searchsorted(records["start_s"], "right") - 1).clip(0)
        afters = self._edges_s.searchsorted(records["end_s"]).clip(0, size - 1)
        changes = np.bincount(firsts, minlength=size) - np.bincount(afters, minlength=size)
        return changes.cumsum()[:-1] > 0

    def _is_withdrawn(self, starts_s: NDArray[Any], ends_s: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of these stretches are withdrawn, wholly or in part."""
        cuts_s = np.unique([end for span, _ in self._decisions for end in span])
        is_out = np.zeros(len(cuts_s), bool)
        for span, withdrawn in self._decisions:
            is_out[slice(*cuts_s.searchsorted(span))] = withdrawn
        hit = np.zeros(len(starts_s), bool)
        for index in np.flatnonzero(is_out):
            hit |= (starts_s < cuts_s[index + 1]) & (ends_s > cuts_s[index])
        return hit

    def _values(self, records: Records) -> dict[int, IntervalValues]:
        """Values by interval. A record of that very interval goes before a mean of shorter ones."""
        edges_s = self._edges_s
        first = edges_s.searchsorted(records["start_s"]).clip(0, len(edges_s) - 2)
        is_exact = (edges_s[first] == records["start_s"]) & (edges_s[first + 1] == records["end_s"])
        is_short = (records["end_s"] - records["start_s"] <= self._step_s) & ~is_daily(records)
        rows = self._means(records[is_short & ~is_exact])
        is_exact &= ~self._is_withdrawn(records["start_s"], records["end_s"])
        rows.update(zip(first[is_exact].tolist(), _series(records[is_exact]), strict=True))
        return rows

    def _means(self, records: Records) -> dict[int, IntervalValues]:
        if not len(records):
            return {}
        edges_s, starts_s, ends_s = self._edges_s, records["start_s"], records["end_s"]
        cuts_s = np.unique(np.concatenate([edges_s, starts_s, ends_s]).clip(*edges_s[[0, -1]]))
        record = starts_s.searchsorted(cuts_s[:-1], "right") - 1
        covered = (record >= 0) & (cuts_s[:-1] < ends_s[record])
        covered &= ~self._is_withdrawn(cuts_s[:-1], cuts_s[1:])
        parts, part_s = records[record[covered]], np.diff(cuts_s)[covered]
        interval = edges_s.searchsorted(cuts_s[:-1][covered], "right") - 1
        indices, firsts = np.unique(interval, return_index=True)
        covered_s = np.add.reduceat(part_s, firsts)
        coverage = covered_s / np.diff(edges_s)[indices]
        means = blank_records(len(indices))
        mean = np.add.reduceat(part_s * parts["grains_per_m3"], firsts) / covered_s
        is_issued = coverage >= self._least_coverage
        means["grains_per_m3"] = np.where(is_issued, mean.round(9), np.nan)
        means["basis"] = np.minimum.reduceat(parts["basis"], firsts)
        means["is_simulated"] = np.maximum.reduceat(parts["is_simulated"], firsts)
        means["is_moved"] = np.maximum.reduceat(part_s < parts["end_s"] - parts["start_s"], firsts)
        means["coverage"] = coverage.round(6)
        return dict(zip(indices.tolist(), _series(means), strict=True))


def blank_records(size: int) -> Records:
    records = np.zeros(size, RECORD)
    for name in NUMBERS:
        records[name] = np.nan
    return records


@lru_cache(maxsize=64)
def _with_reason(gap: IntervalValues, reason: str) -> IntervalValues:
    """Cached, since a taxon that the table lacks has the same gap in every interval."""
    return gap._replace(status=reason, flags=(reason, Flag.IMPORTED.value))


@cache
def _flags(is_simulated: bool, is_moved: bool) -> tuple[str, ...]:
    marks = {Flag.SIMULATED: is_simulated, Flag.OTHER_EDGES: is_moved, Flag.IMPORTED: True}
    return tuple(flag.value for flag, is_set in marks.items() if is_set)


def _series(records: Records) -> Series:
    columns: dict[str, list[Any]] = {name: [None] * len(records) for name in VALUE_COLUMNS}
    columns |= {name: or_none(records[name]) for name in NUMBERS}
    columns.update(
        count=[None if count is None else int(count) for count in columns["count"]],
        status=[_INCOMPLETE if value is None else _COUNTED for value in columns["grains_per_m3"]],
        coverage=np.nan_to_num(records["coverage"], nan=1).clip(0, 1).tolist(),
        basis=[BASES[code] for code in records["basis"].tolist()],
        flags=list(map(_flags, records["is_simulated"].tolist(), records["is_moved"].tolist())),
    )
    return series_from_columns(**columns)

"""From a table's stamps to the stretch of time that each row stands for."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from functools import cache

import numpy as np
from numpy.typing import NDArray

from exine.core.errors import InputError
from exine.runtime.counts.clock import DAY_S, HOUR_S, SiteClock
from exine.runtime.exchange.numbers import CellError
from exine.runtime.exchange.stamps import Stamp

Seconds = NDArray[np.int64]
_LONGEST_S = 25 * HOUR_S


class StampResolver:
    """Turns a table's stamps into seconds. The clock is for stamps without an offset."""

    def __init__(self, stamps: Mapping[str, Stamp], clock: SiteClock) -> None:
        self._stamps, self._clock = stamps, clock
        self._options_s = cache(self._both_instants_s)
        self._has_only_dates = not any(stamp.has_time for stamp in stamps.values())

    @property
    def is_daily(self) -> bool:
        """Whether all stamps have one time of day. A lone one with an hour could be anything."""
        times = {self._as_meant(stamp.moment).time() for stamp in self._stamps.values()}
        return len(times) == 1 and (len(self._stamps) > 1 or times == {time()})

    def _as_meant(self, moment: datetime) -> datetime:
        """A local midnight that was written in UTC stands for its local day."""
        if moment.tzinfo is None:
            return moment
        local = moment.astimezone(self._clock.zone)
        return local if local.time() == time() and moment.time() != time() else moment

    def days(self, cells: Sequence[str]) -> tuple[Seconds, Seconds]:
        @cache
        def span_s(day: date) -> tuple[float, float]:
            return self._clock.period_s(day, day)

        spans = [span_s(self._as_meant(self._stamps[cell].moment).date()) for cell in cells]
        starts_s, ends_s = np.array(spans, np.int64).reshape(-1, 2).T
        return starts_s, ends_s

    def usual_step_s(self) -> int:
        times_s = np.unique([self._options_s(cell)[0] for cell in self._stamps])
        steps_s, counts = np.unique(np.diff(times_s), return_counts=True)
        if not len(steps_s) or steps_s[counts.argmax()] > DAY_S:
            raise InputError("Its times have no usual step. Add a column `end`.")
        return int(steps_s[counts.argmax()])

    def instants(self, cells: Sequence[str], series: Sequence[Hashable]) -> Seconds:
        """An hour that the clocks repeated must stand twice in its series, in the table's order."""
        options_s = np.array([self._options_s(cell) for cell in cells], np.int64).reshape(-1, 2)
        instants_s = options_s[:, 0].copy()
        odd = np.flatnonzero(options_s[:, 0] != options_s[:, 1]).tolist()
        times, seen = Counter((series[row], cells[row]) for row in odd), set()
        for row in odd if not odd or instants_s[0] <= instants_s[-1] else reversed(odd):
            key, (first_s, second_s) = (series[row], cells[row]), options_s[row]
            if first_s > second_s or times[key] != 2:
                fault = "did not exist" if first_s > second_s else "happened twice"
                raise CellError(
                    cells[row],
                    f"{fault} in {self._clock.zone.key}, because the clocks changed. Give the time "
                    "its offset or, if the table keeps no summer time, give the table's own zone.",
                    "For example: --table-timezone UTC.",
                )
            instants_s[row] = second_s if key in seen else first_s
            seen.add(key)
        return instants_s

    def ends(self, cells: Sequence[str], starts_s: Seconds) -> Seconds:
        """The rows' ends. Of an hour that the clocks repeated, the first that follows the start."""
        options_s = np.array([self._options_s(cell) for cell in cells], np.int64).reshape(-1, 2)
        early_s, late_s = np.sort(options_s).T
        ends_s: Seconds = np.where(early_s > starts_s, early_s, late_s)
        for row in np.flatnonzero(ends_s == starts_s).tolist():
            if not (stamp := self._stamps[cells[row]]).has_time:  # From a day to the same day.
                ends_s[row] = self._clock.day_start_s(stamp.moment.date() + timedelta(days=1))
        is_odd = (ends_s <= starts_s) | (ends_s > starts_s + _LONGEST_S)
        if is_odd.any():
            raise CellError(
                cells[int(is_odd.argmax())], "must be after its row's start, and by a day at most."
            )
        return ends_s

    def _both_instants_s(self, cell: str) -> tuple[float, float]:
        """A stamp's time by the clock before a change of summer time, and by the one after it."""
        moment, has_time, _ = self._stamps[cell]
        if not has_time and self._has_only_dates:
            return (self._clock.day_start_s(moment.date()),) * 2
        local = moment.replace(tzinfo=moment.tzinfo or self._clock.zone)
        return local.timestamp(), local.replace(fold=1).timestamp()

"""Local time at a site. Inside the arithmetic, a time is seconds since 1970 in UTC."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from exine.core.arrays import Floats
from exine.core.errors import ClockChangeError, InputError

HOUR_S = 3600
DAY_S = 24 * HOUR_S
YEARS = range(1940, 2200)


@dataclass(frozen=True)
class SiteClock:
    """A site's time zone and the hour at which its days begin, which fix every interval."""

    zone: ZoneInfo
    day_start_hour: int = 0

    def seconds(self, moment: datetime) -> int:
        """A time without an offset is local, and must have happened exactly once."""
        check_year(moment)
        if moment.tzinfo is not None:
            return round(moment.timestamp())
        first, second = (moment.replace(tzinfo=self.zone, fold=fold) for fold in (0, 1))
        if first.timestamp() == second.timestamp():
            return round(first.timestamp())
        fault = "happened twice" if first.timestamp() < second.timestamp() else "did not exist"
        message = f"{moment:%Y-%m-%d %H:%M} {fault} in {self.zone.key}, because the clocks changed."
        raise ClockChangeError(message, first, second)

    def local(self, seconds: float) -> datetime:
        """The local time, with a fixed offset: Python subtracts times of a zone by wall clock."""
        moment = datetime.fromtimestamp(seconds, self.zone)
        return moment.replace(tzinfo=timezone(moment.utcoffset() or timedelta()), fold=0)

    def text(self, seconds: float) -> str:
        return self.local(seconds).isoformat(" ", "minutes")

    def day_start_s(self, day: date) -> float:
        return datetime.combine(day, time(self.day_start_hour), self.zone).timestamp()

    def day_of(self, seconds: float) -> date:
        day = self.local(seconds).date()
        return day if seconds >= self.day_start_s(day) else day - timedelta(days=1)

    def period_s(self, first_day: date, last_day: date) -> tuple[float, float]:
        """The start of the first day and the end of the last."""
        return self.day_start_s(first_day), self.day_start_s(last_day + timedelta(days=1))

    def edges_s(self, first_day: date, last_day: date, step_h: int) -> Floats:
        """The edges of the intervals that fill these days. A step of 24 gives the days."""
        days = days_from(first_day, last_day + timedelta(days=1))
        starts = [self.day_start_s(day) for day in days]
        edges = list(starts)
        if step_h < 24:
            for day, start_s, end_s in zip(days, starts, starts[1:], strict=False):
                edges += self._edges_within(day, int(start_s), int(end_s), step_h)
        return np.unique(np.array(edges, float))

    def _edges_within(self, day: date, start_s: int, end_s: int, step_h: int) -> list[int]:
        if step_h == 1 or end_s - start_s == DAY_S:
            return list(range(start_s, end_s, step_h * HOUR_S))
        # Keeping to the wall clock leaves one odd interval, and the others comparable day by day.
        wall_start = datetime.combine(day, time(self.day_start_hour))
        first_hours: dict[int, int] = {}
        for hour_s in range(start_s, end_s, HOUR_S):
            wall = self.local(hour_s).replace(tzinfo=None)
            first_hours.setdefault((wall - wall_start) // timedelta(hours=step_h), hour_s)
        return list(first_hours.values())


def days_from(first: date, last: date) -> list[date]:
    return [first + timedelta(days=number) for number in range((last - first).days + 1)]


@cache
def known_zones() -> frozenset[str]:
    """The names of the time zones. Listing them opens hundreds of files."""
    return frozenset(available_timezones() - {"localtime"})


def check_year(*days: date | None) -> None:
    for day in days:
        if day and day.year not in YEARS:
            raise InputError(f"The year {day.year} is not between {YEARS[0]} and {YEARS[-1]}.")

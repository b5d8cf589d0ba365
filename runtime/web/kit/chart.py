"""Lays out a curve for the macros in templates/chart.html.

A value is a mean over its interval, so it is drawn as a step, and never joined across a gap.
Places are in per cent of the plot, which lets the text keep its size on any screen.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby
from typing import NamedTuple

from exine.core.errors import InputError

_TIME_LABELS = 4
_MAX_POINTS = 12_000


class Point(NamedTuple):
    start: datetime
    end: datetime
    value: float | None
    low: float | None = None
    high: float | None = None
    """Without limits, the band has no height here."""
    missing_because: str = ""


class Tick(NamedTuple):
    at: float
    text: str


class Gap(NamedTuple):
    x: float
    width: float
    reason: str


@dataclass(frozen=True)
class Chart:
    line: str
    band: str
    """The area between the confidence limits. Like `line`, it is an SVG path, or empty."""
    gaps: list[Gap]
    x_ticks: list[Tick]
    y_ticks: list[Tick]


def chart(points: Sequence[Point], highest: float = 0) -> Chart:
    """Lays out one or more points, which must be in order of time. The scale reaches `highest`."""
    start = points[0].start
    levels = round_levels(max(highest, *(point.high or point.value or 0 for point in points)))

    def x(moment: datetime) -> float:
        return round(100 * ((moment - start) / (points[-1].end - start)), 3)

    def y(value: float | None) -> float:
        return round(100 - 100 * (value or 0) / levels[-1], 2)

    def corners(run: Sequence[Point], field: str) -> Iterator[str]:
        for point in run:
            limit = getattr(point, field)
            height = y(point.value if limit is None else limit)
            yield from (f"{x(point.start):g},{height:g}", f"{x(point.end):g},{height:g}")

    line, band, gaps = "", "", []
    for reason, group in groupby(
        points, lambda it: it.missing_because if it.value is None else None
    ):
        run = list(group)
        if reason is not None:
            gaps.append(Gap(x(run[0].start), round(x(run[-1].end) - x(run[0].start), 3), reason))
            continue
        line += f"M{' '.join(corners(run, 'value'))}"
        if any(point.high is not None for point in run):
            band += f"M{' '.join([*corners(run, 'high'), *reversed([*corners(run, 'low')])])}Z"
    x_ticks = [Tick(x(moment), text) for moment, text in _time_labels(points)]
    return Chart(line, band, gaps, x_ticks, [Tick(y(level), f"{level:,g}") for level in levels])


def check_point_count(first_day: date, last_day: date, step_h: int) -> None:
    """Refuses a curve that is too long for a page, before its values are loaded."""
    if (last_day - first_day).days * 24 // step_h > _MAX_POINTS:
        raise InputError(f"A curve has at most {_MAX_POINTS:,} points. Choose a longer step.")


def round_levels(highest: float) -> list[float]:
    """Round values from zero to at least `highest`."""
    highest = max(highest, 1)
    unit = 10.0 ** math.floor(math.log10(highest / 4))
    step = next(unit * size for size in (1, 2, 5, 10) if 5 * unit * size >= highest)
    return [step * number for number in range(math.ceil(highest / step) + 1)]


def _time_labels(points: Sequence[Point]) -> list[tuple[datetime, str]]:
    """Labels for the time axis, at the starts of the coarsest unit that the period has a few of."""
    for style in ("%Y", "%b %Y", "%-d %b", "%H:%M"):
        groups = groupby((point.start for point in points), lambda moment: moment.strftime(style))  # noqa: B023
        labels = [(next(moments), text) for text, moments in groups]
        if style in ("%Y", "%b %Y"):
            del labels[0]  # The period begins inside it.
        if len(labels) >= 3 or (style == "%-d %b" and len(labels) == len(points)):
            break
    return labels[:: math.ceil(len(labels) / _TIME_LABELS)]

"""Renders a report. A page that shows a `fragment` loads base.css and static/reports.css."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date, datetime, time, timedelta, timezone
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any, TypeAlias

from jinja2 import Environment
from markupsafe import Markup

from exine.runtime.counts.season import percentage_season
from exine.runtime.printouts.comparison_plots import plots
from exine.runtime.reports.amounts import amount as amount
from exine.runtime.reports.bulletin import Bulletin, TaxonWeek
from exine.runtime.reports.comparison import Comparison
from exine.runtime.reports.curves import Curves
from exine.runtime.reports.level_table import LevelTable
from exine.runtime.reports.methods import provenance
from exine.runtime.reports.pollen_calendar import PollenCalendar
from exine.runtime.reports.rhythm import Rhythm
from exine.runtime.reports.season import SeasonReport
from exine.runtime.web.kit.chart import Chart, Point, Tick, chart
from exine.runtime.web.kit.pages import templates_of

Report: TypeAlias = (
    Bulletin | Comparison | Curves | LevelTable | PollenCalendar | Rhythm | SeasonReport
)

SHADES_FROM = (1, 3, 10, 30, 100, 300)
MAX_DAYS_OF_LEVELS = 62
"""On a page. A saved document has no limit."""
_DRAWN_PERCENT = 98
_KINDS = {
    Bulletin: ("bulletin", "Pollen bulletin"),
    Comparison: ("comparison", "Comparison"),
    Curves: ("curves", "Pollen concentrations"),
    LevelTable: ("levels", "Pollen levels"),
    PollenCalendar: ("calendar", "Pollen calendar"),
    Rhythm: ("rhythm", "Daily rhythm"),
    SeasonReport: ("season", "Season report"),
}
_STYLE_SHEETS = {"exine.runtime.web.kit": "base.css", "exine.runtime.printouts": "reports.css"}


def fragment(report: Report, grains_url: Callable[[str, date], str] | None = None) -> Markup:
    """The report as part of a page, without a heading, scripts or inline styles.

    With `grains_url`, a daily mean links to the address that it gives for the taxon and day.
    """
    template = _environment().get_template(f"report_{_KINDS[type(report)][0]}.html")
    return Markup(template.render(report=report, grains_url=grains_url))


def document(report: Report) -> str:
    """The report as one HTML file that needs no other."""
    sheets = (files(it).joinpath(f"static/{name}") for it, name in _STYLE_SHEETS.items())
    template = _environment().get_template("report_document.html")
    return template.render(
        title=_KINDS[type(report)][1],
        site=report.site.name if isinstance(report, Curves) else report.site,
        style=Markup("".join(sheet.read_text(encoding="utf-8") for sheet in sheets)),
        content=fragment(report),
    )


def curve_chart(curves: Curves, row: int = 0, highest: float = 0) -> Chart:
    """One taxon's curve, for the macros in web/kit's chart.html."""
    edges = map(curves.site.clock.local, curves.edges_s.tolist())
    columns = (curves.numbers(row, name) for name in ("value", "low", "high"))
    return _chart(edges, zip(*columns, curves.statuses(row), strict=True), highest)


def _year_charts(*years: Curves) -> list[Chart]:
    """Years on one scale, from before the earliest season to after the latest."""
    seasons = [percentage_season(year.values[0], _DRAWN_PERCENT) for year in years]
    ends = [day for season in seasons if season for day in season] or [0, 365]
    first, last = (timedelta(days=it) for it in (max(min(ends) - 14, 0), max(ends) + 14))
    parts = [
        it.between(it.first_day + first, min(it.first_day + last, it.last_day)) for it in years
    ]
    highest = max(
        number or 0 for it in parts for name in ("value", "high") for number in it.numbers(0, name)
    )
    return [
        replace(it, x_ticks=[Tick(at, re.sub(r" \d{4}$", "", text)) for at, text in it.x_ticks])
        for it in (curve_chart(part, highest=highest) for part in parts)
    ]


def _rhythm_chart(rhythm: Rhythm) -> Chart:
    first = datetime(2000, 1, 1, rhythm.slots[0].hour, tzinfo=timezone.utc)
    edges = (first + timedelta(hours=hour) for hour in range(0, 25, rhythm.step_h))
    return _chart(edges, ((it.percent, it.low, it.high, "no value") for it in rhythm.slots))


def _week_chart(week: TaxonWeek) -> Chart:
    first = datetime.combine(week.days[0].day, time(), timezone.utc)
    edges = (first + timedelta(days=day) for day in range(len(week.days) + 1))
    return _chart(edges, ((it.grains_per_m3, it.low, it.high, it.status) for it in week.days))


def _chart(edges: Iterable[datetime], rows: Iterable[tuple[Any, ...]], highest: float = 0) -> Chart:
    """A row is a value, its limits and its status."""
    points = [Point(*ends, *row) for ends, row in zip(pairwise(edges), rows, strict=True)]
    return chart(points, highest)


def _figure(value: float | None, decimals: int = 2) -> str:
    """A statistic, which may be below zero. Adding 0 turns -0 into 0."""
    if value is None:
        return "\N{EN DASH}"
    return f"{round(value, decimals) + 0:,.{decimals}f}".replace("-", "\N{MINUS SIGN}")


@cache
def _environment() -> Environment:
    environment = templates_of("exine.runtime.printouts").env
    environment.globals.update(
        curve_chart=curve_chart,
        rhythm_chart=_rhythm_chart,
        year_charts=_year_charts,
        week_chart=_week_chart,
        comparison_plots=plots,
        provenance=provenance,
        shades_from=SHADES_FROM,
    )
    environment.filters.update(
        amount=amount,
        figure=_figure,
        shade=lambda mean: bisect_right(SHADES_FROM, mean),
        day=lambda day, style="%-d %b %Y": "\N{EN DASH}" if day is None else day.strftime(style),
        percent=lambda share: "\N{EN DASH}" if share is None else f"{100 * share:.0f} %",
    )
    return environment

"""Concentrations for the tables in which each value links to its grains."""

from collections.abc import Container
from datetime import date
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from exine.runtime.counts.statuses import BASES, Flag, Step
from exine.runtime.counts.tape import Span
from exine.runtime.printouts.html import curve_chart
from exine.runtime.reports.curves import Curves, load_curves
from exine.runtime.reports.methods import provenance
from exine.runtime.reports.weeks import load_weeks
from exine.runtime.store.database import Store
from exine.runtime.store.drums.drums import Drum

_WIDE_HALF_WIDTH = 0.3


class WideDay(NamedTuple):
    day: date
    half_widths: dict[str, float]
    """Of all pollen and of the day's commonest taxon, as a share of the value."""


class Figure(NamedTuple):
    span: Span
    value: float | None
    low: float | None
    high: float | None
    status: str
    basis: str
    is_lower_bound: bool


def figures_of(curves: Curves) -> list[Figure]:
    """One figure for each interval of the curves' first taxon."""
    spans = (Span(*map(round, ends_s)) for ends_s in pairwise(curves.edges_s.tolist()))
    numbers = (curves.numbers(0, name) for name in ("value", "low", "high"))
    bases = (BASES[code] for code in curves.cells["basis"][0].tolist())
    lower_bounds = curves.has_flag(0, Flag.LOWER_BOUND)
    return list(map(Figure, spans, *numbers, curves.statuses(0), bases, lower_bounds))


def drum_days(store: Store, drum: Drum) -> dict[str, object]:
    """Template values: a drum's daily means, and a sentence on how they were obtained."""
    curves = drum_curves(store, drum, "day")
    return {"days": figures_of(curves), "provenance": provenance(curves)}


def wide_days(store: Store, drum: Drum, among_starts_s: Container[float]) -> list[WideDay]:
    curves, days = drum_curves(store, drum, "day"), []
    for day, start_s, cells in zip(curves.days, curves.edges_s, curves.cells.T, strict=False):
        commonest = np.argsort(-np.nan_to_num(cells["value"]), kind="stable")[:2]
        half_widths = {
            curves.taxa[row]: float((cells["high"] - cells["low"])[row] / 2 / cells["value"][row])
            for row in commonest
            if cells["value"][row] > 0
        }
        if start_s in among_starts_s and max(half_widths.values(), default=0) > _WIDE_HALF_WIDTH:
            days.append(WideDay(day, half_widths))
    return days


def drum_curves(store: Store, drum: Drum, step: str) -> Curves:
    """All pollen on the days that the drum touches."""
    first_day, last_day = _days_of(drum)
    return load_curves(store, drum.site.name, step, first_day=first_day, last_day=last_day)


def drum_figures(store: Store, drum: Drum) -> dict[str, object]:
    """Template values: `drum_days`, and a chart in steps of two hours."""
    load_weeks(store, drum.site, Step("2h"), *_days_of(drum), beside=[Step.DAY])
    return {"chart": curve_chart(drum_curves(store, drum, "2h")), **drum_days(store, drum)}


def _days_of(drum: Drum) -> tuple[date, date]:
    start_s, end_s = drum.tape.first_turn
    return drum.site.clock.day_of(start_s), drum.site.clock.day_of(end_s - 1)

"""Lays out a comparison's three plots. As in web.kit.chart, places are in per cent of the plot."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.runtime.counts.agreement import Agreement
from exine.runtime.reports.comparison import Comparison
from exine.runtime.reports.pairing import Pairs
from exine.runtime.web.kit.chart import Chart, Point, Tick, chart, round_levels

# More steps than this cannot be told apart, so the curves then show daily means.
_MOST_STEPS = 4000


@dataclass(frozen=True)
class Scatter:
    """Its strings are SVG paths."""

    dots: str
    line: str
    guides: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]


class Plots(NamedTuple):
    scatter: Scatter
    differences: Scatter
    curves: tuple[Chart, Chart]
    are_curves_daily: bool


class _Axes(NamedTuple):
    x_levels: list[float]
    y_levels: list[float]

    def place(self, x: Floats, y: Floats) -> Floats:
        (bottom, *_, top), right = self.y_levels, self.x_levels[-1]
        return np.column_stack([100 * x / right, 100 * (top - y) / (top - bottom)]).round(1)

    def lines(self, lines: Iterable[tuple[float | None, float | None]]) -> str:
        """A line is an intercept and a slope. One that the pairs do not define is left out."""
        x = np.array([0, self.x_levels[-1]])
        return "".join(
            "M{:g},{:g} {:g},{:g}".format(*self.place(x, intercept + slope * x).ravel())
            for intercept, slope in lines
            if intercept is not None and slope is not None
        )

    def scatter(self, x: Floats, y: Floats, line: str, guides: str) -> Scatter:
        # Dots in one place are drawn once, which keeps years of hours small.
        dots = "".join(f"M{x:g},{y:g}h0" for x, y in np.unique(self.place(x, y), axis=0).tolist())
        return Scatter(dots, line, guides, _ticks(self.x_levels), _ticks(self.y_levels[::-1]))


def _ticks(levels: list[float]) -> list[Tick]:
    return [Tick(round(100 * n / (len(levels) - 1), 2), f"{it:,g}") for n, it in enumerate(levels)]


def plots(comparison: Comparison, taxon: str, figures: Agreement) -> Plots:
    """For a taxon that has at least one pair."""
    pairs, daily = comparison.pairs, comparison.daily_pairs
    row = pairs.a.taxa.index(taxon)
    a, b = pairs.of_row(row)
    is_daily = bool(np.ptp(_paired(pairs, row)) > _MOST_STEPS and len(_paired(daily, row)))
    curves = _curves(daily if is_daily else pairs, row)
    return Plots(_scatter(a, b, figures), _differences(a, b, figures), curves, is_daily)


def _scatter(a: Floats, b: Floats, figures: Agreement) -> Scatter:
    axes = _Axes(*[round_levels(max(a.max(), b.max()))] * 2)
    fitted = axes.lines([(figures.intercept, figures.slope)])
    return axes.scatter(b, a, fitted, axes.lines([(0, 1)]))


def _differences(a: Floats, b: Floats, figures: Agreement) -> Scatter:
    limits = figures.agreement_low, figures.agreement_high
    reach = max(np.abs(a - b).max(), *(abs(limit or 0) for limit in limits))
    above = round_levels(reach)
    axes = _Axes(round_levels((a + b).max() / 2), [*(-it for it in above[:0:-1]), *above])
    guides = axes.lines((limit, 0) for limit in limits)
    return axes.scatter((a + b) / 2, a - b, axes.lines([(figures.bias, 0)]), guides)


def _curves(pairs: Pairs, row: int) -> tuple[Chart, Chart]:
    first, last = _paired(pairs, row)[[0, -1]] + (0, 1)
    spans = list(
        pairwise(map(pairs.a.site.clock.local, pairs.a.edges_s[first : last + 1].tolist()))
    )
    highest = float(np.max(pairs.of_row(row)))
    a, b = (
        chart(
            [
                Point(*span, value, missing_because="not paired")
                for span, value in zip(spans, curves.numbers(row)[first:last], strict=True)
            ],
            highest,
        )
        for curves in (pairs.a, pairs.b)
    )
    return a, b


def _paired(pairs: Pairs, row: int) -> NDArray[np.intp]:
    return np.flatnonzero(np.isfinite(pairs.a.values[row]))

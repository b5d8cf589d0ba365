"""The evidence behind each measurement, drawn as PNG files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from numpy.typing import ArrayLike

from exine.core.arrays import Picture


@dataclass(frozen=True)
class EvidenceChart:
    name: str
    """Charts of one name share a file."""
    title: str
    x_label: str = ""
    y_label: str = ""
    points: Mapping[str, Sequence[ArrayLike]] = field(default_factory=dict)
    lines: Mapping[str, Sequence[ArrayLike]] = field(default_factory=dict)
    picture: Picture | None = None


def save_charts(charts: Sequence[EvidenceChart], folder: Path) -> None:
    # Half a second to import, which scans need not pay.
    from matplotlib.figure import Figure

    for name in {chart.name for chart in charts}:
        panels = [chart for chart in charts if chart.name == name]
        figure = Figure(figsize=(5 * len(panels), 4), dpi=100, layout="constrained")
        [row] = figure.subplots(1, len(panels), squeeze=False)
        for axes, chart in zip(row, panels, strict=True):
            if chart.picture is not None:
                axes.imshow(chart.picture)
            for label, (x, y) in chart.points.items():
                axes.plot(x, y, "o", markersize=4, fillstyle="none", label=label)
            for label, (x, y) in chart.lines.items():
                axes.plot(x, y, linewidth=1, label=label)
            axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
            axes.set_title(chart.title, loc="left", fontsize=10)
            if chart.points or chart.lines:
                axes.legend(fontsize=8)
        figure.savefig(folder / f"{name}.png")

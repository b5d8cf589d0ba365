"""The demo's picture of planted and counted grains."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from exine.runtime.station.demo.station import DemoHour


def save_plot(hours: list[DemoHour], title: str, path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    at = np.array([hour.start.hour for hour in hours])
    axes.bar(at - 0.2, [hour.planted for hour in hours], 0.4, label="planted", color="#b9bec6")
    axes.bar(at + 0.2, [hour.counted for hour in hours], 0.4, label="counted", color="#b0216b")
    axes.set(xlabel="Hour (UTC)", ylabel="Grains in the examined area", xticks=range(0, 24, 2))
    axes.set_title(title, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, format="png")

"""Detects glomeruli on a whole slide with a trained model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import shapely
from numpy.typing import NDArray

from exine.core.settings import validated
from exine.runtime.glomeruli import segmenter, sliding_window
from exine.runtime.glomeruli.outlines import Outline, polygons
from exine.runtime.glomeruli.settings import GRAPH, TASK, GlomerulusSettings
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.glomeruli.tracing import trace
from exine.runtime.inference.bundle import read_bundle
from exine.runtime.inference.device import Device
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide

OnProgress = Callable[[int, int], None]
"""A callback that gets the number of parts done, and of all parts."""


def no_progress(_done: int, _total: int) -> None:
    pass


class GlomerulusDetector:
    """Owns a bundle's network, and runs it on the caller's thread while another reads the slide.

    `least_score` and `least_diameter_um` replace the model's own.
    """

    def __init__(
        self,
        model: Path,
        *,
        threads: int = 1,
        device: Device = "auto",
        least_score: float | None = None,
        least_diameter_um: float | None = None,
    ) -> None:
        bundle = read_bundle(model, TASK)
        changes = {"least_score": least_score, "least_diameter_um": least_diameter_um}
        values = bundle.settings(GlomerulusSettings).model_dump()
        values |= {name: value for name, value in changes.items() if value is not None}
        self.settings = validated(GlomerulusSettings, values, "The detector's settings")
        self.identity = bundle.identity
        self._network = bundle.network(GRAPH, threads=threads, device=device)

    def detect(self, tissue: Tissue, on_progress: OnProgress = no_progress) -> list[Outline]:
        maps = self.maps(tissue, on_progress)
        return self.outlines(maps, tissue.slide, self.settings.least_score)

    def maps(self, tissue: Tissue, on_progress: OnProgress = no_progress) -> NDArray[Any]:
        """The network's output for a whole slide. This slow step depends on no threshold."""
        is_segmenter = self.settings.method == "segmenter"
        scan = segmenter.slide_maps if is_segmenter else sliding_window.vote_shares
        return scan(self._network, tissue, self.settings.um_per_px, on_progress)

    def outlines(self, maps: NDArray[Any], slide: WholeSlide, least_score: float) -> list[Outline]:
        """The glomeruli in the network's output, from the top of the slide to the bottom."""
        reduction = self.settings.um_per_px / slide.um_per_px
        if self.settings.method == "segmenter":
            traced = trace(maps, segmenter.CELL_PX * reduction)
            found = [each for each in traced if (each.score or 0) >= least_score]
        else:
            px_per_cell = sliding_window.CELL_PX * reduction
            found = list(sliding_window.voted_outlines(maps, least_score, px_per_cell))
        frame = shapely.box(0, 0, slide.width_px, slide.height_px)
        outlines = []
        for each in found:
            parts = polygons(shapely.intersection(each.polygon, frame, grid_size=0.125))
            if polygon := max(parts, key=lambda part: part.area, default=None):
                outlines.append(Outline(polygon, score=each.score))
        least_um = self.settings.least_diameter_um
        large = [each for each in outlines if each.diameter_um(slide.um_per_px) >= least_um]
        return sorted(large, key=lambda each: each.polygon.bounds[1::-1])

"""Detects glomeruli on a whole slide with a trained model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapely
from numpy.typing import NDArray

from exine.core.settings import validated
from exine.runtime.glomeruli import segmenter, sliding_window
from exine.runtime.glomeruli.outlines import Outline, polygons
from exine.runtime.glomeruli.settings import GRAPH, SHIPPED, TASK, GlomerulusSettings
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.glomeruli.tracing import trace
from exine.runtime.inference.bundle import read_bundle
from exine.runtime.inference.device import Device
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide

OnProgress = Callable[[int, int], None]
"""A callback that gets the number of parts done, and of all parts."""

_FAINT_OF_255, _LEAST_NEAR_MISS_UM = 50, 60


@dataclass(frozen=True)
class FoundGlomeruli:
    glomeruli: list[Outline]
    near_misses: list[Outline]
    """What was too faint or too small to be counted."""
    familiar_share: float | None
    is_lost: bool


def no_progress(_done: int, _total: int) -> None:
    pass


class GlomerulusDetector:
    """Owns a bundle's network, and runs it on the caller's thread while another reads the slide.

    Without a model it takes the shipped one. `least_score` and `least_diameter_um` replace the
    model's own.
    """

    def __init__(
        self,
        model: Path | None = None,
        *,
        threads: int = 1,
        device: Device = "auto",
        least_score: float | None = None,
        least_diameter_um: float | None = None,
    ) -> None:
        bundle = read_bundle(model or SHIPPED, TASK)
        changes = {"least_score": least_score, "least_diameter_um": least_diameter_um}
        values = bundle.settings(GlomerulusSettings).model_dump()
        values |= {name: value for name, value in changes.items() if value is not None}
        self.settings = validated(GlomerulusSettings, values, "The detector's settings")
        self.identity = bundle.identity
        self._network = bundle.network(GRAPH, threads=threads, device=device)

    def detect(
        self, tissue: Tissue, on_progress: OnProgress = no_progress, *, near_misses: bool = False
    ) -> FoundGlomeruli:
        maps, slide = self.maps(tissue, on_progress), tissue.slide
        glomeruli = self.outlines(maps, slide, self.settings.least_score)
        near = self._near_misses(maps, slide, glomeruli) if near_misses else []
        share = self.familiar_share(maps, tissue)
        return FoundGlomeruli(glomeruli, near, share, self.is_lost(share))

    def familiar_share(self, maps: NDArray[Any], tissue: Tissue) -> float | None:
        if self.settings.least_familiar_share is None:
            return None
        share = segmenter.familiar_share(maps, tissue, self.settings.um_per_px)
        return share and round(share, 2)

    def is_lost(self, familiar_share: float | None) -> bool:
        """Whether a slide is so unlike what the model has learnt that a count would mislead."""
        least = self.settings.least_familiar_share or 0
        return familiar_share is not None and familiar_share < least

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
        return _on_slide(found, slide, self.settings.least_diameter_um)

    def _near_misses(
        self, maps: NDArray[Any], slide: WholeSlide, counted: list[Outline]
    ) -> list[Outline]:
        if self.settings.method == "segmenter":
            px_per_cell = segmenter.CELL_PX * self.settings.um_per_px / slide.um_per_px
            faint = _on_slide(trace(maps, px_per_cell, _FAINT_OF_255), slide, _LEAST_NEAR_MISS_UM)
        else:
            faint = self.outlines(maps, slide, self.settings.least_score / 2)
        index = shapely.STRtree([each.polygon.point_on_surface() for each in counted])
        return [each for each in faint if not len(index.query(each.polygon, "intersects"))]


def _on_slide(found: Iterable[Outline], slide: WholeSlide, least_um: float) -> list[Outline]:
    frame = shapely.box(0, 0, slide.width_px, slide.height_px)
    outlines = []
    for each in found:
        parts = polygons(shapely.intersection(each.polygon, frame, grid_size=0.125))
        if polygon := max(parts, key=lambda part: part.area, default=None):
            outlines.append(Outline(polygon, score=each.score))
    large = [each for each in outlines if each.diameter_um(slide.um_per_px) >= least_um]
    return sorted(large, key=lambda each: each.polygon.bounds[1::-1])

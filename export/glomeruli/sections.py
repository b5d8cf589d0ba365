"""An annotated slide, made ready for cutting samples from it."""

from collections.abc import Sequence

import numpy as np
import shapely

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.runtime.glomeruli.annotations import AnnotatedSlide
from exine.runtime.glomeruli.tissue import UM_PER_PX as MASK_UM_PER_PX
from exine.runtime.glomeruli.tissue import Tissue

CACHE_BYTES = 1_500_000_000
"""The cache of resampled tissue, for all slides. What does not fit is read again."""


class Section:
    """One slide's tissue and glomeruli at the training scale, in the pixels of `view`."""

    def __init__(self, annotated: AnnotatedSlide, um_per_px: float, cache_bytes: int) -> None:
        tissue = Tissue(annotated.slide)
        self.view = tissue.view(um_per_px, cache_bytes)
        self.read = self.view.read
        self.area_mm2, self.glass = tissue.area_mm2, tissue.glass
        zoom = annotated.slide.um_per_px / um_per_px
        self.glomeruli = [
            shapely.transform(each.polygon, lambda points: points * zoom)
            for each in annotated.glomeruli
        ]
        self._index = shapely.STRtree(self.glomeruli)
        self._tissue_places = np.argwhere(tissue.mask)[:, ::-1].astype(np.int32)
        self._check(annotated, tissue)

    def tissue_place(self, rng: np.random.Generator) -> Floats:
        cell = self._tissue_places[rng.integers(len(self._tissue_places))]
        return np.asarray((cell + rng.random(2)) * MASK_UM_PER_PX / self.view.um_per_px)

    def glomeruli_in(self, x: float, y: float, side_px: float) -> list[shapely.Polygon]:
        square = shapely.box(x, y, x + side_px, y + side_px)
        return [self.glomeruli[i] for i in sorted(self._index.query(square, "intersects"))]

    def _check(self, annotated: AnnotatedSlide, tissue: Tissue) -> None:
        boxes_um = np.array([each.bounds for each in self.glomeruli]) * self.view.um_per_px
        on_glass = sum(not tissue.is_near(tuple(box)) for box in boxes_um)
        if on_glass > len(boxes_um) / 2:
            raise InputError(
                f"{on_glass} of the {len(boxes_um)} outlines of {annotated.slide.path} lie on bare "
                "glass. Are they this slide's own, in pixels of its full resolution?"
            )


def sections(slides: Sequence[AnnotatedSlide], um_per_px: float) -> list[Section]:
    if not any(annotated.glomeruli for annotated in slides):
        raise InputError("No glomerulus is outlined on these slides, so there is nothing to learn.")
    return [Section(annotated, um_per_px, CACHE_BYTES // len(slides)) for annotated in slides]

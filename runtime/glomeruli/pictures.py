"""Pictures of what was found: the whole slide, and one outline from close by."""

from collections.abc import Sequence

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.runtime.glomeruli.outlines import COLOUR, Outline
from exine.runtime.glomeruli.tissue import UM_PER_PX as THUMBNAIL_UM_PER_PX
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.pollen.slide_files.view import Colour, View

_OVERVIEW_PX = 4096
_CLOSE_UP_UM = 400


def overview(tissue: Tissue, glomeruli: Sequence[Outline]) -> Picture:
    """The glomeruli, numbered as in the table, and the edge of what counted as tissue."""
    zoom = min(4, _OVERVIEW_PX / max(tissue.mask.shape))
    size = [max(1, round(px * zoom)) for px in tissue.mask.shape[::-1]]
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    picture = cv2.resize(tissue.thumbnail, size, interpolation=method)
    edges, _ = cv2.findContours(tissue.mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    scaled = [np.rint((each + 0.5) * zoom).astype(np.int32) for each in edges]
    cv2.polylines(picture, scaled, True, (120, 120, 120), 1, cv2.LINE_AA)
    zoom *= tissue.slide.um_per_px / THUMBNAIL_UM_PER_PX
    for number, each in enumerate(glomeruli, 1):
        line = np.rint(np.array(each.polygon.exterior.coords) * zoom).astype(np.int32)
        cv2.polylines(picture, [line], True, COLOUR, 2, cv2.LINE_AA)
        corner = int(line[:, 0].max()), int(line[:, 1].min())
        cv2.putText(picture, str(number), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 70, 0), 1)
    return picture


def close_up(tissue: Tissue, outline: Outline, colour: Colour, side_px: int) -> Picture:
    """An outline in its surroundings. All but the very large are shown at one scale."""
    slide = tissue.slide
    low, high = np.reshape(outline.polygon.bounds, (2, 2))
    um_per_px = max(_CLOSE_UP_UM, 1.1 * (high - low).max() * slide.um_per_px) / side_px
    zoom = slide.um_per_px / um_per_px
    x, y = corner = np.rint((low + high) / 2 * zoom - side_px / 2).astype(int)
    view = View(slide, um_per_px, tissue.glass, cache_bytes=0)
    picture = view.read(int(x), int(y), side_px, side_px)
    line = np.rint(np.array(outline.polygon.exterior.coords) * zoom - corner).astype(np.int32)
    return cv2.polylines(picture, [line], True, colour, 2, cv2.LINE_AA)

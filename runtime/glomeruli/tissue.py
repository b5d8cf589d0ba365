"""Tells tissue from glass by colour, on a coarse picture of the whole slide."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Box, Picture
from exine.runtime.pollen.slide_files.view import Colour, View
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide

UM_PER_PX = 16.0

_UNSCANNED = (0, 0, 0)
_BLACK = 40
"""Darker than any stain: what the scanner left out, or a marker's ink."""
_STAINED_CHROMA = 30
_GLASS_SHARE = 0.88
"""Tissue passes less than this share of the glass's light in at least one channel."""
_PADDING, _EVEN_LEVELS, _LEAST_GLASS_SHARE = 253, 6, 0.05
_DUST_PX, _LUMEN_PX, _MARGIN_PX = 3, 7, 3


class Tissue:
    """A slide's tissue `mask`, `thumbnail` and `glass` colour. The pixels measure UM_PER_PX."""

    def __init__(self, slide: WholeSlide) -> None:
        self.slide = slide
        self.thumbnail = View(slide, UM_PER_PX, _UNSCANNED, cache_bytes=0).whole()
        red, green, blue = cv2.split(self.thumbnail)
        brightest = cv2.max(cv2.max(red, green), blue)
        chroma = brightest - cv2.min(cv2.min(red, green), blue)
        self.glass = _glass_colour(self.thumbnail[::4, ::4], chroma[::4, ::4])
        clear = cv2.inRange(
            self.thumbnail, np.multiply(self.glass, _GLASS_SHARE), np.full(3, 255.0)
        )
        stained = ((clear == 0) | (chroma > _STAINED_CHROMA)) & (brightest > _BLACK)
        solid = cv2.morphologyEx(stained.view(np.uint8), cv2.MORPH_OPEN, _square(_DUST_PX))
        self.mask: NDArray[Any] = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, _square(_LUMEN_PX))
        self._near = cv2.dilate(self.mask, _square(2 * _MARGIN_PX + 1))

    @property
    def area_mm2(self) -> float:
        return int(np.count_nonzero(self.mask)) * (UM_PER_PX / 1000) ** 2

    def view(self, um_per_px: float, cache_bytes: int = 100_000_000) -> View:
        """The slide at a scale, with bare glass filled in by its colour instead of being read."""
        return View(self.slide, um_per_px, self.glass, self.is_near, cache_bytes)

    def is_near(self, box_um: Box) -> bool:
        return bool(self._near[_pixels(box_um)].any())

    def on_grid(
        self, x_um: NDArray[Any], y_um: NDArray[Any], *, with_margin: bool = False
    ) -> NDArray[np.bool_]:
        """Whether tissue lies at each crossing, by row and column."""
        mask = self._near if with_margin else self.mask
        rows = np.minimum(y_um // UM_PER_PX, mask.shape[0] - 1).astype(int)
        columns = np.minimum(x_um // UM_PER_PX, mask.shape[1] - 1).astype(int)
        return np.asarray(mask[rows][:, columns], bool)


def _pixels(box_um: Box) -> tuple[slice, slice]:
    x0, y0 = (math.floor(um / UM_PER_PX) for um in box_um[:2])
    x1, y1 = (math.ceil(um / UM_PER_PX) for um in box_um[2:])
    return slice(y0, y1), slice(x0, x1)


def _glass_colour(picture: Picture, chroma: NDArray[Any]) -> Colour:
    """The median of the bright, unstained pixels. A picture full of tissue may have none."""
    is_unstained = (chroma <= _STAINED_CHROMA) & (picture[..., 1] > 128)
    # Converters pad a scan with pure white. Where anything else is as even, that is the glass.
    is_scanned = picture.min(axis=2) < _PADDING
    is_even = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, _square(3)).max(axis=2) <= _EVEN_LEVELS
    is_grey_glass = is_unstained & is_scanned & is_even
    has_grey_glass = is_grey_glass.sum() > _LEAST_GLASS_SHARE * is_scanned.sum()
    unstained = picture[is_grey_glass if has_grey_glass else is_unstained]
    if not len(unstained):
        return 240, 240, 240
    bright = unstained[unstained[:, 1] >= 0.85 * np.quantile(unstained[:, 1], 0.99)]
    red, green, blue = np.median(bright, axis=0)
    return int(red), int(green), int(blue)


def _square(side_px: int) -> NDArray[np.uint8]:
    return np.ones((side_px, side_px), np.uint8)

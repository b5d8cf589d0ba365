"""A slide resampled to one scale."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import cv2
import numpy as np

from exine.core.arrays import Box, Picture
from exine.runtime.pollen.slide_files.damage import DamagedFileError
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide

Colour: TypeAlias = tuple[int, int, int]

_SOURCE_BLOCK_PX = 256
_LEVEL_SLACK = 1.05
"""A level that is this much too coarse still serves, and spares reading the next finer one."""


class View:
    """Reads a slide at one scale, and owns a cache of blocks. The read-ahead thread calls it.

    The blocks lie on a fixed grid, so a pixel does not depend on the region that is asked for.
    Those whose box in micrometres is not `wanted` are never read. They show the `fill` colour,
    as does all that lies outside the scan and, with `fills_damage`, what cannot be decoded.
    """

    def __init__(
        self,
        slide: WholeSlide,
        um_per_px: float,
        fill: Colour,
        wanted: Callable[[Box], bool] = lambda _: True,
        cache_bytes: int = 100_000_000,
        fills_damage: bool = False,
    ) -> None:
        self.um_per_px = um_per_px
        reduction = um_per_px / slide.um_per_px
        self.width_px = math.ceil(slide.width_px / reduction)
        self.height_px = math.ceil(slide.height_px / reduction)
        level = max(0, sum(each <= reduction * _LEVEL_SLACK for each in slide.downsamples) - 1)
        source_per_px = reduction / slide.downsamples[level]
        side = self._block_px = min(512, max(16, math.ceil(_SOURCE_BLOCK_PX / source_per_px)))
        self._wanted = wanted
        self._blank = blank = np.full((side, side, 3), fill, np.uint8)

        # Holds no reference to `self`, so that the cache is freed with the view.
        def read_block(left: int, top: int) -> Picture:
            edges = left, top, left + side, top + side
            x0, y0, x1, y1 = (round(px * source_per_px) for px in edges)
            try:
                source = slide.read(level, x0, y0, x1 - x0, y1 - y0)
            except DamagedFileError:
                if fills_damage:
                    return blank
                raise
            method = cv2.INTER_AREA if source_per_px >= 1 else cv2.INTER_CUBIC
            block = cv2.resize(source, (side, side), interpolation=method)
            colours = cv2.cvtColor(block, cv2.COLOR_RGBA2RGB)
            if block[..., 3].min() < 255:
                colours[block[..., 3] < 255] = fill
            return colours

        self._block = lru_cache(cache_bytes // self._blank.size)(read_block)

    def read(self, x: int, y: int, width: int, height: int) -> Picture:
        side = self._block_px
        picture = np.empty((height, width, 3), np.uint8)
        for top in range(y - y % side, y + height, side):
            y0, y1 = max(top, y), min(top + side, y + height)
            for left in range(x - x % side, x + width, side):
                x0, x1 = max(left, x), min(left + side, x + width)
                block = self._block(left, top) if self._shows(left, top) else self._blank
                part = block[y0 - top : y1 - top, x0 - left : x1 - left]
                picture[y0 - y : y1 - y, x0 - x : x1 - x] = part
        return picture

    def whole(self) -> Picture:
        return self.read(0, 0, self.width_px, self.height_px)

    def _shows(self, left: int, top: int) -> bool:
        if not (0 <= left < self.width_px and 0 <= top < self.height_px):
            return False
        x, y, side = (px * self.um_per_px for px in (left, top, self._block_px))
        return self._wanted((x, y, x + side, y + side))

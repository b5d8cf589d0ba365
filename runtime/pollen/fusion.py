"""Merges focal planes into one picture that is sharp everywhere."""

import math
from functools import cached_property

import numpy as np

from exine.calibration.layers import sharpness_map, tile_size_px
from exine.core.arrays import Box, Floats, Picture

# A tile leaves the common plane only for a gain that noise cannot give, so glass stays seamless.
_WORTHWHILE_GAIN = 1.35


class Stack:
    """Holds the focal planes of one field, and the sharpness of each plane's tiles.

    In a scan, the analysis thread adds and measures each plane while the next is exposed.
    """

    def __init__(self, um_per_px: float) -> None:
        self.um_per_px = um_per_px
        self.planes: list[Picture] = []
        self._tile_px = tile_size_px(um_per_px)
        self._maps: list[Floats] = []

    def add(self, plane: Picture) -> None:
        self._tile_px = min(self._tile_px, *plane.shape[:2])
        self.planes.append(np.ascontiguousarray(plane))
        self._maps.append(sharpness_map(self.planes[-1], self._tile_px))

    @cached_property
    def sharpness(self) -> Floats:
        """Planes x rows x columns of tiles. Ask only after the last plane."""
        return np.stack(self._maps)

    def profile(self, box: Box | Floats) -> Floats:
        """The sharpness of a box in each plane."""
        rows, columns = self._maps[0].shape
        x0, y0, x1, y1 = (edge / self._tile_px for edge in box)
        inside = (
            slice(min(max(int(y0), 0), rows - 1), max(math.ceil(y1), 1)),
            slice(min(max(int(x0), 0), columns - 1), max(math.ceil(x1), 1)),
        )
        return np.asarray(self.sharpness[:, inside[0], inside[1]].sum(axis=(1, 2)))

    def fused(self) -> Picture:
        """One picture, in which each tile is copied from its sharpest plane."""
        return self.planes[0] if len(self.planes) == 1 else self._fused

    @cached_property
    def _fused(self) -> Picture:
        sharpness = self.sharpness
        common = int(sharpness.sum(axis=(1, 2)).argmax())
        rows, columns = np.nonzero(sharpness.max(axis=0) > _WORTHWHILE_GAIN * sharpness[common])
        winners = sharpness[:, rows, columns].argmax(axis=0)
        fused = self.planes[common].copy()
        fused_tiles = self._as_tiles(fused)
        for winner in np.unique(winners):
            won = rows[winners == winner], slice(None), columns[winners == winner]
            fused_tiles[won] = self._as_tiles(self.planes[winner])[won]
        return fused

    def _as_tiles(self, plane: Picture) -> Picture:
        """A view of tile rows x pixel rows x tile columns x bytes."""
        (rows, columns), side = self._maps[0].shape, self._tile_px
        return plane[: rows * side, : columns * side].reshape(rows, side, columns, side * 3)

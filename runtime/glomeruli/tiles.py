"""Plans what the fully convolutional network is shown.

Each piece of tissue is shown in a frame of its own, with little glass around it. A large piece is
shown in tiles, whose halos make their outputs those of the whole frame.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.glomeruli.tracing import regions

GRID_PX = 16
"""The network's coarsest stride. Outputs agree only in tiles that start on this grid."""
HALO_PX = 176
"""The network's receptive field reaches no farther than this from a cell."""
TILE_PX = 1216

_HALO = HALO_PX // GRID_PX

Rectangle = tuple[int, int, int, int]
"""Left, top, right and bottom, in squares of the grid."""


@dataclass(frozen=True)
class TissueTile:
    x_px: int
    y_px: int
    is_own: NDArray[np.bool_]
    """For each square of the grid that the tile shows, whether its output there is used."""

    @property
    def size_px(self) -> tuple[int, int]:
        rows, columns = self.is_own.shape
        return columns * GRID_PX, rows * GRID_PX


def plan_tiles(tissue: Tissue, um_per_px: float, tile_px: int = TILE_PX) -> Iterator[TissueTile]:
    slide, square_um, step = tissue.slide, GRID_PX * um_per_px, tile_px // GRID_PX
    x_um, y_um = (
        (np.arange(math.ceil(px * slide.um_per_px / square_um)) + 0.5) * square_um
        for px in (slide.width_px, slide.height_px)
    )
    is_near = np.ascontiguousarray(tissue.on_grid(x_um, y_um, with_margin=True))
    for (rows, columns), piece in regions(is_near):
        for y in range(0, piece.shape[0], step):
            for x in range(0, piece.shape[1], step):
                for part in _parts(piece, (x, y, x + step, y + step)):
                    x0, y0, *_ = shown = _with_halo(piece, part)
                    is_own = np.zeros_like(piece[_slices(shown)])
                    is_own[_slices(part, x0, y0)] = piece[_slices(part)]
                    yield TissueTile(
                        (columns.start + x0) * GRID_PX, (rows.start + y0) * GRID_PX, is_own
                    )


def _parts(piece: NDArray[np.bool_], rectangle: Rectangle) -> list[Rectangle]:
    """Cuts a rectangle down to its tissue, and in parts if that spares more than halos add."""
    x, y, width, height = cv2.boundingRect(piece[_slices(rectangle)].view(np.uint8))
    if not width:
        return []
    x0, y0 = rectangle[0] + x, rectangle[1] + y
    x1, y1 = x0 + width, y0 + height
    whole = [(x0, y0, x1, y1)]
    if max(width, height) < 2 * _HALO:
        return whole
    x, y = x0 + width // 2, y0 + height // 2
    is_wide = width > height
    halves = ((x0, y0, x, y1), (x, y0, x1, y1)) if is_wide else ((x0, y0, x1, y), (x0, y, x1, y1))
    parts = [part for half in halves for part in _parts(piece, half)]
    return min(
        whole,
        parts,
        key=lambda plan: sum(piece[_slices(_with_halo(piece, it))].size for it in plan),
    )


def _with_halo(piece: NDArray[np.bool_], part: Rectangle) -> Rectangle:
    (x0, y0, x1, y1), (rows, columns) = part, piece.shape
    return max(x0 - _HALO, 0), max(y0 - _HALO, 0), min(x1 + _HALO, columns), min(y1 + _HALO, rows)


def _slices(rectangle: Rectangle, left: int = 0, top: int = 0) -> tuple[slice, slice]:
    x0, y0, x1, y1 = rectangle
    return slice(y0 - top, y1 - top), slice(x0 - left, x1 - left)

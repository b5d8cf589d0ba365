"""Runs the fully convolutional network over a slide's tissue, tile by tile."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Picture
from exine.runtime.glomeruli.settings import INPUT
from exine.runtime.glomeruli.tiles import GRID_PX, TILE_PX, TissueTile, plan_tiles
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.inference.network import Network
from exine.runtime.pollen.reading import read_ahead

OUTPUT = "maps"
CELL_PX = 4
"""The side of a cell of the maps."""

_CELLS_PER_SQUARE = GRID_PX // CELL_PX


def slide_maps(
    network: Network,
    tissue: Tissue,
    um_per_px: float,
    on_progress: Callable[[int, int], None],
    tile_px: int = TILE_PX,
) -> NDArray[np.uint8]:
    """2 x rows x columns: each cell's chance, out of 255, to be in a glomerulus and in a core."""
    view = tissue.view(um_per_px)
    rows, columns = (math.ceil(px / CELL_PX) for px in (view.height_px, view.width_px))
    maps = np.zeros((2, rows, columns), np.uint8)

    def read(tile: TissueTile) -> Picture:
        return view.read(tile.x_px, tile.y_px, *tile.size_px)

    tiles = list(plan_tiles(tissue, um_per_px, tile_px))
    for done, (tile, picture) in enumerate(read_ahead(read, tiles), 1):
        chances = network.run({INPUT: picture[None]})[OUTPUT][0]
        is_own = tile.is_own.repeat(_CELLS_PER_SQUARE, 0).repeat(_CELLS_PER_SQUARE, 1)
        beyond = maps[:, tile.y_px // CELL_PX :, tile.x_px // CELL_PX :]
        height, width = np.minimum(is_own.shape, beyond.shape[1:])
        shared = np.s_[..., :height, :width]
        np.copyto(beyond[shared], np.rint(255 * chances[shared]), "unsafe", is_own[shared])
        on_progress(done, len(tiles))
    return maps

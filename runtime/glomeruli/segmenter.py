"""Runs the fully convolutional network over a slide's tissue, tile by tile."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Picture
from exine.runtime.glomeruli.settings import INPUT
from exine.runtime.glomeruli.tiles import GRID_PX, TILE_PX, TissueTile, plan_tiles
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.glomeruli.tracing import HALF_OF_255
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
    """Each cell's chances, out of 255: to be in a glomerulus, in a core and in familiar tissue.

    The maps lie along the first axis. A model that cannot tell what is familiar leaves that empty.
    """
    view = tissue.view(um_per_px)
    rows, columns = (math.ceil(px / CELL_PX) for px in (view.height_px, view.width_px))
    maps = np.zeros((3, rows, columns), np.uint8)

    def read(tile: TissueTile) -> Picture:
        return view.read(tile.x_px, tile.y_px, *tile.size_px)

    tiles = list(plan_tiles(tissue, um_per_px, tile_px))
    for done, (tile, picture) in enumerate(read_ahead(read, tiles), 1):
        chances = network.run({INPUT: picture[None]})[OUTPUT][0]
        is_own = tile.is_own.repeat(_CELLS_PER_SQUARE, 0).repeat(_CELLS_PER_SQUARE, 1)
        beyond = maps[: len(chances), tile.y_px // CELL_PX :, tile.x_px // CELL_PX :]
        height, width = np.minimum(is_own.shape, beyond.shape[1:])
        shared = np.s_[..., :height, :width]
        np.copyto(beyond[shared], np.rint(255 * chances[shared]), "unsafe", is_own[shared])
        on_progress(done, len(tiles))
    return maps


def familiar_share(maps: NDArray[np.uint8], tissue: Tissue, um_per_px: float) -> float | None:
    """The share of the tissue that looks like what the model has learnt. None without tissue."""
    coarse = maps[2, ::_CELLS_PER_SQUARE, ::_CELLS_PER_SQUARE]
    y_um, x_um = ((np.arange(count) + 0.5) * GRID_PX * um_per_px for count in coarse.shape)
    chances = coarse[tissue.on_grid(x_um, y_um)]
    return float((chances > HALF_OF_255).mean()) if len(chances) else None

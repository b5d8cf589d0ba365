"""Method II of Gallego et al. (2018): overlapping windows, each of which votes on its pixels."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from exine.core.arrays import Floats, Picture
from exine.runtime.glomeruli.outlines import Outline, polygons
from exine.runtime.glomeruli.settings import INPUT
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.glomeruli.tracing import regions
from exine.runtime.inference.network import Network
from exine.runtime.pollen.reading import read_ahead

OUTPUT = "chances"
UM_PER_PX = 0.5
"""The paper's 20x."""
WINDOW_PX = 227
CELL_PX = 45
"""The step of a window that overlaps its neighbour by 80 %. A window covers 5 x 5 such cells."""
BATCH = 32

_CELLS_ACROSS = WINDOW_PX // CELL_PX


def vote_shares(
    network: Network, tissue: Tissue, um_per_px: float, on_progress: Callable[[int, int], None]
) -> Floats:
    """For each cell of tissue, the share of the windows over it that saw a glomerulus.

    A window is centred on each cell of tissue, so a cell has 25, and fewer at the tissue's edge.
    """
    view = tissue.view(um_per_px, cache_bytes=300_000_000)
    x_um, y_um = (
        (np.arange(math.ceil(px / CELL_PX)) + 0.5) * CELL_PX * um_per_px
        for px in (view.width_px, view.height_px)
    )
    is_tissue = tissue.on_grid(x_um, y_um)
    cells = np.argwhere(is_tissue)

    def read(batch: NDArray[Any]) -> Picture:
        corners = (batch * CELL_PX - (WINDOW_PX - CELL_PX) // 2).tolist()
        return np.stack([view.read(x, y, WINDOW_PX, WINDOW_PX) for y, x in corners])

    batches = [cells[start : start + BATCH] for start in range(0, len(cells), BATCH)]
    is_positive = np.zeros_like(is_tissue)
    for done, (batch, windows) in enumerate(read_ahead(read, batches), 1):
        is_positive[tuple(batch.T)] = network.run({INPUT: windows})[OUTPUT] > 0.5
        on_progress(done, len(batches))
    return np.asarray(_over_cells(is_positive) / np.maximum(_over_cells(is_tissue), 1) * is_tissue)


def _over_cells(windows: NDArray[np.bool_]) -> NDArray[Any]:
    size = _CELLS_ACROSS, _CELLS_ACROSS
    return cv2.boxFilter(
        windows.view(np.uint8), -1, size, normalize=False, borderType=cv2.BORDER_CONSTANT
    )


def voted_outlines(shares: Floats, least_share: float, px_per_cell: float) -> Iterator[Outline]:
    """Outlines of the regions with enough votes. They follow cells: the paper's "block effect"."""
    for box, region in regions(shares >= least_share):
        rows, columns = np.nonzero(region)
        x, y = columns + box[1].start, rows + box[0].start
        for area in polygons(shapely.union_all(shapely.box(x, y, x + 1, y + 1))):
            corners = shapely.get_coordinates(area.exterior.simplify(0)) * px_per_cell
            yield Outline(shapely.Polygon(corners), score=float(shares[box][region].mean()))

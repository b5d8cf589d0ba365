"""Turns the network's maps into smooth outlines, one for each glomerulus."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from exine.runtime.glomeruli.outlines import Outline, enclosed, polygons

HALF_OF_255 = 127
_ZOOM = 8
"""Outlines are traced on the maps enlarged this much."""
_SMOOTHING_CELLS = 0.6
_LEAST_CORE_CELLS = 4
_MAX_CELLS = 100_000
"""A region of more is millimetres wide, so no cluster of glomeruli."""


def trace(
    maps: NDArray[np.uint8], px_per_cell: float, level: int = HALF_OF_255
) -> Iterator[Outline]:
    """Glomeruli that touch make one region with several cores. Each takes the cells nearest it."""
    for box, region in regions(maps[0] > level):
        if region.sum() > _MAX_CELLS:
            continue
        inside, core = (np.pad(each[box], 1) for each in maps[:2])
        region = np.pad(region, 1)
        cores, _ = ndimage.label((core > level) & region, np.ones((3, 3)))
        cores[np.bincount(cores.ravel())[cores] < _LEAST_CORE_CELLS] = 0
        if not cores.any():
            continue
        _, nearest = ndimage.distance_transform_edt(cores == 0, return_indices=True)
        owners = cores[tuple(nearest)] * ndimage.binary_dilation(region, np.ones((3, 3)))
        for number, part in enumerate(ndimage.find_objects(owners), 1):
            if part is None:
                continue
            own = owners[part] == number
            corner = np.array([box[1].start + part[1].start, box[0].start + part[0].start]) - 1
            score = float(inside[part][own & region[part]].mean()) / 255
            if polygon := _contour(inside[part] * own, corner, px_per_cell, level):
                yield Outline(polygon, score=score)


def regions(cells: NDArray[np.bool_]) -> Iterator[tuple[tuple[slice, slice], NDArray[np.bool_]]]:
    """Each connected region's box, with a margin of one cell, and its cells in that box."""
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats(cells.view(np.uint8), connectivity=4)
    for number, (x, y, width, height, _) in enumerate(boxes[1:], 1):
        box = slice(max(y - 1, 0), y + height + 1), slice(max(x - 1, 0), x + width + 1)
        yield box, numbers[box] == number


def _contour(
    chances: NDArray[Any], corner: NDArray[Any], px_per_cell: float, level: int
) -> shapely.Polygon | None:
    smooth = cv2.GaussianBlur(np.pad(chances, 2), (0, 0), _SMOOTHING_CELLS)
    fine = cv2.resize(smooth, None, fx=_ZOOM, fy=_ZOOM, interpolation=cv2.INTER_CUBIC)
    lines, _ = cv2.findContours(
        (fine > level).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    if not lines:
        return None
    # A contour runs through the centres of the outermost pixels, half a pixel inside the edge.
    area = enclosed(max(lines, key=cv2.contourArea)[:, 0] + 0.5).simplify(0.8)
    area = area.buffer(0.5, join_style="mitre")
    placed = shapely.transform(area, lambda it: (it / _ZOOM + corner - 2) * px_per_cell)
    return max(polygons(placed), key=lambda each: each.area, default=None)

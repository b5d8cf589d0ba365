"""An outline on a slide, drawn or detected."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from exine.core.arrays import Floats

GLOMERULUS = "Glomerulus"
UNCLASSIFIED = "Unclassified"
COLOUR = (0, 170, 0)

INFORMATIVE_DIAMETER_UM = 100.0
"""Pathologists pass over a smaller profile, which is a cut near the pole (Gallego et al. 2018)."""

_FARTHEST_PX = 1e8


@dataclass(frozen=True)
class Outline:
    polygon: Polygon
    """In pixels of level 0."""
    label: str = GLOMERULUS
    score: float | None = None

    def area_um2(self, um_per_px: float) -> float:
        return self.polygon.area * um_per_px**2

    def diameter_um(self, um_per_px: float) -> float:
        """The diameter of the circle with the same area."""
        return 2 * math.sqrt(self.area_um2(um_per_px) / math.pi)


def checked_points(points: object) -> Floats:
    """The points as an N x 2 array. Raises ValueError or TypeError at anything else."""
    array = np.array(points, float)
    if array.ndim != 2 or array.shape[1] < 2 or not (np.abs(array) < _FARTHEST_PX).all():
        raise ValueError("its points are not pairs of pixel coordinates")
    return array[:, :2]


def enclosed(points: Floats) -> BaseGeometry:
    """The area inside a line. Freehand lines cross themselves, and a stray click has none."""
    if len(points) < 3:
        return Polygon()
    mended = shapely.make_valid(Polygon(points), method="structure", keep_collapsed=False)
    return shapely.union_all(list(polygons(mended)))


def polygons(geometry: BaseGeometry) -> Iterator[Polygon]:
    if isinstance(geometry, Polygon) and not geometry.is_empty:
        yield geometry
    for part in getattr(geometry, "geoms", ()):
        yield from polygons(part)

"""Drawn tissue, made ready for cutting samples from it."""

from collections.abc import Callable

import cv2
import numpy as np
import shapely

from exine.core.arrays import Floats, Picture

Drawing = Callable[[np.random.Generator], tuple[Picture, list[shapely.Polygon]]]


class DrawnSection:
    """Stands in for a `Section`. Its pictures are layers that are yet to be dyed."""

    glass = (0, 0, 0)

    def __init__(self, draw: Drawing, rng: np.random.Generator, um_per_px: float) -> None:
        layers, glomeruli = draw(rng)
        zoom = 1 / um_per_px
        self._layers = cv2.resize(layers, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        self.area_mm2 = (len(layers) / 1000) ** 2
        self.glomeruli = [shapely.transform(each, lambda it: it * zoom) for each in glomeruli]

    def read(self, x: int, y: int, width: int, height: int) -> Picture:
        move = np.array([[1.0, 0, -x], [0, 1, -y]])
        return cv2.warpAffine(self._layers, move, (width, height), flags=cv2.INTER_NEAREST)

    def tissue_place(self, rng: np.random.Generator) -> Floats:
        return rng.uniform(0.17, 0.83, 2) * len(self._layers)

    def glomeruli_in(self, _x: float, _y: float, _side_px: float) -> list[shapely.Polygon]:
        return self.glomeruli

"""The means to draw tissue as the layers of `dyes`. A pixel is one micrometre."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Picture
from exine.export.glomeruli.dyes import LAYER_UNIT

SIDE_UM = 704
Mask = NDArray[np.bool_]
Field = NDArray[Any]
"""A number for each pixel."""


class Patch:
    """A square of the drawing, whose three layers are views that are drawn on in place."""

    def __init__(self, layers: Field, rng: np.random.Generator, nucleus_um: float) -> None:
        self.layers, self.rng, self.nucleus_um = layers, rng, nucleus_um
        self.nuclei, self.matrix, self.cytoplasm = layers
        self.shape = self.matrix.shape

    @classmethod
    def blank(cls, rng: np.random.Generator) -> "Patch":
        return cls(np.zeros((3, SIDE_UM, SIDE_UM), np.float32), rng, rng.uniform(2.3, 3.4))

    def noise(self, grain_um: float, stretch: float = 1) -> Field:
        """Smooth noise with a deviation of about 1."""
        rows, columns = self.shape
        cells = int(rows / grain_um) + 2, int(columns / grain_um / stretch) + 2
        coarse = self.rng.standard_normal(cells, np.float32)
        return 1.15 * cv2.resize(coarse, (columns, rows), interpolation=cv2.INTER_CUBIC)

    def fill(self, where: Mask, matrix: Field | float, cytoplasm: Field | float) -> None:
        for layer, amount in zip(self.layers, (0, matrix, cytoplasm), strict=True):
            np.copyto(layer, amount, "unsafe", where)

    def places(self, where: Mask, um2_each: float) -> NDArray[Any]:
        points = self.rng.integers(0, self.shape[::-1], (int(where.size / um2_each), 2))
        return points[where[points[:, 1], points[:, 0]]]

    def add_nuclei(
        self, where: Mask, um2_each: float, length: float, along: Field | None = None
    ) -> None:
        """Nuclei up to `length` times as long as wide, which follow the contours of `along`."""
        points = self.places(where, um2_each)
        radii = 16 * self.nucleus_um * self.rng.uniform(0.6, 1.2, len(points))
        stretches = self.rng.uniform(1, length, len(points)) ** 0.5
        angles = self.rng.uniform(0, 180, len(points))
        if along is not None:
            down, right = np.array(np.gradient(along))[:, points[:, 1], points[:, 0]]
            angles = np.degrees(np.arctan2(down, right)) + 75 + angles / 6
        shades = self.rng.uniform(0.45, 1.25, len(points)) * self.rng.uniform(0.8, 1.15)
        drawn = np.zeros(self.shape, np.float32)
        for (x, y), radius, stretch, angle, shade in zip(
            16 * points, radii, stretches, angles, shades, strict=True
        ):
            axes = int(radius * stretch), int(radius / stretch**1.5)
            cv2.ellipse(drawn, (x, y), axes, angle, 0, 360, shade, -1, shift=4)
        np.maximum(self.nuclei, drawn, out=self.nuclei)

    def cells(self, um2_each: float, length_um: float) -> tuple[Field, Field, NDArray[Any]]:
        """Packs cells around bent strokes: the depth in each, the way to its stroke, its number."""
        strokes = np.ones(self.shape, np.uint8)
        strokes[0, 0] = 0
        starts = self.places(strokes > 0, um2_each)
        steps = self.rng.normal(0, 0.5, (len(starts), 3, 2)) + self.rng.normal(0, 0.3, 2)
        steps *= length_um * self.rng.random((len(starts), 1, 1)) ** 2
        lines = (starts[:, None] + steps.cumsum(1)).astype(np.int32)
        cv2.polylines(strokes, list(lines), False, 0)
        reach, numbers = cv2.distanceTransformWithLabels(strokes, cv2.DIST_L2, 5)
        border = cv2.morphologyEx(numbers.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2)))
        return _depth(border == 0), reach, numbers

    def round_depth(self, radius_um: float) -> Field:
        """The depth in an uneven oval at the middle, and below zero the distance from it."""
        y, x = np.indices(self.shape, np.float32) - self.shape[0] / 2
        angle, stretch = self.rng.uniform(0, math.pi), 1 + 0.5 * self.rng.random() ** 2
        cos, sin = math.cos(angle), math.sin(angle)
        distance = np.hypot((x * cos + y * sin) / stretch, (y * cos - x * sin) * stretch)
        uneven = self.noise(radius_um * 0.8) * radius_um * self.rng.uniform(0.02, 0.11)
        return np.asarray(radius_um - distance + uneven, np.float32)

    def bent(self, values: Field, grain_um: float, by_um: float) -> Field:
        y, x = (each + by_um * self.noise(grain_um) for each in np.indices(self.shape, np.float32))
        return cv2.remap(values, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    def torn_piece(self) -> Mask:
        """Where tissue is left by the needle's edge, and by tears."""
        uniform, noise = self.rng.uniform, self.noise
        piece = noise(400) + noise(40) / 12 + noise(8) / 30 > uniform(-2, -0.3)
        return piece & ((np.abs(noise(90)) > 0.05) | (noise(90) < uniform(0.3, 3)))

    def picture(self) -> Picture:
        """The finished layers, a little uneven and rippled."""
        thickness = 1 + self.noise(150) / 10 + self.noise(2) * self.rng.uniform(0.03, 0.2)
        layers = cv2.merge(list((self.layers * thickness).clip(0)))
        rippled = self.bent(layers, 7, self.rng.uniform(0.3, 1.3))
        return cv2.convertScaleAbs(rippled, alpha=LAYER_UNIT)


def _depth(mask: Mask) -> Field:
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)

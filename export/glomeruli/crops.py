"""Random crops for the segmenter, with the maps that it should output."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import cv2
import numpy as np
import shapely

from exine.core.arrays import Floats, Picture
from exine.export.glomeruli.collage import TissueCrop, alone_on_glass, with_neighbour
from exine.export.glomeruli.drawn_sections import DrawnSection
from exine.export.glomeruli.sections import Section
from exine.runtime.glomeruli.segmenter import CELL_PX

ON_GLOMERULUS = 0.4
WITH_NEIGHBOUR = 0.25
"""Glomeruli that touch are too rare to learn from, so this share gets one pasted beside it."""
LOOSE_GLOMERULUS, LOOSE_FRAGMENT = 0.08, 0.15
"""The shares of crops, with a glomerulus and without, that are cut out and put on bare glass."""
CORE_DEPTH = 0.35
"""A core begins at this share of the depth of its glomerulus's deepest point."""

_SHIFT = 4

Colouring: TypeAlias = Callable[[TissueCrop, np.random.Generator], Picture]
AnySection: TypeAlias = Section | DrawnSection


class CropSource:
    def __init__(self, sections: Sequence[AnySection], side_px: int, colouring: Colouring) -> None:
        self._sections, self._side_px, self._colouring = sections, side_px, colouring
        # By the square root, so that one large section does not drown the other patients.
        self._by_tissue = _shares([each.area_mm2**0.5 for each in sections])
        self._by_glomeruli = _shares([len(each.glomeruli) ** 0.75 for each in sections])

    def sample(self, rng: np.random.Generator) -> tuple[Picture, Floats]:
        if self._by_glomeruli.any() and rng.random() < ON_GLOMERULUS:
            section = self._sections[rng.choice(len(self._sections), p=self._by_glomeruli)]
            crop = self._on_glomerulus(section, rng, 0.4)
            if crop.masks and rng.random() < WITH_NEIGHBOUR:
                crop = with_neighbour(crop, self._on_glomerulus(section, rng, 0), rng)
        else:
            section = self._sections[rng.choice(len(self._sections), p=self._by_tissue)]
            crop = self._cut(section, section.tissue_place(rng), rng)
        if rng.random() < (LOOSE_GLOMERULUS if crop.masks else LOOSE_FRAGMENT):
            crop = alone_on_glass(crop, section.glass, rng)
        return _refocused(self._colouring(crop, rng), rng), target_maps(crop.masks, self._side_px)

    def _on_glomerulus(
        self, section: AnySection, rng: np.random.Generator, stray: float
    ) -> TissueCrop:
        centre = section.glomeruli[rng.integers(len(section.glomeruli))].centroid
        offset = rng.uniform(-stray, stray, 2) * self._side_px
        return self._cut(section, np.array([centre.x, centre.y]) + offset, rng)

    def _cut(self, section: AnySection, centre: Floats, rng: np.random.Generator) -> TissueCrop:
        """A crop around a centre: turned, mirrored, and a little zoomed and stretched."""
        side, angle = self._side_px, rng.uniform(0, 2 * math.pi)
        zoom = np.exp(rng.uniform(-0.25, 0.25) + rng.uniform(-0.1, 0.1, 2))
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        linear = turn * zoom * (1, rng.choice((-1, 1)))
        reach = math.ceil(np.abs(np.linalg.inv(linear)).sum(axis=1).max() * side / 2) + 2
        x, y = corner = np.rint(centre).astype(int) - reach
        source = section.read(int(x), int(y), 2 * reach, 2 * reach)
        # OpenCV counts from the first pixel's centre, and polygons from its corner.
        shift = (side - 1) / 2 - linear @ np.full(2, reach - 0.5)
        picture = cv2.warpAffine(source, np.column_stack([linear, shift]), (side, side))
        masks = []
        for polygon in section.glomeruli_in(x, y, 2 * reach):
            points = (shapely.get_coordinates(polygon.exterior) - corner - 0.5) @ linear.T + shift
            mask = np.zeros((side, side), np.uint8)
            cv2.fillPoly(mask, [np.rint(points * 2**_SHIFT).astype(np.int32)], 255, shift=_SHIFT)
            masks.append(mask)
        return TissueCrop(picture, [mask for mask in masks if mask.any()])


def _shares(weights: Sequence[float]) -> Floats:
    return np.asarray(np.divide(weights, sum(weights) or 1))


def _refocused(picture: Picture, rng: np.random.Generator) -> Picture:
    """The picture blurred or sharpened, as scanners and their pyramids differ."""
    sharpness = rng.uniform(0.3, 2.2)
    blurred = cv2.GaussianBlur(picture, (3, 3), 0.8)
    return cv2.addWeighted(picture, sharpness, blurred, 1 - sharpness, 0)


def target_maps(masks: Sequence[Picture], side_px: int) -> Floats:
    """For each cell, the share of it inside a glomerulus, and inside a core."""
    maps = np.zeros((side_px, side_px, 2), np.float32)
    for mask in masks:
        depth = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
        maps[..., 0][mask > 0] = 1
        maps[..., 1][depth > CORE_DEPTH * min(depth.max(), side_px)] = 1
    cells = side_px // CELL_PX
    small = cv2.resize(maps, (cells, cells), interpolation=cv2.INTER_AREA)
    return np.asarray(small.transpose(2, 0, 1), np.float32)

"""Cuts training windows from annotated fields, and simulates planes that are out of focus."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from exine.core.arrays import Boxes, Floats, Picture
from exine.core.boxes import box_centres, box_sizes
from exine.export.paper.recipe import PaperDetectorRecipe
from exine.runtime.pollen.paper.shapes import PADDING
from exine.runtime.pollen.preprocessing import resized

WHOLE_SHARE = 0.8
"""The paper trains on whole grains only. Boxes are drawn loosely, so a corner may be cut."""

AT_A_GRAIN_SHARE = 0.85
DEFOCUSED_SHARE = 0.3
BLUR_RADII_UM = (0.0, 1.5, 3.0, 5.0)
SHARP_RADIUS_UM = 1.5


class Field(NamedTuple):
    picture: Picture
    boxes: Boxes

    def zoomed(self, zoom: float) -> "Field":
        height, width = (max(round(length * zoom), 1) for length in self.picture.shape[:2])
        return Field(resized(self.picture, width, height), self.boxes * zoom)


def cut_window(
    fields: Sequence[Field], size_px: tuple[int, int], rng: np.random.Generator
) -> Field:
    """A random window of a random field, with the unclipped boxes that reach into it."""
    picture, boxes = fields[int(rng.integers(len(fields)))]
    size, limit = np.array(size_px), np.array(picture.shape[1::-1])
    centre = rng.random(2) * limit
    if len(boxes) and rng.random() < AT_A_GRAIN_SHARE:
        centre = rng.choice(box_centres(boxes)) + rng.uniform(-0.35, 0.35, 2) * size
    left, top = np.clip(centre - size / 2, 0, np.maximum(limit - size, 0)).astype(int)
    seen = picture[top : top + size[1], left : left + size[0]]
    window = np.full((size[1], size[0], 3), PADDING, np.uint8)
    window[: seen.shape[0], : seen.shape[1]] = seen
    boxes = boxes - (left, top) * 2
    return Field(window, boxes[(boxes[:, 2:] > 0).all(1) & (boxes[:, :2] < size).all(1)])


def defocused(picture: Picture, radii_um: Floats, um_per_px: float) -> Picture:
    """Each pixel is spread over a disc of its own radius, as on tape that is not flat."""
    level = np.interp(radii_um, BLUR_RADII_UM, range(len(BLUR_RADII_UM))).astype(np.float32)
    blended = np.zeros(picture.shape, np.float32)
    for index, radius_um in enumerate(BLUR_RADII_UM):
        side_px = 2 * round(radius_um / um_per_px) + 1
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side_px, side_px))
        weight = np.maximum(1 - np.abs(level - index), 0)[..., None]
        blended += weight * cv2.filter2D(picture, -1, disc / disc.sum())
    return np.rint(blended).astype(np.uint8)


def training_window(
    fields: Sequence[Field], recipe: PaperDetectorRecipe, rng: np.random.Generator
) -> Field:
    """Types A and B see the same pictures, and differ only in which grains have a box."""
    picture, boxes = cut_window(fields, recipe.window_px, rng)
    width, height = recipe.window_px
    clipped = np.clip(boxes, 0, (width, height) * 2)
    areas = box_sizes(clipped).prod(axis=1)
    boxes = clipped[(areas > 0) & (areas >= WHOLE_SHARE * box_sizes(boxes).prod(axis=1))]
    if rng.random() < DEFOCUSED_SHARE:
        corners_um = rng.uniform(-0.3, 1, (2, 2)) * BLUR_RADII_UM[-1]
        radii_um = np.abs(cv2.resize(corners_um, (width, height)))
        picture = defocused(picture, radii_um, recipe.um_per_px)
        if recipe.type == "B":
            columns, rows = box_centres(boxes).astype(int).T
            boxes = boxes[radii_um[rows, columns] <= SHARP_RADIUS_UM]
    if rng.random() < 0.5:
        picture = cv2.flip(picture, 1)
        boxes = boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
    return Field(picture, boxes)

"""Slides put together from crops of grains: one on plain glass, a carpet, or a heap."""

import cv2
import numpy as np

from exine.export.synthesis.scene import OWN_COLOUR, Scene
from exine.runtime.pollen.preprocessing import colour_around

LAMP = 215


def _glass_colour(crop):
    return colour_around(crop, np.array([0, 0, *crop.shape[1::-1]]))


def on_glass(crop, margin_px=120):
    colour = _glass_colour(crop).tolist()
    return cv2.copyMakeBorder(crop, *(margin_px,) * 4, cv2.BORDER_CONSTANT, value=colour)


def piled(crops, corners_px, side_px, rng):
    """A picture with a random crop at each corner, cut round, and the boxes of those grains."""
    width, height = corners_px.max(axis=0) + side_px
    light = np.ones((height, width, 3), np.float32)
    radius = np.hypot(*np.mgrid[:side_px, :side_px] - (side_px - 1) / 2) / side_px
    disc = np.clip((0.49 - radius) * 40, 0, 1)[..., None]
    for x, y in corners_px:
        crop = crops[rng.integers(len(crops))]
        passed = cv2.resize(crop, (side_px, side_px)) / _glass_colour(crop)
        light[y : y + side_px, x : x + side_px] *= 1 + disc * (passed - 1)
    picture = (light * LAMP).clip(0, 255).astype(np.uint8)
    return picture, np.hstack([corners_px, corners_px + side_px]).astype(float)


def carpet(crops, overlap, rng, rows=8, side_px=120):
    """Rows of grains, each of which covers a share of the next one's width."""
    steps_px = np.arange(rows) * round(side_px * (1 - overlap))
    return piled(crops, np.dstack(np.meshgrid(steps_px, steps_px)).reshape(-1, 2), side_px, rng)


def slide_of(sprites, centres_um, sizes_um, side_um, um_per_px, rng):
    """A square picture of training sprites, in their own colours."""
    side_px = round(side_um / um_per_px)
    scene = Scene(np.zeros((side_px, side_px, 3), np.float32), um_per_px, rng)
    for sprite, centre_um, size_um in zip(sprites, centres_um, sizes_um, strict=True):
        scene.paste(sprite, np.divide(centre_um, um_per_px), size_um, OWN_COLOUR)
    return (np.exp(-scene.absorbance) * LAMP).clip(0, 255).astype(np.uint8)

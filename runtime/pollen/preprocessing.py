"""Turns pictures into what the networks see. Training calls these same functions."""

import cv2
import numpy as np

from exine.core.arrays import Floats, Picture
from exine.core.errors import InputError

WHITE = 200
"""The value given to empty background, which leaves room for bright halos."""

CROP_PX = 96
CROP_SPAN = 1.35
"""A crop's side over the longer side of its box."""

LEAST_UM_PER_PX, GREATEST_UM_PER_PX = 0.02, 4.0


def check_scale(um_per_px: float) -> None:
    if not LEAST_UM_PER_PX <= um_per_px <= GREATEST_UM_PER_PX:
        raise InputError(
            f"A scale of {um_per_px:g} um per pixel cannot be used: it must lie between "
            f"{LEAST_UM_PER_PX:g} and {GREATEST_UM_PER_PX:g}. A 40x objective gives about 0.25."
        )


def resized(picture: Picture, width: int, height: int) -> Picture:
    """Resizes a picture. Halving it first averages as INTER_AREA would, several times faster."""
    while picture.shape[1] >= 2 * width and picture.shape[0] >= 2 * height:
        picture = cv2.resize(picture, (picture.shape[1] // 2, picture.shape[0] // 2))
    return cv2.resize(picture, (width, height))


def background_colour(pixels: Picture) -> Floats:
    """The lamp's colour: the bright end of some N x 3 pixels, less halos and any field stop."""
    brightness = pixels.astype(np.float32) @ np.ones(3, np.float32)
    order = np.argsort(brightness)
    lit = order[np.searchsorted(brightness[order], 0.3 * brightness[order[-1]]) :]
    bright = lit[int(0.7 * len(lit)) : int(0.95 * len(lit)) + 1]
    return np.asarray(np.maximum(pixels[bright].mean(axis=0), 8.0))


def colour_around(picture: Picture, box: Floats) -> Floats:
    """The background's colour outside the ellipse that fills a box."""
    step = max(1, max(picture.shape[:2]) // 32)
    x0, y0, x1, y1 = box
    across = (np.arange(0.5, picture.shape[1], step) * 2 - x0 - x1) / max(x1 - x0, 1)
    down = (np.arange(0.5, picture.shape[0], step) * 2 - y0 - y1) / max(y1 - y0, 1)
    outside = across[None] ** 2 + down[:, None] ** 2 > 1
    sample = picture[::step, ::step]
    return background_colour(sample[outside] if outside.sum() >= 8 else sample.reshape(-1, 3))


def whitened(picture: Picture, colour: Floats | None = None) -> Picture:
    """Divides out the background's colour, so that lamp and white balance vanish."""
    if colour is None:
        step = max(1, int((picture.size / 3000) ** 0.5))
        colour = background_colour(picture[::step, ::step].reshape(-1, 3))
    return cv2.transform(picture, np.diag(WHITE / colour))


def cut_crop(picture: Picture, box: Floats, side_px: int = CROP_PX) -> Picture:
    """The whitened square around a box. What lies beyond the picture is left empty."""
    limit = np.array(picture.shape[1::-1])
    centre = np.clip((box[:2] + box[2:]) / 2, 0, limit)
    side = max(CROP_SPAN * float(max(box[2:] - box[:2])), 4.0)
    zoom = side_px / side
    corner = np.rint(centre - side / 2)
    low = np.maximum(corner, 0).astype(int)
    high = np.minimum(corner + round(side), limit).astype(int)
    left, top = np.rint((low - corner) * zoom).astype(int)
    far_corner = np.rint((high - corner) * zoom).astype(int)
    right, bottom = np.clip(far_corner, (left + 1, top + 1), side_px)
    seen = resized(picture[low[1] : high[1], low[0] : high[0]], right - left, bottom - top)
    crop = np.full((side_px, side_px, 3), WHITE, np.uint8)
    crop[top:bottom, left:right] = whitened(seen, colour_around(seen, (box - (*low, *low)) * zoom))
    return crop

"""Turns pictures into what the networks see. Training calls these same functions."""

import cv2
import numpy as np

from exine.core.arrays import Box, Floats, Picture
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
    lit = order[np.count_nonzero(brightness < 0.3 * brightness[order[-1]]) :]
    bright = lit[int(0.7 * len(lit)) : int(0.95 * len(lit)) + 1]
    return np.maximum(cv2.mean(pixels.take(bright, axis=0)[None])[:3], 8.0)


def colour_around(picture: Picture, box: Floats | Box) -> Floats:
    """The background's colour outside the ellipse that fills a box."""
    step = max(1, max(picture.shape[:2]) // 32)
    x0, y0, x1, y1 = box
    rows, columns = (np.arange(0, length, step) for length in picture.shape[:2])
    across = (columns - (x0 + x1 - 1) / 2) * (2 / max(x1 - x0, 1))
    down = (rows - (y0 + y1 - 1) / 2) * (2 / max(y1 - y0, 1))
    is_outside = across * across > (1 - down * down)[:, None]
    sample = picture[::step].take(columns, axis=1).reshape(-1, 3)
    outside = sample.compress(is_outside.ravel(), axis=0)
    return background_colour(outside if len(outside) >= 8 else sample)


def whitened(picture: Picture, colour: Floats | None = None) -> Picture:
    """Divides out the background's colour, so that lamp and white balance vanish."""
    if colour is None:
        step = max(1, int((picture.size / 3000) ** 0.5))
        colour = background_colour(picture[::step, ::step].reshape(-1, 3))
    return cv2.transform(picture, np.diag(WHITE / colour))


def cut_crop(picture: Picture, box: Floats, side_px: int = CROP_PX) -> Picture:
    """The whitened square around a box. What lies beyond the picture is left empty."""
    x0, y0, x1, y1 = box.tolist()
    side = max(CROP_SPAN * max(x1 - x0, y1 - y0), 4.0)
    zoom = side_px / side
    columns, to_columns = _spans((x0 + x1) / 2, side, picture.shape[1], side_px)
    rows, to_rows = _spans((y0 + y1) / 2, side, picture.shape[0], side_px)
    crop = np.full((side_px, side_px, 3), WHITE, np.uint8)
    filled = crop[to_rows, to_columns]
    seen = resized(picture[rows, columns], filled.shape[1], filled.shape[0])
    left, right = ((x - columns.start) * zoom for x in (x0, x1))
    top, bottom = ((y - rows.start) * zoom for y in (y0, y1))
    filled[:] = whitened(seen, colour_around(seen, (left, top, right, bottom)))
    return crop


def _spans(centre: float, side: float, length_px: int, side_px: int) -> tuple[slice, slice]:
    """Along one axis: what a crop takes of the picture, and where that lies in the crop."""
    corner = round(min(max(centre, 0), length_px) - side / 2)
    low, high = max(corner, 0), min(corner + round(side), length_px)
    start, stop = (round((edge - corner) * (side_px / side)) for edge in (low, high))
    return slice(low, high), slice(start, max(stop, start + 1))

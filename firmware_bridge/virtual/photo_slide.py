"""A slide made of real photographs, laid along the tape with clean glass between them."""

import math
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.core.boxes import box_centres, box_sizes
from exine.core.coco import AnnotatedPicture
from exine.core.errors import InputError
from exine.core.geometry import DEPOSIT_WIDTH_MM, PIECE_LENGTH_MM, Rect
from exine.firmware_bridge.virtual.slide import CLEAR, Particle, SlideSprite, VirtualTape

_GAP_MM = 0.4
_MOST_COLUMNS = 24
_LIT_SHARE = 0.3
_ROUND_VIEW_SHARE = 0.1


class PhotoSlide:
    def __init__(
        self,
        photos: list[AnnotatedPicture],
        um_per_px: float,
        read: Callable[[Path], Picture],
        seed: int,
    ) -> None:
        self._photos, self._um_per_px, self._read, self._seed = photos, um_per_px, read, seed
        shapes_px = [read(photo.path).shape[1::-1] for photo in photos]
        self.areas = _lay_out([(w * um_per_px / 1000, h * um_per_px / 1000) for w, h in shapes_px])
        """Where each photograph lies."""
        self._sprite = lru_cache(2)(self._load_sprite)

    def sprites_near(self, area: Rect) -> list[SlideSprite]:
        return [self._sprite(index) for index in self._photos_near(area)]

    def grains_in(self, area: Rect) -> list[Particle]:
        grains = []
        for index in self._photos_near(area):
            boxes_um = self._photos[index].boxes.astype(float) * self._um_per_px
            centres_mm = box_centres(boxes_um) / 1000 + self.areas[index][:2]
            grains += [
                Particle("grain", x_mm, y_mm, self._z_um(index), float(size_um.mean()))
                for (x_mm, y_mm), size_um in zip(centres_mm, box_sizes(boxes_um), strict=True)
                if area.holds(x_mm, y_mm)
            ]
        return grains

    def _photos_near(self, area: Rect) -> list[int]:
        return [
            index
            for index, photo in enumerate(self.areas)
            if photo.x0_mm < area.x1_mm and area.x0_mm < photo.x1_mm
            if photo.y0_mm < area.y1_mm and area.y0_mm < photo.y1_mm
        ]

    def _z_um(self, index: int) -> float:
        return VirtualTape().z_um(*self.areas[index].centre_mm, self._seed)

    def _load_sprite(self, index: int) -> SlideSprite:
        pixels = relit(self._read(self._photos[index].path))
        return SlideSprite(pixels, self._um_per_px, *self.areas[index].centre_mm, self._z_um(index))


def _lay_out(sizes_mm: list[tuple[float, float]]) -> list[Rect]:
    """One photograph in the middle of each hour, in as many rows as that takes."""
    if not sizes_mm:
        raise InputError("The specimen's annotations list no photographs.")
    cell_width_mm, cell_height_mm = (max(sides) + _GAP_MM for sides in zip(*sizes_mm, strict=True))
    columns = min(_MOST_COLUMNS, int(PIECE_LENGTH_MM / cell_width_mm))
    rows = math.ceil(len(sizes_mm) / columns) if columns else math.inf
    if rows * cell_height_mm > DEPOSIT_WIDTH_MM:
        raise InputError(
            f"{len(sizes_mm)} photographs of up to {cell_width_mm - _GAP_MM:.2f} x "
            f"{cell_height_mm - _GAP_MM:.2f} mm do not fit on one slide. Use fewer."
        )
    areas = []
    for index, (width_mm, height_mm) in enumerate(sizes_mm):
        row, column = divmod(index, columns)
        column = columns - 1 - column if row % 2 else column
        x0_mm = (column + 0.5) * PIECE_LENGTH_MM / columns - width_mm / 2
        y0_mm = (DEPOSIT_WIDTH_MM + (2 * row + 1 - rows) * cell_height_mm - height_mm) / 2
        areas.append(Rect(x0_mm, y0_mm, x0_mm + width_mm, y0_mm + height_mm))
    return areas


def relit(photo: Picture) -> Picture:
    """The photograph without its own lamp, and clear where an eyepiece's field stop was black."""
    brightness = cv2.medianBlur(photo.max(axis=2), 5)
    is_lit = brightness > _LIT_SHARE * np.percentile(brightness[::8, ::8], 90)
    if not is_lit.any():
        return photo
    lamp = np.maximum(np.median(photo[::8, ::8][is_lit[::8, ::8]], axis=0), 1)
    pixels: Picture = cv2.transform(photo, np.diag(CLEAR / lamp))
    if is_lit.mean() < 1 - _ROUND_VIEW_SHARE:
        outlines, _ = cv2.findContours(
            is_lit.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
        )
        view = np.zeros(is_lit.shape, np.uint8)
        cv2.fillConvexPoly(view, cv2.convexHull(max(outlines, key=cv2.contourArea)), [1])
        pixels[view == 0] = CLEAR
    return pixels

"""What every virtual slide has: sprites that darken a frame, a wavy tape, and the truth."""

import math
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
from pydantic import Field

from exine.core.arrays import Floats, Picture
from exine.core.geometry import DEPOSIT_WIDTH_MM, PIECE_LENGTH_MM, Rect
from exine.core.optics import Optics
from exine.core.settings import Settings

CLEAR = 200
"""The value of a sprite's pixel that lets all light through; brighter ones are lenses and halos."""
_GLASS = (CLEAR, CLEAR, CLEAR)

# A 40x, 0.65 NA objective: its blur in focus, and how that grows with defocus.
_FOCUSED_BLUR_UM = 0.2
_BLUR_PER_DEFOCUS = 0.22
_BLUR_REACH = 2.5
# A thing this much smaller than its blur changes no grey level.
_INVISIBLE_BLUR_RATIO = 2.0


def as_sprite_pixels(transmittance: Floats) -> Picture:
    return np.asarray(cv2.convertScaleAbs(transmittance, alpha=CLEAR))


class SlideSprite:
    """A flat thing on the slide, which darkens a frame at any defocus."""

    def __init__(self, pixels: Picture, um_per_px: float, x_mm: float, y_mm: float, z_um: float):
        self._levels = [pixels]
        self._size_um = np.array(pixels.shape[1::-1]) * um_per_px
        self._um_per_px, self._z_um = um_per_px, z_um
        self.centre_mm = np.array([x_mm, y_mm])
        self._corner_mm = self.centre_mm - self._size_um / 2000

    def darken(
        self, frame: Picture, optics: Optics, centre_mm: tuple[float, float], focus_um: float
    ) -> None:
        blur_um = math.hypot(_FOCUSED_BLUR_UM, _BLUR_PER_DEFOCUS * (focus_um - self._z_um))
        if blur_um > _INVISIBLE_BLUR_RATIO * self._size_um[0]:
            return
        # A wide blur is made on a small copy, which keeps the cost of every plane alike.
        level = self._level(max(0, int(math.log2(blur_um / self._um_per_px / 1.2))))
        pixel_mm = self._size_um / level.shape[1::-1] / 1000
        blur_px = blur_um / 1000 / pixel_mm[0]
        pad_px = math.ceil(_BLUR_REACH * blur_px)
        seen_mm = optics.to_slide_mm(_corners(optics.width_px, optics.height_px), centre_mm)
        x0, y0, x1, y1 = _bounds((seen_mm - self._corner_mm) / pixel_mm, pad_px, level)
        if x0 >= x1 or y0 >= y1:
            return
        padded = cv2.copyMakeBorder(
            level[y0:y1, x0:x1], pad_px, pad_px, pad_px, pad_px, cv2.BORDER_CONSTANT, None, _GLASS
        )
        blurred = cv2.GaussianBlur(padded, (2 * pad_px + 1, 2 * pad_px + 1), blur_px)
        patch_px = _corners(*blurred.shape[1::-1])
        patch_mm = self._corner_mm + (patch_px + np.array([x0, y0]) - pad_px) * pixel_mm
        _multiply_onto(frame, blurred, optics.to_picture_px(patch_mm, centre_mm))

    def _level(self, halvings: int) -> Picture:
        while len(self._levels) <= halvings and min(self._levels[-1].shape[:2]) > 3:
            height, width = self._levels[-1].shape[:2]
            size = (width // 2, height // 2)
            self._levels.append(cv2.resize(self._levels[-1], size, interpolation=cv2.INTER_AREA))
        return self._levels[min(halvings, len(self._levels) - 1)]


def _corners(width: int, height: int) -> Floats:
    return np.array([[0, 0], [width, 0], [0, height], [width, height]], float)


def _bounds(points_px: Floats, pad_px: int, within: Picture) -> tuple[int, int, int, int]:
    xs, ys = points_px.T.tolist()
    return (
        max(0, math.floor(min(xs)) - pad_px),
        max(0, math.floor(min(ys)) - pad_px),
        min(within.shape[1], math.ceil(max(xs)) + pad_px),
        min(within.shape[0], math.ceil(max(ys)) + pad_px),
    )


def _multiply_onto(frame: Picture, patch: Picture, corners_px: Floats) -> None:
    x0, y0, x1, y1 = _bounds(corners_px, 0, frame)
    if x0 >= x1 or y0 >= y1:
        return
    steps = (corners_px[1:3] - corners_px[0]).T / patch.shape[1::-1]
    # OpenCV counts from the middle of the first pixel, not from its corner.
    shift = corners_px[0] - (x0, y0) + steps.sum(axis=1) / 2 - 0.5
    placed = cv2.warpAffine(
        patch, np.column_stack([steps, shift]), (x1 - x0, y1 - y0), borderValue=_GLASS
    )
    region = frame[y0:y1, x0:x1]
    cv2.multiply(region, placed, dst=region, scale=1 / CLEAR)


@dataclass(frozen=True)
class Particle:
    kind: str
    x_mm: float
    y_mm: float
    z_um: float
    size_um: float
    seed: int = 0


class VirtualSlide(Protocol):
    """In slide coordinates. Heights are from where the slot is expected to be in focus."""

    def sprites_near(self, area: Rect) -> list[SlideSprite]: ...

    def grains_in(self, area: Rect) -> list[Particle]:
        """The pollen whose centres lie in the area."""


class VirtualTape(Settings):
    height_um: float = 25.0
    """At the start of the deposit."""
    rise_along_um: float = 40.0
    rise_across_um: float = -15.0
    wave_um: float = Field(6.0, ge=0)
    wavelength_mm: float = Field(14.0, gt=0)
    fold_um: float = 0.0
    """How far the tape rises between the next two places along it. It sinks if this is negative."""
    fold_from_mm: float = 5.0
    fold_to_mm: float = 7.0

    def rise_um(self, x_mm: float) -> float:
        return self.fold_um if self.fold_from_mm < x_mm < self.fold_to_mm else 0.0

    def z_um(self, x_mm: float, y_mm: float, seed: int) -> float:
        along, across = np.random.default_rng(seed).uniform(0, math.tau, 2).tolist()
        turns = math.tau / self.wavelength_mm
        return (
            self.height_um
            + self.rise_um(x_mm)
            + self.rise_along_um * x_mm / PIECE_LENGTH_MM
            + self.rise_across_um * y_mm / DEPOSIT_WIDTH_MM
            + self.wave_um * math.sin(turns * x_mm + along) * math.cos(turns * y_mm / 2 + across)
        )

"""Measures how the dark lines in a grain repeat around its rim, which shows its number of pores.

The embedder averages texture over the whole grain, so it cannot tell three pores from five.
"""

import cv2
import numpy as np
from cv2.typing import MatLike

from exine.core.arrays import Floats, Picture
from exine.runtime.pollen.preprocessing import CROP_PX

HARMONICS = range(2, 7)
"""How many times a pattern may repeat in one turn."""

_BANDS, _RINGS_PER_BAND, _DIRECTIONS = 5, 4, 3
RIM_FEATURES = _DIRECTIONS * _BANDS * len(HARMONICS)

_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)
_COS, _SIN, _COS_TWICE, _SIN_TWICE = (
    wave(turns * _ANGLES).astype(np.float32) for turns in (1, 2) for wave in (np.cos, np.sin)
)
_RING_SHARES = np.linspace(0.425, 1.025, _BANDS * _RINGS_PER_BAND, dtype=np.float32)[:, None]
"""The rings that are sampled, as shares of the outline's radius."""

_USUAL_RADIUS_PX = 33.0
_RING_RADII_PX = np.arange(24, 47, 0.5, dtype=np.float32)[:, None]
_WALL_RINGS = 6
_SEARCHED_RADII_PX = _RING_RADII_PX[:-_WALL_RINGS]


def _waves(highest: int) -> Floats:
    turns = _ANGLES[:, None] * np.arange(1, highest + 1)
    return np.column_stack([np.ones(len(_ANGLES)), np.cos(turns), np.sin(turns)])


_OUTLINE_PASSES = ((5.0, _waves(2)), (3.0, _waves(2)), (2.5, _waves(7)))
"""How far in pixels each pass looks from the last outline, and the shapes that it may fit.
An oval comes first, so that the outline does not stray to a neighbour's wall."""


def rim_harmonics(crop: Picture) -> Floats:
    """`RIM_FEATURES` strengths for a crop from `cut_crop`, the same whichever way it is turned.

    There is one for each harmonic, each band from the middle to the wall, and each direction of
    line: along the rim, across it, and slanting.
    """
    brightness = np.log(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32) + 20)
    rings_px = _RING_SHARES * _outline_radii_px(brightness)
    smooth = cv2.GaussianBlur(brightness, (0, 0), 1.2)
    slopes = [cv2.Sobel(smooth, -1, *orders) for orders in ((2, 0), (0, 2), (1, 1))]
    xx, yy, xy = _unwrapped(slopes, rings_px)
    # Brightness curves upwards across a dark line.
    mean, excess = (xx + yy) / 2, (xx - yy) / 2
    radial, slanting = excess * _COS_TWICE + xy * _SIN_TWICE, xy * _COS_TWICE - excess * _SIN_TWICE
    curvatures = mean + np.array([radial, -radial, slanting, -slanting])
    lines = np.maximum(curvatures, 0) / (np.sqrt(np.mean(curvatures**2)) + 1e-4)
    along, across, left, right = lines.reshape(4, _BANDS, _RINGS_PER_BAND, -1).mean(axis=2)
    spectra = np.fft.rfft([along, across, left - right], norm="forward")[..., HARMONICS]
    return np.sqrt(np.abs(spectra)).astype(np.float32).ravel()


def _outline_radii_px(brightness: Floats) -> Floats:
    """For each angle, the radius at which the dark wall gives way to the background."""
    smooth = cv2.GaussianBlur(brightness, (0, 0), 1)
    [rings] = _unwrapped([smooth], _RING_RADII_PX)
    edges = np.maximum(rings[_WALL_RINGS:] - rings[:-_WALL_RINGS], 0)
    outline = np.full(len(_ANGLES), _USUAL_RADIUS_PX, np.float32)
    for reach_px, waves in _OUTLINE_PASSES:
        near = edges * np.exp((_SEARCHED_RADII_PX - outline) ** 2 * (-0.5 / reach_px**2))
        weighted = waves.T * (near.max(axis=0) + 0.02)
        strongest = _SEARCHED_RADII_PX[near.argmax(axis=0), 0]
        outline[:] = waves @ np.linalg.solve(weighted @ waves, weighted @ strongest)
    return outline


def _unwrapped(maps: list[MatLike], radii_px: Floats) -> list[MatLike]:
    """Samples around the crop's centre, with a row for each ring and a column for each angle."""
    x, y = ((CROP_PX - 1) / 2 + radii_px * axis for axis in (_COS, _SIN))
    return [cv2.remap(it, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for it in maps]

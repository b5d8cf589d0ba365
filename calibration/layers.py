"""Measures the sharpness of each tile, and finds the heights at which a stack is in focus."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats, Picture

# Sensor noise alone makes a tile's sharpness vary by a factor of about 1.4 over a stack.
_CONTENT_RATIO = 2.0
_PEAK_RATIO = 1.3
_NOISE_FLOOR = 1.0
# JPEG and flicker pass that ratio, but move a tile by only about 12 times the stack's jitter.
_CONTENT_JITTERS = 15.0
_LAYER_GAP_UM = 7.0
_SAMPLE_UM = 1.0
_SAMPLES_PER_TILE = 4


def tile_size_px(um_per_px: float) -> int:
    """The side of the square, about 4 um, that gets one sharpness value."""
    return _SAMPLES_PER_TILE * max(1, round(_SAMPLE_UM / um_per_px))


def sharpness_map(picture: Picture, tile_px: int) -> Floats:
    """The mean absolute Laplacian around each whole tile, in grey levels."""
    rows, columns = picture.shape[0] // tile_px, picture.shape[1] // tile_px
    size = (columns * _SAMPLES_PER_TILE, rows * _SAMPLES_PER_TILE)
    # Skipped rows are never read from memory, and the aliasing keeps fine detail.
    sampled = picture[: rows * tile_px : max(1, tile_px // _SAMPLES_PER_TILE), : columns * tile_px]
    grey = cv2.resize(cv2.cvtColor(sampled, cv2.COLOR_RGB2GRAY), size)
    edges = cv2.convertScaleAbs(cv2.Laplacian(grey, cv2.CV_16S))
    # Two exact halvings take OpenCV's vectorised path; one quartering does not.
    halved = cv2.resize(edges, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
    tiles = cv2.resize(halved.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.blur(tiles, (3, 3)))


@dataclass(frozen=True)
class Layer:
    z_um: float
    spots: int
    """How many separate things are sharp there."""


@dataclass(frozen=True)
class FocusEvidence:
    layers: tuple[Layer, ...]
    """From the lowest up."""
    beyond_stack: bool
    """Whether something was still getting sharper at an end of the stack."""


def peaks_inside(profiles: Floats) -> NDArray[np.bool_]:
    """Whether each column of sharpness by plane falls off towards both ends of the stack."""
    return np.asarray(profiles.max(axis=0) > _PEAK_RATIO * np.maximum(profiles[0], profiles[-1]))


def jitter(sharpness: Floats) -> float:
    """How far a typical tile moves from plane to plane, beyond one rise to a peak and one fall."""
    profiles = sharpness[:, ::3, ::3]
    one_peak = 2 * profiles.max(axis=0) - profiles[0] - profiles[-1]
    travelled = np.abs(np.diff(profiles, axis=0)).sum(axis=0)
    return float(np.median(travelled - one_peak)) / len(profiles)


def peak_tiles(sharpness: Floats) -> NDArray[np.bool_]:
    """The tile at the heart of each thing. Dirt on the sensor never changes, so it is unseen."""
    best, worst = sharpness.max(axis=0), sharpness.min(axis=0)
    noise = np.maximum(_CONTENT_RATIO * worst, worst + _CONTENT_JITTERS * jitter(sharpness))
    has_content = best > noise + _NOISE_FLOOR
    # The tiles around a thing are sharpest where its blur reaches them, so only peaks count.
    return np.asarray(has_content & (best >= cv2.dilate(best, np.ones((5, 5), np.uint8))))


def focus_evidence(sharpness: Floats, z_um: Floats) -> FocusEvidence:
    """`sharpness` is planes x rows x columns."""
    profiles = sharpness[:, peak_tiles(sharpness)]
    inside = peaks_inside(profiles)
    heights_um = np.sort(z_um[profiles[:, inside].argmax(axis=0)])
    groups = np.split(heights_um, np.flatnonzero(np.diff(heights_um) > _LAYER_GAP_UM) + 1)
    layers = tuple(Layer(float(np.median(group)), len(group)) for group in groups if len(group))
    return FocusEvidence(layers, beyond_stack=not inside.all())

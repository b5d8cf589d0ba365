"""Measures how much fine detail the optics pass, whatever the size and darkness of what is seen."""

import cv2
import numpy as np

from exine.calibration.flat_field import FlatField
from exine.calibration.landmarks import reduction
from exine.calibration.rig import Rig
from exine.calibration.target import Target
from exine.core.arrays import Floats, Picture

_HALF_PATCH_UM = 24.0
_FINE_UM = 1.0
_STRONG_SHARE = 0.5
# Tiny specks reach 4, which tells of their size and no more of the optics.
_MOST = 1.2


def clarity(picture: Picture, at_px: Floats, um_per_px: float) -> float:
    """By what share the edges around a point are stronger at 1 um than at 2 um.

    It is about 1 for a thing in focus, and about half of that under a blur of 2 um.
    """
    half_px = max(8, round(_HALF_PATCH_UM / um_per_px))
    x0, y0, x1, y1 = np.add(np.tile(at_px, 2), np.repeat([-half_px, half_px], 2)).clip(0)
    grey = cv2.cvtColor(picture[int(y0) : int(y1), int(x0) : int(x1)], cv2.COLOR_RGB2GRAY)
    scale = min(1.0, um_per_px / _FINE_UM)
    patch = cv2.resize(grey.astype(np.float32), None, None, scale, scale, cv2.INTER_AREA)
    fine, coarse = (
        cv2.Laplacian(cv2.GaussianBlur(patch, (0, 0), sigma_px), cv2.CV_32F) for sigma_px in (1, 2)
    )
    # Only where the coarse edges are strong, since noise is all fine detail.
    is_edge = np.abs(coarse) >= _STRONG_SHARE * np.abs(coarse).max()
    fine, coarse = fine[is_edge], coarse[is_edge]
    return min(float(fine @ coarse / (coarse @ coarse + 1e-12)) - 1, _MOST)


def measure_clarity(rig: Rig, flat: FlatField, target: Target, um_per_px: float) -> float:
    rig.go(target.position_mm)
    picture = flat.corrected(rig.still())
    size_px = np.array(picture.shape[1::-1])
    at_px = size_px / 2 + target.landmark.at_px * reduction(size_px[0])
    return round(clarity(picture, at_px, um_per_px), 2)

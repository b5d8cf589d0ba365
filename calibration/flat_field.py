"""Takes the lamp's shading and tint, and the shadows of dust, out of a picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats, Picture

GLASS_LEVEL = 205
"""What clear glass becomes, in each colour."""

# Under this share of the light, dividing would give more noise than picture.
_BLIND_SHARE = 0.2
_SHADOW_SHARE = 0.1
_SHADING_SAMPLES = 64


class FlatField:
    def __init__(self, flat: Picture) -> None:
        """`flat` shows clear glass."""
        self.flat = flat
        bright = np.percentile(flat[::8, ::8], 90, axis=(0, 1))
        is_blind = (flat < _BLIND_SHARE * bright).any(axis=2)
        self._blind = self._nearest_lit = np.argwhere(is_blind).T
        self.blind_width_px = 0.0
        """The width of the largest patch of the sensor that gets next to no light."""
        if is_blind.any():
            from scipy.ndimage import distance_transform_edt

            depth_px, nearest = distance_transform_edt(is_blind, return_indices=True)
            self._nearest_lit = nearest[:, is_blind]
            self.blind_width_px = 2 * float(depth_px.max())

    def corrected(self, picture: Picture, *, in_place: bool = False) -> Picture:
        """Blind pixels take the value of the nearest that sees."""
        even: Picture = cv2.divide(picture, self.flat, picture if in_place else None, GLASS_LEVEL)
        even[tuple(self._blind)] = even[tuple(self._nearest_lit)]
        return even

    def specks_px(self) -> Floats:
        """N x 2: the middle of each shadow of dust."""
        return _middles_px(_unevenness(self.flat) < -_SHADOW_SHARE)

    def uncorrected_marks(self, blank: Picture) -> int:
        """How many shadows of new dust, or bright ghosts of old, remain in a blank picture."""
        return len(_middles_px(np.abs(_unevenness(self.corrected(blank))) > _SHADOW_SHARE))


def _unevenness(picture: Picture) -> Floats:
    """The share by which each pixel is brighter than its wider surroundings."""
    grey = cv2.GaussianBlur(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), (0, 0), 1)
    coarse = cv2.resize(grey, (_SHADING_SAMPLES,) * 2, interpolation=cv2.INTER_AREA)
    shading = cv2.resize(cv2.medianBlur(coarse, 15), grey.shape[::-1])
    return np.asarray(grey / np.maximum(shading, np.float32(1)) - 1)


def _middles_px(mask: NDArray[np.bool_]) -> Floats:
    return np.asarray(cv2.connectedComponentsWithStats(mask.astype(np.uint8))[3][1:], float)

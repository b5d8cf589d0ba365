"""Keeps the instrument's own marks from the model: shading, and dust on the sensor."""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from exine.calibration.flat_field import FlatField
from exine.calibration.landmarks import correlation
from exine.core.arrays import Box, Floats, Picture
from exine.runtime.pollen.analysis import StackCandidate
from exine.runtime.pollen.fusion import Stack

_SAMPLE_STRIDE_PX = 16
_REMEMBERED_PICTURES = 3
_BLURRED_AWAY_UM = 50.0
_PATCH_PX = 24
_SAME_MARK = 0.9
_TRIMMED_SHARE = 0.1


class CameraStack(Stack):
    """Corrects each plane in place as it is added, which is while the next is exposed."""

    def __init__(self, um_per_px: float, flat: FlatField | None) -> None:
        super().__init__(um_per_px)
        self._flat = flat
        self.raw_samples: list[Picture] = []
        """Thinned planes from before the correction, which hides saturation."""

    def add(self, plane: Picture) -> None:
        self.raw_samples.append(plane[::_SAMPLE_STRIDE_PX, ::_SAMPLE_STRIDE_PX].copy())
        super().add(self._flat.corrected(plane, in_place=True) if self._flat else plane)


class _Seen(NamedTuple):
    picture: Picture
    centre_mm: tuple[float, float]
    z_um: float


class DustWatch:
    """Recognises dust that came after the calibration: it looks alike wherever the stage is."""

    def __init__(self) -> None:
        self._earlier: deque[_Seen] = deque(maxlen=_REMEMBERED_PICTURES)

    def on_the_slide(
        self,
        sightings: list[StackCandidate],
        stack: Stack,
        z_um: Floats,
        centre_mm: tuple[float, float],
    ) -> list[StackCandidate]:
        lowest, highest = (_Seen(stack.planes[end], centre_mm, z_um[end]) for end in (0, -1))

        def is_dust(sighting: StackCandidate) -> bool:
            return any(
                looks_alike(stack.planes[sighting.plane], other.picture, sighting.box)
                for other in (*self._earlier, lowest, highest)
                if other.centre_mm != centre_mm
                or abs(other.z_um - z_um[sighting.plane]) > _BLURRED_AWAY_UM
            )

        kept = [each for each in sightings if not is_dust(each)]
        self._earlier.append(highest)
        return kept


def looks_alike(first: Picture, second: Picture, box: Box) -> bool:
    """Whether two pictures of one size show the same mark in a box."""
    return _trimmed_correlation(_patch(first, box), _patch(second, box)) > _SAME_MARK


def _trimmed_correlation(first: Floats, second: Floats) -> float:
    """Leaves out where they differ most, since a speck on the slide may pass beneath the dust."""
    apart = np.abs(first - second)
    kept = apart <= np.quantile(apart, 1 - _TRIMMED_SHARE)
    return correlation(first[kept], second[kept])


def _patch(plane: Picture, box: Box) -> Floats:
    """The fine detail of a box and its rim."""
    margin_px = 1 + max(box[2] - box[0], box[3] - box[1]) / 8
    x0, y0, x1, y1 = np.add(box, np.repeat([-margin_px, margin_px], 2)).clip(0).astype(int)
    grey = cv2.cvtColor(plane[y0:y1, x0:x1], cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, (_PATCH_PX, _PATCH_PX), interpolation=cv2.INTER_AREA)
    return np.asarray(small - cv2.blur(small, (5, 5)))

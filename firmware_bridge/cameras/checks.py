"""What every camera driver checks of its pictures."""

import zlib

import numpy as np

from exine.core.arrays import Picture
from exine.core.errors import DeviceError
from exine.firmware_bridge.settings import CameraSettings

# Well under a stack, so that no field is ever read from a frozen picture.
FROZEN_REPEATS = 6
ON_ANOTHER_CLOCK = (
    "does not stamp its frames on the monotonic clock, so old frames could pass for new. "
    "For a USB camera, load uvcvideo with clock=monotonic."
)
_SAMPLE_STRIDE_PX = 16


def check_size(name: str, width_px: int, height_px: int, settings: CameraSettings) -> None:
    """Refuses a wrong picture size: cameras silently take the nearest mode that they have."""
    if (width_px, height_px) != (settings.width_px, settings.height_px):
        raise DeviceError(
            f"{name} gives {width_px} x {height_px} pixels, and the configuration says "
            f"{settings.width_px} x {settings.height_px}. Set camera.width_px and height_px."
        )


def check_exposure(name: str, taken_ms: float | None, settings: CameraSettings) -> None:
    if taken_ms is not None and abs(taken_ms - settings.exposure_ms) > 0.06 + 0.05 * taken_ms:
        raise DeviceError(
            f"{name} exposes for {taken_ms:g} ms when asked for {settings.exposure_ms:g}. "
            "Set camera.exposure_ms to what it can do."
        )


class FreezeWatch:
    """Detects a frozen camera: noise makes live frames differ, unless they are of one colour."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._sample = self._whole = self._repeats = 0

    def passed(self, picture: Picture) -> Picture:
        thinned = np.ascontiguousarray(picture[::_SAMPLE_STRIDE_PX, ::_SAMPLE_STRIDE_PX])
        sample = zlib.crc32(thinned.data)
        is_suspect = sample == self._sample and bool((thinned != thinned[0, 0]).any())
        whole = zlib.crc32(picture.data) if is_suspect else 0
        self._repeats = self._repeats + 1 if is_suspect and whole == self._whole else 0
        self._sample, self._whole = sample, whole
        if self._repeats >= FROZEN_REPEATS:
            raise DeviceError(f"{self._name} repeats one frozen picture. Unplug it and plug it in.")
        return picture

"""What every camera driver checks of its pictures."""

import zlib

import numpy as np

from exine.core.arrays import Picture
from exine.core.errors import DeviceError
from exine.firmware_bridge.settings import CameraSettings

# Well under a stack, so that no field is ever read from a frozen picture.
FROZEN_REPEATS = 6
LEAST_RATE_SHARE = 0.9
"""Of the frames that a mode promises, those that must come."""
ON_ANOTHER_CLOCK = (
    "does not stamp its frames on the monotonic clock, so old frames could pass for new. "
    "For a USB camera, load uvcvideo with clock=monotonic."
)
_SAMPLE_STRIDE_PX = 16
_RATE_TOLERANCE = 0.02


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


def check_rate(name: str, frames_per_s: float | None, settings: CameraSettings) -> None:
    if frames_per_s and abs(frames_per_s / settings.frames_per_s - 1) > _RATE_TOLERANCE:
        raise DeviceError(
            f"{name} gives {frames_per_s:g} frames a second in this mode, not "
            f"{settings.frames_per_s:g}. Set camera.frames_per_s, or another pixel_format."
        )


def check_control(name: str, key: str, taken: float | None, wanted: float | None) -> None:
    """For a setting that the configuration may leave to the camera."""
    if wanted is not None and taken != wanted:
        answer = "has no such control" if taken is None else f"takes {taken:g}"
        raise DeviceError(f"{name} {answer}, and camera.{key} is {wanted}.")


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

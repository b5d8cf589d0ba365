"""A USB or other V4L2 camera, through OpenCV. Whatever is set is read back."""

import os
import time

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.core.errors import DeviceError
from exine.firmware_bridge.cameras import checks
from exine.firmware_bridge.settings import CameraSettings

_ABSENT = -1
_MANUAL, _AUTOMATIC = 1, 3
_EXPOSURE_UNITS_PER_MS = 10
_WARM_UP_FRAMES = 5
_RATE_TOLERANCE = 0.02
_SILENCE_S = 3


def open_capture(device: str) -> cv2.VideoCapture:
    # OpenCV reads this once. By itself it waits 10 s for each frame of a silent camera.
    os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(_SILENCE_S))
    capture = cv2.VideoCapture(device, cv2.CAP_V4L2)
    if not capture.isOpened():
        raise DeviceError(
            f"The camera {device} cannot be opened. Check its cable, that you are in the video "
            "group, and that no other program is using it."
        )
    # Raw V4L2 values, even if the environment asks OpenCV to scale them from 0 to 1.
    capture.set(cv2.CAP_PROP_MODE, 0)
    return capture


class V4l2Camera:
    """The `Camera` for V4L2. Owns the OpenCV capture; the hardware thread calls it."""

    def __init__(self, settings: CameraSettings) -> None:
        self._name = f"The camera {settings.device}"
        self._shape = settings.height_px, settings.width_px, 3
        self._freeze = checks.FreezeWatch(self._name)
        self._capture = open_capture(settings.device)
        try:
            self._set_mode(settings)
            # Some cameras ignore their controls until they have streamed.
            for _ in range(_WARM_UP_FRAMES if settings.is_free_running else 0):
                self._check_clock(self.grab())
            self._lock_controls(settings)
        except BaseException:
            self.close()
            raise

    def grab(self) -> float:
        # After an unplug this fails at once, although isOpened() stays true.
        if not self._capture.grab():
            raise DeviceError(
                f"{self._name} sends no frames. Check its cable, and that no other program "
                "is using it."
            )
        return self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000

    def retrieve(self) -> Picture:
        try:
            # OpenCV 4 hands over a BGR3 frame as one long row.
            frame = np.reshape(self._capture.retrieve()[1], self._shape)
        except (cv2.error, ValueError):
            raise DeviceError(
                f"{self._name} sent a broken frame. Check its cable and camera.pixel_format."
            ) from None
        return self._freeze.passed(np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)))

    def set_exposure_ms(self, exposure_ms: float) -> float | None:
        units = max(1, round(exposure_ms * _EXPOSURE_UNITS_PER_MS))
        taken = self._set(cv2.CAP_PROP_EXPOSURE, units)
        return None if taken is None else taken / _EXPOSURE_UNITS_PER_MS

    def set_white_balance_k(self, temperature_k: float) -> float | None:
        return self._set(cv2.CAP_PROP_WB_TEMPERATURE, round(temperature_k))

    def close(self) -> None:
        self._capture.release()

    def _set(self, control: int, value: float) -> float | None:
        """Returns what it reads back: a value out of range is clamped, and still called set."""
        self._capture.set(control, value)
        taken = self._capture.get(control)
        return None if taken == _ABSENT else taken

    def _set_mode(self, settings: CameraSettings) -> None:
        if settings.pixel_format:
            code = cv2.VideoWriter.fourcc(*settings.pixel_format.ljust(4))
            if self._set(cv2.CAP_PROP_FOURCC, code) != code:
                raise DeviceError(f"{self._name} has no pixel_format {settings.pixel_format}.")
        self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, settings.width_px)
        height_px = self._set(cv2.CAP_PROP_FRAME_HEIGHT, settings.height_px) or 0
        width_px = self._capture.get(cv2.CAP_PROP_FRAME_WIDTH)
        checks.check_size(self._name, round(width_px), round(height_px), settings)
        rate = self._set(cv2.CAP_PROP_FPS, settings.frames_per_s)
        is_off = rate and abs(rate / settings.frames_per_s - 1) > _RATE_TOLERANCE
        if is_off and settings.is_free_running:
            raise DeviceError(
                f"{self._name} gives {rate:g} frames a second in this mode, not "
                f"{settings.frames_per_s:g}. Set camera.frames_per_s, or another pixel_format."
            )

    def _check_clock(self, stamped_s: float) -> None:
        if abs(time.monotonic() - stamped_s) > 2 * _SILENCE_S:
            raise DeviceError(f"{self._name} {checks.ON_ANOTHER_CLOCK}")

    def _lock_controls(self, settings: CameraSettings) -> None:
        # Some cameras take manual only when they come from automatic.
        self._capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, _AUTOMATIC)
        wanted = {
            "manual exposure": (cv2.CAP_PROP_AUTO_EXPOSURE, _MANUAL),
            "manual white balance": (cv2.CAP_PROP_AUTO_WB, 0),
        }
        for what, (control, value) in wanted.items():
            if self._set(control, value) not in (value, None):
                raise DeviceError(f"{self._name} does not take {what}, so it cannot be used.")
        checks.check_exposure(self._name, self.set_exposure_ms(settings.exposure_ms), settings)
        optional = {"white_balance_k": cv2.CAP_PROP_WB_TEMPERATURE, "gain": cv2.CAP_PROP_GAIN}
        for name, control in optional.items():
            value = getattr(settings, name)
            if value is not None and (taken := self._set(control, value)) != value:
                answer = "has no such control" if taken is None else f"takes {taken:g}"
                raise DeviceError(f"{self._name} {answer}, and camera.{name} is {value}.")

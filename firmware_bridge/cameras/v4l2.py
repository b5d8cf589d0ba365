"""A USB or other V4L2 camera, through OpenCV. Whatever is set is read back."""

import os
import time
from itertools import product

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.core.errors import DeviceError
from exine.firmware_bridge.cameras import checks
from exine.firmware_bridge.settings import DEFAULT_EXPOSURE_MS, CameraMode, CameraSettings

_ABSENT = -1
_MANUAL, _AUTOMATIC = 1, 3
_EXPOSURE_UNITS_PER_MS = 10
_WARM_UP_FRAMES = 5
_SILENCE_S = 3
# By itself OpenCV takes YUYV before MJPG, which on USB 2 gives about 5 frames a second.
_TRIED_FORMATS = "", "MJPG"
_TRIED_SIZES_PX = (10_000, 10_000), (1920, 1080), (1280, 1024), (1280, 720), (800, 600)
_TRIED_RATES = 60, 30
_BRISK_RATE = 25
_TIMED_FRAMES = 15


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


def best_mode(device: str) -> CameraMode:
    """The largest mode that really gives 25 frames a second, or else the fastest."""
    capture = open_capture(device)
    try:
        # In the dark, an automatic exposure would slow every mode.
        capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, _MANUAL)
        capture.set(cv2.CAP_PROP_EXPOSURE, DEFAULT_EXPOSURE_MS * _EXPOSURE_UNITS_PER_MS)
        tried = product(_TRIED_FORMATS, _TRIED_SIZES_PX, _TRIED_RATES)
        asked = (CameraMode(name, *size_px, rate) for name, size_px, rate in tried)
        modes = dict.fromkeys(_nearest_mode(capture, mode) for mode in asked)
        for mode in sorted(modes, key=_merit, reverse=True):
            _nearest_mode(capture, mode)
            if _measured_rate(capture) > checks.LEAST_RATE_SHARE * mode.frames_per_s > 0:
                return mode
    finally:
        capture.release()
    raise DeviceError(
        f"In no mode does the camera {device} send as many frames as it promises. Give it a USB "
        "port of its own, and check that no other program is using it."
    )


def _merit(mode: CameraMode) -> tuple[float, int, float]:
    return min(mode.frames_per_s, _BRISK_RATE), mode.width_px * mode.height_px, mode.frames_per_s


def _nearest_mode(capture: cv2.VideoCapture, asked: CameraMode) -> CameraMode:
    if asked.pixel_format:
        capture.set(cv2.CAP_PROP_FOURCC, _fourcc(asked.pixel_format))
    controls = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FPS
    for control, value in zip(controls, asked[1:], strict=True):
        capture.set(control, value)
    width_px, height_px, rate = map(capture.get, controls)
    code = int(capture.get(cv2.CAP_PROP_FOURCC)).to_bytes(4, "little", signed=True)
    return CameraMode(code.decode("latin-1").strip(), int(width_px), int(height_px), rate)


def _measured_rate(capture: cv2.VideoCapture) -> float:
    """With each frame decoded, which may be the slower part."""
    stamps_s = []
    for _ in range(_WARM_UP_FRAMES + _TIMED_FRAMES):
        if not (capture.grab() and capture.retrieve()[0]):
            return 0
        stamps_s.append(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
    return (_TIMED_FRAMES - 1) / max(stamps_s[-1] - stamps_s[_WARM_UP_FRAMES], 1e-9)


def _fourcc(pixel_format: str) -> int:
    return cv2.VideoWriter.fourcc(*pixel_format.ljust(4))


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
            code = _fourcc(settings.pixel_format)
            if self._set(cv2.CAP_PROP_FOURCC, code) != code:
                raise DeviceError(f"{self._name} has no pixel_format {settings.pixel_format}.")
        self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, settings.width_px)
        height_px = self._set(cv2.CAP_PROP_FRAME_HEIGHT, settings.height_px) or 0
        width_px = self._capture.get(cv2.CAP_PROP_FRAME_WIDTH)
        checks.check_size(self._name, round(width_px), round(height_px), settings)
        rate = self._set(cv2.CAP_PROP_FPS, settings.frames_per_s)
        if settings.is_free_running:
            checks.check_rate(self._name, rate, settings)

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
            if (value := getattr(settings, name)) is not None:
                checks.check_control(self._name, name, self._set(control, value), value)

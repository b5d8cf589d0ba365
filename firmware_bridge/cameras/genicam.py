"""A USB3 Vision or GigE Vision camera of any maker, through Aravis."""

import math
import statistics
import time
from collections import deque
from contextlib import AbstractContextManager, suppress
from typing import Any

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.core.errors import DeviceError
from exine.firmware_bridge.cameras import checks, gobject
from exine.firmware_bridge.settings import (
    DEFAULT_EXPOSURE_MS,
    GENICAM_PREFIX,
    CameraMode,
    CameraSettings,
)

# Best first. A Bayer mosaic needs a third of the cable's bandwidth.
_TO_RGB = {
    "BayerRG8": cv2.COLOR_BayerRGGB2RGB,
    "BayerBG8": cv2.COLOR_BayerBGGR2RGB,
    "BayerGR8": cv2.COLOR_BayerGRBG2RGB,
    "BayerGB8": cv2.COLOR_BayerGBRG2RGB,
    "RGB8": None,
    "RGB8Packed": None,
    "BGR8": cv2.COLOR_BGR2RGB,
    "BGR8Packed": cv2.COLOR_BGR2RGB,
    "Mono8": cv2.COLOR_GRAY2RGB,
}
_AUTOMATICS = "ExposureAuto", "GainAuto", "BalanceWhiteAuto"
_RESULTING_RATES = "ResultingFrameRate", "ResultingFrameRateAbs", "AcquisitionResultingFrameRate"
_BALANCE_RATIOS = "BalanceRatio", "BalanceRatioAbs"
# A bare sensor sees about this much more green than red or blue. The flat field takes the rest.
_NEUTRAL_K, _NEUTRAL_RATIO = 5000, 1.6
_BUFFERS = 8
_SILENCE_S = 3.0
_CLOCKS_AGREE_S = 2.0
_REFERENCE_RATE = 60
_REMEDY = "Check its cable, your access to it, and that no other program is using it."


def library() -> Any:
    return gobject.introspected("Aravis", "0.8", "gir1.2-aravis-0.8")


def connected() -> list[str]:
    """The `camera.device` of each camera on USB or the local network."""
    aravis = library()
    aravis.update_device_list()
    return [GENICAM_PREFIX + aravis.get_device_id(at) for at in range(aravis.get_n_devices())]


def best_mode(device: str) -> CameraMode:
    """The whole sensor, at 60 frames a second if it can."""
    aravis = library()
    with gobject.explained(f"The camera {device} cannot be opened", _REMEDY):
        camera = aravis.Camera.new(device.removeprefix(GENICAM_PREFIX))
        pixel_format = _set_pixel_format(camera, device, "")
        size_px = _set_region(camera, None)
        _stop_automatics(camera)
        camera.set_exposure_time(1000 * DEFAULT_EXPOSURE_MS)
        rate = math.floor(_set_rate(camera, _REFERENCE_RATE) + 0.01)
    return CameraMode(pixel_format, *size_px, rate)


class CameraClock:
    """Puts a camera's own timestamps on the monotonic clock.

    They are steadier than the frames' arrivals, but drift by up to 0.1 ms a second. So the last
    seconds' arrivals give the offset, and the camera gives the beat.
    """

    def __init__(self) -> None:
        self._recent: deque[tuple[float, float]] = deque()

    def monotonic_s(self, camera_s: float, arrived_s: float) -> float:
        if self._recent and camera_s <= self._recent[-1][0]:
            self._recent.clear()  # The camera's clock was reset, or it has none.
        self._recent.append((camera_s, arrived_s - camera_s))
        while camera_s - self._recent[0][0] > _CLOCKS_AGREE_S:
            self._recent.popleft()
        return camera_s + statistics.median_low(offset_s for _, offset_s in self._recent)


class GenicamCamera:
    """The `Camera` for GenICam. Owns the device and its stream; the hardware thread calls it."""

    def __init__(self, settings: CameraSettings) -> None:
        self._aravis, self._name = library(), f"The camera {settings.device}"
        self._freeze, self._clock = checks.FreezeWatch(self._name), CameraClock()
        self._size_px = settings.height_px, settings.width_px
        self._camera: Any = None
        self._stream: Any = None
        self._buffer: Any = None
        try:
            with self._explained("cannot be opened"):
                self._camera = self._aravis.Camera.new(settings.device.removeprefix(GENICAM_PREFIX))
            with self._explained("refuses a setting"):
                self._configure(settings)
            with self._explained("does not start"):
                self._start()
        except BaseException:
            self.close()
            raise

    def grab(self) -> float:
        """Passes over frames that arrived with parts missing. Their timestamps leave a gap."""
        deadline_s, broken = time.monotonic() + _SILENCE_S, 0
        while (left_s := deadline_s - time.monotonic()) > 0:
            if self._buffer is not None:
                self._stream.push_buffer(self._buffer)
            self._buffer = self._stream.timeout_pop_buffer(round(1e6 * left_s))
            if self._buffer is None:
                break
            if self._buffer.get_status() == self._aravis.BufferStatus.SUCCESS:
                # Aravis notes the arrival by the wall clock, however long the frame then waits.
                age_s = max(0, time.time_ns() - self._buffer.get_system_timestamp()) / 1e9
                camera_s = self._buffer.get_timestamp() / 1e9
                return self._clock.monotonic_s(camera_s, time.monotonic() - age_s)
            broken += 1
        if broken:
            raise DeviceError(
                f"{self._name} sends only broken frames. Give it a USB 3 port or a network card "
                "of its own, or lower camera.frames_per_s."
            )
        raise DeviceError(f"{self._name} sends no frames. Check its cable, and any trigger's wire.")

    def retrieve(self) -> Picture:
        shape = (*self._size_px, 3 if self._pixel_format.startswith(("RGB", "BGR")) else 1)
        data = self._buffer.get_data()
        if len(data) < math.prod(shape):
            raise DeviceError(f"{self._name} sent a short frame. Check camera.pixel_format.")
        raw = np.frombuffer(data, np.uint8, math.prod(shape)).reshape(shape)
        conversion = _TO_RGB[self._pixel_format]
        picture = raw.copy() if conversion is None else cv2.cvtColor(raw, conversion)
        return self._freeze.passed(np.asarray(picture))

    def set_exposure_ms(self, exposure_ms: float) -> float | None:
        with self._explained("refuses an exposure"):
            bounds_us = self._camera.get_exposure_time_bounds()
            self._camera.set_exposure_time(float(np.clip(1000 * exposure_ms, *bounds_us)))
            return float(self._camera.get_exposure_time() / 1000)

    def set_white_balance_k(self, temperature_k: float) -> float | None:
        """Sets fixed ratios. Those that the automatic left behind differ at every start."""
        camera, warmth = self._camera, math.sqrt(temperature_k / _NEUTRAL_K)
        with self._explained("refuses a white balance"):
            if not (feature := next(filter(camera.is_feature_available, _BALANCE_RATIOS), None)):
                return None
            for colour, factor in (("Red", warmth), ("Blue", 1 / warmth)):
                camera.set_string("BalanceRatioSelector", colour)
                ratio = np.clip(_NEUTRAL_RATIO * factor, *camera.get_float_bounds(feature))
                camera.set_float(feature, float(ratio))
        return temperature_k

    def close(self) -> None:
        if self._stream is not None:
            # An unplugged camera cannot be told.
            with suppress(DeviceError), self._explained("does not stop"):
                self._camera.stop_acquisition()
        # Aravis frees the device with its last reference.
        self._buffer = self._stream = self._camera = None

    def _explained(self, what: str) -> AbstractContextManager[None]:
        return gobject.explained(f"{self._name} {what}", _REMEDY)

    def _configure(self, settings: CameraSettings) -> None:
        camera = self._camera
        self._pixel_format = _set_pixel_format(camera, settings.device, settings.pixel_format)
        width_px, height_px = _set_region(camera, (settings.width_px, settings.height_px))
        checks.check_size(self._name, width_px, height_px, settings)
        _stop_automatics(camera)
        checks.check_exposure(self._name, self.set_exposure_ms(settings.exposure_ms), settings)
        self._set_gain(settings.gain)
        taken_k = self.set_white_balance_k(settings.white_balance_k or _NEUTRAL_K)
        checks.check_control(self._name, "white_balance_k", taken_k, settings.white_balance_k)
        if settings.is_free_running:
            checks.check_rate(self._name, _set_rate(camera, settings.frames_per_s), settings)
            return
        lines = [each for each in camera.dup_available_trigger_sources() if each.startswith("Line")]
        if (line := settings.trigger_line or next(iter(lines), "")) not in lines:
            raise DeviceError(
                f"{self._name} has these trigger inputs: {', '.join(lines) or 'none'}. "
                "Check camera.trigger and trigger_line."
            )
        camera.set_trigger(line)

    def _set_gain(self, gain: int | None) -> None:
        """The least by default, since a camera keeps whatever it was last given."""
        taken = None
        if self._camera.is_gain_available():
            least, most = self._camera.get_gain_bounds()
            self._camera.set_gain(min(max(gain or 0, least), most))
            taken = round(self._camera.get_gain())
        checks.check_control(self._name, "gain", taken, gain)

    def _start(self) -> None:
        self._camera.set_acquisition_mode(self._aravis.AcquisitionMode.CONTINUOUS)
        self._stream = self._camera.create_stream(None, None)
        for _ in range(_BUFFERS):
            self._stream.push_buffer(self._aravis.Buffer.new_allocate(self._camera.get_payload()))
        self._camera.start_acquisition()


def _set_pixel_format(camera: Any, device: str, wanted: str) -> str:
    offered = camera.dup_available_pixel_formats_as_strings()
    usable = [each for each in _TO_RGB if each in offered]
    if (chosen := wanted or next(iter(usable), "")) not in usable:
        raise DeviceError(
            f"Of the formats of the camera {device}, exine reads {', '.join(usable) or 'none'}. "
            "Check camera.pixel_format."
        )
    camera.set_pixel_format_from_string(chosen)
    return chosen


def _set_region(camera: Any, size_px: tuple[int, int] | None) -> tuple[int, int]:
    """Takes the middle of the sensor, or all of it. Returns the size that the camera took."""
    # The greatest size depends on the offsets. A negative size is left as it is.
    camera.set_region(0, 0, -1, -1)
    most_px = np.array([camera.get_width_bounds()[1], camera.get_height_bounds()[1]])
    steps_px = np.array([camera.get_width_increment(), camera.get_height_increment()])
    taken_px = np.minimum(size_px or most_px, most_px) // steps_px * steps_px
    # An odd offset would shift the Bayer mosaic.
    steps_px = np.lcm([camera.get_x_offset_increment(), camera.get_y_offset_increment()], 2)
    offsets_px = (most_px - taken_px) // 2 // steps_px * steps_px
    camera.set_region(*offsets_px.tolist(), *taken_px.tolist())
    _, _, width_px, height_px = camera.get_region()
    return width_px, height_px


def _stop_automatics(camera: Any) -> None:
    for feature in filter(camera.is_feature_available, _AUTOMATICS):
        camera.set_string(feature, "Off")


def _set_rate(camera: Any, frames_per_s: float) -> float:
    """Lets the camera run freely. Returns the rate, which its sensor or its cable may limit."""
    camera.set_frame_rate(frames_per_s)
    resulting = map(camera.get_float, filter(camera.is_feature_available, _RESULTING_RATES))
    return float(min([camera.get_frame_rate(), *resulting]))

"""A CSI camera through JetPack's own GStreamer source, with its automatics locked."""

from typing import Any

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.core.errors import DeviceError
from exine.firmware_bridge.cameras import checks, gobject
from exine.firmware_bridge.settings import CameraSettings

_FIRST_FRAME_S, _FRAME_S = 10, 3
_WARM_UP_FRAMES = 10
_QUEUED_FRAMES = 4
_REMEDY = "Check its ribbon cable and its mode, and that nvargus-daemon is running."


def source_description(settings: CameraSettings, exposure_ms: float) -> str:
    """Each range is one value wide. Noise reduction is off, as it blends a stack's planes."""
    exposure_ns, gain = round(1e6 * exposure_ms), settings.gain or 1
    return (
        f"nvarguscamerasrc sensor-id={settings.device.removeprefix('csi://')} "
        f'exposuretimerange="{exposure_ns} {exposure_ns}" gainrange="{gain} {gain}" '
        'ispdigitalgainrange="1 1" aelock=true aeantibanding=0 wbmode=5 awblock=true '
        "tnr-mode=0 ee-mode=0 ! video/x-raw(memory:NVMM),format=NV12,"
        f"width={settings.width_px},height={settings.height_px},"
        f"framerate={round(settings.frames_per_s)}/1 ! nvvidconv"
    )


class ArgusCamera:
    """The `Camera` for CSI with a fixed exposure. Owns a pipeline; the hardware thread calls it."""

    def __init__(self, settings: CameraSettings) -> None:
        self._gst = gobject.introspected("Gst", "1.0", "gir1.2-gstreamer-1.0")
        self._gst.init([])
        self._settings, self._name = settings, f"The camera {settings.device}"
        self._freeze = checks.FreezeWatch(self._name)
        self._pipeline: Any = None
        self._open(settings.exposure_ms)

    def grab(self) -> float:
        return self._pull(_FRAME_S)

    def retrieve(self) -> Picture:
        data = self._buffer.extract_dup(0, self._buffer.get_size())
        rows = np.frombuffer(data, np.uint8).reshape(self._settings.height_px, -1, 4)
        picture = cv2.cvtColor(rows[:, : self._settings.width_px], cv2.COLOR_BGRA2RGB)
        return self._freeze.passed(np.asarray(picture))

    def set_exposure_ms(self, exposure_ms: float) -> float | None:
        """Starts the stream anew. Argus does not tell what it took."""
        self._open(exposure_ms)
        return exposure_ms

    def close(self) -> None:
        if self._pipeline is not None:
            self._pipeline.set_state(self._gst.State.NULL)
        self._pipeline = None

    def _open(self, exposure_ms: float) -> None:
        self.close()
        description = (
            f"{source_description(self._settings, exposure_ms)} ! video/x-raw,format=BGRx ! "
            f"appsink name=frames sync=false drop=true max-buffers={_QUEUED_FRAMES}"
        )
        with gobject.explained(f"{self._name} cannot be opened", "It needs JetPack's GStreamer."):
            flags = self._gst.ParseFlags.FATAL_ERRORS
            self._pipeline = self._gst.parse_launch_full(description, None, flags)
        try:
            self._sink = self._pipeline.get_by_name("frames")
            self._pipeline.set_state(self._gst.State.PLAYING)
            for _ in range(_WARM_UP_FRAMES):
                self._pull(_FIRST_FRAME_S)
        except BaseException:
            self.close()
            raise

    def _pull(self, within_s: int) -> float:
        sample = self._sink.emit("try-pull-sample", within_s * self._gst.SECOND)
        if sample is None:
            failure = self._pipeline.get_bus().pop_filtered(self._gst.MessageType.ERROR)
            cause = f" ({failure.parse_error()[0].message})" if failure else ""
            raise DeviceError(f"{self._name} sends no frames{cause}. {_REMEDY}")
        self._buffer = sample.get_buffer()
        # GStreamer's system clock is the monotonic one.
        return float((self._pipeline.get_base_time() + self._buffer.pts) / 1e9)

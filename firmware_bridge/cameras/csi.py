"""A CSI camera through jetson-utils, which is built from source on the board."""

import math
import time
from typing import Any

import numpy as np

from exine.core.arrays import Picture
from exine.core.errors import DeviceError
from exine.firmware_bridge.cameras.checks import FreezeWatch, check_size
from exine.firmware_bridge.settings import CameraSettings

_FIRST_FRAME_MS, _FRAME_MS = 10_000, 2000
_WARM_UP_FRAMES = 10


class CsiCamera:
    """The `Camera` for CSI. Owns the video source; the hardware thread calls it."""

    def __init__(self, settings: CameraSettings) -> None:
        self._settings, self._name = settings, f"The camera {settings.device}"
        self._utils, self._freeze = _library(), FreezeWatch(self._name)
        self._source: Any = None
        self._image: Any = None
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def grab(self) -> float:
        try:
            return self._capture(_FRAME_MS)
        except DeviceError:
            # A source that has failed does not recover, but a new one often works.
            self._open()
            return self._capture(_FRAME_MS)

    def retrieve(self) -> Picture:
        # Colour conversion may still be running on the GPU, into a slot that later frames reuse.
        self._utils.cudaDeviceSynchronize()
        return self._freeze.passed(np.array(self._utils.cudaToNumpy(self._image), order="C"))

    def close(self) -> None:
        source, self._source, self._image = self._source, None, None
        if source is not None:
            source.Close()

    def _open(self) -> None:
        self.close()
        settings = self._settings
        options = {"width": settings.width_px, "height": settings.height_px, "zeroCopy": True}
        try:
            self._source = self._utils.videoSource(
                settings.device, options={**options, "framerate": settings.frames_per_s}
            )
        except Exception as error:
            raise DeviceError(f"{self._name} cannot be opened: {error}") from None
        self._offset_s = math.inf
        for _ in range(_WARM_UP_FRAMES):
            self._capture(_FIRST_FRAME_MS)
        check_size(self._name, self._image.width, self._image.height, settings)

    def _capture(self, within_ms: int) -> float:
        try:
            self._image = self._source.Capture(format="rgb8", timeout=within_ms)
        except Exception as error:
            raise DeviceError(f"{self._name} failed: {error}. Check its ribbon cable.") from None
        if self._image is None:
            raise DeviceError(f"{self._name} sends no frames. Check its ribbon cable.")
        # Stamps count from the stream's start. The promptest frame so far ties them to our clock.
        stream_s: float = self._image.timestamp / 1e9
        self._offset_s = min(self._offset_s, time.monotonic() - stream_s)
        return stream_s + self._offset_s


def _library() -> Any:
    """The compiled part alone. The package around it hides `cudaToNumpy`, and imports docker."""
    try:
        import jetson_utils_python
    except ImportError as error:
        raise DeviceError(
            f"The csi driver cannot load jetson-utils: {error}. It must be built from "
            "github.com/dusty-nv/jetson-utils; the package of that name on PyPI is something "
            'else. camera.driver = "argus" needs no build.'
        ) from None
    return jetson_utils_python

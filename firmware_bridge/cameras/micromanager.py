"""The default camera of a Micro-Manager configuration. Each frame is exposed when asked for."""

import time
from typing import Any

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.core.errors import DeviceError
from exine.firmware_bridge.cameras.checks import FreezeWatch, check_exposure, check_size
from exine.firmware_bridge.micromanager import explained
from exine.firmware_bridge.settings import CameraSettings


class MicroManagerCamera:
    """The `Camera` for Micro-Manager. Borrows the core; the hardware thread calls it."""

    def __init__(self, core: Any, settings: CameraSettings) -> None:
        self._core = core
        if not core.getCameraDevice():
            raise DeviceError("The Micro-Manager configuration names no default camera.")
        name = f"The Micro-Manager camera {core.getCameraDevice()}"
        self._freeze = FreezeWatch(name)
        check_size(name, core.getImageWidth(), core.getImageHeight(), settings)
        check_exposure(name, self.set_exposure_ms(settings.exposure_ms), settings)
        if core.getNumberOfComponents() == 1 and core.getBytesPerPixel() > 2:
            raise DeviceError(f"{name} gives floating-point pixels. Choose another PixelType.")

    def grab(self) -> float:
        asked_s = time.monotonic()
        with explained("take a picture"):
            self._core.snapImage()
            self._image = self._core.getImage()
        return asked_s

    def retrieve(self) -> Picture:
        image, conversion = self._image, cv2.COLOR_GRAY2RGB
        if self._core.getNumberOfComponents() == 4:
            # Blue, green, red and padding come packed into one integer.
            image = image.view(f"u{image.itemsize // 4}").reshape(*image.shape, 4)
            conversion = cv2.COLOR_BGRA2RGB
        if image.dtype != np.uint8:
            image = cv2.convertScaleAbs(image, alpha=255 / (2 ** self._core.getImageBitDepth() - 1))
        return self._freeze.passed(np.asarray(cv2.cvtColor(image, conversion)))

    def set_exposure_ms(self, exposure_ms: float) -> float | None:
        with explained("set the exposure"):
            self._core.setExposure(exposure_ms)
            return float(self._core.getExposure())

    def close(self) -> None:
        """The device belongs to the core."""

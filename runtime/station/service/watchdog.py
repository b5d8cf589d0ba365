"""Sees whether the work advances, and what the camera sees, without holding either up."""

import time
from collections.abc import Sequence

import cv2

from exine.core.arrays import Picture
from exine.firmware_bridge.interfaces import Camera
from exine.runtime.pollen.interface import Classification, Detections, GrainModel
from exine.runtime.store.scans.pictures import encode

_LIVE_SIDE_PX = 640


class Watchdog:
    def __init__(self, hang_s: float) -> None:
        self._hang_s = hang_s
        self.beat()

    def beat(self, rightly_silent_s: float = 0) -> None:
        """A step was made. The next may be known to take long, as homing does."""
        self.alive_until_s = time.monotonic() + rightly_silent_s

    @property
    def is_hung(self) -> bool:
        return time.monotonic() > self.alive_until_s + self._hang_s


class LiveView:
    """The scan hands over a reference. Another thread shrinks the few that are shown."""

    def __init__(self) -> None:
        self._newest: Picture | None = None

    def show(self, picture: Picture) -> None:
        self._newest = picture

    def take_jpeg(self) -> bytes | None:
        """None if nothing is new."""
        picture, self._newest = self._newest, None
        if picture is None:
            return None
        scale = min(1, _LIVE_SIDE_PX / max(picture.shape))
        return encode([cv2.resize(picture, None, fx=scale, fy=scale)])


class WatchedCamera:
    """The camera stops within two stacks of a hung analysis, so its frames tell of both."""

    def __init__(self, camera: Camera, watchdog: Watchdog) -> None:
        self._camera, self._watchdog = camera, watchdog

    def grab(self) -> float:
        return self._camera.grab()

    def retrieve(self) -> Picture:
        picture = self._camera.retrieve()
        self._watchdog.beat()
        return picture

    def close(self) -> None:
        """The camera is left to its owner."""


class WatchedModel:
    """Shows what the detector is given, which unlike most frames is in focus."""

    def __init__(self, model: GrainModel, live_view: LiveView, width_px: int) -> None:
        self._model, self._live_view, self._width_px = model, live_view, width_px
        self.identity, self.taxa = model.identity, model.taxa

    def detect(self, picture: Picture, um_per_px: float) -> Detections:
        if picture.shape[1] == self._width_px:
            self._live_view.show(picture)
        return self._model.detect(picture, um_per_px)

    def classify(
        self, pictures: Sequence[Picture], candidates: Detections, um_per_px: float
    ) -> list[Classification]:
        return self._model.classify(pictures, candidates, um_per_px)

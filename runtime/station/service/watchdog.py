"""Notices work that has hung, and takes the live picture, without slowing the scan."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import cv2

from exine.core.arrays import Picture
from exine.firmware_bridge.cameras.wrappers import CameraWrapper
from exine.runtime.pollen.interface import Classification, Detections, GrainModel
from exine.runtime.store.scans.pictures import encode

_LIVE_SIDE_PX = 640


class Watchdog:
    def __init__(self, hang_s: float) -> None:
        self._hang_s = hang_s
        self.beat()

    def beat(self, grace_s: float = 0) -> None:
        """Records a step of work. `grace_s` is for a next step that takes long, as homing does."""
        self.alive_until_s = time.monotonic() + grace_s

    @property
    def is_hung(self) -> bool:
        return time.monotonic() > self.alive_until_s + self._hang_s


class LiveView:
    """The newest picture. The scan hands it over; the main thread shrinks those shown."""

    def __init__(self) -> None:
        self._newest: Picture | None = None

    def show(self, picture: Picture) -> None:
        self._newest = picture

    def take_jpeg(self) -> bytes | None:
        """The newest picture as a JPEG, or None if there is no new one."""
        picture, self._newest = self._newest, None
        if picture is None:
            return None
        scale = min(1, _LIVE_SIDE_PX / max(picture.shape))
        return encode([cv2.resize(picture, None, fx=scale, fy=scale)])


@dataclass
class WatchedCamera(CameraWrapper):
    """Feeds the watchdog with each frame. A hung analysis stops the frames within two stacks."""

    watchdog: Watchdog

    def retrieve(self) -> Picture:
        picture = self.camera.retrieve()
        self.watchdog.beat()
        return picture


class WatchedModel:
    """Shows what the detector is given, which unlike most frames is in focus."""

    def __init__(self, model: GrainModel, live_view: LiveView, width_px: int) -> None:
        self._model, self._live_view, self._width_px = model, live_view, width_px
        self.identity, self.taxa = model.identity, model.taxa
        self.embedding_network = model.embedding_network

    def detect(self, picture: Picture, um_per_px: float) -> Detections:
        if picture.shape[1] == self._width_px:
            self._live_view.show(picture)
        return self._model.detect(picture, um_per_px)

    def classify(
        self, pictures: Sequence[Picture], candidates: Detections, um_per_px: float
    ) -> list[Classification]:
        return self._model.classify(pictures, candidates, um_per_px)

    def is_one_grain(
        self, pictures: Sequence[Picture], groups: Detections, um_per_px: float
    ) -> list[bool]:
        return self._model.is_one_grain(pictures, groups, um_per_px)

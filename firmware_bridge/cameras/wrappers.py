"""Cameras that add one duty to another camera."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from exine.core.arrays import Picture
from exine.core.clock import Clock
from exine.core.errors import DeviceError
from exine.firmware_bridge.cameras.checks import ON_ANOTHER_CLOCK
from exine.firmware_bridge.interfaces import Camera, WaitGuard

_LOST_PULSE_S = 0.3
_MOST_OLD_FRAMES = 50
_MOST_AHEAD_S = 1.0


@dataclass
class CameraWrapper:
    camera: Camera

    def grab(self) -> float:
        return self.camera.grab()

    def retrieve(self) -> Picture:
        return self.camera.retrieve()

    def close(self) -> None:
        """The wrapped camera is left to its owner."""


@dataclass
class GuardedCamera(CameraWrapper):
    """A halted stage and a dark lamp spoil a stack, so no frame is given once the guard trips."""

    guard: WaitGuard

    def grab(self) -> float:
        stamped_s = self.camera.grab()
        self.guard.check()
        return stamped_s


@dataclass
class TriggeredCamera(CameraWrapper):
    """Sends a pulse for each frame, to a camera that exposes only when triggered."""

    pulse: Callable[[], None]
    exposure_ms: float
    clock: Clock

    def grab(self) -> float:
        asked_s = self.clock.now_s()
        with ThreadPoolExecutor(1, thread_name_prefix="camera") as reader:
            for _ in range(_MOST_OLD_FRAMES):
                # OpenCV starts the stream in its first read, and throws the first frame away.
                frame = reader.submit(self.camera.grab)
                while not frame.done():
                    self.pulse()
                    wait([frame], _LOST_PULSE_S + self.exposure_ms / 1000)
                if asked_s <= frame.result() <= self.clock.now_s() + _MOST_AHEAD_S:
                    return frame.result()
        raise DeviceError(f"The triggered camera {ON_ANOTHER_CLOCK}")

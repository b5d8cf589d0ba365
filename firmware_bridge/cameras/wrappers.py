"""Cameras that add one duty to another camera."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from exine.core.arrays import Picture
from exine.core.clock import Clock
from exine.core.errors import DeviceError
from exine.firmware_bridge.cameras.checks import ON_ANOTHER_CLOCK
from exine.firmware_bridge.guard import WaitGuard
from exine.firmware_bridge.interfaces import Camera

_LOST_PULSE_S = 0.3
_MOST_OLD_FRAMES = 50
_MOST_AHEAD_S = 1.0


class _Wrapper:
    def __init__(self, camera: Camera) -> None:
        self._camera = camera

    def retrieve(self) -> Picture:
        return self._camera.retrieve()

    def close(self) -> None:
        """The wrapped camera is left to its owner."""


class GuardedCamera(_Wrapper):
    """A halted stage and a dark lamp spoil a stack, so no frame is given once the guard trips."""

    def __init__(self, camera: Camera, guard: WaitGuard) -> None:
        super().__init__(camera)
        self._guard = guard

    def grab(self) -> float:
        stamped_s = self._camera.grab()
        self._guard.check()
        return stamped_s


class TriggeredCamera(_Wrapper):
    """For a camera that exposes one frame for each pulse."""

    def __init__(
        self, camera: Camera, pulse: Callable[[], None], exposure_ms: float, clock: Clock
    ) -> None:
        super().__init__(camera)
        self._pulse, self._clock = pulse, clock
        self._patience_s = _LOST_PULSE_S + exposure_ms / 1000

    def grab(self) -> float:
        asked_s = self._clock.now_s()
        with ThreadPoolExecutor(1, thread_name_prefix="camera") as reader:
            for _ in range(_MOST_OLD_FRAMES):
                # OpenCV starts the stream in its first read, and throws the first frame away.
                frame = reader.submit(self._camera.grab)
                while not frame.done():
                    self._pulse()
                    wait([frame], self._patience_s)
                if asked_s <= frame.result() <= self._clock.now_s() + _MOST_AHEAD_S:
                    return frame.result()
        raise DeviceError(f"The triggered camera {ON_ANOTHER_CLOCK}")

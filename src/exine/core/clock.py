"""Monotonic time, injected so that the virtual microscope can run faster than life."""

import threading
import time
from typing import Protocol


class Clock(Protocol):
    def now_s(self) -> float: ...

    def sleep_until(self, moment_s: float) -> None: ...


class RealClock:
    def now_s(self) -> float:
        return time.monotonic()

    def sleep_until(self, moment_s: float) -> None:
        time.sleep(max(0.0, moment_s - time.monotonic()))


class FastForwardClock:
    """A clock that stands still until someone sleeps, and then jumps."""

    def __init__(self) -> None:
        self._now_s = 0.0
        self._lock = threading.Lock()

    def now_s(self) -> float:
        return self._now_s

    def sleep_until(self, moment_s: float) -> None:
        with self._lock:
            self._now_s = max(self._now_s, moment_s)

"""What the scanner needs from a stage and a camera. Every failure is a DeviceError."""

import threading
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from exine.core.arrays import Picture
from exine.core.errors import DeviceError, StoppedError
from exine.core.motion import Dynamics, Xyz


@dataclass(frozen=True)
class StageTraits:
    steps_per_mm: Xyz
    dynamics: Dynamics
    travel_mm: tuple[Xyz, Xyz] | None
    """The lowest and highest corner, if the controller enforces them."""
    holds_position: bool
    """Whether the motors stay powered between moves."""
    slowest_sweep_mm_s: float | None
    """None if the stage cannot move z at a set speed with a further move queued behind it."""
    least_move_steps: int = 1
    """A shorter move needs a detour."""


class Arrival(NamedTuple):
    position_mm: Xyz
    at_s: float
    """On the injected clock; never before the motion ended."""


@dataclass
class WaitGuard:
    """What may interrupt a wait for a device: a request to stop, or a tripped interlock."""

    cancel: threading.Event = field(default_factory=threading.Event)
    tripped_because: str | None = None
    """Set from any thread. It holds until it is cleared, even if its cause has gone."""

    def check(self) -> None:
        if self.tripped_because:
            raise DeviceError(self.tripped_because)
        if self.cancel.is_set():
            raise StoppedError("Stopped.")


class Stage(Protocol):
    """A stage driver, in machine coordinates. The hardware thread makes all calls but `halt`."""

    traits: StageTraits

    def homing_obstacle(self) -> str | None:
        """Why homing is impossible or would be unsafe, with the remedy. Nothing moves."""

    def home(self) -> None:
        """Makes the position known, with z moving away from the slide first."""

    def start_move(self, target_mm: Xyz, speed_mm_s: float | None = None) -> float:
        """Queues a straight move, at full speed by default.

        Returns when the move began, on the injected clock, provided that the stage was at rest.
        """

    def wait(self) -> Arrival:
        """Returns once every queued move has ended and the stage is known to be at its target."""

    def halt(self) -> None:
        """Starts to brake, at once and from any thread. Only `stop` may follow it."""

    def stop(self) -> None:
        """Comes to rest and forgets the queued moves, even while the guard is tripped."""

    def close(self) -> None: ...


class Camera(Protocol):
    """A camera driver, for the hardware thread. Buffered frames may be old: go by timestamps."""

    def grab(self) -> float:
        """Waits for the next frame, and returns its timestamp on the injected clock."""

    def retrieve(self) -> Picture:
        """The frame last grabbed, in memory of its own."""

    def close(self) -> None: ...


@runtime_checkable
class ExposureControl(Protocol):
    def set_exposure_ms(self, exposure_ms: float) -> float | None:
        """Returns what the camera took, or None if it has no such control."""


@runtime_checkable
class WhiteBalanceControl(Protocol):
    def set_white_balance_k(self, temperature_k: float) -> float | None:
        """Returns what the camera took, or None if it has no such control."""

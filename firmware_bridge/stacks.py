"""The ways to take a stack of planes. All go upwards, away from the slide."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from exine.core.arrays import Picture
from exine.core.clock import Clock
from exine.core.errors import DeviceError
from exine.core.motion import Xyz
from exine.firmware_bridge.cameras.checks import LEAST_RATE_SHARE
from exine.firmware_bridge.interfaces import Camera
from exine.firmware_bridge.positioner import Positioner
from exine.firmware_bridge.settings import CameraSettings

# How far a timestamp may be from the camera's steady beat. uvcvideo stamps a frame when it handles
# a USB transfer, which is every 4 ms.
_JITTER_S = 0.002
_WIDEST_GAP_PLANES = 3.25
_MOST_LOST_SHARE = 0.1
_FROZEN_FRAMES = 50
# A controller takes up to this long to confirm its position, and the stage settles meanwhile.
_CONFIRMING_S = 0.015


@dataclass(frozen=True)
class StackRequest:
    centre_mm: Xyz
    planes: int
    spacing_um: float

    def at(self, plane: float) -> Xyz:
        """The position of a plane, counted from 0."""
        offset_mm = (plane - (self.planes - 1) / 2) * self.spacing_um / 1000
        return self.centre_mm._replace(z=self.centre_mm.z + offset_mm)

    def is_covered_by(self, heights_um: Sequence[float]) -> bool:
        """A dropped frame or two cannot hide a grain. A longer gap or a thin stack could."""
        below_um, above_um = (self.at(plane).z * 1000 for plane in (-1, self.planes))
        widest_um = max(high - low for low, high in pairwise([below_um, *heights_um, above_um]))
        least_planes = max(3, self.planes - math.ceil(_MOST_LOST_SHARE * (self.planes - 1)))
        return len(heights_um) >= least_planes and widest_um <= _WIDEST_GAP_PLANES * self.spacing_um


class Plane(NamedTuple):
    picture: Picture
    z_um: float


@dataclass
class _Beat:
    """The time between frames, which on a USB camera may be some per cent off its promise."""

    promised_s: float
    _gaps: int = 0
    _excess_s: float = 0.0

    @property
    def period_s(self) -> float:
        # Jitter does not add up from frame to frame, so only what exceeds it is believed.
        proven_s = math.copysign(max(0, abs(self._excess_s) - 2 * _JITTER_S), self._excess_s)
        return self.promised_s + proven_s / max(self._gaps, 1)

    def note(self, gap_s: float) -> None:
        """A longer gap holds a dropped frame."""
        if gap_s < self.promised_s / LEAST_RATE_SHARE + 2 * _JITTER_S:
            self._gaps += 1
            self._excess_s += gap_s - self.promised_s


class StackTaker(ABC):
    """Times the stage against the camera, on the hardware thread. It borrows both devices."""

    def __init__(
        self, positioner: Positioner, camera: Camera, settings: CameraSettings, clock: Clock
    ) -> None:
        self._positioner, self._camera, self._clock = positioner, camera, clock
        self._period_s = 1 / settings.frames_per_s
        self._half_exposure_s = settings.exposure_of_all_rows_ms / 2000
        self._delay_s = settings.frame_delay_ms / 1000
        self._settle_z_s = positioner.settings.settle_z_ms / 1000
        self._settle_s = max(positioner.settings.settle_xy_ms / 1000, self._settle_z_s)
        self._backlash_um = positioner.settings.backlash_z_um
        self._exposed_s, self._beat = -math.inf, _Beat(self._period_s)

    @abstractmethod
    def ends_mm(self, request: StackRequest) -> tuple[Xyz, Xyz]:
        """The lowest and highest position of the stack, with its run-up."""

    @abstractmethod
    def duration_s(self, request: StackRequest) -> float:
        """About how long `take` needs once the stage has arrived."""

    @abstractmethod
    def take(self, request: StackRequest, following: StackRequest | None) -> Iterator[Plane]:
        """Yields the planes of a stack that was approached, less any that the camera dropped.

        The approach to `following` begins when the last plane is exposed, not when it arrives.
        """

    def approach(self, request: StackRequest | None) -> None:
        if request:
            self._positioner.start_move(self.ends_mm(request)[0])

    def _grab(self) -> float:
        """Returns the middle of the next frame's exposure."""
        for _ in range(_FROZEN_FRAMES):
            exposed_s = self._camera.grab() - self._delay_s
            if exposed_s > self._exposed_s:
                self._beat.note(exposed_s - self._exposed_s)
                self._exposed_s = exposed_s
                return exposed_s
        raise DeviceError("The camera's timestamps have stopped. Check its cable.")


class SweepTaker(StackTaker):
    """Takes a stack while z rises steadily. A frame's height follows from its timestamp."""

    @property
    def _pause_s(self) -> float:
        """From the stage's arrival to the start of the run-up."""
        return min(_CONFIRMING_S, self._settle_s / 2)

    def speed_mm_s(self, spacing_um: float) -> float:
        """One plane a frame, or one every few frames where z is too slow for that."""
        wanted_mm_s = spacing_um / 1000 / self._period_s
        top_mm_s = self._positioner.stage.traits.dynamics.speed_mm_s.z
        return wanted_mm_s / math.ceil(wanted_mm_s / top_mm_s)

    def ends_mm(self, request: StackRequest) -> tuple[Xyz, Xyz]:
        speed_um_s = 1000 * self.speed_mm_s(request.spacing_um)
        # x and y finish settling, and z takes up its backlash, during the run-up.
        run_up_s = self._settle_s - self._pause_s + self._half_exposure_s
        run_up_um = max(speed_um_s * run_up_s, self._backlash_um)
        run_out_um = speed_um_s * (self._half_exposure_s + _JITTER_S)
        return (
            request.at(-0.5 - run_up_um / request.spacing_um),
            request.at(request.planes - 0.5 + run_out_um / request.spacing_um),
        )

    def duration_s(self, request: StackRequest) -> float:
        low_mm, high_mm = self.ends_mm(request)
        return self._pause_s + (high_mm.z - low_mm.z) / self.speed_mm_s(request.spacing_um)

    def take(self, request: StackRequest, following: StackRequest | None) -> Iterator[Plane]:
        low_mm, high_mm = self.ends_mm(request)
        speed_mm_s = self.speed_mm_s(request.spacing_um)
        sweep = self._positioner.stage.traits.dynamics.move(low_mm, high_mm, speed_mm_s)
        self._clock.sleep_until(self._positioner.wait() + self._pause_s)
        began_s = self._positioner.start_move(high_mm, speed_mm_s)
        ends_s = began_s + sweep.duration_s
        wanted_mm, taken, is_last = request.at(-0.5).z, 0, following is None
        while taken < request.planes:
            # Queued a little early, so that the controller goes on without waiting for the host.
            if following and self._clock.now_s() > ends_s - 3 * self._period_s:
                self.approach(following)
                following = None
            exposed_s = self._grab()
            if exposed_s + self._half_exposure_s > ends_s + _JITTER_S:
                break
            z_mm = low_mm.z + sweep.covered_mm(exposed_s - began_s)
            if z_mm >= wanted_mm:
                wanted_mm = z_mm + request.spacing_um / 1000 - speed_mm_s * self._period_s / 2
                taken += 1
                yield Plane(self._camera.retrieve(), z_mm * 1000)
        self.approach(following)
        if is_last:
            # No further move will reveal a controller that restarted during this sweep.
            self._positioner.wait()


class _Rest(NamedTuple):
    """The span of timestamps, less the frame delay, in which a frame shows one height."""

    from_s: float
    until_s: float
    z_um: float


class StepTaker(StackTaker):
    """Takes a stack by move, settle, expose. The stage moves on while a frame is on its way."""

    def ends_mm(self, request: StackRequest) -> tuple[Xyz, Xyz]:
        traits = self._positioner.stage.traits
        # A shorter run-up would need a detour, which shakes x.
        least_um = 1000 * traits.least_move_steps / traits.steps_per_mm.z
        run_up_um = self._backlash_um and max(self._backlash_um, least_um)
        return request.at(-run_up_um / request.spacing_um), request.at(request.planes - 1)

    def duration_s(self, request: StackRequest) -> float:
        step = self._positioner.stage.traits.dynamics.move(request.at(0), request.at(1))
        frames = math.ceil((step.duration_s + sum(self._rest_s(is_last=False))) / self._period_s)
        return self._settle_s + request.planes * frames * self._period_s

    def take(self, request: StackRequest, following: StackRequest | None) -> Iterator[Plane]:
        settled_s = self._positioner.wait() + self._settle_s
        from_s = settled_s + self._half_exposure_s + _JITTER_S
        rests: list[_Rest] = []
        for plane in range(request.planes):
            before_s, after_s = self._rest_s(is_last=plane == request.planes - 1)
            self._positioner.start_move(request.at(plane))
            from_s = max(from_s, self._positioner.wait() + before_s)
            # The frames that arrive meanwhile hold earlier planes, and give the camera's beat.
            while self._exposed_s + self._delay_s + self._beat.period_s < from_s - _JITTER_S:
                yield from self._collect(rests)
            beats = max(1, math.ceil((from_s - self._exposed_s) / self._beat.period_s))
            exposure_s = self._exposed_s + beats * self._beat.period_s
            self._clock.sleep_until(exposure_s + after_s)
            from_s = exposure_s + self._period_s / 2
            # That frame's timestamp and the one that foretold it may be off in opposite ways.
            leeway_s = min(2.5 * _JITTER_S, self._period_s / 2)
            still_s = self._clock.now_s() - self._half_exposure_s - _JITTER_S
            until_s = max(exposure_s + leeway_s, still_s)
            rests.append(_Rest(exposure_s - leeway_s, until_s, request.at(plane).z * 1000))
        self.approach(following)
        while rests:
            yield from self._collect(rests)

    def _rest_s(self, *, is_last: bool) -> tuple[float, float]:
        """How long z rests before and after the middle of a plane's exposure."""
        margin_s = self._half_exposure_s + _JITTER_S
        return self._settle_z_s + margin_s, margin_s

    def _collect(self, rests: list[_Rest]) -> Iterator[Plane]:
        """Reads one frame, and yields it if it is the first to be exposed in a rest."""
        exposed_s = self._grab()
        while rests and exposed_s > rests[0].until_s:
            del rests[0]
        if rests and exposed_s >= rests[0].from_s:
            yield Plane(self._camera.retrieve(), rests.pop(0).z_um)


class ClimbTaker(StepTaker):
    """Takes a stack in steps with z's settling cut by a frame, for a stage that cannot sweep.

    z rings by less than its step, so a frame is within one plane of its height. No more may be cut:
    on these stages the settling time also holds whatever the frame delay falls short by.
    """

    def _rest_s(self, *, is_last: bool) -> tuple[float, float]:
        # After the last plane x and y move, which no row may see.
        after_s = self._half_exposure_s + _JITTER_S if is_last else 0
        return max(0, self._settle_z_s - self._period_s), after_s


class OnDemandTaker(StepTaker):
    """Takes a stack in steps with a camera that exposes a frame only when asked."""

    def take(self, request: StackRequest, following: StackRequest | None) -> Iterator[Plane]:
        settled_s = self._positioner.wait() + self._settle_s
        for plane in range(request.planes):
            self._positioner.start_move(request.at(plane))
            self._clock.sleep_until(max(settled_s, self._positioner.wait() + self._settle_z_s))
            self._camera.grab()
            if plane == request.planes - 1:
                self.approach(following)
            yield Plane(self._camera.retrieve(), request.at(plane).z * 1000)

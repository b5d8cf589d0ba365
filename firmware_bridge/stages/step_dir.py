"""Stepper or servo drives whose step and direction inputs are wired to the Jetson's header."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from exine.core.clock import Clock
from exine.core.errors import DeviceError
from exine.core.motion import Dynamics, Trapezoid, Xyz
from exine.firmware_bridge.gpio.header import Header
from exine.firmware_bridge.interfaces import Arrival, StageTraits, WaitGuard
from exine.firmware_bridge.settings import Drive, StepDirSettings
from exine.firmware_bridge.stages.checks import Z_SWITCH_IS_TRIGGERED, check_homing, check_target

_NAME = "The stage on the header pins"
_ENABLE_S = 0.2
_LOCATING_SHARE = 0.1
_POLL_S = 0.05
_DIRECTION_SETUP_S = 0.0001
# After a delay the lost time is not made up in a burst, which a motor could not follow.
_SHORTEST_SHARE_OF_INTERVAL = 0.8


class Motor:
    def __init__(self, drive: Drive, header: Header) -> None:
        self.drive, self.steps, self._sign = drive, 0, 1
        self._step = header.output(drive.step_pin)
        self._direction = header.output(drive.direction_pin)
        # The switch grounds the pin until it is pressed, so a broken wire reads as pressed.
        self.is_at_switch = header.input(drive.switch_pin)

    @property
    def position_mm(self) -> float:
        return self.steps / self.drive.steps_per_mm

    def aim(self, target_mm: float) -> int:
        """Sets the direction, and returns the number of steps to go."""
        steps = round(target_mm * self.drive.steps_per_mm) - self.steps
        if steps:
            self._sign = 1 if steps > 0 else -1
            self._direction((steps > 0) != self.drive.reversed)
        return abs(steps)

    def step(self) -> None:
        self._step(True)
        self.steps += self._sign
        self._step(False)


def pulse_line(
    motors: Sequence[Motor],
    target_mm: Xyz,
    profile: Trapezoid,
    clock: Clock,
    is_there: Callable[[], bool],
    halting: threading.Event,
) -> None:
    """Ends on the spot once `is_there`, and down a ramp once `halting` is set."""
    counts = [motor.aim(to_mm) for motor, to_mm in zip(motors, target_mm, strict=True)]
    ticks = end = max(counts)
    due_s, tick = clock.now_s() + _DIRECTION_SETUP_S, 0
    while tick < end and not is_there():
        tick_mm = profile.length_mm / ticks
        per_tick = 2 * profile.acceleration_mm_s2 * tick_mm
        if halting.is_set():
            ramp_ticks = math.ceil(profile.top_speed_mm_s**2 / per_tick)
            end = min(end, tick + min(tick, ramp_ticks))
            if tick == end:
                return
        from_rest_ticks = min(tick + 0.5, end - tick - 0.5)
        interval_s = tick_mm / min(profile.top_speed_mm_s, math.sqrt(per_tick * from_rest_ticks))
        due_s = max(due_s + interval_s, clock.now_s() + _SHORTEST_SHARE_OF_INTERVAL * interval_s)
        clock.sleep_until(due_s)
        for motor, count in zip(motors, counts, strict=True):
            if (tick + 1) * count // ticks > tick * count // ticks:
                motor.step()
        tick += 1


class StepDirStage:
    """The `Stage` for header pins. Owns a pulse thread. Each axis's upper switch is its zero."""

    def __init__(
        self, settings: StepDirSettings, low_mm: Xyz, header: Header, clock: Clock, guard: WaitGuard
    ) -> None:
        self._clock, self._guard, self._off_mm = clock, guard, settings.pull_off_mm
        self._low_mm = low_mm
        self._enable = header.output(settings.enable_pin, active_low=settings.enable_active_low)
        self._is_enabled = False
        self._motors = [Motor(drive, header) for drive in settings.drives]
        self.traits = StageTraits(
            steps_per_mm=Xyz(*(drive.steps_per_mm for drive in settings.drives)),
            dynamics=Dynamics(
                Xyz(*(drive.speed_mm_s for drive in settings.drives)),
                Xyz(*(drive.acceleration_mm_s2 for drive in settings.drives)),
            ),
            travel_mm=(low_mm, Xyz(0, 0, -self._off_mm)),
            holds_position=True,
            # Pulses that Linux delays would put frames at the wrong height.
            slowest_sweep_mm_s=None,
        )
        self._pulses = ThreadPoolExecutor(1, thread_name_prefix="step pulses")
        self._queued: list[Future[None]] = []
        self._halting = threading.Event()

    def homing_obstacle(self) -> str | None:
        return Z_SWITCH_IS_TRIGGERED if self._motors[2].is_at_switch() else None

    def home(self) -> None:
        check_homing(_NAME, self.homing_obstacle())
        for axis in (2, 0, 1):
            self._queue(self._home_axis, axis)
        self.wait()

    def start_move(self, target_mm: Xyz, speed_mm_s: float | None = None) -> float:
        check_target(_NAME, target_mm, speed_mm_s)
        self._queue(self._move, target_mm, speed_mm_s)
        return self._clock.now_s()

    def wait(self) -> Arrival:
        # No deadline is needed: a move is a bounded count of our own pulses.
        while wait(self._queued, _POLL_S).not_done:
            self._guard.check()
        self._guard.check()
        for work in self._queued:
            work.result()
        self._queued.clear()
        return Arrival(self._position_mm, self._clock.now_s())

    def halt(self) -> None:
        self._halting.set()

    def stop(self) -> None:
        self.halt()
        wait(self._queued)
        self._queued.clear()
        self._halting.clear()

    def close(self) -> None:
        self.stop()
        self._pulses.shutdown()
        with suppress(DeviceError):
            self._enable(False)

    @property
    def _position_mm(self) -> Xyz:
        return Xyz(*(motor.position_mm for motor in self._motors))

    def _queue(self, work: Callable[..., None], *arguments: object) -> None:
        def run() -> None:
            if not self._is_enabled:
                self._enable(True)
                self._is_enabled = True
                self._clock.sleep_until(self._clock.now_s() + _ENABLE_S)
            try:
                work(*arguments)
            except BaseException:
                # What was queued behind a failed move was planned from a place never reached.
                self.halt()
                raise

        self._guard.check()
        self._queued.append(self._pulses.submit(run))

    def _move(self, target_mm: Xyz, speed_mm_s: float | None) -> None:
        def check_switches() -> bool:
            if any(motor.is_at_switch() for motor in self._motors):
                raise DeviceError(f"{_NAME} ran into a limit switch. Check its travel and wiring.")
            return False

        self._travel(target_mm, speed_mm_s, check_switches)

    def _home_axis(self, axis: int) -> None:
        motor, name = self._motors[axis], "xyz"[axis]

        def go(by_mm: float, speed_mm_s: float | None, until: Callable[[], bool]) -> None:
            to_mm = self._position_mm._replace(**{name: motor.position_mm + by_mm})
            self._travel(to_mm, speed_mm_s, until)

        slow_mm_s = _LOCATING_SHARE * self.traits.dynamics.speed_mm_s[axis]
        search_mm = 1.5 * (math.fabs(self._low_mm[axis]) + self._off_mm)
        for reach_mm, speed_mm_s in ((search_mm, None), (2 * self._off_mm, slow_mm_s)):
            go(reach_mm, speed_mm_s, motor.is_at_switch)
            if not motor.is_at_switch():
                raise DeviceError(
                    f"{_NAME} did not find its {name} switch. Check the wiring and motor power."
                )
            motor.steps = 0
            go(-self._off_mm, None, lambda: False)
            if motor.is_at_switch():
                raise DeviceError(f"{_NAME} could not leave its {name} switch. Check the wiring.")

    def _travel(self, to_mm: Xyz, speed_mm_s: float | None, until: Callable[[], bool]) -> None:
        profile = self.traits.dynamics.move(self._position_mm, to_mm, speed_mm_s)
        pulse_line(self._motors, to_mm, profile, self._clock, until, self._halting)
        if self._halting.is_set():
            raise DeviceError(f"{_NAME} was halted.")

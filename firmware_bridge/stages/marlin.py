"""Drives a stage through Marlin, which says ok to moves that it drops or cuts short."""

import itertools
import math
import re

from exine.core.errors import DeviceError
from exine.core.motion import Dynamics, Xyz
from exine.firmware_bridge.interfaces import Arrival, StageTraits
from exine.firmware_bridge.stages.checks import (
    Z_SWITCH_IS_TRIGGERED,
    check_arrival,
    check_homing,
    check_target,
)
from exine.firmware_bridge.stages.gcode_stage import REPLY_S, GcodeStage, NotThisControllerError

LEAST_MOVE_STEPS = 6
PULL_OFF_MM = 1.0
_BOOT_TRIES, _BOOT_TRY_S = 10, 1.0
# Marlin does not tell its homing speeds; its slowest default is that of z.
_HOMING_MM_S = 4.0
_PRINTED_MM = 0.01
_XYZ = r"X:?(-?[\d.]+) Y:?(-?[\d.]+) Z:?(-?[\d.]+)"
_markers = itertools.count(1)


class MarlinStage(GcodeStage):
    """The `Stage` for Marlin. Owns the port; other threads may only `halt` it."""

    driver = "marlin"
    _x_direction = 1.0

    def homing_obstacle(self) -> str | None:
        switches = dict(line.partition(": ")[::2] for line in self._command("M119"))
        if "z_max" not in switches or switches.keys() & {"z_min", "z_probe"}:
            return (
                "it may seek its z switch towards the slide. Build Marlin with Z_HOME_DIR 1, "
                "a z-max switch, and no z-min switch or probe"
            )
        return Z_SWITCH_IS_TRIGGERED if switches["z_max"] != "open" else None

    def home(self) -> None:
        check_homing(self._name, self.homing_obstacle())
        low_mm, high_mm = self._limits_mm
        within_s = 30 + 1.5 * (sum(high_mm) - sum(low_mm)) / _HOMING_MM_S
        # A plain G28 homes z last. R0 keeps z still while x and y home.
        for line in ("G28 Z", "G28 X Y R0"):
            self._command(line, within_s)
        self._target_mm = self._position_mm()
        # Off the switch, so that the next homing can tell it from a broken wire.
        self.start_move(self._target_mm._replace(z=self._target_mm.z - PULL_OFF_MM))
        self.wait()

    def start_move(self, target_mm: Xyz, speed_mm_s: float | None = None) -> float:
        check_target(self._name, target_mm, speed_mm_s)
        axes = zip(target_mm, self.traits.steps_per_mm, strict=True)
        target_mm = Xyz(*(round(at * steps) / steps for at, steps in axes))
        axes_mm = zip(target_mm, self._target_mm, self.traits.steps_per_mm, strict=True)
        longest_steps = max(round(abs(to - at) * steps) for to, at, steps in axes_mm)
        if target_mm.x != self._target_mm.x:
            self._x_direction = math.copysign(1, target_mm.x - self._target_mm.x)
        sent_s = self._clock.now_s()
        if 0 < longest_steps < LEAST_MOVE_STEPS:
            self._move(self._detour_mm(target_mm), speed_mm_s)
        if longest_steps:
            self._move(target_mm, speed_mm_s)
        return sent_s

    def wait(self) -> Arrival:
        self._command("M400", self._motion_deadline_s + REPLY_S)
        arrived_s, self._queued_s = self._clock.now_s(), 0.0
        position_mm = self._position_mm()
        within_mm = (1.5 / steps for steps in self.traits.steps_per_mm)
        check_arrival(self._name, position_mm, self._target_mm, within_mm)
        return Arrival(position_mm, arrived_s)

    def halt(self) -> None:
        # Marlin obeys this as it reads it, ahead of its queue, and without slowing down.
        self._link.write(b"M410\n")

    def stop(self) -> None:
        self.halt()
        if self._catch_up(2 * REPLY_S) is None:
            raise DeviceError(f"{self._name} does not answer. Switch it off and on again.")
        # A restart forgets these. M84 S0 keeps the motors powered.
        self._link.write(b"G21\nG90\nM84 S0\n")
        self._catch_up(REPLY_S)
        self._link.write(b"M114\n")
        self._queued_s, self._target_mm = 0.0, self._counted_mm(self._catch_up(REPLY_S) or [])

    def _connect(self) -> None:
        # Opening the port reboots some boards.
        if all(self._catch_up(_BOOT_TRY_S) is None for _ in range(_BOOT_TRIES)):
            raise NotThisControllerError(
                f"{self._name} does not answer as Marlin does. Check its power and the baud rate."
            )
        name = re.search("FIRMWARE_NAME:(.*?)( SOURCE|$)", " ".join(self._command("M115")))
        self.firmware = name[1] if name else "Marlin"
        settings, limits = self._command("M503"), self._command("M211")
        self._limits_mm = self._find(limits, "Min: +"), self._find(limits, "Max: +")
        low_mm, high_mm = self._limits_mm
        self.traits = StageTraits(
            steps_per_mm=self._find(settings, "M92 "),
            dynamics=Dynamics(self._find(settings, "M203 "), self._find(settings, "M201 ")),
            travel_mm=(low_mm, high_mm._replace(z=high_mm.z - PULL_OFF_MM)),
            holds_position=True,
            # Its planner holds a first move back, so a sweep's start would not be known.
            slowest_sweep_mm_s=None,
            least_move_steps=LEAST_MOVE_STEPS,
        )
        self.stop()

    def _catch_up(self, within_s: float) -> list[str] | None:
        """Returns all that was still to come, or None. Marlin quotes a command it does not know."""
        marker = f"M9999 S{next(_markers)}"
        self._link.write(f"{marker}\n".encode())
        lines: list[str] = []
        for line in self._link.lines(within_s):
            if line.startswith("ok") and lines and lines[-1].endswith(f'"{marker}"'):
                return lines
            lines.append(line)
        return None

    def _move(self, target_mm: Xyz, speed_mm_s: float | None) -> None:
        move = self.traits.dynamics.move(self._target_mm, target_mm, speed_mm_s)
        line = f"G1{self._axis_words(target_mm)} F{move.top_speed_mm_s * 60:.3f}"
        self._queue(line, target_mm, speed_mm_s)

    def _detour_mm(self, target_mm: Xyz) -> Xyz:
        """Makes a short move into two long ones, along x so that z never passes its target."""
        aside_mm = self._x_direction * 2 * LEAST_MOVE_STEPS / self.traits.steps_per_mm.x
        low_mm, high_mm = self._limits_mm
        fits = low_mm.x <= target_mm.x - aside_mm <= high_mm.x
        return target_mm._replace(x=target_mm.x - (aside_mm if fits else -aside_mm))

    def _position_mm(self) -> Xyz:
        return self._counted_mm(self._command("M114"))

    def _counted_mm(self, report: list[str]) -> Xyz:
        """From the step counts, since the millimetres beside them have only two decimals."""
        axes = zip(self._find(report, "Count "), self.traits.steps_per_mm, strict=True)
        counted_mm = Xyz(*(count / steps for count, steps in axes))
        stated = zip(self._find(report, "^"), counted_mm, self.traits.steps_per_mm, strict=True)
        if any(abs(a - b) > _PRINTED_MM + LEAST_MOVE_STEPS / steps for a, b, steps in stated):
            raise DeviceError(
                f"{self._name} shifts its coordinates. Clear its offsets (M206, G92), and switch "
                "off bed levelling."
            )
        return counted_mm

    def _find(self, lines: list[str], before: str) -> Xyz:
        for line in reversed(lines):
            if found := re.search(before + _XYZ, line):
                return Xyz(*map(float, found.groups()))
        raise DeviceError(
            f"{self._name} does not report {before.strip(' :+^') or 'X'} for x, y and z. "
            "Marlin must be built for a Cartesian machine, with M503 and software endstops."
        )

    def _raise_on_fault(self, line: str) -> None:
        if line.endswith("start"):
            raise self._restarted()
        if "endstops hit" in line:
            raise DeviceError(f"{self._name} ran into a limit switch. Check its travel.")
        if line.startswith("Error:"):
            raise DeviceError(
                f"{self._name} stopped ({line}). Check its limit switches, and switch it off "
                "and on again."
            )

    def _raise_on_refusal(self, command: str, reply: str) -> None:
        if "Unknown command" in reply:
            self._catch_up(REPLY_S)
            raise DeviceError(f"{self._name} was built without {command}.")

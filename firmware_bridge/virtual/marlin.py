"""A virtual Marlin 2.1, which drops short moves, clamps long ones, and says ok to both."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from exine.core.clock import Clock
from exine.core.motion import Dynamics, Xyz
from exine.firmware_bridge.virtual.controller import VirtualController
from exine.firmware_bridge.virtual.mechanics import Mechanics

_MIN_STEPS_PER_SEGMENT = 6
_KEEP_ALIVE_S = 2.0
_HOMING_HEIGHT_MM, _HOMING_MM_S, _BUMP_MM = 5.0, 4.0, 2.0
_HALTED = "Error:Printer halted. kill() called!"


@dataclass(frozen=True)
class MarlinBuild:
    steps_per_mm: Xyz
    dynamics: Dynamics
    homes_upwards: bool
    """A microscope's build has its switches, and its zero, at the top; a printer's at the foot."""


class MarlinFirmware(VirtualController):
    line_ending = b"\n"

    def __init__(self, mechanics: Mechanics, build: MarlinBuild, clock: Clock) -> None:
        super().__init__(mechanics, clock)
        self._build = build
        travel_mm = mechanics.travel_mm
        self._low_mm = Xyz(*(-build.homes_upwards * travel for travel in travel_mm))
        self._high_mm = Xyz(*map(sum, zip(self._low_mm, travel_mm, strict=True)))
        self.power_cycle()

    def power_cycle(self) -> None:
        self.mechanics.halt(self._clock.now_s(), gently=False)
        self._zero_mm, self._planned_mm = self.mechanics.target_mm, Xyz(0, 0, 0)
        self._homed: set[str] = set()
        self._feed_mm_s, self._is_killed = 25.0, False
        self._received, self._line = "", None
        self.releases_motors = True
        self.discard_output()
        self.say("start\nPowerUp\nMarlin 2.1.2.1\necho:Hardcoded Default Settings Loaded")

    def hit_limit(self) -> None:
        self._quick_stop()
        self.say(f"echo:endstops hit:  X:{self._planned_mm.x:.2f}")

    def receive(self, data: bytes) -> None:
        self._received += data.decode("latin-1")
        if b"M410" in data:
            self._quick_stop()

    @property
    def _is_mute(self) -> bool:
        return self._is_killed

    def _carry_out(self, line: str) -> Iterator[float]:
        command, _, rest = line.partition(" ")
        words = dict(re.findall(r"([A-Z])(-?[\d.]*)", rest))
        if command in ("G0", "G1"):
            self._feed_mm_s = float(words.get("F", self._feed_mm_s * 60)) / 60
            self._move({axis.lower(): float(words[axis]) for axis in words.keys() & set("XYZ")})
        elif command == "G28":
            yield from self._home(words)
        elif command == "M400":
            yield from self._motion_end()
        elif command == "M112":
            self._kill("echo:M112 Shutdown")
        elif command == "M84":
            self.releases_motors = words.get("S") != "0"
        elif line and command not in ("G21", "G90", "M410"):
            self.say(self._answer(command) or f'echo:Unknown command: "{line}"')
        if line and not self._is_killed:
            self.say("ok")

    def _answer(self, command: str) -> str | None:
        if command.startswith("N"):
            return "Error:Line Number is not Last Line Number+1, Last Line: 0\nResend: 1"
        build, end = self._build, "max" if self._build.homes_upwards else "min"
        z_state = "TRIGGERED" if self.z_switch_is_triggered else "open"
        counts = " ".join(f"{axis}:{n}" for axis, n in zip("XYZ", self._counts(), strict=True))
        return {
            "M114": f"{_words(self._planned_mm, ':')} E:0.00 Count {counts}",
            "M115": "FIRMWARE_NAME:Marlin 2.1.2.1 SOURCE_CODE_URL:none\nCap:EEPROM:0",
            "M119": f"Reporting endstop status\nx_{end}: open\ny_{end}: open\nz_{end}: {z_state}",
            "M211": f"  M211 S1 ; ON\n  Min:  {_words(self._low_mm)}"
            f"   Max:  {_words(self._high_mm)}",
            "M503": f"echo:; Steps per unit:\necho:  M92 {_words(build.steps_per_mm)} E500.00\n"
            f"echo:  M203 {_words(build.dynamics.speed_mm_s)} E25.00\n"
            f"echo:  M201 {_words(build.dynamics.acceleration_mm_s2)} E10000.00",
        }.get(command)

    def _move(self, wanted_mm: dict[str, float]) -> None:
        planned_mm = self._planned_mm._replace(**wanted_mm)
        axes = zip("xyz", planned_mm, self._low_mm, self._high_mm, strict=True)
        clamped_mm = {a: min(max(at, low), high) for a, at, low, high in axes if a in self._homed}
        self._planned_mm = planned_mm._replace(**clamped_mm)
        steps_per_mm = self._build.steps_per_mm
        counts = [round(at * n) for at, n in zip(self._planned_mm, steps_per_mm, strict=True)]
        changes = [abs(new - old) for new, old in zip(counts, self._counts(), strict=True)]
        if max(changes) >= _MIN_STEPS_PER_SEGMENT:
            ends = zip(counts, steps_per_mm, self._zero_mm, strict=True)
            self._drive(Xyz(*(count / n + zero for count, n, zero in ends)), self._feed_mm_s)

    def _home(self, words: dict[str, str]) -> Iterator[float]:
        axes = [axis for axis in "xyz" if axis.upper() in words] or list("xyz")
        if axes != ["z"]:
            self._move({"z": max(self._planned_mm.z, float(words.get("R", _HOMING_HEIGHT_MM)))})
        if self.z_switch_is_stuck and "z" in axes:
            at_mm = self.mechanics.target_mm
            self._drive(at_mm._replace(z=at_mm.z - _BUMP_MM), _HOMING_MM_S)
        elif not self.finds_switches:
            self._kill("echo:Homing Failed")
            return
        self.mechanics.faults.note_homing(self._clock.now_s())
        for axis in axes:
            index = "xyz".index(axis)
            switch_mm = 0.0 if self._build.homes_upwards else -self.mechanics.travel_mm[index]
            self._drive(self.mechanics.target_mm._replace(**{axis: switch_mm}), _HOMING_MM_S)
            self._zero_mm = self._zero_mm._replace(**{axis: switch_mm})
            self._planned_mm = self._planned_mm._replace(**{axis: 0.0})
            self._homed.add(axis)
        yield from self._motion_end()
        self.say(self._answer("M114") or "")

    def _drive(self, motor_mm: Xyz, speed_mm_s: float) -> None:
        profile = self._build.dynamics.move(self.mechanics.target_mm, motor_mm, speed_mm_s)
        self.mechanics.queue(motor_mm, profile, self._clock.now_s())

    def _motion_end(self) -> Iterator[float]:
        while (now_s := self._clock.now_s()) < self.mechanics.idle_at_s:
            yield min(self.mechanics.idle_at_s, now_s + _KEEP_ALIVE_S)
            if self._clock.now_s() < self.mechanics.idle_at_s:
                self.say("echo:busy: processing")

    def _counts(self) -> list[int]:
        """Of the end of the planned moves, whether or not they have happened."""
        axes = zip(self.mechanics.target_mm, self._zero_mm, self._build.steps_per_mm, strict=True)
        return [round((at - zero) * steps) for at, zero, steps in axes]

    def _quick_stop(self) -> None:
        self.mechanics.halt(self._clock.now_s(), gently=False)
        axes = zip(self._counts(), self._build.steps_per_mm, strict=True)
        self._planned_mm = Xyz(*(count / steps for count, steps in axes))
        self._resumes_s = self._clock.now_s()

    def _kill(self, reason: str) -> None:
        self._quick_stop()
        self.say(f"{reason}\n{_HALTED}")
        self._is_killed = True


def _words(values: Xyz, colon: str = "") -> str:
    return " ".join(f"{axis}{colon}{at + 0.0:.2f}" for axis, at in zip("XYZ", values, strict=True))

"""Parses and runs GRBL's command lines. Each is a generator of the moments that it waits for."""

import math
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import numpy as np

from exine.core.clock import Clock
from exine.core.motion import Xyz
from exine.firmware_bridge.virtual.controller import VirtualController
from exine.firmware_bridge.virtual.grbl.dialects import Dialect, listed, named
from exine.firmware_bridge.virtual.grbl.machine import GrblMachine

_DWELL_STEP_S = 0.05
_HOLD_POLL_S = 0.01
_ALARM_PAUSE_S = 0.5
_LINE_BUFFER = 80
_WORD = re.compile(r"([A-Z])([-+]?(?:\d+\.?\d*|\.\d+))?")
_KNOWN = {"G": {0, 1, 4, 17, 20, 21, 53, 54, 90, 91, 94}, "M": {3, 4, 5, 8, 9}}


class GcodeError(Exception):
    def __init__(self, number: int) -> None:
        super().__init__(f"error:{number}")


@dataclass
class GcodeBlock:
    commands: set[str] = field(default_factory=set)
    values: dict[str, float] = field(default_factory=dict)


def tidy(line: str) -> str:
    """The line without comments and spaces, in capitals."""
    line = re.sub(r"\(.*?(\)|$)|;.*|\s", "", line).upper()
    if len(line) >= _LINE_BUFFER:
        raise GcodeError(11)
    return line


def parse_block(line: str) -> GcodeBlock:
    block, at = GcodeBlock(), 0
    while at < len(line):
        word = _WORD.match(line, at)
        if not word or not word[2]:
            raise GcodeError(2 if word else 1)
        letter, value, at = word[1], float(word[2]), word.end()
        if letter in _KNOWN:
            # The firmware keeps the number in one byte, so M400 looks like a fraction to it.
            if value > 255:
                raise GcodeError(23)
            if value not in _KNOWN[letter]:
                raise GcodeError(20)
            block.commands.add(f"{letter}{value:g}")
        elif letter in "XYZFPS":
            block.values[letter] = value
        else:
            raise GcodeError(20)
    return block


class HomingFailedError(Exception):
    """Its message is the alarm."""


class GrblInterpreter:
    """The virtual GRBL's parser and modal state, which last from one reset to the next."""

    def __init__(
        self, machine: GrblMachine, dialect: Dialect, clock: Clock, board: VirtualController
    ) -> None:
        self._machine, self._dialect, self._clock = machine, dialect, clock
        self._board, self._say = board, board.say
        self._last_answer, self.forgets_resets_until_s = "ok", -math.inf
        self.is_locked = self.is_mute = self.is_homing = self.trigger_is_high = False
        self._modes = {"motion": "G0", "units": "G21", "distance": "G90"}
        self._feed_mm_min = 0.0
        self._programmed_mm = machine.target_mm

    def carry_out(self, line: str) -> Generator[float, None, str]:
        """Returns the line's answer."""
        try:
            line = tidy(line)
            if line.startswith("$"):
                yield from self._system_command(line[1:])
            elif line and self._dialect.is_hal and self._last_answer != "ok":
                return self._last_answer
            elif line and self.is_locked:
                raise GcodeError(9)
            else:
                yield from self._block(parse_block(line))
        except GcodeError as refusal:
            self._last_answer = str(refusal)
        else:
            self._last_answer = "ok"
        return self._last_answer

    def sound_alarm(self, number: int) -> None:
        self._machine.abort()
        self._say(f"ALARM:{number}")
        self._say("[MSG:Reset to continue]", _ALARM_PAUSE_S)
        self.forgets_resets_until_s = self._clock.now_s() + _ALARM_PAUSE_S
        self.is_locked = self.is_mute = True

    def _system_command(self, command: str) -> Iterator[float]:
        if command == "G":
            motion, units, distance = self._modes.values()
            coolant, feed = "M8" if self.trigger_is_high else "M9", f"F{self._feed_mm_min:g}"
            self._say(f"[GC:{motion} G54 G17 {units} {distance} G94 M5 {coolant} T0 {feed} S0]")
        elif command.startswith("J="):
            self._jog(parse_block(command[2:]))
        elif command == "X":
            if self.is_locked:
                self._say("[MSG:Caution: Unlocked]")
            self.is_locked = False
        elif self._machine.is_moving or self._machine.held_moves is not None:
            raise GcodeError(8)
        elif command == "H":
            yield from self._home()
        else:
            self._settings_command(command)

    def _settings_command(self, command: str) -> None:
        settings, is_fluidnc = self._machine.settings, self._dialect.is_fluidnc
        if command == "I":
            self._say("\r\n".join(self._dialect.build_info))
        elif command == "$":
            self._say("\r\n".join(listed(settings, is_fluidnc=is_fluidnc)))
        elif command == "N" and not is_fluidnc:
            for number, line in enumerate(self._machine.startup_lines):
                self._say(f"$N{number}={line}")
        elif is_fluidnc and command.lower() in named(settings):
            self._say(f"${command.lower()}={named(settings)[command.lower()]}")
        else:
            self._store_setting(command)

    def _store_setting(self, command: str) -> None:
        settings, setting = self._machine.settings, re.fullmatch(r"(\d+)=(\d+\.?\d*)", command)
        if not setting or int(setting[1]) not in settings:
            raise GcodeError(3)
        if setting[1] == "20" and float(setting[2]) and not settings[22]:
            raise GcodeError(10)
        settings[int(setting[1])] = float(setting[2])

    def _home(self) -> Iterator[float]:
        if not self._machine.settings[22]:
            raise GcodeError(5)
        self.is_homing = True
        if self._board.z_switch_is_stuck:
            # It takes the switch as found, and backs off from it: towards the slide.
            at_mm = self._machine.target_mm
            self._machine.move(at_mm._replace(z=at_mm.z - self._machine.settings[27]), None)
            yield from self._motion_end()
            raise HomingFailedError("ALARM:8")
        if not self._board.finds_switches:
            raise HomingFailedError("ALARM:9")
        self._machine.home()
        yield from self._motion_end()
        self._programmed_mm = self._machine.target_mm
        self.is_homing = self.is_locked = False

    def _jog(self, block: GcodeBlock) -> None:
        if self.is_locked:
            raise GcodeError(8)
        if "F" not in block.values:
            raise GcodeError(22)
        target_mm = self._target_mm(block, self._modes_after(block))
        if self._machine.is_beyond_soft_limits(target_mm):
            raise GcodeError(15)
        self._machine.move(target_mm, block.values["F"] / 60)
        self._programmed_mm = target_mm

    def _block(self, block: GcodeBlock) -> Iterator[float]:
        modes = self._modes_after(block)
        feed_mm_min = block.values.get("F", self._feed_mm_min)
        moves = bool(block.values.keys() & set("XYZ"))
        if moves and modes["motion"] == "G1" and not feed_mm_min:
            raise GcodeError(22)
        self._modes, self._feed_mm_min = modes, feed_mm_min
        if block.commands & {"M8", "M9"}:
            yield from self._motion_end()
            self.trigger_is_high = "M8" in block.commands
        if "G4" in block.commands and (block.values.get("P") or self._dialect.waits_on_zero_dwell):
            yield from self._motion_end()
            dwell_s = math.ceil(block.values.get("P", 0) / _DWELL_STEP_S) * _DWELL_STEP_S
            yield self._clock.now_s() + dwell_s
        if moves:
            speed_mm_s = max(feed_mm_min, 1) / 60 if modes["motion"] == "G1" else None
            yield from self._move(self._target_mm(block, modes), speed_mm_s)

    def _move(self, target_mm: Xyz, speed_mm_s: float | None) -> Iterator[float]:
        if self._machine.is_beyond_soft_limits(target_mm):
            # It brakes first, so that no steps are lost.
            self._machine.hold()
            yield self._machine.mechanics.idle_at_s
            self.sound_alarm(2)
            yield math.inf
        while self._machine.planned_blocks >= self._dialect.planner_blocks:
            yield self._clock.now_s() + _HOLD_POLL_S
        self._machine.move(target_mm, speed_mm_s)
        self._programmed_mm = target_mm

    def _motion_end(self) -> Iterator[float]:
        while self._machine.is_moving or self._machine.held_moves is not None:
            is_held = self._machine.held_moves is not None
            yield (
                self._clock.now_s() + _HOLD_POLL_S if is_held else self._machine.mechanics.idle_at_s
            )

    def _modes_after(self, block: GcodeBlock) -> dict[str, str]:
        groups = {"motion": {"G0", "G1"}, "units": {"G20", "G21"}, "distance": {"G90", "G91"}}
        return {
            name: min(block.commands & group, default=self._modes[name])
            for name, group in groups.items()
        }

    def _target_mm(self, block: GcodeBlock, modes: dict[str, str]) -> Xyz:
        unit_mm = 25.4 if modes["units"] == "G20" else 1
        is_relative = modes["distance"] == "G91" and "G53" not in block.commands
        target_mm = {
            # The firmware adds in single precision.
            axis.lower(): float(np.float32(block.values[axis] * unit_mm + is_relative * at))
            for axis, at in zip("XYZ", self._programmed_mm, strict=True)
            if axis in block.values
        }
        return self._programmed_mm._replace(**target_mm)

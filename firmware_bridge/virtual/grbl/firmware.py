"""A virtual GRBL as its serial line sees it: real-time bytes, reports and resets."""

import math
from collections.abc import Iterator

from exine.core.clock import Clock
from exine.firmware_bridge.virtual.controller import VirtualController
from exine.firmware_bridge.virtual.grbl.dialects import DIALECTS, FACTORY_SETTINGS, Dialect
from exine.firmware_bridge.virtual.grbl.interpreter import GrblInterpreter, HomingFailedError
from exine.firmware_bridge.virtual.grbl.machine import GrblMachine
from exine.firmware_bridge.virtual.mechanics import Mechanics

_OFFSETS, _OVERRIDES = "WCO:0.000,0.000,0.000", "Ov:100,100,100"
_HAL_FULL_REPORT = "WCS:G54|Ov:100,100,100|A:|Sc:|MPG:0|H:0|T:0|P:0|TLR:0|FW:grblHAL"


class GrblFirmware(VirtualController):
    def __init__(
        self,
        mechanics: Mechanics,
        settings: dict[int, float],
        clock: Clock,
        dialect: Dialect = DIALECTS["grbl"],
    ) -> None:
        super().__init__(mechanics, clock)
        self.dialect = dialect
        settings = {**FACTORY_SETTINGS, **dialect.settings, **settings}
        self.machine = GrblMachine(mechanics, settings, clock)
        self.power_cycle()

    def power_cycle(self) -> None:
        self.machine.abort()
        self.machine.zero_here()
        self.discard_output()
        for line in self.dialect.boot_noise:
            self.say(line)
        self._start(is_locked=bool(self.machine.settings[22]))

    def hit_limit(self) -> None:
        self.interpreter.sound_alarm(1)

    def receive(self, data: bytes) -> None:
        if self.dialect is not DIALECTS["grbl"]:
            data = data.replace(b"\r\n", b"\n")
        for byte in data.decode("latin-1"):
            if byte == "\x18":
                self._reset()
            elif byte == "?" or (byte == "\x87" and self.dialect.is_hal):
                self._report_asked_by = byte
            elif byte == "!":
                if not (self.interpreter.is_locked or self.interpreter.is_homing):
                    self.machine.hold()
            elif byte == "~":
                self.machine.resume()
            elif byte.isascii():
                self._received += byte

    def run(self) -> bytes:
        if self._switch_hit_s <= self._clock.now_s():
            self.hit_limit()
        if not (self._is_mute or self.interpreter.is_homing):
            self._report_if_asked(self._state)
        return super().run()

    @property
    def _is_mute(self) -> bool:
        return self.interpreter.is_mute

    @property
    def _line_wakes_s(self) -> float:
        # A limit switch wakes only a waiting controller, so that fast-forward never runs ahead.
        return min(self._resumes_s, self._switch_hit_s)

    @property
    def _switch_hit_s(self) -> float:
        is_armed = self.machine.settings[21] and not self.interpreter.is_homing
        return (self.machine.switch_hit_s if is_armed else None) or math.inf

    def _carry_out(self, line: str) -> Iterator[float]:
        was_high = self.interpreter.trigger_is_high
        try:
            answer = yield from self.interpreter.carry_out(line)
        except HomingFailedError as alarm:
            self.say(f"{alarm}\r\nok")
            self._start(is_locked=True)
            return
        if self.interpreter.trigger_is_high != was_high:
            self._reports_until_overrides = 0
        if line.upper() == "$H" and answer == "ok":
            self._report_if_asked("Home")
        self.say(answer)

    def _start(self, *, is_locked: bool) -> None:
        self.interpreter = GrblInterpreter(self.machine, self.dialect, self._clock, self)
        self.interpreter.is_locked = is_locked
        self._received, self._line, self._report_asked_by = "", None, ""
        self._reports_until_offsets = 1 if self.dialect.is_hal else 0
        self._reports_until_overrides = 0
        self.say(f"\r\n{self.dialect.banner}")
        if is_locked:
            self.say("[MSG:'$H'|'$X' to unlock]")

    def _reset(self) -> None:
        if self._clock.now_s() < self.interpreter.forgets_resets_until_s:
            return
        was_moving = self.machine.is_moving
        self.machine.abort()
        if was_moving:
            self.say("ALARM:6" if self.interpreter.is_homing else "ALARM:3")
        if self._line is not None:
            self.say("ok")
        self._start(is_locked=was_moving or self.interpreter.is_locked)

    def _report_if_asked(self, state: str) -> None:
        if not self._report_asked_by:
            return
        machine, mask = self.machine, int(self.machine.settings[10])
        position = ",".join(f"{at + 0.0:.3f}" for at in machine.position_mm)
        fields = [state, f"{'MPos' if mask & 1 else 'WPos'}:{position}"]
        if mask & 2:
            blocks = self.dialect.planner_blocks - machine.planned_blocks
            fields.append(f"Bf:{blocks},{self.dialect.receive_bytes - len(self._received)}")
        fields.append(f"FS:{self.mechanics.speed_mm_s(self._clock.now_s()) * 60:.0f},0")
        if self.z_switch_is_triggered:
            fields.append("Pn:Z")
        is_full = self._report_asked_by != "?"
        fields += [_OFFSETS, _HAL_FULL_REPORT] if is_full else self._occasional_fields(state)
        self._report_asked_by = ""
        self.say(f"<{'|'.join(fields)}>")

    def _occasional_fields(self, state: str) -> list[str]:
        """Offsets and overrides come now and then, less often in motion, and never together."""
        is_busy = state not in ("Idle", "Alarm")
        self._reports_until_offsets -= 1
        self._reports_until_overrides -= 1
        if self._reports_until_offsets < 0:
            self._reports_until_offsets = 29 if is_busy else 9
            return [_OFFSETS]
        if self._reports_until_overrides < 0:
            self._reports_until_overrides = 19 if is_busy else 9
            return [_OVERRIDES, "A:", "TLR:0"] if self.dialect.is_hal else [_OVERRIDES]
        return []

    @property
    def _state(self) -> str:
        if self.interpreter.is_locked:
            return "Alarm"
        if self.machine.held_moves is not None:
            return "Hold:1" if self.machine.is_moving else "Hold:0"
        return "Run" if self.machine.is_moving else "Idle"

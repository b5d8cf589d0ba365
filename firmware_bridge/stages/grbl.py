"""Drives a stage through GRBL, grblHAL or FluidNC."""

from itertools import takewhile

from exine.core.errors import DeviceError
from exine.core.motion import Xyz
from exine.firmware_bridge.interfaces import Arrival
from exine.firmware_bridge.stages import grbl_protocol as protocol
from exine.firmware_bridge.stages.checks import (
    Z_SWITCH_IS_TRIGGERED,
    check_arrival,
    check_homing,
    check_target,
)
from exine.firmware_bridge.stages.gcode_stage import REPLY_S, GcodeStage, NotThisControllerError
from exine.firmware_bridge.stages.grbl_dialects import read_setup

_STATUS_POLL_S = 0.2
_BOOTLOADER_POLLS = 12
# GRBL forgets a reset that comes within 0.5 s of an alarm, and an ESP32 takes seconds to boot.
_RESET_TRIES, _RESET_TRY_S = 12, 0.8
_BRAKING_POLLS = 150
_PLANNING_S = 0.001
_PRINTED_MM = 0.001


class GrblStage(GcodeStage):
    """The `Stage` for the GRBL family. Owns the port; other threads may only `halt` it."""

    _is_deaf_to_holds = False
    """While homing and after a limit's alarm, only a reset has any effect."""
    _modes_are_set = False
    _work_offset_mm = Xyz(0, 0, 0)

    def homing_obstacle(self) -> str | None:
        if self._setup.homing_obstacle:
            return self._setup.homing_obstacle
        if "Z" in self._status().active_pins:
            return Z_SWITCH_IS_TRIGGERED
        if line := next(filter(protocol.is_moving_startup_line, self._startup_lines()), None):
            return f"it would then run {line}, which may move z. Clear that line with {line[:4]}"
        return None

    def home(self) -> None:
        check_homing(self._name, self.homing_obstacle())
        self._is_deaf_to_holds = True
        self._command("$H", self._setup.homing_s)
        # Homing runs the stored startup lines, which may choose inches.
        self._is_deaf_to_holds = self._modes_are_set = False
        self._target_mm = self._idle_position_mm()

    def start_move(self, target_mm: Xyz, speed_mm_s: float | None = None) -> float:
        check_target(self._name, target_mm, speed_mm_s)
        if not self._modes_are_set:
            self._command("G21G90G94")
            self._modes_are_set = True
        words, sent_s = self._axis_words(target_mm).replace(" ", ""), self._clock.now_s()
        if not words:
            return sent_s
        # G53 ignores any work offset that another program has left in the controller.
        line = f"G53G1{words}F{speed_mm_s * 60:.3f}" if speed_mm_s else f"G53G0{words}"
        self._queue(line, target_mm, speed_mm_s)
        # Not the time of the ok, which a USB adapter may hold back for 16 ms.
        return sent_s + self._link.transmit_s(len(line) + 1) + _PLANNING_S

    def wait(self) -> Arrival:
        self._command(self._setup.wait_line, self._motion_deadline_s)
        arrived_s, self._queued_s = self._clock.now_s(), 0.0
        # An aborted wait says ok too, so only the state and the position prove the move.
        position_mm = self._idle_position_mm()
        within_mm = (0.5 / steps + _PRINTED_MM for steps in self.traits.steps_per_mm)
        check_arrival(self._name, position_mm, self._target_mm, within_mm)
        return Arrival(position_mm, arrived_s)

    def halt(self) -> None:
        self._link.write(protocol.RESET if self._is_deaf_to_holds else protocol.HOLD)

    def stop(self) -> None:
        # A reset in motion loses the position; a reset after a finished hold keeps it.
        if not self._is_deaf_to_holds:
            self._brake()
        self._reset()

    def _connect(self) -> None:
        # Opening the port reboots an Arduino. After a limit's alarm GRBL is mute until a reset.
        if any(self._poll(_STATUS_POLL_S) for _ in range(_BOOTLOADER_POLLS)):
            self._brake()
        self._reset()
        try:
            self._setup = read_setup(self._command)
        except KeyError as error:
            raise DeviceError(f"{self._name} does not report ${error.args[0]}.") from None
        if self._setup.reports_inches:
            raise DeviceError(f"{self._name} reports inches, which is too coarse. Set $13=0.")
        self.driver, self.firmware = self._setup.driver, self._setup.firmware
        self.traits = self._setup.traits

    def _startup_lines(self) -> list[str]:
        if self.driver == "fluidnc":  # Its macros are in a file.
            return []
        # Not as a command: GRBL lists a line that was never stored as an error, and goes on.
        self._send(b"$N\n")
        replies = self._link.lines(REPLY_S, self._guard.check)
        lines = list(takewhile(lambda line: line != "ok", replies))
        for line in lines:
            self._raise_on_fault(line)
        return lines

    def _brake(self) -> None:
        self._link.write(protocol.HOLD)
        for _ in range(_BRAKING_POLLS):
            asked_s = self._clock.now_s()
            status = self._poll(REPLY_S)
            if status is None or not status.state.startswith(("Run", "Jog", "Hold:1", "Door:2")):
                return
            self._clock.sleep_until(asked_s + _STATUS_POLL_S)

    def _reset(self) -> None:
        for _ in self._link.waiting_lines():
            pass
        for _ in range(_RESET_TRIES):
            self._link.write(protocol.RESET)
            if any(map(protocol.is_banner, self._link.lines(_RESET_TRY_S))):
                break
        else:
            raise NotThisControllerError(
                f"{self._name} does not greet as GRBL does. Check its power and the baud rate, "
                "and on FluidNC that $Start/Message begins with Grbl."
            )
        self._queued_s, self._modes_are_set, self._is_deaf_to_holds = 0.0, False, False
        # Passes over the alarm with which grblHAL and FluidNC ask to be homed.
        self._send_empty_line()
        self._target_mm = self._position_mm(self._poll(REPLY_S))

    def _send_empty_line(self) -> None:
        """grblHAL answers every line with the last error until it gets one of these."""
        self._link.write(b"\n")
        any(line == "ok" for line in self._link.lines(REPLY_S))

    def _poll(self, within_s: float) -> protocol.GrblStatus | None:
        """Raises nothing for faults, as it is used to recover from them."""
        self._link.write(protocol.STATUS_QUERY)
        for line in self._link.lines(within_s):
            if (status := protocol.parse_status(line)) or "Reset to continue" in line:
                return status
        return None

    def _status(self) -> protocol.GrblStatus:
        self._send(protocol.STATUS_QUERY)
        for line in self._link.lines(REPLY_S, self._guard.check):
            self._raise_on_fault(line)
            if status := protocol.parse_status(line):
                return status
        raise self._silent()

    def _idle_position_mm(self) -> Xyz:
        status = self._status()
        if status.state != "Idle":
            raise DeviceError(
                f"{self._name} is in the state {status.state}, and should be idle. "
                "Check its limit switches and its hold and door inputs."
            )
        return self._position_mm(status)

    def _position_mm(self, status: protocol.GrblStatus | None) -> Xyz:
        if status is None:
            raise self._silent()
        self._work_offset_mm = status.vectors_mm.get("WCO", self._work_offset_mm)
        if "MPos" in status.vectors_mm:
            return status.vectors_mm["MPos"]
        return Xyz(*map(sum, zip(status.vectors_mm["WPos"], self._work_offset_mm, strict=True)))

    def _is_progressing(self, replies: list[str], extensions: int) -> bool:
        """A feed override or a simulator makes moves slower than the settings say."""
        reports = [status for line in replies if (status := protocol.parse_status(line))]
        places = [each.vectors_mm.get("MPos") or each.vectors_mm["WPos"] for each in reports]
        is_moving = all(each.state == "Run" for each in reports) and len(set(places)) == extensions
        if self._queued_s and is_moving:
            self._link.write(protocol.STATUS_QUERY)
            return True
        return False

    def _raise_on_fault(self, line: str) -> None:
        if line.startswith("ALARM:"):
            self._is_deaf_to_holds = True
            raise DeviceError(f"{self._name} stopped ({protocol.explain(line)}).")
        if protocol.is_banner(line):
            raise self._restarted()

    def _raise_on_refusal(self, command: str, reply: str) -> None:
        if reply.startswith("error:"):
            self._send_empty_line()
            raise DeviceError(f"{self._name} refused {command} ({protocol.explain(reply)}).")

    def _silent(self) -> DeviceError:
        return DeviceError(f"{self._name} does not report its position. Check its power and cable.")

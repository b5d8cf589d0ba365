"""What the G-code controllers share: a line goes out, and `ok` or a fault comes back."""

from abc import abstractmethod

from exine.core.clock import Clock
from exine.core.errors import DeviceError
from exine.core.motion import Xyz
from exine.firmware_bridge.interfaces import Stage, WaitGuard
from exine.firmware_bridge.stages.serial_link import SerialLink

REPLY_S = 3.0


class NotThisControllerError(DeviceError):
    """Nothing on the port answers as this firmware would."""


class GcodeStage(Stage):
    """Base of the serial drivers. Owns the port, and never writes the controller's settings."""

    driver: str
    """The `stage.driver` that names this controller's firmware."""
    firmware: str
    """Its name and version, in its own words."""

    def __init__(self, port: str, baud: int, clock: Clock, guard: WaitGuard) -> None:
        self._clock, self._guard = clock, guard
        self._link = SerialLink(port, baud)
        self._name = f"The stage on {port}"
        self._queued_s = 0.0
        self._target_mm = Xyz(0, 0, 0)
        try:
            self._connect()
        except BaseException:
            self.close()
            raise

    def pulse_trigger(self) -> None:
        """Raises the flood-coolant pin once the queued moves have ended, and lowers it again."""
        self._command("M8", self._motion_deadline_s)
        self._command("M9")

    def close(self) -> None:
        self._link.close()

    @abstractmethod
    def _connect(self) -> None: ...

    @abstractmethod
    def _raise_on_fault(self, line: str) -> None:
        """For the lines that may come at any time."""

    @abstractmethod
    def _raise_on_refusal(self, command: str, reply: str) -> None: ...

    def _is_progressing(self, replies: list[str], extensions: int) -> bool:
        """Whether a command that is overdue, and has had these replies, deserves more time."""
        return False

    @property
    def _motion_deadline_s(self) -> float:
        return REPLY_S + 1.5 * self._queued_s

    def _axis_words(self, target_mm: Xyz) -> str:
        axes = zip("XYZ", target_mm, self._target_mm, strict=True)
        return "".join(f" {axis}{wanted:.4f}" for axis, wanted, last in axes if wanted != last)

    def _queue(self, line: str, target_mm: Xyz, speed_mm_s: float | None) -> None:
        self._command(line, self._motion_deadline_s)
        move = self.traits.dynamics.move(self._target_mm, target_mm, speed_mm_s)
        self._queued_s += move.duration_s
        self._target_mm = target_mm

    def _send(self, data: bytes) -> None:
        self._guard.check()
        # A controller that has restarted may obey from a false zero, so look before sending.
        for line in self._link.waiting_lines():
            self._raise_on_fault(line)
        self._link.write(data)

    def _command(self, line: str, within_s: float = REPLY_S) -> list[str]:
        """Sends a line, and returns what came before its ok."""
        # LF alone, because CRLF earns two oks from GRBL.
        self._send(line.encode("ascii") + b"\n")
        replies: list[str] = []
        extensions = 0
        while True:
            for reply in self._link.lines(within_s, self._guard.check):
                self._raise_on_fault(reply)
                self._raise_on_refusal(line, reply)
                if reply.partition(" ")[0] == "ok":
                    return replies
                replies.append(reply)
            if not self._is_progressing(replies, extensions):
                raise DeviceError(
                    f"{self._name} did not finish {line} in time. Check its power and cable."
                )
            within_s, extensions = REPLY_S, extensions + 1

    def _restarted(self) -> DeviceError:
        return DeviceError(
            f"{self._name} restarted, so its position is unknown. Check its power supply."
        )

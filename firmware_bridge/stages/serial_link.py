"""Lines of text over a serial port, with a deadline on every wait."""

import logging
import termios
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import serial

from exine.core.errors import DeviceError

DIALOGUE = logging.getLogger(__name__)
"""Hears all that is sent (>) and each line received (<), at the level DEBUG."""

_POLL_S = 0.05
_LONGEST_LINE = 4096
_BITS_PER_BYTE = 10


class SerialLink:
    def __init__(self, port: str, baud: int) -> None:
        self.port = port
        self._writing = threading.Lock()
        self._received = b""
        try:
            self._serial = serial.Serial(
                port, baud, timeout=_POLL_S, write_timeout=2, exclusive=True
            )
        except (OSError, ValueError, OverflowError, termios.error) as error:
            raise DeviceError(
                f"The stage's port {port} cannot be opened: {error}\nCheck the cable, that you are "
                "in the dialout group, and that no other program is using it."
            ) from None

    def transmit_s(self, byte_count: int) -> float:
        return byte_count * _BITS_PER_BYTE / self._serial.baudrate

    def write(self, data: bytes) -> None:
        with self._writing, self._noticing_unplug():
            DIALOGUE.debug("> %r", data)
            self._serial.write(data)

    def waiting_lines(self) -> Iterator[str]:
        """Yields the lines that have already come."""
        self._read(at_least=0)
        yield from self._whole_lines()

    def lines(self, within_s: float, check: Callable[[], None] = lambda: None) -> Iterator[str]:
        """Yields each line that is not empty, until the time is up or `check` raises."""
        deadline_s, is_late = time.monotonic() + within_s, False
        yield from self._whole_lines()
        while not is_late:
            # Read once more after the deadline: this process may be the one that was held up.
            is_late = time.monotonic() > deadline_s
            self._read(at_least=0 if is_late else 1)
            check()
            yield from self._whole_lines()

    def close(self) -> None:
        if self._received:  # At a wrong baud rate no line ever ends.
            DIALOGUE.debug("< %r", self._received)
        self._serial.close()

    def _read(self, at_least: int) -> None:
        with self._noticing_unplug():
            arrived = self._serial.read(max(at_least, self._serial.in_waiting))
        self._received = self._received[-_LONGEST_LINE:] + arrived

    def _whole_lines(self) -> Iterator[str]:
        while b"\n" in self._received:
            line, _, self._received = self._received.partition(b"\n")
            DIALOGUE.debug("< %r", line)
            if text := line.decode("ascii", errors="replace").strip():
                yield text

    @contextmanager
    def _noticing_unplug(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DeviceError(
                f"The stage on {self.port} was disconnected ({error}). Check its cable."
            ) from None

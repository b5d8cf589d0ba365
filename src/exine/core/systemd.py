"""A service's side of systemd: the sd_notify protocol, and a clean stop on SIGTERM."""

import math
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

_FEEDS_PER_TIMEOUT = 4
_SEND_TIMEOUT_S = 1


class Notifier:
    """Tells systemd a service's state, and does nothing outside systemd. Any thread may call it.

    No thread of its own feeds the watchdog, so a service that hangs is restarted.
    """

    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        address = environment.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        is_ours = environment.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        timeout_s = int(environment.get("WATCHDOG_USEC", 0)) / 1e6 if is_ours else 0
        self._feed_every_s = timeout_s / _FEEDS_PER_TIMEOUT or math.inf
        self._fed_s = -math.inf

    def ready(self) -> None:
        self._send("READY=1")

    def status(self, text: str) -> None:
        """Sets the line that `systemctl status` shows."""
        self._send(f"STATUS={' '.join(text.split())}")

    def advanced(self) -> None:
        """Feeds systemd's watchdog. Call it whenever a piece of work is done, however often."""
        now_s = time.monotonic()
        if now_s - self._feed_every_s > self._fed_s:
            self._fed_s = now_s
            self._send("WATCHDOG=1")

    def idle(self, stop: threading.Event, duration_s: float) -> None:
        """Waits for `duration_s` or until `stop` is set, and feeds the watchdog meanwhile."""
        end_s = time.monotonic() + duration_s
        while (left_s := end_s - time.monotonic()) > 0:
            self.advanced()
            if stop.wait(min(left_s, self._feed_every_s)):
                return

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def _send(self, message: str) -> None:
        if self._address:
            # A manager that does not listen is no reason to stop the work.
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
                link.settimeout(_SEND_TIMEOUT_S)
                link.sendto(message.encode(errors="replace"), self._address)


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """An event that SIGTERM and SIGINT set. For the main thread only."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        # The handler may have interrupted a wait that holds the event's own lock.
        threading.Thread(target=stop.set).start()

    before = {number: signal.signal(number, handle) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

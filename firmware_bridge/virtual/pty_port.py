"""Puts a virtual controller behind a pseudo-terminal, where pyserial opens it like any port."""

import os
import select
import tempfile
import threading
import tty
from pathlib import Path

from exine.core.clock import Clock, FastForwardClock
from exine.firmware_bridge.virtual.controller import VirtualController

_IDLE_POLL_S = 0.02


class PtyPort:
    """Owns the pty and the controller's thread. Its methods cause faults, from any thread."""

    def __init__(self, firmware: VirtualController, clock: Clock) -> None:
        self._firmware, self._clock = firmware, clock
        self._folder = tempfile.TemporaryDirectory(prefix="exine-")
        self.path = f"{self._folder.name}/usb-virtual-stage"
        """A link to the terminal, like those in /dev/serial/by-id."""
        self.lock = threading.Lock()
        """Hold it to touch the firmware from another thread."""
        self._unplugged = threading.Event()
        self._connect(*os.openpty())

    def unplug(self) -> None:
        if not self._unplugged.is_set():
            self._unplugged.set()
            self._thread.join()
            Path(self.path).unlink()
            for end in self._ends:
                os.close(end)

    def plug_in(self) -> None:
        """The controller comes back freshly started, as another terminal behind the same link."""
        self.unplug()
        self._firmware.power_cycle()
        # Of two new terminals, at least one has another name than the last had.
        fresh, spare = sorted(
            (os.openpty(), os.openpty()), key=lambda ends: os.ttyname(ends[1]) == self._terminal
        )
        for end in spare:
            os.close(end)
        self._connect(*fresh)

    def power_cycle(self) -> None:
        with self.lock:
            self._firmware.power_cycle()

    def hit_limit(self) -> None:
        with self.lock:
            self._firmware.hit_limit()

    def fail_homing(self, fails: bool = True) -> None:
        self._firmware.finds_switches = not fails

    def close(self) -> None:
        self.unplug()
        self._folder.cleanup()

    def _connect(self, near_end: int, far_end: int) -> None:
        tty.setraw(far_end)
        self._ends, self._terminal = (near_end, far_end), os.ttyname(far_end)
        Path(self.path).symlink_to(self._terminal)
        # Opening a port discards what was waiting on it.
        self._firmware.discard_output()
        self._unplugged.clear()
        self._thread = threading.Thread(
            target=self._serve, args=[near_end], name="virtual controller", daemon=True
        )
        self._thread.start()

    def _serve(self, near_end: int) -> None:
        skips_time = isinstance(self._clock, FastForwardClock)
        while not self._unplugged.is_set():
            with self.lock:
                printed, wakes_at_s = self._firmware.run(), self._firmware.wakes_at_s
            os.write(near_end, printed)
            wait_s = _IDLE_POLL_S
            if wakes_at_s is not None:
                wait_s = 0 if skips_time else min(wait_s, max(0, wakes_at_s - self._clock.now_s()))
            if select.select([near_end], [], [], wait_s)[0]:
                data = os.read(near_end, 4096)
                with self.lock:
                    self._firmware.receive(data)
            elif skips_time and wakes_at_s is not None:
                self._clock.sleep_until(wakes_at_s)

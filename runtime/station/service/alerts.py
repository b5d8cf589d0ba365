"""Tells people through apprise: each fault once, its end once, and several in one message."""

import hashlib
import math
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from exine.core.files import replace_durably
from exine.runtime.station.control.status import SetAside, StationStatus
from exine.runtime.station.service.persistent_state import AlertQueue, PersistentState
from exine.runtime.station.service.settings import ServiceSettings

ADDRESSES_NAME = "alerts.txt"
_MOST_UNSENT = 40
_LONGEST_RETRY_S = 900
_LEAST_RETRY_S = 0.2
_BETWEEN_ALERTS = "\n\n"


def read_addresses(data_dir: Path) -> list[str]:
    """Apprise URLs, one a line."""
    with suppress(FileNotFoundError):
        text = (data_dir / ADDRESSES_NAME).read_text(encoding="utf-8-sig", errors="replace")
        lines = dict.fromkeys(map(str.strip, text.splitlines()))
        return [line for line in lines if line and not line.startswith("#")]
    return []


def write_addresses(data_dir: Path, addresses: list[str]) -> None:
    replace_durably(data_dir / ADDRESSES_NAME, "".join(f"{each}\n" for each in addresses))


def shown(address: str) -> str | None:
    """An address without its secrets. None if apprise does not know it."""
    from apprise import Apprise  # Slow to import, and a station may have no alerts.

    service = Apprise.instantiate(address)
    return f"{service.service_name} ({address.partition(':')[0]}://...)" if service else None


def deliver(address: str, lines: list[str]) -> int:
    """Sends alerts in as few messages as the service takes. Returns how many of them arrived."""
    from apprise import Apprise, NotifyFormat, OverflowMode

    if not (service := Apprise.instantiate(address)):
        return 0
    # For one alert that is too long by itself. Apprise would send it whole, to be refused.
    if service.overflow_mode == OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.SPLIT
    sender, title, sent = Apprise(service), f"exine on {socket.gethostname()}", 0
    room = service.body_maxlen - len(title + _BETWEEN_ALERTS)
    while sent < len(lines):
        # Apprise cuts off the lines beyond a service's count of them.
        count = 1 if service.body_max_line_count else len(lines) - sent
        while len(body := _BETWEEN_ALERTS.join(lines[sent : sent + count])) > room and count > 1:
            count -= 1
        if not sender.notify(body, title, body_format=NotifyFormat.TEXT):
            break
        sent += count
    return sent


class Alerts:
    """Queues alerts in the persistent state, so a dead link or a restart only delays them."""

    def __init__(self, settings: ServiceSettings, persistent: PersistentState) -> None:
        self._settings, self._persistent = settings, persistent
        self._addresses: dict[str, str] = {}
        self._began_s = time.monotonic()
        self._last_seen_s: dict[str, float] = {}
        self._next_try: dict[str, tuple[float, int]] = {}
        self._sending = threading.Lock()

    def update(self, status: StationStatus, news: Mapping[str, str]) -> None:
        """Queues new faults, their ends, and `news`, which has no end. For the main thread."""
        standing = {f"slide {x.slide}": _of_slide(x) for x in status.set_aside}
        standing |= {x.kind: (x.what, x.remedy) for x in status.faults if x.kind != "alerts"}
        with suppress(OSError):
            addresses = read_addresses(self._settings.data_dir)
            self._addresses = {hashlib.sha256(x.encode()).hexdigest()[:16]: x for x in addresses}
        now_s = time.monotonic()
        present = {key: " ".join(words) for key, words in standing.items()} | dict(news)
        since_s = now_s - self._settings.calm_s
        seen = {key: at_s for key, at_s in self._last_seen_s.items() if at_s > since_s}
        self._last_seen_s = seen | dict.fromkeys(present, now_s)
        with self._persistent.locked() as saved:
            saved.alert_queues = {
                key: saved.alert_queues.get(key, AlertQueue()) for key in self._addresses
            }
            for queue in saved.alert_queues.values():
                for key in queue.told.keys() - self._last_seen_s.keys():
                    if self._began_s <= since_s and (ending := queue.told.pop(key)):
                        queue.unsent.append(ending)
                for key, text in present.items():
                    if key not in queue.told:
                        queue.told[key] = f"Over: {standing[key][0]}" if key in standing else None
                        queue.unsent.append(text)

    def send(self, *, is_last_chance: bool = False) -> None:
        """Delivers the queues. It may wait for the network, so it has a thread of its own."""
        with self._sending:
            for key, address in self._addresses.items():
                due_s, failures = self._next_try.get(key, (-math.inf, 0))
                with self._persistent.locked() as saved:
                    queue = saved.alert_queues.get(key, AlertQueue())
                    # Only here: a cut during a delivery would pass new alerts off as sent.
                    del queue.unsent[:-_MOST_UNSENT]
                    lines = list(queue.unsent)
                if not lines or (time.monotonic() < due_s and not is_last_chance):
                    continue
                pause_s = self._settings.alerts_apart_s
                sent = deliver(address, lines)
                with self._persistent.locked():
                    del queue.unsent[:sent]
                if sent == len(lines):
                    failures = 0
                else:
                    doubled_s = max(pause_s, _LEAST_RETRY_S) * 2 ** min(failures, 20)
                    pause_s, failures = min(doubled_s, _LONGEST_RETRY_S), failures + 1
                self._next_try[key] = time.monotonic() + pause_s, failures
            if any(self._next_try.get(key, (0, 0))[1] for key in self._addresses):
                what = "An alert could not be delivered. It is kept and tried again."
                self._persistent.raise_fault("alerts", what, "Try `exine alerts test`.")
            else:
                self._persistent.clear_faults("alerts")


def _of_slide(aside: SetAside) -> tuple[str, str]:
    what = f"Slide {aside.slide} in slot {aside.slot} is set aside."
    return what, f"{aside.why} Then use `exine control retry`; --again scans it anew."

"""The state that the service's threads share, and the answer to each command."""

import logging
import threading
import time
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from exine.core.motion import Xyz
from exine.runtime.station.control.commands import FRESH_FOR_S, Command, RefusedError
from exine.runtime.station.instrument import Instrument
from exine.runtime.station.service.holder import Holder
from exine.runtime.station.service.jog import target_mm
from exine.runtime.station.service.persistent_state import Hold, PersistentState
from exine.runtime.station.service.settings import ServiceSettings
from exine.runtime.station.service.watchdog import LiveView, Watchdog
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide

log = logging.getLogger(__name__)


class OpenStation(NamedTuple):
    """The calibrated instrument and the store, while both are open."""

    instrument: Instrument
    store: Store


@dataclass(frozen=True)
class ScanTask:
    slide: Slide
    done: int | None = None
    total: int | None = None
    field_s: float | None = None


class _RequestedMove(NamedTuple):
    target_mm: Xyz
    asked_s: float


@dataclass(frozen=True)
class ServiceSnapshot:
    """What the service is doing at one moment."""

    station: OpenStation | None = None
    task: ScanTask | None = None
    position_mm: Xyz | None = None
    retry_at_s: float | None = None
    is_ending: bool = False
    lacks_room: bool = False
    is_simulated: bool = False
    is_jogging: bool = False
    is_coming_to_rest: bool = False
    last_task: ScanTask | None = None
    """How far the last scan had come when it ended."""


class ServiceState:
    """What the supervisor, the hardware thread and the analysis thread share.

    It owns the holder's queue, the persistent state and the events that interrupt work. Any thread
    may read `now`. Only the methods change it, and they take the lock themselves.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self.settings, self.persistent = settings, PersistentState(settings.data_dir)
        self.holder = Holder(self.persistent, settings.start_delay_s)
        self.watchdog, self.live_view = Watchdog(settings.hang_s), LiveView()
        self.halt = threading.Event()
        """Interrupts every wait for a device."""
        self.wind_down = threading.Event()
        """Ends a scan between two stacks."""
        self._wake = threading.Event()
        self._now = ServiceSnapshot()
        self._move: _RequestedMove | None = None
        self._lock = threading.RLock()

    @property
    def now(self) -> ServiceSnapshot:
        return self._now

    @property
    def hold(self) -> Hold | None:
        with self.persistent.locked() as saved:
            return saved.hold

    def execute(self, command: Command) -> str:
        with self._lock:
            if command.action == "retry":
                self.holder.retry(command.slide, again=command.again)
                answer = f"Slide {command.slide} is in the queue again."
            elif command.action == "start":
                answer = self._start()
            elif command.action in ("pause", "stop"):
                answer = self._hold("paused" if command.action == "pause" else "stopped")
            else:
                return self._take_move(command)
            log.info(answer)
            self._wake.set()
            return answer

    def end(self) -> None:
        with self._lock:
            self._update(is_ending=True)
            self._interrupt(at_once=True)

    def set_lack_of_room(self, lacks_room: bool) -> None:
        with self._lock:
            self._update(lacks_room=lacks_room)
            if lacks_room and self._now.task:
                self._interrupt(at_once=False)

    def set_simulated(self, is_simulated: bool) -> None:
        self._update(is_simulated=is_simulated)

    def set_station(self, station: OpenStation | None) -> None:
        self._update(station=station)

    def set_retry(self, at_s: float | None) -> None:
        self._update(retry_at_s=at_s)

    def set_task(self, task: ScanTask | None) -> None:
        """Reports the progress of the scan that `next_work` gave out, or with None its end."""
        with self._lock:
            if task is None:
                ended = self._now.task
                last = ended if ended and ended.total else self._now.last_task
                self._update(last_task=last, is_coming_to_rest=False)
            self._update(task=task)

    def sleep(self, longest_s: float) -> None:
        """Waits on the hardware thread. A command or the service's end cuts the wait short."""
        self._wake.wait(longest_s)
        self._wake.clear()

    def clear_interrupts(self) -> None:
        """Forgets the interruptions of work that is over."""
        with self._lock:
            if not self._now.is_ending:
                for event in (self.halt, self.wind_down, self._wake):
                    event.clear()

    def next_work(self) -> Xyz | ScanTask | None:
        """For the hardware thread. Any later command finds this work, and interrupts it."""
        with self._lock:
            if self._now.is_ending:
                return None
            self.clear_interrupts()
            if move_mm := self.next_move():
                self._update(is_jogging=True)
                return move_mm
            if not (self._is_scan_due and self.holder.is_settled):
                return None
            self._update(task=ScanTask(self.holder.waiting[0]), position_mm=None)
            return self._now.task

    def next_move(self) -> Xyz | None:
        with self._lock:
            if self._move and time.monotonic() > self._move.asked_s + FRESH_FOR_S:
                log.warning("A move could not begin in time, and is dropped.")
                self._move = None
            return self._move.target_mm if self._move else None

    def end_move(self, at_mm: Xyz | None) -> None:
        with self._lock:
            self._move = None
            self._update(position_mm=at_mm)
            if at_mm is None:
                self._update(is_jogging=False, is_coming_to_rest=False)

    @property
    def _is_scan_due(self) -> bool:
        return bool(self.holder.waiting) and not (self.hold or self._now.lacks_room)

    def _update(self, **changes: Any) -> None:
        with self._lock:
            self._now = replace(self._now, **changes)

    def _start(self) -> str:
        with self.persistent.locked() as saved:
            saved.hold = None
        self.holder.settle_now()
        self._update(retry_at_s=None, is_coming_to_rest=False)
        if not self._now.task:
            self._interrupt(at_once=False)
        if self._now.lacks_room:
            return "Started, but the scan waits for room on the disk."
        return "Started."

    def _hold(self, phase: Literal["paused", "stopped"]) -> str:
        self._interrupt(at_once=phase == "stopped")
        with self.persistent.locked() as saved:
            saved.hold = Hold(phase=phase, why=f"A person has {phase} the station.")
        self._update(is_coming_to_rest=bool(self._now.task) or self._now.is_jogging)
        return "Coming to rest." if self._now.is_coming_to_rest else f"{phase.capitalize()}."

    def _interrupt(self, *, at_once: bool) -> None:
        self._move = None
        if at_once:
            self.halt.set()
        self.wind_down.set()
        self._wake.set()

    def _take_move(self, command: Command) -> str:
        if not (station := self._now.station):
            raise RefusedError("The microscope is not ready. See the station's faults.")
        if self._now.task or self._is_scan_due:
            raise RefusedError("The station is scanning. Pause it first.")
        if self._move:
            raise RefusedError("The stage is still moving.")
        target = target_mm(command, self._now.position_mm, *station)
        self._move = _RequestedMove(target, time.monotonic())
        self._wake.set()
        return f"Moving to x = {target.x:.3f}, y = {target.y:.3f}, z = {target.z:.4f} mm."

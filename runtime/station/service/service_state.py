"""What the supervising thread and the working thread share, and the answer to each command."""

import logging
import threading
import time
from dataclasses import dataclass
from typing import Literal, NamedTuple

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
    """Open, calibrated and ready."""

    instrument: Instrument
    store: Store


@dataclass
class ScanTask:
    slide: Slide
    done: int | None = None
    total: int | None = None
    field_s: float | None = None


class _RequestedMove(NamedTuple):
    target_mm: Xyz
    asked_s: float


class ServiceState:
    def __init__(self, settings: ServiceSettings) -> None:
        self.settings, self.memory = settings, PersistentState(settings.data_dir)
        self.holder = Holder(self.memory, settings.start_delay_s)
        self.pulse, self.view = Watchdog(settings.hang_s), LiveView()
        self.halt = threading.Event()
        """Interrupts every wait for a device."""
        self.wind_down = threading.Event()
        """Ends a scan between two stacks."""
        self.wake = threading.Event()
        self.is_ending = self.lacks_room = self.is_simulated = False
        self.bench: OpenStation | None = None
        self.task: ScanTask | None = None
        self.retry_at_s: float | None = None
        self.position_mm: Xyz | None = None
        self._move: _RequestedMove | None = None
        self._lock = threading.RLock()

    @property
    def hold(self) -> Hold | None:
        with self.memory.notes() as notes:
            return notes.hold

    def obey(self, command: Command) -> str:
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
            self.wake.set()
            return answer

    def end(self) -> None:
        with self._lock:
            self.is_ending = True
            self._interrupt(at_once=True)

    def set_lack_of_room(self, lacks_room: bool) -> None:
        with self._lock:
            self.lacks_room = lacks_room
            if lacks_room and self.task:
                self._interrupt(at_once=False)

    def rearm(self) -> None:
        """Forgets the interruptions of work that is over."""
        with self._lock:
            if not self.is_ending:
                for event in (self.halt, self.wind_down, self.wake):
                    event.clear()

    def next_work(self) -> Xyz | ScanTask | None:
        """For the working thread. Any later command finds this work, and interrupts it."""
        with self._lock:
            if self.is_ending:
                return None
            self.rearm()
            if move_mm := self.next_move():
                return move_mm
            if self.hold or self.lacks_room or not (self.holder.waiting and self.holder.is_settled):
                return None
            self.task, self.position_mm = ScanTask(self.holder.waiting[0]), None
            return self.task

    def next_move(self) -> Xyz | None:
        with self._lock:
            if self._move and time.monotonic() > self._move.asked_s + FRESH_FOR_S:
                log.warning("A move could not begin in time, and is dropped.")
                self._move = None
            return self._move.target_mm if self._move else None

    def end_move(self, at_mm: Xyz | None) -> None:
        with self._lock:
            self._move, self.position_mm = None, at_mm

    def _start(self) -> str:
        with self.memory.notes() as notes:
            notes.hold = None
        self.holder.settle_now()
        self.retry_at_s = None
        if not self.task:
            self._interrupt(at_once=False)
        if self.lacks_room:
            return "Started, but the scan waits for room on the disk."
        return "Started."

    def _hold(self, phase: Literal["paused", "stopped"]) -> str:
        self._interrupt(at_once=phase == "stopped")
        with self.memory.notes() as notes:
            notes.hold = Hold(phase=phase, why=f"A person has {phase} the station.")
        return f"{phase.capitalize()}."

    def _interrupt(self, *, at_once: bool) -> None:
        self._move = None
        if at_once:
            self.halt.set()
        self.wind_down.set()
        self.wake.set()

    def _take_move(self, command: Command) -> str:
        if not (bench := self.bench):
            raise RefusedError("The microscope is not ready. See the station's faults.")
        if self.task or (self.holder.waiting and not (self.hold or self.lacks_room)):
            raise RefusedError("The station is scanning. Pause it first.")
        if self._move:
            raise RefusedError("The stage is still moving.")
        target = target_mm(command, self.position_mm, *bench)
        self._move = _RequestedMove(target, time.monotonic())
        self.wake.set()
        return f"Moving to x = {target.x:.3f}, y = {target.y:.3f}, z = {target.z:.4f} mm."

"""The two jobs that move the stage: a slide's scan, and jogs. Each begins by homing."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from exine.core.errors import InputError, StoppedError
from exine.core.motion import Xyz
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.station.scan.scanner import EmptySlotError
from exine.runtime.station.scan.slide_scan import SlideScan
from exine.runtime.station.service.service_state import OpenStation, ScanTask, ServiceState
from exine.runtime.station.service.watchdog import WatchedModel
from exine.runtime.store.drums.slides import slide_by_id
from exine.runtime.store.scans import scans

FAULTS_CLEARED_BY_PROGRESS = "instrument", "model", "store", "hang"
_LONGEST_MOVE_S = 300
_LAMP_STAYS_ON_S = 120
_LOOK_EVERY_S = 0.2
_CHECK_SLOT_EVERY_S = 1.0

log = logging.getLogger(__name__)


def scan_slide(
    state: ServiceState, station: OpenStation, task: ScanTask, model: GrainModel
) -> None:
    slide, holder = task.slide, state.holder
    holder.record_try(slide)
    watched = WatchedModel(model, state.live_view, station.instrument.config.camera.width_px)
    # The scan looks at `cancel` between stacks, and the devices' own guard at `state.halt`.
    instrument = replace(station.instrument, cancel=state.wind_down)
    again = slide.id in holder.to_scan_again
    try:
        scan = SlideScan(instrument, station.store, slide, watched, again=again)
    except InputError as error:
        holder.refuse(slide, str(error))
        return
    log.info(scan.describe())
    with _homed(state, station):
        try:
            scan.run(_Progress(state, station, task))
        except EmptySlotError as error:
            holder.put_aside(slide, str(error))
        except StoppedError:
            if state.halt.is_set():
                raise
        else:
            state.persistent.clear_faults(*FAULTS_CLEARED_BY_PROGRESS)
            log.info(scan.describe())
            if warning := scan.unseen_tape_warning():
                with state.persistent.locked() as saved:
                    saved.holder_warnings.append(warning)


def jog_stage(state: ServiceState, station: OpenStation, target_mm: Xyz | None) -> None:
    """Shows the camera's picture, and takes further moves until none has come for a while."""
    try:
        rig, moved_s = station.instrument.rig(), time.monotonic()
        with _homed(state, station):
            while not state.wind_down.is_set() and time.monotonic() < moved_s + _LAMP_STAYS_ON_S:
                if target_mm:
                    state.watchdog.beat(_LONGEST_MOVE_S)
                    rig.move(target_mm)
                    state.end_move(target_mm)
                    moved_s = time.monotonic()
                state.live_view.show(rig.still())
                state.sleep(_LOOK_EVERY_S)
                target_mm = state.next_move()
    finally:
        state.end_move(None)


@contextmanager
def _homed(state: ServiceState, station: OpenStation) -> Iterator[None]:
    station.instrument.guard.check()
    state.watchdog.beat(_LONGEST_MOVE_S + station.instrument.panel.warm_up_s)
    with station.instrument.in_motion():
        state.watchdog.beat()
        yield


class _Progress:
    """Reports a scan's progress, on the analysis thread, and ends it if its slide has moved."""

    def __init__(self, state: ServiceState, station: OpenStation, task: ScanTask) -> None:
        self._state, self._store, self._task = state, station.store, task
        self._has_advanced = False
        self._first_done, self._began_s, self._checked_s = 0, 0.0, 0.0

    def __call__(self, done: int, total: int) -> None:
        task, now_s, field_s = self._task, time.monotonic(), None
        # After a failed proof the scan goes back, and says so anew.
        if task.done is None or done <= task.done:
            self._first_done, self._began_s = done, now_s
            self._state.holder.to_scan_again.discard(task.slide.id)
        else:
            field_s = (now_s - self._began_s) / (done - self._first_done)
        self._task = ScanTask(task.slide, done, total, field_s)
        self._state.set_task(self._task)
        # An unreadable field proves nothing about the instrument.
        if not self._has_advanced and self._fields_read() > self._first_done:
            self._has_advanced = True
            self._state.holder.record_progress(task.slide)
            self._state.persistent.clear_faults(*FAULTS_CLEARED_BY_PROGRESS)
        if now_s > self._checked_s + _CHECK_SLOT_EVERY_S:
            self._checked_s = now_s
            with self._store.reading() as connection:
                slide = slide_by_id(connection, task.slide.id)
            if slide.slot == task.slide.slot:
                self._task = replace(self._task, slide=slide)  # It may have been renamed.
            else:
                self._state.wind_down.set()

    def _fields_read(self) -> int:
        scan = scans.latest_scan(self._store, self._task.slide.id)
        assert scan
        rows = scans.recorded_fields(self._store, scan.id)
        return sum(not row.unreadable_because for row in rows)

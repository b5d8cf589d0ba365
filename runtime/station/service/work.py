"""The two things that move the stage: a slide's scan, and moves by hand. Each begins by homing."""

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

FAULTS_THAT_A_FIELD_ENDS = "instrument", "model", "store", "hang"
_LONGEST_MOVE_S = 300
_LAMP_STAYS_ON_S = 120
_LOOK_EVERY_S = 0.2
_CHECK_SLOT_EVERY_S = 1.0

log = logging.getLogger(__name__)


def scan_slide(desk: ServiceState, bench: OpenStation, task: ScanTask, model: GrainModel) -> None:
    slide, holder = task.slide, desk.holder
    holder.begin(slide)
    watched = WatchedModel(model, desk.view, bench.instrument.config.camera.width_px)
    # The scan looks at `cancel` between stacks, and the devices' own guard at `desk.halt`.
    instrument = replace(bench.instrument, cancel=desk.wind_down)
    try:
        scan = SlideScan(
            instrument, bench.store, slide, watched, again=slide.id in holder.to_scan_again
        )
    except InputError as error:
        holder.refuse(slide, str(error))
        return
    log.info(scan.describe())
    with _homed(desk, bench):
        try:
            scan.run(_Progress(desk, bench, task))
        except EmptySlotError as error:
            holder.put_aside(slide, str(error))
        except StoppedError:
            if desk.halt.is_set():
                raise
        else:
            desk.memory.clear_faults(*FAULTS_THAT_A_FIELD_ENDS)
            log.info(scan.describe())


def move_by_hand(desk: ServiceState, bench: OpenStation, first_mm: Xyz) -> None:
    """Shows the camera's picture, and takes further moves until none has come for a while."""
    rig, target_mm, moved_s = bench.instrument.rig(), first_mm, time.monotonic()
    is_due = True
    try:
        with _homed(desk, bench):
            while not desk.wind_down.is_set() and time.monotonic() < moved_s + _LAMP_STAYS_ON_S:
                if is_due:
                    desk.pulse.beat(_LONGEST_MOVE_S)
                    rig.move(target_mm)
                    desk.end_move(target_mm)
                    moved_s = time.monotonic()
                desk.view.show(rig.still())
                desk.wake.wait(_LOOK_EVERY_S)
                desk.wake.clear()
                following_mm = desk.next_move()
                is_due, target_mm = following_mm is not None, following_mm or target_mm
    finally:
        desk.end_move(None)


@contextmanager
def _homed(desk: ServiceState, bench: OpenStation) -> Iterator[None]:
    bench.instrument.guard.check()
    desk.pulse.beat(_LONGEST_MOVE_S + bench.instrument.panel.warm_up_s)
    with bench.instrument.in_motion():
        desk.pulse.beat()
        yield


class _Progress:
    """Is called on the analysis thread."""

    def __init__(self, desk: ServiceState, bench: OpenStation, task: ScanTask) -> None:
        self._desk, self._store, self._task = desk, bench.store, task
        self._has_advanced = False
        self._first_done, self._began_s, self._checked_s = 0, 0.0, 0.0

    def __call__(self, done: int, total: int) -> None:
        task, now_s = self._task, time.monotonic()
        if task.done is None:
            self._first_done, self._began_s = done, now_s
            self._desk.holder.to_scan_again.discard(task.slide.id)
        else:
            task.field_s = (now_s - self._began_s) / (done - self._first_done)
        task.total, task.done = total, done
        # An unreadable field proves nothing about the instrument.
        if not self._has_advanced and self._fields_read() > self._first_done:
            self._has_advanced = True
            self._desk.holder.advanced(task.slide)
            self._desk.memory.clear_faults(*FAULTS_THAT_A_FIELD_ENDS)
        if now_s > self._checked_s + _CHECK_SLOT_EVERY_S:
            self._checked_s = now_s
            with self._store.reading() as connection:
                if slide_by_id(connection, task.slide.id).slot != task.slide.slot:
                    self._desk.wind_down.set()

    def _fields_read(self) -> int:
        scan = scans.latest_scan(self._store, self._task.slide.id)
        assert scan
        rows = scans.recorded_fields(self._store, scan.id)
        return sum(not row.unreadable_because for row in rows)

"""The main thread of `exine run`, and the status that it publishes for pages and alerts."""

import logging
import math
import os
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from exine.core.errors import ExineError
from exine.core.systemd import Notifier
from exine.runtime.station.control.commands import Command, answer_commands, clear_commands
from exine.runtime.station.control.status import (
    STOPPING_FAULTS,
    Fault,
    Phase,
    StationStatus,
    ended,
    publish_picture,
    publish_state,
)
from exine.runtime.station.instrument import open_instrument
from exine.runtime.station.service.alerts import Alerts
from exine.runtime.station.service.housekeeping import Housekeeping
from exine.runtime.station.service.models import ModelCache
from exine.runtime.station.service.purging import free_bytes
from exine.runtime.station.service.service_state import ServiceSnapshot, ServiceState
from exine.runtime.station.service.settings import ServiceSettings
from exine.runtime.station.service.worker import HardwareWorker, Opener

_TICK_S = 0.05
_PUBLISH_EVERY_S = 0.5
_PICTURE_EVERY_S = 1.0
_JOG_PICTURE_EVERY_S = 0.25
_STOPPING_S = 20.0
_SHUTDOWN_WAIT_S = 10.0
_RESUME_ROOM_FACTOR = 1.2

log = logging.getLogger(__name__)


class Supervisor:
    """Runs the service: answers commands, publishes the status, and ends the process on a hang.

    It owns the service's state and starts the other threads. It runs on the main thread, which
    waits for no device, so it can report one that hangs. Its caller holds `owning_station`.
    """

    def __init__(
        self,
        settings: ServiceSettings,
        notifier: Notifier,
        opener: Opener = open_instrument,
        models: ModelCache | None = None,
    ) -> None:
        self._settings, self._notifier, self._data_dir = settings, notifier, settings.data_dir
        self._state = state = ServiceState(settings)
        models = models or ModelCache(settings.data_dir, settings.model)
        self._worker = HardwareWorker(state, opener, models)
        self._alerts = Alerts(settings, state.persistent)
        self._housekeeping = Housekeeping(settings, state.persistent)
        self._run_id, self._is_over = uuid.uuid4().hex, threading.Event()
        self._published_s = self._pictured_s = self._notified_s = -math.inf
        self._pictures = 0
        self._news: dict[str, str] = {}
        self.status = StationStatus()

    def run(self, stop: threading.Event) -> None:
        """Returns once `stop` is set and the stage is at rest. A hang ends the process."""
        with suppress(OSError):  # `_publish` reports a full disk.
            clear_commands(self._data_dir)
            publish_picture(self._data_dir, b"")
        self._record_start()
        self._publish()
        self._notifier.ready()
        working = _start_thread("work", self._worker.run)
        every_s = self._settings.housekeeping_every_s
        upkeep = _start_thread("housekeeping", self._repeat, self._housekeeping.run_once, every_s)
        _start_thread("alerts", self._repeat, self._alerts.send, _PUBLISH_EVERY_S)
        try:
            while working.is_alive() and not stop.wait(_TICK_S):
                self._tick()
        finally:
            self._notifier.stopping()
            self._state.end()
            working.join(_STOPPING_S)
            if working.is_alive() and not self._worker.is_loading_model:
                self._exit_on_hang()
        self._publish_end("`exine run` was stopped.")
        if working.is_alive():  # An engine's build cannot be interrupted.
            os._exit(os.EX_OK)
        upkeep.join(_SHUTDOWN_WAIT_S)
        if failure := self._worker.failure:
            raise ExineError(failure)

    def _record_start(self) -> None:
        with self._state.persistent.locked() as saved:
            if saved.is_running:
                self._news["restart"] = "The station is back after a power cut or a crash."
                log.warning(self._news["restart"])
            saved.is_running = True

    def _tick(self) -> None:
        state, now_s = self._state, time.monotonic()
        if state.watchdog.is_hung:
            self._exit_on_hang()
        if state.watchdog.alive_until_s >= self._notified_s:
            self._notified_s = now_s
            self._notifier.advanced()
        with suppress(OSError):
            answer_commands(self._data_dir, self._run_id, self._execute)
        every_s = _JOG_PICTURE_EVERY_S if state.now.position_mm else _PICTURE_EVERY_S
        if now_s >= self._pictured_s + every_s and (jpeg := state.live_view.take_jpeg()):
            with suppress(OSError):
                publish_picture(self._data_dir, jpeg)
                self._pictures, self._pictured_s = self._pictures + 1, now_s
        if now_s >= self._published_s + min(every_s, _PUBLISH_EVERY_S):
            self._publish()

    def _execute(self, command: Command) -> str:
        answer = self._state.execute(command)
        self._publish()
        return answer

    def _publish(self) -> None:
        self._published_s, room_bytes = time.monotonic(), self._check_disk()
        status = replace(
            _station_status(self._state),
            picture_number=self._pictures,
            picture_age_s=self._published_s - self._pictured_s if self._pictures else None,
            free_bytes=room_bytes,
            picture_bytes=self._housekeeping.picture_bytes,
            sync_queued_days=self._housekeeping.sync_queued_days,
            run_id=self._run_id,
            pid=os.getpid(),
        )
        self._alerts.update(status, self._news | _holder_finished_news(self._state, status))
        self._news = {}
        if (status.phase, status.detail) != (self.status.phase, self.status.detail):
            self._notifier.status(f"{status.phase}: {status.detail}")
        self.status = status
        with suppress(OSError):
            publish_state(self._data_dir, status)

    def _check_disk(self) -> int | None:
        state, least_gb = self._state, self._settings.min_free_gb
        try:
            room_bytes = free_bytes(self._data_dir)
        except (OSError, ValueError):
            return None
        needed_bytes = least_gb * 1e9 * (_RESUME_ROOM_FACTOR if state.now.lacks_room else 1)
        state.set_lack_of_room(room_bytes < needed_bytes)
        if state.now.lacks_room:
            what = f"The disk has under {least_gb:g} GB free, so scanning is paused."
            state.persistent.raise_fault("disk", what, "Make room, and it goes on by itself.")
        else:
            state.persistent.clear_faults("disk")
        return room_bytes

    def _exit_on_hang(self) -> NoReturn:
        """No thread can be got out of a driver or a GPU call, so the process must go."""
        state, instrument, task = self._state, self._worker.instrument, self._state.now.task
        state.end()
        if instrument:
            # Apart, since either may hang too.
            lamp = _start_thread("lamp", _quietly, instrument.panel.set_lamp, 0)
            _start_thread("halt", _quietly, instrument.positioner.stage.halt).join(1)
            lamp.join(_SHUTDOWN_WAIT_S)
        what = "The camera or the model has hung" + (f" on {task.slide.name}." if task else ".")
        remedy = "The service restarts. If it recurs, check the camera's cable and the GPU."
        state.persistent.raise_fault("hang", what, remedy)
        if task:
            state.holder.set_aside_if_suspect(task.slide, what)
        self._publish_end(f"{what} `exine run` has ended, for systemd to restart it.")
        os._exit(os.EX_TEMPFAIL)

    def _publish_end(self, why: str) -> None:
        self._is_over.set()
        self._publish()
        with self._state.persistent.locked() as saved:
            saved.is_running = False
        with suppress(OSError):
            publish_state(self._data_dir, ended(self.status, why))
        last_alerts = _start_thread("alerts", lambda: self._alerts.send(is_last_chance=True))
        last_alerts.join(_SHUTDOWN_WAIT_S)

    def _repeat(self, job: Callable[[], None], every_s: float) -> None:
        while not self._is_over.is_set():
            try:
                job()
            except Exception:
                log.exception("A background job failed, and will be tried again.")
                self._is_over.wait(self._settings.housekeeping_every_s)
            self._is_over.wait(every_s)


def _station_status(state: ServiceState) -> StationStatus:
    now = state.now
    task, retry_at_s = now.task, now.retry_at_s
    with state.persistent.locked() as saved:
        faults = list(saved.faults.values())
    waiting = [each.name for each in state.holder.waiting if not task or each.id != task.slide.id]
    slide_left_s = holder_left_s = None
    if task and task.field_s and task.total and task.done:
        slide_left_s = task.field_s * (task.total - task.done)
        holder_left_s = slide_left_s + task.field_s * task.total * len(waiting)
    phase, detail = _phase(state, now, faults)
    last, next_ids = now.last_task, [each.id for each in state.holder.waiting[:1]]
    begun = task or (last if last and last.slide.id in next_ids else None)
    return StationStatus(
        phase=phase,
        detail=detail,
        slide=task.slide.name if task else None,
        slot=task.slide.slot if task else None,
        fields_done=begun.done if begun else None,
        fields_total=begun.total if begun else None,
        slide_left_s=slide_left_s,
        holder_left_s=holder_left_s,
        waiting=waiting,
        set_aside=state.holder.set_aside,
        faults=faults,
        retry_in_s=None if retry_at_s is None else max(0, retry_at_s - time.monotonic()),
        position_mm=list(now.position_mm) if now.position_mm else None,
        is_simulated=now.is_simulated,
        is_coming_to_rest=now.is_coming_to_rest,
    )


def _holder_finished_news(state: ServiceState, status: StationStatus) -> dict[str, str]:
    """News for the alerts, once for each holder that is finished."""
    with state.persistent.locked() as saved:
        is_finished = state.holder.loaded and not (status.slide or state.holder.waiting)
        if not (saved.is_holder_news_due and is_finished):
            return {}
        saved.is_holder_news_due = False
        warnings, saved.holder_warnings = saved.holder_warnings, []
    aside = [each.slide for each in status.set_aside]
    done = [slide.name for slide in state.holder.loaded if slide.name not in aside]
    text = f"The holder is finished. Scanned: {', '.join(done) or 'none'}."
    text += f" Set aside: {', '.join(aside)}." if aside else ""
    text = " ".join([text, *warnings])
    log.info(text)
    return {text: text}


def _phase(state: ServiceState, now: ServiceSnapshot, faults: list[Fault]) -> tuple[Phase, str]:
    # A station is called paused only once it has come to rest, since hands go in next.
    if now.is_coming_to_rest:
        return "scanning" if now.task else "idle", "Coming to rest. Keep your hands off the holder."
    if (hold := state.hold) and not now.task:
        return hold.phase, f"{hold.why} The station waits for the Start command."
    if now.lacks_room and not now.task:
        return "paused", "The disk is nearly full."
    for fault in reversed(faults):
        if fault.kind in STOPPING_FAULTS:
            return "fault", fault.what
    if task := now.task:
        return "scanning", f"Slide {task.slide.name} in slot {task.slide.slot}."
    if not now.station:
        return "idle", "Starting."
    if state.holder.waiting:
        return "idle", "The holder has changed. The scan is about to begin."
    return "idle", "The holder is finished." if state.holder.loaded else "The holder is empty."


def _start_thread(name: str, work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


def _quietly(act: Callable[..., object], *arguments: object) -> None:
    with suppress(ExineError):
        act(*arguments)

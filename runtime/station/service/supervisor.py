"""The main thread of `exine run`. It touches no device, so it can still speak when one hangs."""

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
from exine.runtime.station.control.commands import Command, answer_commands, open_letterbox
from exine.runtime.station.control.status import (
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
from exine.runtime.station.service.service_state import ServiceState
from exine.runtime.station.service.settings import ServiceSettings
from exine.runtime.station.service.status import holder_finished_news, station_status
from exine.runtime.station.service.worker import HardwareWorker, Opener

_TICK_S = 0.05
_PUBLISH_EVERY_S = 0.5
_PICTURE_EVERY_S = 1.0
_PICTURE_BY_HAND_EVERY_S = 0.25
_STOPPING_S = 20.0
_LAST_WORDS_S = 10.0
_ROOM_TO_GO_ON = 1.2

log = logging.getLogger(__name__)


class Supervisor:
    """Its caller owns the station."""

    def __init__(
        self,
        settings: ServiceSettings,
        notifier: Notifier,
        opener: Opener = open_instrument,
        models: ModelCache | None = None,
    ) -> None:
        self._settings, self._notifier, self._data_dir = settings, notifier, settings.data_dir
        self._state = state = ServiceState(settings)
        self._worker = HardwareWorker(
            state, opener, models or ModelCache(settings.data_dir, settings.model)
        )
        self._alerts, self._housekeeping = (
            Alerts(settings, state.persistent),
            Housekeeping(settings, state.persistent),
        )
        self._run_id, self._is_over = uuid.uuid4().hex, threading.Event()
        self._published_s = self._pictured_s = self._fed_s = -math.inf
        self._pictures = 0
        self._news: dict[str, str] = {}
        self.status = StationStatus()

    def run(self, stop: threading.Event) -> None:
        """Returns once `stop` is set and the stage is at rest. A hang ends the process."""
        state = self._state
        with suppress(OSError):  # A full disk is told of below.
            open_letterbox(self._data_dir)
            publish_picture(self._data_dir, b"")
        self._note_start()
        self._publish()
        self._notifier.ready()
        working = _started("work", self._worker.run)
        housekeeping = _started(
            "housekeeping", self._repeat, self._housekeeping.do, self._settings.housekeeping_every_s
        )
        _started("alerts", self._repeat, self._alerts.send, _PUBLISH_EVERY_S)
        try:
            while working.is_alive() and not stop.wait(_TICK_S):
                self._tick()
        finally:
            self._notifier.stopping()
            state.end()
            working.join(_STOPPING_S)
            if working.is_alive() and not self._worker.is_loading_model:
                self._abandon()
        self._sign_off("`exine run` was stopped.")
        if working.is_alive():  # An engine's build cannot be interrupted.
            os._exit(os.EX_OK)
        housekeeping.join(_LAST_WORDS_S)
        if failure := self._worker.failure:
            raise ExineError(failure)

    def _note_start(self) -> None:
        with self._state.persistent.locked() as saved:
            if saved.is_running:
                self._news["restart"] = "The station is back after a power cut or a crash."
                log.warning(self._news["restart"])
            saved.is_running = True

    def _tick(self) -> None:
        state, now_s = self._state, time.monotonic()
        if state.watchdog.is_hung:
            self._abandon()
        if state.watchdog.alive_until_s >= self._fed_s:
            self._fed_s = now_s
            self._notifier.advanced()
        with suppress(OSError):
            answer_commands(self._data_dir, self._run_id, self._execute)
        every_s = _PICTURE_BY_HAND_EVERY_S if state.now.position_mm else _PICTURE_EVERY_S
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
        self._published_s, room_bytes = time.monotonic(), self._mind_disk()
        status = replace(
            station_status(self._state),
            picture_number=self._pictures,
            picture_age_s=self._published_s - self._pictured_s if self._pictures else None,
            free_bytes=room_bytes,
            picture_bytes=self._housekeeping.picture_bytes,
            sync_queued_days=self._housekeeping.sync_queued_days,
            run_id=self._run_id,
            pid=os.getpid(),
        )
        self._alerts.update(status, self._news | holder_finished_news(self._state, status))
        self._news = {}
        if (status.phase, status.detail) != (self.status.phase, self.status.detail):
            self._notifier.status(f"{status.phase}: {status.detail}")
        self.status = status
        with suppress(OSError):
            publish_state(self._data_dir, status)

    def _mind_disk(self) -> int | None:
        state, least_gb = self._state, self._settings.min_free_gb
        try:
            room_bytes = free_bytes(self._data_dir)
        except (OSError, ValueError):
            return None
        needed_bytes = least_gb * 1e9 * (_ROOM_TO_GO_ON if state.now.lacks_room else 1)
        state.set_lack_of_room(room_bytes < needed_bytes)
        if state.now.lacks_room:
            what = f"The disk has under {least_gb:g} GB free, so scanning is paused."
            state.persistent.raise_fault("disk", what, "Make room, and it goes on by itself.")
        else:
            state.persistent.clear_faults("disk")
        return room_bytes

    def _abandon(self) -> NoReturn:
        """No thread can be got out of a driver or a GPU call, so the process must go."""
        state, instrument, task = self._state, self._worker.instrument, self._state.now.task
        state.end()
        if instrument:
            # Apart, since either may hang too.
            lamp = _started("lamp", _quietly, instrument.panel.set_lamp, 0)
            _started("halt", _quietly, instrument.positioner.stage.halt).join(1)
            lamp.join(_LAST_WORDS_S)
        what = "The camera or the model has hung" + (f" on {task.slide.name}." if task else ".")
        remedy = "The service restarts. If it recurs, check the camera's cable and the GPU."
        state.persistent.raise_fault("hang", what, remedy)
        if task:
            state.holder.blames(task.slide, what)
        self._sign_off(f"{what} `exine run` has ended, for systemd to restart it.")
        os._exit(os.EX_TEMPFAIL)

    def _sign_off(self, why: str) -> None:
        self._is_over.set()
        self._publish()
        with self._state.persistent.locked() as saved:
            saved.is_running = False
        with suppress(OSError):
            publish_state(self._data_dir, ended(self.status, why))
        _started("alerts", lambda: self._alerts.send(is_last_chance=True)).join(_LAST_WORDS_S)

    def _repeat(self, job: Callable[[], None], every_s: float) -> None:
        while not self._is_over.is_set():
            try:
                job()
            except Exception:
                log.exception("A background job failed, and will be tried again.")
                self._is_over.wait(self._settings.housekeeping_every_s)
            self._is_over.wait(every_s)


def _started(name: str, work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


def _quietly(act: Callable[..., object], *arguments: object) -> None:
    with suppress(ExineError):
        act(*arguments)

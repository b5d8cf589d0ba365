"""The hardware thread of `exine run`."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace

from exine.core.errors import DeviceError, ExineError, InputError, StoppedError
from exine.core.motion import Xyz
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.station.calibrated import calibrated
from exine.runtime.station.config import StationConfig, read_config
from exine.runtime.station.control.ownership import owning_stage
from exine.runtime.station.instrument import Instrument
from exine.runtime.station.service.models import ModelCache
from exine.runtime.station.service.service_state import OpenStation, ScanTask, ServiceState
from exine.runtime.station.service.watchdog import WatchedCamera
from exine.runtime.station.service.work import FAULTS_CLEARED_BY_PROGRESS, jog_stage, scan_slide
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.scans import scans

Opener = Callable[[StationConfig, threading.Event], AbstractContextManager[Instrument]]

_LOOK_EVERY_S = 1.0
_LONGEST_RETRY_S = 600
_LONGEST_RETRY_OF_SETTINGS_S = 30
_LONGEST_ENGINE_BUILD_S = 1800
_RETRY_REMEDY = "The station tries again by itself, or at once on the Start command."
_REMEDIES = {
    "configuration": "The station goes on by itself once that is mended.",
    "store": f"Check the disk. {_RETRY_REMEDY}",
    "model": f"Check the model with `exine check`. {_RETRY_REMEDY}",
    "instrument": _RETRY_REMEDY,
}

log = logging.getLogger(__name__)


class HardwareWorker:
    """Scans the holder's slides and makes jogs. After a fault it closes all, waits and reopens.

    It owns the instrument, a connection to the store and the models. `run` is the hardware thread;
    the supervisor only reads its attributes.
    """

    def __init__(self, state: ServiceState, opener: Opener, models: ModelCache) -> None:
        self._state, self._open_instrument, self._models = state, opener, models
        self._settings, self._persistent = state.settings, state.persistent
        self._failures = 0
        self._loaded_stamp = self._config_stamp()
        self._fault_kind = "configuration"
        self.instrument: Instrument | None = None
        self.failure: str | None = None
        """Why a run with `once` did not finish the holder."""

    @property
    def is_loading_model(self) -> bool:
        """While the model loads, the stage is at rest and the lamp is off."""
        return self._fault_kind == "model"

    def run(self) -> None:
        while not self._state.now.is_ending:
            try:
                with suppress(StoppedError, _SlideError), ExitStack() as opened:
                    self._serve(self._open(opened))
            except Exception as error:
                self._recover_from(error)

    def _open(self, opened: ExitStack) -> OpenStation:
        state, data_dir = self._state, self._settings.data_dir
        state.clear_interrupts()
        opened.callback(setattr, self, "instrument", None)
        self._fault_kind, self._loaded_stamp = "configuration", self._config_stamp()
        config = read_config(self._settings.config)
        state.set_simulated(config.virtual is not None)
        store = opened.enter_context(Store(data_dir, create=False))
        state.holder.reconsider_unfit()
        state.holder.refresh(store)
        opened.enter_context(owning_stage(config.real_stage))
        self.instrument = opened.enter_context(self._open_instrument(config, state.halt))
        camera = WatchedCamera(self.instrument.camera, state.watchdog)
        # What would refuse every slide is the station's fault, and sets none aside.
        instrument = calibrated(replace(self.instrument, camera=camera), data_dir).instrument
        instrument.stack_taker(config.scan)
        self._persistent.clear_faults("configuration")
        opened.callback(state.set_station, None)
        state.set_station(station := OpenStation(instrument, store))
        return station

    def _serve(self, station: OpenStation) -> None:
        """Works until the configuration changes, which never interrupts a slide."""
        state = self._state
        while not state.now.is_ending and self._config_stamp() == self._loaded_stamp:
            state.watchdog.beat()
            self._fault_kind = "instrument"
            state.holder.refresh(station.store)
            work = state.next_work()
            with suppress(StoppedError):
                if isinstance(work, ScanTask):
                    self._scan(station, work)
                elif isinstance(work, Xyz):
                    jog_stage(state, station, work)
                else:
                    self._idle()

    def _scan(self, station: OpenStation, task: ScanTask) -> None:
        try:
            model = self._model(station, task)
            if not self._state.wind_down.is_set():  # A pause may have come during a long build.
                scan_slide(self._state, station, task, model)
        except (StoppedError, StoreError, OSError):
            raise
        except Exception as error:
            if self._state.holder.set_aside_if_suspect(task.slide, str(error)):
                raise _SlideError(str(error)) from error
            raise
        finally:
            self._state.set_task(None)

    def _model(self, station: OpenStation, task: ScanTask) -> GrainModel:
        is_new = task.slide.id in self._state.holder.to_scan_again
        begun = None if is_new else scans.latest_scan(station.store, task.slide.id)
        self._fault_kind = "model"
        self._state.watchdog.beat(_LONGEST_ENGINE_BUILD_S)
        analysis = station.instrument.config.analysis
        model = self._models(analysis, begun.model_identity if begun else None)
        self._state.watchdog.beat()
        self._fault_kind = "instrument"
        return model

    def _idle(self) -> None:
        state = self._state
        if not state.holder.waiting:
            self._persistent.clear_faults(*FAULTS_CLEARED_BY_PROGRESS)
        if self._settings.once:
            if state.holder.waiting and (state.hold or state.now.lacks_room):
                self.failure = state.hold.why if state.hold else "The disk is nearly full."
            elif not state.holder.waiting and (aside := state.holder.set_aside):
                self.failure = " ".join(f"{x.slide} is set aside. {x.why}" for x in aside)
            if self.failure or not state.holder.waiting:
                state.end()
        state.sleep(_LOOK_EVERY_S)

    def _recover_from(self, error: Exception) -> None:
        state = self._state
        kind, what = self._kind_of(error), str(error)
        with self._persistent.locked() as saved:
            is_fresh = not saved.faults.keys() & _REMEDIES.keys()
        if not isinstance(error, ExineError | OSError):
            what = f"exine failed unexpectedly: {error!r}."
            self._models.unload()  # A GPU's context does not outlive its errors.
            if is_fresh:
                log.error(what, exc_info=error)
        self._persistent.raise_fault(kind, what, _REMEDIES[kind])
        if self._settings.once:
            self.failure = what
            state.end()
        self._failures = 0 if is_fresh else min(self._failures + 1, 30)
        longest_s = _LONGEST_RETRY_OF_SETTINGS_S if kind == "configuration" else _LONGEST_RETRY_S
        pause_s = min(self._settings.first_retry_s * 2**self._failures, longest_s)
        state.set_retry(time.monotonic() + pause_s)
        while not state.now.is_ending and self._config_stamp() == self._loaded_stamp:
            state.watchdog.beat()
            if (left_s := (state.now.retry_at_s or 0) - time.monotonic()) <= 0:
                break
            state.sleep(min(left_s, _LOOK_EVERY_S))
        state.set_retry(None)

    def _kind_of(self, error: Exception) -> str:
        expected = self._fault_kind
        is_disk_error = isinstance(error, OSError) and expected == "instrument"
        if isinstance(error, StoreError) or is_disk_error:
            return "store"
        if expected == "configuration" and not isinstance(error, InputError | OSError):
            return "instrument"
        return expected

    def _config_stamp(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            found = self._settings.config.stat()
            return found.st_ino, found.st_size, found.st_mtime_ns
        return None


class _SlideError(DeviceError):
    """The slide has been set aside, and the devices are opened anew for the next."""

"""The thread that owns the hardware. After any fault it closes all, waits, and opens all anew."""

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
from exine.runtime.station.service.work import FAULTS_THAT_A_FIELD_ENDS, move_by_hand, scan_slide
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.scans import scans

Opener = Callable[[StationConfig, threading.Event], AbstractContextManager[Instrument]]

_LOOK_EVERY_S = 1.0
_LONGEST_RETRY_S = 600
_LONGEST_RETRY_OF_SETTINGS_S = 30
_LONGEST_ENGINE_BUILD_S = 1800
_BY_ITSELF = "The station tries again by itself, or at once on the Start command."
_REMEDIES = {
    "configuration": "The station goes on by itself once that is mended.",
    "store": f"Check the disk. {_BY_ITSELF}",
    "model": f"Check the model with `exine check`. {_BY_ITSELF}",
    "instrument": _BY_ITSELF,
}

log = logging.getLogger(__name__)


class HardwareWorker:
    def __init__(self, state: ServiceState, opener: Opener, models: ModelCache) -> None:
        self._state, self._open_instrument, self._models = state, opener, models
        self._settings, self._persistent = state.settings, state.persistent
        self._failures = 0
        self._config_read = self._config_now()
        self._kind_at_stake = "configuration"
        self.instrument: Instrument | None = None
        self.failure: str | None = None
        """Why a run with `once` did not finish the holder."""

    @property
    def is_loading_model(self) -> bool:
        """Then the stage is at rest, and the lamp is off."""
        return self._kind_at_stake == "model"

    def run(self) -> None:
        state = self._state
        while not state.now.is_ending:
            try:
                with suppress(StoppedError), ExitStack() as opened:
                    self._serve(self._open(opened))
            except Exception as error:
                self._recover_from(error)

    def _open(self, opened: ExitStack) -> OpenStation:
        state, data_dir = self._state, self._settings.data_dir
        state.clear_interrupts()
        opened.callback(setattr, self, "instrument", None)
        self._kind_at_stake, self._config_read = "configuration", self._config_now()
        config = read_config(self._settings.config)
        state.set_simulated(config.virtual is not None)
        store = opened.enter_context(Store(data_dir, create=False))
        state.holder.reconsider_unfit()
        state.holder.look(store)
        opened.enter_context(owning_stage(config.real_stage))
        instrument = self.instrument = opened.enter_context(
            self._open_instrument(config, state.halt)
        )
        instrument = replace(instrument, camera=WatchedCamera(instrument.camera, state.watchdog))
        # What would refuse every slide is the station's fault, and sets none aside.
        instrument = calibrated(instrument, data_dir).instrument
        instrument.stack_taker(config.scan)
        self._persistent.clear_faults("configuration")
        opened.callback(state.set_station, None)
        state.set_station(station := OpenStation(instrument, store))
        return station

    def _serve(self, station: OpenStation) -> None:
        """Until the configuration changes, which never interrupts a slide."""
        state = self._state
        while not state.now.is_ending and self._config_now() == self._config_read:
            state.watchdog.beat()
            self._kind_at_stake = "instrument"
            state.holder.look(station.store)
            work = state.next_work()
            with suppress(StoppedError):
                if isinstance(work, ScanTask):
                    self._scan(station, work)
                elif isinstance(work, Xyz):
                    move_by_hand(state, station, work)
                else:
                    self._rest()

    def _scan(self, station: OpenStation, task: ScanTask) -> None:
        state = self._state
        try:
            model = self._model(station, task)
            if not state.wind_down.is_set():  # A pause may have come in the minutes of a build.
                scan_slide(state, station, task, model)
        except (StoppedError, StoreError, OSError):
            raise
        except Exception as error:
            if state.holder.blames(task.slide, str(error)):
                raise _SlideError from error
            raise
        finally:
            state.set_task(None)

    def _model(self, station: OpenStation, task: ScanTask) -> GrainModel:
        is_new = task.slide.id in self._state.holder.to_scan_again
        begun = None if is_new else scans.latest_scan(station.store, task.slide.id)
        self._kind_at_stake = "model"
        self._state.watchdog.beat(_LONGEST_ENGINE_BUILD_S)
        analysis = station.instrument.config.analysis
        model = self._models(analysis, begun.model_identity if begun else None)
        self._state.watchdog.beat()
        self._kind_at_stake = "instrument"
        return model

    def _rest(self) -> None:
        state = self._state
        if not state.holder.waiting:
            self._persistent.clear_faults(*FAULTS_THAT_A_FIELD_ENDS)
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
        if isinstance(error, _SlideError):
            return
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
        while not state.now.is_ending and self._config_now() == self._config_read:
            state.watchdog.beat()
            if (left_s := (state.now.retry_at_s or 0) - time.monotonic()) <= 0:
                break
            state.sleep(min(left_s, _LOOK_EVERY_S))
        state.set_retry(None)

    def _kind_of(self, error: Exception) -> str:
        at_stake = self._kind_at_stake
        if isinstance(error, StoreError) or (
            isinstance(error, OSError) and at_stake == "instrument"
        ):
            return "store"
        if at_stake == "configuration" and not isinstance(error, InputError | OSError):
            return "instrument"
        return at_stake

    def _config_now(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            found = self._settings.config.stat()
            return found.st_ino, found.st_size, found.st_mtime_ns
        return None


class _SlideError(DeviceError):
    """The slide has been set aside, and the devices are opened anew for the next."""

"""The housekeeping thread: purges pictures, and checks the drum, clock, sync and backups."""

import time
from contextlib import suppress

from exine.core.errors import ExineError
from exine.runtime.counts.tape import TURN_S
from exine.runtime.network.sync.state import SyncState, sync_state
from exine.runtime.station.service.backup import last_failure
from exine.runtime.station.service.persistent_state import PersistentState
from exine.runtime.station.service.purging import Purger
from exine.runtime.station.service.settings import ServiceSettings
from exine.runtime.station.setup.checks.computer import EARLIEST_YEAR
from exine.runtime.store.database import Store
from exine.runtime.store.drums.drums import list_drums


class Housekeeping:
    def __init__(self, settings: ServiceSettings, persistent: PersistentState) -> None:
        self._settings, self._persistent, self._purger = settings, persistent, Purger()
        self._looked_at_sync_s = time.monotonic()
        self.picture_bytes: int | None = None
        self.sync_queued_days: int | None = None

    def run_once(self) -> None:
        settings = self._settings
        # A store that cannot be used is for the hardware thread to report.
        with suppress(ExineError, OSError), Store(settings.data_dir, create=False) as store:
            self._check_drums(store)
            self._check_sync(sync_state(store))
            self._set_fault("backup", last_failure(store.data_dir), "Mend that, and back up again.")
            budget_bytes = settings.picture_budget_gb * 1e9
            self.picture_bytes = self._purger.keep_within(
                store, budget_bytes, 2 * settings.min_free_gb * 1e9
            )
            self._set_fault(
                "budget",
                "The pictures are over their budget." if self.picture_bytes > budget_bytes else "",
                "The rest are reviewed, audited, unsynced or in the holder. Raise the budget.",
            )

    def _check_drums(self, store: Store) -> None:
        now_s = time.time()
        is_wrong = time.gmtime(now_s).tm_year < EARLIEST_YEAR
        self._set_fault(
            "clock",
            "The computer's clock is in the past. Counts do not depend on it." if is_wrong else "",
            "Run `sudo timedatectl set-ntp true`, or set it and fit a battery.",
        )
        if not is_wrong:
            on_traps = (drum for drum in list_drums(store) if drum.stop_s is None)
            late = ", ".join(drum.name for drum in on_traps if now_s > drum.start_s + TURN_S)
            self._set_fault(
                "drum",
                late and f"Drum {late} has been on the trap for over 7 days.",
                "Change it before it overwrites its first hours, or log its `exine drum stop`.",
            )

    def _check_sync(self, state: SyncState) -> None:
        self.sync_queued_days = state.queued_days if state.is_connected else None
        unsynced_for_s = self._unsynced_for_s(state)
        remedy = "No count is lost. See `exine sync status`."
        if state.is_connected and (state.refused_days or state.held_days):
            self._set_fault("sync", "The server has refused or held back some days.", remedy)
        elif unsynced_for_s is None:
            self._persistent.clear_faults("sync")
        elif unsynced_for_s >= self._settings.sync_patience_s:
            why = state.last_error or "Is exine-sync running?"
            self._set_fault("sync", f"Counts are not reaching the server. {why}", remedy)

    def _unsynced_for_s(self, state: SyncState) -> float | None:
        """None while nothing waits, or if a sync has just succeeded."""
        before_s, self._looked_at_sync_s = self._looked_at_sync_s, time.monotonic()
        with self._persistent.locked() as saved:
            has_succeeded = saved.last_sync_s != state.last_success_s
            saved.last_sync_s = state.last_success_s
            if has_succeeded or not (state.is_connected and state.queued_days):
                saved.unsynced_for_s = 0
                return None
            saved.unsynced_for_s += self._looked_at_sync_s - before_s
            return saved.unsynced_for_s

    def _set_fault(self, kind: str, what: str, remedy: str) -> None:
        if what:
            self._persistent.raise_fault(kind, what, remedy)
        else:
            self._persistent.clear_faults(kind)

"""Stores fields on the analysis thread, so that the stage never waits for the disk."""

from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Executor, Future
from dataclasses import replace
from functools import partial

from exine.core.findings import FieldResult
from exine.runtime.station.scan.deduplication import GrainDeduplicator
from exine.runtime.station.scan.plan import ScanPlan
from exine.runtime.store.database import Store
from exine.runtime.store.scans import scans

OnProgress = Callable[[int, int], None]
"""Is told how many fields are done, and of how many."""


class Recorder:
    """Stores each field's result in order, without the grains that a neighbour has recorded.

    It owns the deduplicator and the pending writes. The hardware thread calls it; the writes and
    their `on_progress` run on the analysis thread, which is `executor`.
    """

    def __init__(
        self,
        store: Store,
        scan_id: int,
        plan: ScanPlan,
        executor: Executor,
        done: int,
        on_progress: OnProgress,
        deduplicator: GrainDeduplicator | None = None,
    ) -> None:
        self._store, self._scan_id, self._executor = store, scan_id, executor
        self._done, self._total, self._on_progress = done, len(plan.fields), on_progress
        self._deduplicator = deduplicator or GrainDeduplicator(
            plan.fields, plan.settings.overlap_um
        )
        self._deduplicator.remember(scans.scan_candidates(store, scan_id))
        self._pending: deque[Future[None]] = deque()
        self._is_broken = False
        on_progress(done, self._total)

    def record(self, result: FieldResult) -> None:
        self.in_turn(partial(self._store_field, result))

    def withdraw(self, indices: Collection[int], because: str) -> None:
        """Makes fields unreadable that were recorded as read."""
        self.in_turn(partial(scans.withdraw_fields, self._store, self._scan_id, indices, because))

    def in_turn(self, write: Callable[[], None]) -> None:
        """Has something written after all that was handed over before it."""
        while self._pending and self._pending[0].done():
            self._pending.popleft().result()
        self._pending.append(self._executor.submit(self._write, write))

    def wait(self) -> None:
        for pending in self._pending:
            pending.result()

    def finish(self) -> None:
        self.wait()
        scans.finish_scan(self._store, self._scan_id)

    def _write(self, write: Callable[[], None]) -> None:
        # No write may follow a failed one: the deduplicator knows grains that the store lacks.
        if self._is_broken:
            return
        self._is_broken = True
        write()
        self._is_broken = False

    def _store_field(self, result: FieldResult) -> None:
        claimed = self._deduplicator.claim(result.index, result.candidates)
        scans.record_field(self._store, self._scan_id, replace(result, candidates=claimed))
        self._done += 1
        self._on_progress(self._done, self._total)

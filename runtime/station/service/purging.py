"""Keeps the pictures within their budget. Rows are never deleted, so no count changes."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
from sqlalchemy import Connection, select

from exine.runtime.network.sync.state import unsynced_slides
from exine.runtime.store.audit.answers import MEMBER
from exine.runtime.store.database import Store
from exine.runtime.store.tables import (
    audit_scans,
    candidates,
    field_checks,
    label_decisions,
    scans,
    slides,
)

log = logging.getLogger(__name__)


def free_bytes(data_dir: Path) -> int:
    """The free room for the database or the pictures, which may be on another disk."""
    folders = data_dir, data_dir / "pictures"
    return min(shutil.disk_usage(each).free for each in folders if each.exists())


class Purger:
    def __init__(self) -> None:
        # A finished scan's folder changes only here, so it is measured once and purged once.
        self._finished_bytes: dict[int, int] = {}
        self._purged: set[int] = set()

    def keep_within(self, store: Store, budget_bytes: float, wanted_free_bytes: float) -> int:
        """Purges the oldest scans first, by their order and not the clock. Returns what is kept."""
        query = select(*scans.c["id", "slide_id", "finished"], slides.c.slot).join(slides)
        with store.reading() as connection:
            rows = connection.execute(query.order_by(scans.c.id)).all()
        sizes = {row.id: self._size_bytes(store, row.id, row.finished) for row in rows}

        def is_within() -> bool:
            has_room = free_bytes(store.data_dir) >= wanted_free_bytes
            return has_room and sum(sizes.values()) <= budget_bytes

        if not is_within():
            unsynced = unsynced_slides(store)
            for row in rows:
                if row.slot is not None or row.slide_id in unsynced or row.id in self._purged:
                    continue
                _purge(store, row.id)
                self._finished_bytes.pop(row.id, None)
                if row.finished:
                    self._purged.add(row.id)
                before, sizes[row.id] = sizes[row.id], self._size_bytes(store, row.id, row.finished)
                if freed := before - sizes[row.id]:
                    log.info("Purged %.1f MB of the pictures of scan %d.", freed / 1e6, row.id)
                if is_within():
                    break
        return sum(sizes.values())

    def _size_bytes(self, store: Store, scan_id: int, is_finished: bool) -> int:
        if scan_id in self._finished_bytes:
            return self._finished_bytes[scan_id]
        size_bytes = sum(entry.stat().st_blocks * 512 for entry in _files(store, scan_id))
        if is_finished:
            self._finished_bytes[scan_id] = size_bytes
        return size_bytes


def _purge(store: Store, scan_id: int) -> None:
    # Nothing is written. The lock keeps a review from coming between the look and the deletion.
    with store.writing() as connection:
        kept = {str(number) for number in _fields_in_use(connection, scan_id)}
        for entry in _files(store, scan_id):
            if entry.name.partition("-")[0] not in kept:
                Path(entry.path).unlink()


def _fields_in_use(connection: Connection, scan_id: int) -> set[int]:
    """The fields that were checked or drawn for an audit, or that show such a candidate."""
    checked = select(field_checks.c.number).where(field_checks.c.scan_id == scan_id)
    numbers: set[int] = set(connection.scalars(checked))
    decided = select(candidates.c.id).join(label_decisions).where(candidates.c.scan_id == scan_id)
    grains = set(connection.scalars(decided))
    for audit in connection.execute(select(audit_scans).where(audit_scans.c.scan_id == scan_id)):
        members = np.frombuffer(audit.members, MEMBER)
        grains.update(members["id"][members["turn"] >= 0].tolist())
        numbers.update(number for number, _ in audit.fields)
    seen = select(*candidates.c["id", "seen_in_field"]).where(candidates.c.scan_id == scan_id)
    return numbers | {row.seen_in_field for row in connection.execute(seen) if row.id in grains}


def _files(store: Store, scan_id: int) -> list[os.DirEntry[str]]:
    with suppress(FileNotFoundError):
        return list(os.scandir(store.data_dir / "pictures" / str(scan_id)))
    return []

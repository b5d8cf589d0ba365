"""Puts a backup in a data folder. It is checked first, and what it replaces is kept."""

import os
import shutil
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import NamedTuple

from exine.core.errors import InputError
from exine.core.files import flush, flush_disk, give_to_owner_of
from exine.runtime.station.control.ownership import owning_station
from exine.runtime.station.service import backup_manifest
from exine.runtime.station.service.backup import REPLACED_NAME
from exine.runtime.station.service.persistent_state import Hold, PersistentState
from exine.runtime.store.database import DATABASE_NAME, Store
from exine.runtime.store.outbox import note_restored
from exine.runtime.store.safety_copy import COPIES_FOLDER

_SQLITE_BUSY = 5
_DRAFT_NAME = ".restoring"


class Restored(NamedTuple):
    backup: Path
    files: int
    damaged_pictures: int
    replaced: Path | None
    """Where the data folder's former contents are."""


def restore(source: Path, data_dir: Path, *, replace: bool) -> Restored:
    """`source` is a backup, or a folder of them, of which the newest is taken."""
    data_dir, backup = data_dir.expanduser().resolve(), _chosen(source.expanduser().resolve())
    files = backup_manifest.read_manifest(backup)
    if DATABASE_NAME not in files:
        raise InputError(f"{backup} has no database.")
    if backup.is_relative_to(data_dir) or data_dir.is_relative_to(backup):
        raise InputError("The backup and the data folder must lie apart.")
    data_dir.mkdir(parents=True, exist_ok=True)
    if (data_dir / DATABASE_NAME).exists() and not replace:
        raise InputError(
            f"{data_dir} already holds a store. Choose another --data-dir, or give --replace."
        )
    if (pictures := data_dir / "pictures").is_symlink() or pictures.is_mount():
        raise InputError(
            f"{pictures} is a link or a mount, and a restore must stay on one disk. "
            "Remove the link or unmount it, restore, and then move the pictures there."
        )
    draft = data_dir / _DRAFT_NAME
    with owning_station(data_dir):
        _check_unused(data_dir, files)
        shutil.rmtree(draft, ignore_errors=True)
        try:
            damaged = sum(not _copied(backup, name, files[name], draft) for name in files)
            _prepare(draft, backup)
            _check_unused(data_dir, files)
            replaced = _swap(draft, data_dir)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return Restored(backup, len(files) - damaged, damaged, replaced)


def _chosen(source: Path) -> Path:
    if (source / backup_manifest.MANIFEST_NAME).is_file():
        return source
    if not (backups := backup_manifest.numbered_backups(source)):
        raise InputError(f"{source} is not a folder that `exine backup` has written.")
    return backups[-1]


def _check_unused(data_dir: Path, files: backup_manifest.Manifest) -> None:
    """In WAL mode, every open connection keeps an exclusive one out."""
    for database in (each for each in data_dir.glob("*.sqlite") if each.name in files):
        with closing(sqlite3.connect(database, timeout=1)) as connection:
            try:
                connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; END")
            except sqlite3.DatabaseError as error:  # A damaged one is what a restore is for.
                # Python 3.10 gives no code, so there any OperationalError counts as a lock.
                code = getattr(error, "sqlite_errorcode", _SQLITE_BUSY) & 0xFF
                if isinstance(error, sqlite3.OperationalError) and code == _SQLITE_BUSY:
                    raise InputError(
                        f"Another program has {database} open. "
                        "Stop the services first: `sudo systemctl stop 'exine-*'`."
                    ) from None


def _copied(backup: Path, name: str, entry: backup_manifest.BackupFile, draft: Path) -> bool:
    """A damaged picture is left out, since no count needs it. Any other damage is refused."""
    source = backup / name
    is_plain = source.is_file() and source.resolve() == source
    if is_plain and backup_manifest.copy_file(source, draft / name).sha256 == entry.sha256:
        return True
    if not backup_manifest.is_picture(name):
        raise InputError(f"{source} is missing or damaged. Try an older backup.")
    (draft / name).unlink(missing_ok=True)
    return False


def _prepare(draft: Path, backup: Path) -> None:
    with Store(draft, create=False) as store:
        note_restored(store)
    shutil.rmtree(draft / COPIES_FOLDER, ignore_errors=True)  # The backup itself is that copy.
    with PersistentState(draft).locked() as saved:
        # Other slides may be in the holder by now, and would be counted under the old names.
        why = f"The station was restored from {backup.name}. Check `exine slide list`."
        saved.hold = Hold(phase="paused", why=why)
    for path in draft.rglob("*"):
        give_to_owner_of(draft.parent, path)
    flush_disk(draft)


def _swap(draft: Path, data_dir: Path) -> Path | None:
    """The database leaves first and comes last, so no power cut gives it another's files."""
    new = sorted(path.name for path in draft.iterdir())
    leaving = [*data_dir.glob(f"{DATABASE_NAME}*")]
    for name in (*new, "pictures", "bookmarks", "model"):
        leaving += [data_dir / f"{name}{ending}" for ending in ("", "-wal", "-shm")]
    aside = None
    if leaving := [path for path in dict.fromkeys(leaving) if os.path.lexists(path)]:
        aside = _new_folder(data_dir / REPLACED_NAME)
        for path in leaving:
            path.rename(aside / path.name)
    for name in sorted(new, key=lambda name: name == DATABASE_NAME):
        (draft / name).rename(data_dir / name)
    flush(data_dir)
    return aside


def _new_folder(parent: Path) -> Path:
    folder = next(path for n in count(1) if not os.path.lexists(path := parent / str(n)))
    folder.mkdir(parents=True)
    return folder

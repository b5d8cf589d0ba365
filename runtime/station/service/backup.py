"""Backs up a running station.

The database is copied first, in one transaction. A picture is on the disk before a row names it,
and never changes after, so the pictures that are copied next are complete.
"""

import fcntl
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from exine.core.errors import ExineError, InputError
from exine.core.files import flush, flush_disk, replace_durably
from exine.runtime.inference.bundle import copy_bundle, read_bundle
from exine.runtime.pollen.model import SHIPPED, former_model, model_in_use
from exine.runtime.station.control.status_file import control_folder
from exine.runtime.station.service import backup_manifest
from exine.runtime.station.service.backup_manifest import BackupFile, Manifest
from exine.runtime.station.service.settings import MIN_FREE_GB
from exine.runtime.store.database import DATABASE_NAME, StoreError

CONFIG_NAME = "station.toml"
REPLACED_NAME = "replaced"
_NOT_FILES_TO_COPY = (".sqlite", ".sqlite-wal", ".sqlite-shm", ".sqlite-journal", ".lock")


class Backup(NamedTuple):
    folder: Path
    files: int
    new_bytes: int


def back_up(data_dir: Path, config: Path, backup_dir: Path, keep: int) -> Backup:
    """Adds a numbered folder to `backup_dir`. The service raises an alert if this fails."""
    data_dir, backup_dir = data_dir.expanduser().resolve(), backup_dir.expanduser().resolve()
    if not (data_dir / DATABASE_NAME).is_file():
        raise InputError(f"There is no exine database in {data_dir}. Check --data-dir.")
    check_backup_dir(data_dir, backup_dir)
    try:
        with _sole_writer(backup_dir) as draft:
            made = _fill(draft, data_dir, config)
            for old in backup_manifest.numbered_backups(backup_dir)[:-keep]:
                old.rename(draft)  # Half a backup must never look like one.
                shutil.rmtree(draft)
    except (ExineError, OSError) as error:
        with suppress(OSError):
            replace_durably(_failure_file(data_dir), f"The last backup failed: {error}")
        raise
    _failure_file(data_dir).unlink(missing_ok=True)
    return made


def check_backup_dir(data_dir: Path, backup_dir: Path) -> None:
    if backup_dir.resolve().is_relative_to(data_dir.resolve()):
        raise InputError("A backup must lie outside the data folder, and best on another disk.")


def last_failure(data_dir: Path) -> str:
    with suppress(FileNotFoundError):
        return _failure_file(data_dir).read_text(encoding="utf-8")
    return ""


def _failure_file(data_dir: Path) -> Path:
    return control_folder(data_dir) / "backup-failure.txt"


@contextmanager
def _sole_writer(backup_dir: Path) -> Iterator[Path]:
    # Not its parents: they would be made on the station's own disk while the other is unplugged.
    if not backup_dir.parent.is_dir():
        raise InputError(f"There is no folder {backup_dir.parent}. Is its disk mounted?")
    backup_dir.mkdir(exist_ok=True)
    draft = backup_dir / ".exine-draft"
    with (backup_dir / ".exine-lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(0o700)  # It holds the server's token.
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _fill(draft: Path, data_dir: Path, config: Path) -> Backup:
    earlier = backup_manifest.numbered_backups(draft.parent)
    former: Manifest = {}
    with suppress(InputError):
        former = backup_manifest.read_manifest(earlier[-1]) if earlier else {}
    files: Manifest = {}
    for database in data_dir.glob("*.sqlite"):
        _check_room(draft, data_dir, database.stat().st_size)
        files[database.name] = _snapshot(database, draft / database.name)
    new_bytes = sum(entry.size_bytes for entry in files.values())
    sources = dict(_files(data_dir)) | ({CONFIG_NAME: config} if config.is_file() else {})
    for name, source in sources.items():
        try:
            if name in former and _linked(source, former[name], earlier[-1] / name, draft / name):
                files[name] = former[name]
                continue
            _check_room(draft, data_dir, source.stat().st_size)
            files[name] = backup_manifest.copy_file(source, draft / name)
            new_bytes += files[name].size_bytes
        except FileNotFoundError:
            if source.exists():  # Otherwise it was purged meanwhile.
                raise
    files |= _model_files(draft)
    backup_manifest.write_manifest(draft, files)
    number = int(earlier[-1].name[6:12]) + 1 if earlier else 1
    folder = draft.with_name(f"exine-{number:06}_{time.strftime('%Y-%m-%d', time.gmtime())}")
    flush_disk(draft)
    draft.rename(folder)
    flush(folder.parent)
    return Backup(folder, len(files), new_bytes)


def _snapshot(database: Path, target: Path) -> BackupFile:
    try:
        with closing(sqlite3.connect(database)) as live, closing(sqlite3.connect(target)) as copy:
            live.backup(copy)
            # A sound backup is about to be dropped for this one.
            if (verdict := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
    except sqlite3.Error as error:
        raise StoreError(f"Cannot copy the database {database}: {error}.") from error
    return backup_manifest.entry_of(target)


def _files(data_dir: Path) -> Iterator[tuple[str, Path]]:
    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    left_out = control_folder(data_dir), data_dir / REPLACED_NAME, data_dir / "lost+found"
    for folder, folders, names in os.walk(data_dir, onerror=refuse, followlinks=True):
        folders[:] = [x for x in folders if x[0] != "." and Path(folder, x) not in left_out]
        for path in (Path(folder, name) for name in names if name[0] != "."):
            if not path.name.endswith(_NOT_FILES_TO_COPY) and path.is_file():
                yield str(path.relative_to(data_dir)), path


def _linked(source: Path, entry: BackupFile, copy: Path, target: Path) -> bool:
    """An unchanged picture is a hard link to its last copy, if the file system has those."""
    found = source.stat()
    if (found.st_size, found.st_mtime_ns) == entry[:2]:
        with suppress(OSError):
            if copy.stat().st_size == entry.size_bytes:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.hardlink_to(copy)
                return True
    return False


def _model_files(draft: Path) -> Manifest:
    if folder := model_in_use(draft):
        read_bundle(folder, None)  # Raises if it was being replaced just then.
        return {}
    # Another release may ship another, and a scan resumes only with its own.
    shipped = read_bundle(SHIPPED, None)
    copied = copy_bundle(shipped, former_model(draft, shipped.identity)).folder
    return {
        str(path.relative_to(draft)): backup_manifest.entry_of(path) for path in copied.iterdir()
    }


def _check_room(draft: Path, data_dir: Path, size_bytes: int) -> None:
    is_same_disk = draft.stat().st_dev == data_dir.stat().st_dev
    # Otherwise the station would purge its pictures to make room for their copies.
    spare_bytes = 2 * MIN_FREE_GB * 1e9 if is_same_disk else 0
    if shutil.disk_usage(draft).free < size_bytes + spare_bytes:
        raise ExineError(f"{draft.parent} has too little room. Use a larger disk, or keep fewer.")

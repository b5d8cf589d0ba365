"""A backup is a plain copy of the data folder, and a list of its files with their hashes."""

import hashlib
import json
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from exine.core.errors import InputError

BACKUP_VERSION = 1
MANIFEST_NAME = "backup.json"
_MOST_MANIFEST_BYTES = 1_000_000_000
_CHUNK_BYTES = 1 << 20


class BackupFile(NamedTuple):
    size_bytes: int
    modified_ns: int
    """Of the original, to tell that it has not changed since."""
    sha256: str


Manifest = dict[str, BackupFile]


def numbered_backups(backup_dir: Path) -> list[Path]:
    """The backups, oldest first. By number, as a Jetson with no battery may wake in the past."""
    return sorted(path.parent for path in backup_dir.glob(f"exine-{'[0-9]' * 6}_*/{MANIFEST_NAME}"))


def write_manifest(folder: Path, files: Manifest) -> None:
    values = {"version": BACKUP_VERSION, "files": files}
    (folder / MANIFEST_NAME).write_text(json.dumps(values))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_NAME
    try:
        if path.stat().st_size > _MOST_MANIFEST_BYTES:
            raise ValueError("it is too large")
        values = json.loads(path.read_bytes())
        version, listed = values["version"], values.get("files")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if version != BACKUP_VERSION:
        raise InputError(f"{path} is not of version {BACKUP_VERSION}. Upgrade exine.")
    try:
        files = TypeAdapter(Manifest).validate_python(listed)
    except ValidationError:
        raise InputError(f"{path} is damaged: its list of files cannot be read.") from None
    for name in files:
        if "\0" in name or any(part in ("", ".", "..") for part in name.split("/")):
            raise InputError(f"{path} names {name!r}, which is not a file within the backup.")
    return files


def is_picture(name: str) -> bool:
    return PurePosixPath(name).parts[0] == "pictures"


def copy_file(source: Path, target: Path) -> BackupFile:
    digest, found = hashlib.sha256(), source.stat()
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as original:
        target.touch(found.st_mode & 0o666 | 0o600)
        with target.open("wb") as copy:
            while chunk := original.read(_CHUNK_BYTES):
                digest.update(chunk)
                copy.write(chunk)
            return BackupFile(copy.tell(), found.st_mtime_ns, digest.hexdigest())


def entry_of(path: Path) -> BackupFile:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
        return BackupFile(file.tell(), 0, digest.hexdigest())

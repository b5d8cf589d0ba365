"""Writes that survive a power cut."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def replace_durably(path: Path, text: str) -> None:
    """Replaces a file atomically. Only the folder's owner may read it, even if root wrote it."""
    with tempfile.NamedTemporaryFile("wb", dir=path.parent, prefix=".", delete=False) as file:
        draft = Path(file.name)
    try:
        draft.write_text(text, encoding="utf-8")
        give_to_owner_of(path.parent, draft)
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    flush(path.parent)


def exchange(first: Path, second: Path) -> bool:
    """Swaps two folders in one step. Returns False where that cannot be done, as on NFS or FAT."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second)
    return rename is not None and rename(*paths, _RENAME_EXCHANGE) == 0


def write_synced(path: Path, content: bytes) -> None:
    """Writes and flushes a file. A new file's name lasts only once its folder is flushed too."""
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def give_to_owner_of(folder: Path, path: Path) -> None:
    """Under sudo, gives a file to the folder's owner, so that the service can still use it."""
    if os.geteuid() == 0:
        owner = folder.stat()
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_disk(path: Path) -> None:
    """Flushes the whole file system, which is far quicker than thousands of files one by one."""
    done = subprocess.run(["sync", "-f", path], capture_output=True, text=True, check=False)
    if done.returncode:
        raise OSError(done.stderr.strip())

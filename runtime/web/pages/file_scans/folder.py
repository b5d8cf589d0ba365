"""The watched folder: its files, whether each has arrived whole, and uploads into it."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from natsort import natsorted, ns

from exine.core.errors import InputError
from exine.core.files import flush
from exine.runtime.pollen.slide_files.whole_slide import SUFFIXES

MAX_UPLOAD_BYTES = 20_000_000_000
_SPARE_BYTES = 2_000_000_000
"""Room for the database, and for the pictures that a scan keeps."""
_MAX_NAME_BYTES = 200
_UPLOAD_PREFIX = ".upload-"
_ABANDONED_S = 3600


class WatchedFolder:
    """Only the names that `names` lists lead to a path. Any thread may call it."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self._seen: dict[str, tuple[str, float]] = {}

    def names(self) -> list[str]:
        """Its slide files and folders, without a folder that only holds a slide file's data."""
        entries = [it for it in self.path.glob("[!.]*") if it.name.isprintable() and self.holds(it)]
        files = [it for it in entries if it.is_file() and it.suffix.lower() in SUFFIXES]
        stems = {it.stem for it in files}
        folders = [it for it in entries if it.is_dir() and it.name not in stems]
        return natsorted((it.name for it in (*files, *folders)), alg=ns.IGNORECASE)

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.path)

    def path_of(self, name: str) -> Path:
        if name not in self.names():
            raise InputError(f"There is no slide file or folder {name[:100]!r} in {self.path}.")
        return self.path / name

    def version(self, name: str) -> str:
        """Changes whenever anything of the file or folder is written."""
        path = self.path / name
        parts = sorted({path, *path.rglob("[!.]*"), *(self.path / path.stem).rglob("[!.]*")})
        stats = [it.lstat() for it in parts if it.is_file()]
        written = [(it.st_size, it.st_mtime_ns, it.st_ctime_ns) for it in stats]
        return hashlib.sha256(repr(written).encode()).hexdigest()[:16]

    def quiet_s(self, name: str) -> float:
        """For how long it has been seen unchanged. A file server's own clock may be wrong."""
        version, now_s = self.version(name), time.monotonic()
        if self._seen.get(name, ("", 0))[0] != version:
            self._seen[name] = version, now_s
        return now_s - self._seen[name][1]

    @contextmanager
    def receiving(self, name: str, size_bytes: int) -> Iterator[IO[bytes]]:
        """A file to write, which gets its name only once it is whole."""
        self._check_new(name)
        self.path.mkdir(parents=True, exist_ok=True)
        for left in self.path.glob(f"{_UPLOAD_PREFIX}*"):
            if time.time() - left.stat().st_mtime > _ABANDONED_S:
                left.unlink()
        if (free_bytes := shutil.disk_usage(self.path).free) < size_bytes + _SPARE_BYTES:
            raise InputError(f"There is no room for {name}: {free_bytes / 1e9:.1f} GB are free.")
        handle, draft = tempfile.mkstemp(prefix=_UPLOAD_PREFIX, dir=self.path)
        try:
            with os.fdopen(handle, "wb") as file:
                yield file
            self._check_new(name)
            Path(draft).rename(self.path / name)
            flush(self.path)
        finally:
            Path(draft).unlink(missing_ok=True)

    def _check_new(self, name: str) -> None:
        is_plain = name == Path(name).name and name.isprintable() and not name.startswith(".")
        if not is_plain or len(name.encode()) > _MAX_NAME_BYTES:
            raise InputError(f"{name[:100]!r} cannot be a file's name here. Rename the file.")
        if Path(name).suffix.lower() not in SUFFIXES:
            raise InputError(f"{name} is no slide. Known endings: {' '.join(sorted(SUFFIXES))}")
        if os.path.lexists(self.path / name):
            raise InputError(f"{name} is there already. Choose it from the list, or rename yours.")

"""Keeps engines and layer timings on disk, apart for each TensorRT version and GPU."""

import hashlib
import os
import tempfile
from pathlib import Path

from exine.core.errors import InputError
from exine.runtime.inference.manifest import Graph

BUILD_VERSION = 1
"""Raise it when a change to the compiler should replace the engines in the field."""

_DIGEST_BYTES = 32


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "exine/engines")
    return Path(os.environ.get("EXINE_ENGINE_CACHE") or usual)


def _key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class EngineCache:
    def __init__(self, platform: str) -> None:
        self._folder = cache_folder() / _key(f"{BUILD_VERSION} {platform}")
        self.timings = self._folder / "timings"

    def engine(self, graph: Graph, precision: str) -> Path:
        return self._folder / f"{_key(graph.model_dump_json())}-{precision}.engine"

    def check_writable(self) -> None:
        """Refuses an unwritable cache before a build, which takes minutes."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
        except OSError as error:
            raise InputError(
                f"Engines cannot be kept in {self._folder}: {error.strerror}. "
                "Set EXINE_ENGINE_CACHE to a folder that exine may write."
            ) from error


def read_checksummed(path: Path) -> bytes:
    """A file's content, or nothing if it is missing or damaged: a bad engine can crash TensorRT."""
    stored = path.read_bytes() if path.is_file() else b""
    digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == digest else b""


def write_checksummed(path: Path, content: bytes) -> None:
    """Two processes may build at once, so each writes a file of its own and renames it."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        staged = Path(scratch, path.name)
        staged.write_bytes(hashlib.sha256(content).digest() + content)
        staged.replace(path)

"""Only one process may own the hardware.

The lock is a name in Linux's abstract socket namespace. It ends with its process, holds for every
user of the computer, and needs no room on the disk.
"""

import errno
import hashlib
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from exine.core.errors import ExineError

_CREDENTIALS = struct.Struct("3i")


class BusyError(ExineError):
    """Another process owns the hardware."""


def owning_station(data_dir: Path) -> AbstractContextManager[None]:
    return _owning(f"folder {data_dir.expanduser().resolve()}")


def owning_stage(stage: str | None) -> AbstractContextManager[None]:
    """Keeps out a process with another data folder. A virtual stage, None, is nobody else's."""
    return _owning(f"stage {stage}") if stage else nullcontext()


def owning_slide(data_dir: Path, name: str) -> AbstractContextManager[None]:
    """Keeps two processes from reading one slide's files at once."""
    what = f"slide {name} in {data_dir.expanduser().resolve()}"
    return _owning(what, lambda owner: f"Slide {name} is being read by {owner}. Wait for it.")


@contextmanager
def owning_hardware(data_dir: Path, stage: str | None) -> Iterator[None]:
    with owning_station(data_dir), owning_stage(stage):
        yield


def _microscope_is_busy(owner: str) -> str:
    return (
        f"The microscope is in use by {owner}. Wait for it or stop it; the "
        "service stops with `sudo systemctl stop exine-station`."
    )


@contextmanager
def _owning(what: str, refusal: Callable[[str], str] = _microscope_is_busy) -> Iterator[None]:
    name = f"\0exine-{hashlib.sha256(what.encode(errors='replace')).hexdigest()}"
    with socket.socket(socket.AF_UNIX) as lock:
        try:
            lock.bind(name)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise BusyError(refusal(_owner(name))) from None
        lock.listen(socket.SOMAXCONN)
        yield


def _owner(name: str) -> str:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as link:
        link.setblocking(False)
        link.connect(name)
        credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        pid, _, _ = _CREDENTIALS.unpack(credentials)
        words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
        # The interpreter comes first, then the script and its command.
        return f"`{' '.join(Path(word).name for word in words[1:3]).strip()}` (process {pid})"
    return "another process"

"""A file of fixed size that is rewritten in place.

That works on a full disk, and the kernel merges a minute's writes into a few, which spares an
SD card. A checksum tells a reader that it came in mid-write, so nobody waits for a lock.
"""

import os
import struct
import time
import zlib
from pathlib import Path

_HEADER = struct.Struct("<II")
_READS = 5
_BETWEEN_READS_S = 0.002


def control_folder(data_dir: Path) -> Path:
    return data_dir.expanduser() / "control"


def write_status_file(path: Path, data: bytes, reserved_bytes: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
    try:
        record = _HEADER.pack(len(data), zlib.crc32(data)) + data
        is_new = os.fstat(descriptor).st_size < reserved_bytes
        os.pwrite(descriptor, record.ljust(reserved_bytes, b"\0") if is_new else record, 0)
    finally:
        os.close(descriptor)


def read_status_file(path: Path) -> bytes | None:
    """The file's data, or None if it was never written or a power cut spoilt it."""
    for _ in range(_READS):
        try:
            content = path.read_bytes().ljust(_HEADER.size, b"\0")
        except FileNotFoundError:
            return None
        size, checksum = _HEADER.unpack_from(content)
        data = content[_HEADER.size : _HEADER.size + size]
        if data and zlib.crc32(data) == checksum:
            return data
        time.sleep(_BETWEEN_READS_S)
    return None

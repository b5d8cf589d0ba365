"""Tells annotation files that are just as exine wrote them from those that somebody worked on."""

import hashlib
import re
from pathlib import Path

GENERATOR = "exine glomeruli"
"""The mark at the head of a file. The checksum of the whole file is put after it."""

_MARK = GENERATOR.encode()
_MARK_WITH_CHECKSUM = re.compile(_MARK + rb" [0-9a-f]{16}")
_HEAD_BYTES = 200


def write_marked(path: Path, text: str) -> None:
    """Writes the file whole or not at all, since half a file would pass for a corrected one."""
    draft = path.with_name(f".{path.name}.part")
    draft.write_bytes(_marked(text.encode()))
    draft.replace(path)


def is_untouched(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if not _MARK_WITH_CHECKSUM.search(head):
            return not head
        content = head + file.read()
    return content == _marked(_MARK_WITH_CHECKSUM.sub(_MARK, content, count=1))


def _marked(content: bytes) -> bytes:
    digest = hashlib.sha256(content).hexdigest()[:16]
    return content.replace(_MARK, _MARK + b" " + digest.encode(), 1)

"""What a scan needs from a file or a folder of pictures.

A source is one large picture, in which parts may be missing. Its places are pixels of that picture
or, in the plan of a scan, millimetres from its top left corner.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from exine.core.arrays import Floats, Picture
from exine.core.geometry import Rect
from exine.runtime.pollen.legibility import Mask
from exine.runtime.scan_files.placement import Placement

FilePattern = Literal["whole", "random", "bands"]

_USUAL_SPACING_UM = 2.0
_OVERVIEW_UM_PER_PX, _GREATEST_OVERVIEW_PX = 16.0, 4000
_FINGERPRINT_BYTES = 1 << 16


@dataclass(frozen=True)
class Overview:
    picture: Picture
    """Black where the source has nothing."""
    reduction: float
    """How many of the source's pixels one of these is wide."""
    um_per_px: float


@dataclass(frozen=True)
class FieldPicture:
    planes: Sequence[Picture]
    corner_mm: tuple[float, float]
    """Where the top left corner lies in the source."""
    is_scanned: Mask | None = None


class Source(Protocol):
    path: Path
    files: Sequence[Path]
    um_per_px: float
    has_typed_scale: bool
    """Whether a person gave the scale of separate pictures, and did not insist on it."""
    width_px: int
    height_px: int
    planes: int
    plane_spacing_um: float | None
    field_px: tuple[int, int]
    """The width and height of one field's picture."""
    fields: Sequence[Rect] | None
    """The area that each separate picture owns. None for one picture, which can be cut anywhere."""
    placement: Placement | None
    """Given only where the pictures' names or order say where they lie on the tape."""
    pattern: FilePattern
    """What the fields stand for: the stretch that they cover, their hours, or two hours each."""

    def overview(self) -> Overview: ...

    def read(self, field: Rect) -> FieldPicture:
        """A field with its margin. Any thread may call it."""


def overview_um_per_px(source: Source) -> float:
    longest_um = max(source.width_px, source.height_px) * source.um_per_px
    fitting = longest_um / _GREATEST_OVERVIEW_PX
    return max(source.um_per_px, fitting, min(_OVERVIEW_UM_PER_PX, 4 * fitting))


def bounds(source: Source) -> Rect:
    mm_per_px = source.um_per_px / 1000
    return Rect(0, 0, source.width_px * mm_per_px, source.height_px * mm_per_px)


def sample_pictures(source: Source, count: int) -> list[Picture]:
    """The middle planes of a few separate pictures from all over a source."""
    fields = source.fields or ()
    spread = np.linspace(0, len(fields) - 1, min(len(fields), count)).astype(int)
    stacks = (source.read(fields[index]).planes for index in spread)
    return [planes[len(planes) // 2] for planes in stacks]


def heights_um(source: Source, planes: int) -> Floats:
    return np.arange(planes) * (source.plane_spacing_um or _USUAL_SPACING_UM)


def fingerprint(source: Source) -> str:
    """Tells a source from another wherever it is moved to, without reading all of it."""
    digest = hashlib.sha256(repr(source.fields).encode())
    for path in filter(Path.is_file, source.files):
        size = path.stat().st_size
        digest.update(str(size).encode())
        with path.open("rb") as file:
            for start in (0, size // 2, max(0, size - _FINGERPRINT_BYTES)):
                file.seek(start)
                digest.update(file.read(_FINGERPRINT_BYTES // (1 if source.fields is None else 16)))
    return digest.hexdigest()[:32]

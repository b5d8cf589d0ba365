"""Notices that a file is cut short or damaged, and says so by its name."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tifffile import TiffFile

from exine.core.errors import InputError
from exine.runtime.pollen.formats.tiff import CUT_SHORT, lacks_pages

_DESCRIPTION = 270


class DamagedFileError(InputError):
    """What was read of a file makes no picture. Reading it again will not help."""


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Turns whatever reading a file raises into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # Decoders raise every kind of error at a damaged file.
        cause = str(error).rstrip(".")
        raise DamagedFileError(
            f"Cannot read {path}, which may be truncated or damaged: {cause}."
        ) from error


def check_whole(tiff: TiffFile) -> None:
    """Refuses a cut file, which a reader would notice only at the tiles that it lacks."""
    ends = (np.add(page.dataoffsets, page.databytecounts).max(initial=0) for page in tiff.pages)
    if not len(tiff.pages) or max(ends) > tiff.filehandle.size or lacks_pages(tiff):
        raise ValueError(CUT_SHORT)
    if _description_end(tiff) > tiff.filehandle.size:
        raise ValueError(CUT_SHORT)


def _description_end(tiff: TiffFile) -> int:
    """OME-XML is written last. tifffile drops a cut one, and takes the fields for planes."""
    file, form = tiff.filehandle, tiff.tiff
    file.seek(tiff.pages.first.offset)
    [count] = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
    layout = form.byteorder + ("HHQQ" if tiff.is_bigtiff else "HHII")
    entries = struct.iter_unpack(layout, file.read(count * struct.calcsize(layout)))
    # A value of a few bytes stands in the place of its offset.
    ends = (at + size for code, _, size, at in entries if code == _DESCRIPTION and size > 8)
    return int(max(ends, default=0))

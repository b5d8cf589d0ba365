"""Opens a whole-slide image or a plain picture, and knows its scale."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
import openslide
import tifffile
from natsort import natsorted, ns
from numpy.typing import NDArray
from PIL import Image

from exine.core.errors import InputError
from exine.runtime.pollen.formats.tiff import SIGNATURES, lacks_pages
from exine.runtime.pollen.reading import STILL_SUFFIXES, read_picture

_SCANNER_SUFFIXES = {".avs", ".bif", ".czi", ".dcm", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide"}
SUFFIXES = STILL_SUFFIXES | _SCANNER_SUFFIXES | {".vms", ".vmu"}

FINEST_UM_PER_PX, COARSEST_UM_PER_PX = 0.05, 10.0
"""A picture that states a coarser scale states a printer's, such as 72 or 300 dpi."""
MAX_AREA_MM2 = 10_000
"""Five whole glass slides. Maps of a slide take memory by its area."""

# One for all, or each open slide of a training set would keep 32 MB.
_TILE_CACHE = openslide.OpenSlideCache(64 << 20)


def slide_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    found = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    ]
    if not found:
        raise InputError(f"{folder} holds no slide. Known endings: {' '.join(sorted(SUFFIXES))}")
    return natsorted(found, key=lambda path: path.name, alg=ns.IGNORECASE)


class WholeSlide:
    """Owns an open slide file, and reads regions of it. The read-ahead thread calls `read` too.

    `um_per_px`, where given, replaces what the file states. MRXS and SCN files place the scan on
    a larger canvas. Pixels count from the scan's own corner, as they do in QuPath.
    """

    def __init__(self, path: Path, um_per_px: float | None = None) -> None:
        self.path = path
        try:
            tiff_scale = _check_tiff(path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        self._source = _open(path)
        canvas = zip(("x", "y", "width", "height"), (0, 0, *self._source.dimensions), strict=True)
        self._left_px, self._top_px, self.width_px, self.height_px = (
            int(self._source.properties.get(f"openslide.bounds-{name}", px)) for name, px in canvas
        )
        self.downsamples = self._source.level_downsamples
        stated = [self._source.properties.get(f"openslide.mpp-{axis}") for axis in "xy"]
        scale = [float(each) for each in stated if each] or tiff_scale
        self.um_per_px = _scale(path, scale, um_per_px)
        width_mm, height_mm = (px * self.um_per_px / 1000 for px in (self.width_px, self.height_px))
        if width_mm * height_mm > MAX_AREA_MM2:
            raise InputError(
                f"At {self.um_per_px:g} um/px, {path} would measure {width_mm:.0f} x "
                f"{height_mm:.0f} mm, over the limit of {MAX_AREA_MM2:,} mm2. Check its scale."
            )

    def read(self, level: int, x: int, y: int, width: int, height: int) -> NDArray[Any]:
        """RGBA, in the level's own pixels. What was not scanned is transparent."""
        downsample = self.downsamples[level]
        corner = self._left_px + round(x * downsample), self._top_px + round(y * downsample)
        try:
            return np.asarray(self._source.read_region(corner, level, (width, height)))
        except openslide.OpenSlideError as error:
            raise _damaged(self.path, error) from error


def _open(path: Path) -> openslide.AbstractSlide:
    try:
        source = openslide.OpenSlide(path)
    except openslide.OpenSlideUnsupportedFormatError:
        if path.suffix.lower() not in STILL_SUFFIXES:
            raise _damaged(path, "OpenSlide does not know its format") from None
        return openslide.ImageSlide(Image.fromarray(read_picture(path)))
    except openslide.OpenSlideError as error:
        raise _damaged(path, error) from error
    source.set_cache(_TILE_CACHE)
    return source


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"Cannot read {path}, which may be truncated or damaged: {cause}.")


def _check_tiff(path: Path) -> list[float]:
    """Returns a TIFF's scale, and refuses a cut file, which OpenSlide misses in unread tiles."""
    with path.open("rb") as file:
        if file.read(4) not in SIGNATURES:
            return []
    try:
        with tifffile.TiffFile(path) as tiff:
            last_byte = max(
                int(np.max(np.add(page.dataoffsets, page.databytecounts), initial=0))
                for page in tiff.pages
            )
            is_cut = last_byte > tiff.filehandle.size or lacks_pages(tiff)
            first = tiff.pages.first
            has_unit = first.resolutionunit != tifffile.RESUNIT.NONE
            px_per_um = first.get_resolution(tifffile.RESUNIT.MICROMETER) if has_unit else ()
    except Exception as error:  # A damaged file fails in many ways.
        raise _damaged(path, "its list of tiles is incomplete") from error
    if is_cut:
        raise InputError(f"{path} is truncated: part of its pixels is missing. Copy it again.")
    return [1 / each for each in px_per_um if each]


def check_scale(um_per_px: float) -> None:
    if not FINEST_UM_PER_PX <= um_per_px <= COARSEST_UM_PER_PX:
        raise InputError(
            f"--um-per-px must lie between {FINEST_UM_PER_PX:g} and {COARSEST_UM_PER_PX:g}, "
            f"not at {um_per_px:g}."
        )


def _scale(path: Path, stated: list[float], given: float | None) -> float:
    is_stated = bool(stated) and all(FINEST_UM_PER_PX <= it <= COARSEST_UM_PER_PX for it in stated)
    if given is not None:
        check_scale(given)
        if is_stated and not math.isclose(given, stated[0], rel_tol=0.02):
            logging.getLogger(__name__).warning(
                "%s states %g um/px, but is read at %g, as asked.", path, stated[0], given
            )
        return given
    if not is_stated:
        raise InputError(f"{path} states no usable scale. Give it with --um-per-px.")
    if not math.isclose(stated[0], stated[-1], rel_tol=0.02):
        raise InputError(
            f"{path} states pixels of {stated[0]:g} x {stated[-1]:g} um, which are not square. "
            "If that is wrong, give the scale with --um-per-px."
        )
    return (stated[0] + stated[-1]) / 2

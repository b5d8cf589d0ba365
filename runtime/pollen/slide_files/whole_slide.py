"""Opens a whole-slide image or a plain picture, and knows its scale and its focal planes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import openslide
from natsort import natsorted, ns
from numpy.typing import NDArray
from PIL import Image
from tifffile import TiffFile, TiffPageSeries

from exine.core.errors import InputError
from exine.runtime.pollen.formats.tiff import is_tiff
from exine.runtime.pollen.reading import STILL_SUFFIXES, read_picture
from exine.runtime.pollen.slide_files.damage import check_whole, naming_damage
from exine.runtime.pollen.slide_files.ome import main_image
from exine.runtime.pollen.slide_files.scale import COARSEST_UM_PER_PX, FINEST_UM_PER_PX, scale_of
from exine.runtime.pollen.slide_files.tiff_planes import Region, TiffPlanes, TiffSamples

_SCANNER_SUFFIXES = {".avs", ".bif", ".czi", ".dcm", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide"}
SUFFIXES = STILL_SUFFIXES | _SCANNER_SUFFIXES | {".btf", ".vms", ".vmu"}

MAX_AREA_MM2 = 10_000
"""Five whole glass slides. Maps of a slide take memory by its area."""

# One for all, or each open slide of a training set would keep 32 MB.
_TILE_CACHE = openslide.OpenSlideCache(64 << 20)
_NDPI_MAGNIFICATION, _NDPI_HEIGHT_NM = 65421, 65424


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
    """Owns an open slide file, and reads regions of it. Any thread may read.

    `um_per_px` and `insist` are those of `scale_of`. MRXS and SCN files place the scan on a larger
    canvas. Pixels count from the scan's own corner, as they do in QuPath.
    """

    def __init__(self, path: Path, um_per_px: float | None = None, *, insist: bool = True) -> None:
        self.path = path
        if um_per_px is not None:
            check_scale(um_per_px)
        with naming_damage(path):
            self._levels = _open(path)
        self.width_px, self.height_px = self._levels.size_px
        self.downsamples = self._levels.downsamples
        self.planes = self._levels.planes
        self.plane_spacing_um = self._levels.plane_spacing_um
        """None unless the file states it."""
        self.um_per_px = scale_of(path, um_per_px, insist=insist)
        width_mm, height_mm = (px * self.um_per_px / 1000 for px in (self.width_px, self.height_px))
        if width_mm * height_mm > MAX_AREA_MM2:
            raise InputError(
                f"At {self.um_per_px:g} um/px, {path} would measure {width_mm:.0f} x "
                f"{height_mm:.0f} mm, over the limit of {MAX_AREA_MM2:,} mm2. Check its scale."
            )

    def read(self, level: int, x: int, y: int, width: int, height: int) -> NDArray[Any]:
        """The middle plane as RGBA, in the level's own pixels. What was not scanned is clear."""
        with naming_damage(self.path):
            pixels, is_scanned = self._levels.read(level, self.planes // 2, x, y, width, height)
        rgba = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
        if is_scanned is not None:
            rgba[~is_scanned] = 0
        return rgba

    def read_plane(self, plane: int, x: int, y: int, width: int, height: int) -> Region:
        """A part of one focal plane, at full size."""
        with naming_damage(self.path):
            return self._levels.read(0, plane, x, y, width, height)


class _OpenSlideLevels:
    """The makers' own formats, of which OpenSlide shows one focal plane."""

    planes, plane_spacing_um = 1, None

    def __init__(self, opened: Callable[[], openslide.AbstractSlide]) -> None:
        self._opened, source = opened, opened()
        canvas = zip(("x", "y", "width", "height"), (0, 0, *source.dimensions), strict=True)
        self._left_px, self._top_px, width_px, height_px = (
            int(source.properties.get(f"openslide.bounds-{name}", px)) for name, px in canvas
        )
        self._source, self.size_px = source, (width_px, height_px)
        self.downsamples = source.level_downsamples

    def read(self, level: int, plane: int, x: int, y: int, width: int, height: int) -> Region:
        downsample = self.downsamples[level]
        corner = self._left_px + round(x * downsample), self._top_px + round(y * downsample)
        try:
            rgba = np.asarray(self._source.read_region(corner, level, (width, height)))
        except openslide.OpenSlideError:
            # One damaged tile spoils a handle for every later read, on every thread.
            own = self._opened()
            rgba = np.asarray(own.read_region(corner, level, (width, height)))
            self._source = own
        is_scanned = cv2.extractChannel(rgba, 3) == 255
        pixels = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
        return Region(pixels, None if is_scanned.all() else is_scanned)


class _TiffLevels:
    def __init__(self, levels: list[TiffPlanes], plane_spacing_um: float | None) -> None:
        self._levels, self.plane_spacing_um, full = levels, plane_spacing_um, levels[0]
        self.size_px, self.planes = (full.width_px, full.height_px), full.count
        self.downsamples = tuple(
            (full.width_px / it.width_px + full.height_px / it.height_px) / 2 for it in levels
        )

    def read(self, level: int, plane: int, x: int, y: int, width: int, height: int) -> Region:
        planes = self._levels[level]
        return planes.read(plane * planes.count // self.planes, x, y, width, height)


def _open(path: Path) -> _OpenSlideLevels | _TiffLevels:
    if is_tiff(path):
        with TiffFile(path) as tiff:
            check_whole(tiff)
            if tiff.is_ndpi and (stack := _ndpi_stack(tiff)):
                return stack
            if openslide.OpenSlide.detect_format(path) in (None, "generic-tiff"):
                return _plain_tiff(tiff)
    try:
        return _OpenSlideLevels(partial(_with_openslide, path))
    except openslide.OpenSlideUnsupportedFormatError:
        if path.suffix.lower() not in STILL_SUFFIXES:
            raise ValueError("OpenSlide does not know its format") from None
        return _OpenSlideLevels(partial(openslide.ImageSlide, Image.fromarray(read_picture(path))))


def _with_openslide(path: Path) -> openslide.OpenSlide:
    path.stat()  # OpenSlide reports a file that has gone as one of an unknown format.
    source = openslide.OpenSlide(path)
    source.set_cache(_TILE_CACHE)
    return source


def _pixels(series: TiffPageSeries) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _plain_tiff(tiff: TiffFile) -> _TiffLevels:
    """The largest picture of a file, beside which there may be a label and an overview."""
    main = max(tiff.series, key=_pixels)
    alike = [it for it in tiff.series if it.keyframe.shape == main.keyframe.shape]
    if len(alike) > 1 and tiff.is_ome:
        raise InputError(f"{tiff.filehandle.path} holds several fields, which make no one picture.")
    # Writers that add one page at a time make a series of each plane, and of each level.
    reduced = [it for it in tiff.series if it.keyframe.is_reduced and _is_level(it, main)]
    levels = [TiffPlanes.of_series(it) for it in main.levels[1:] or reduced]
    full = TiffPlanes.stacked([TiffPlanes.of_series(it) for it in alike])
    levels.sort(key=lambda it: -it.width_px)
    return _TiffLevels([full, *levels], main_image(tiff).plane_spacing_um)


def _is_level(series: TiffPageSeries, main: TiffPageSeries) -> bool:
    small, large = series.keyframe, main.keyframe
    height_px = small.imagewidth * large.imagelength / large.imagewidth
    return small.imagewidth < large.imagewidth and abs(height_px - small.imagelength) < 2


def _ndpi_stack(tiff: TiffFile) -> _TiffLevels | None:
    """Hamamatsu's pages each state a magnification and a height. None if there is one height."""
    by_size: dict[float, dict[int, Any]] = {}
    for page in (it.aspage() for it in tiff.pages):
        if (magnification := page.tags.valueof(_NDPI_MAGNIFICATION, 0)) > 0:
            by_size.setdefault(magnification, {})[page.tags.valueof(_NDPI_HEIGHT_NM, 0)] = page
    sizes = [by_size[magnification] for magnification in sorted(by_size, reverse=True)]
    if len(sizes[0]) == 1:
        return None
    levels = [TiffPlanes([[TiffSamples(size[nm])] for nm in sorted(size)]) for size in sizes]
    return _TiffLevels(levels, float(np.median(np.diff(sorted(sizes[0])))) / 1000)


def check_scale(um_per_px: float) -> None:
    if not FINEST_UM_PER_PX <= um_per_px <= COARSEST_UM_PER_PX:
        raise InputError(
            f"--um-per-px must lie between {FINEST_UM_PER_PX:g} and {COARSEST_UM_PER_PX:g}, "
            f"not at {um_per_px:g}."
        )

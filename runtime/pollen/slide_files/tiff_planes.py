"""Reads any part of a TIFF's focal planes, by decoding only the tiles or strips that it touches."""

import itertools
import math
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFrame, TiffPage, TiffPageSeries

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.runtime.pollen.formats.limits import MAX_PLANES, RawPlane, check_size
from exine.runtime.pollen.formats.tiff import CUT_SHORT, as_brightness
from exine.runtime.pollen.reading import as_8_bits, as_rgb, lit_peak

_SAMPLE_PX, _WHITE = 128, 2**16 - 1


class Region(NamedTuple):
    pixels: Picture
    is_scanned: NDArray[np.bool_] | None
    """None if the file holds all of it. What it lacks is black."""


def _shared_cache(size_bytes: int) -> Callable[[Any], Any]:
    """One for all files, or each open slide of a training set would keep its own."""
    return cached(LRUCache(size_bytes, lambda pixels: pixels.nbytes), lock=threading.Lock())


class TiffSamples:
    """The pixels of one page, or of one colour or depth where the page keeps those apart."""

    def __init__(self, page: TiffPage | TiffFrame, part: int = 0) -> None:
        key = page.keyframe
        assert key
        self.key: TiffPage = key
        self.path, self._decode = Path(page.parent.filehandle.path), key.decode
        self._tables, self._header = page.jpegtables, key.jpegheader
        self.height_px, self.width_px, self.samples = key.shaped[2:]
        self._dtype = np.dtype(key.dtype).newbyteorder(page.parent.byteorder)
        strip = min(key.rowsperstrip or self.height_px, self.height_px), self.width_px
        self._tile = (key.tilelength, key.tilewidth) if key.is_tiled else strip
        self._is_raw = key.is_final and not key.is_tiled
        if not self._is_raw:
            check_size(*self._tile[::-1])
        rows, self._columns = (
            math.ceil(px / side) for px, side in zip(key.shaped[2:4], self._tile, strict=True)
        )
        own = slice(part * rows * self._columns, (part + 1) * rows * self._columns)
        self._first = own.start
        self._offsets, self._sizes = np.array([page.dataoffsets[own], page.databytecounts[own]])
        if self._is_raw:
            size = self.height_px * self.width_px * self.samples * self._dtype.itemsize
            self._offsets, self._sizes = np.array([[page.dataoffsets[0] + part * size], [size]])
        elif key.tiledepth > 1 or len(self._offsets) < rows * self._columns:
            raise ValueError("its list of tiles is incomplete")
        if (self._offsets + self._sizes).max() > self.path.stat().st_size:
            raise ValueError(CUT_SHORT)

    def read(self, x: int, y: int, width: int, height: int) -> tuple[RawPlane, NDArray[np.bool_]]:
        """Height x width x samples, and which of those pixels the file holds."""
        pixels = np.zeros((height, width, self.samples), self._dtype.newbyteorder("="))
        is_held = np.zeros((height, width), bool)
        x0, y0 = max(x, 0), max(y, 0)
        x1, y1 = min(x + width, self.width_px), min(y + height, self.height_px)
        if x0 >= x1 or y0 >= y1:
            return pixels, is_held
        if self._is_raw:
            inside = slice(y0 - y, y1 - y), slice(x0 - x, x1 - x)
            pixels[inside], is_held[inside] = self._raw_rows(x0, y0, x1, y1), True
            return pixels, is_held
        tall, wide = self._tile
        decoded = _cached_tile if self.key.is_tiled else _cached_strip
        for top, left in itertools.product(
            range(y0 - y0 % tall, y1, tall), range(x0 - x0 % wide, x1, wide)
        ):
            index = top // tall * self._columns + left // wide
            if self._sizes[index] and self._offsets[index]:
                up, down = max(top, y0), min(top + tall, y1)
                near, far = max(left, x0), min(left + wide, x1)
                inside = slice(up - y, down - y), slice(near - x, far - x)
                tile = decoded(self, index)
                pixels[inside] = tile[up - top : down - top, near - left : far - left]
                is_held[inside] = True
        return pixels, is_held

    def decoded(self, index: int) -> RawPlane:
        with self.path.open("rb", buffering=0) as file:
            data = os.pread(file.fileno(), self._sizes[index], self._offsets[index])
        is_plain_jpeg = (self.key.compression, self.key.photometric, self.samples) == (
            COMPRESSION.JPEG,
            PHOTOMETRIC.YCBCR,
            3,
        )
        if is_plain_jpeg and not self._header:
            # Unlike tifffile's decoder, this one refuses to make up the rest of a damaged tile.
            whole = self._tables[:-2] + data[2:] if self._tables else data
            return np.asarray(simplejpeg.decode_jpeg(whole, strict=True))
        tables = {"jpegtables": self._tables, "jpegheader": self._header}
        depths = self._decode(data, self._first + index, **tables)[0]
        assert depths is not None
        return np.asarray(depths[0])

    def _raw_rows(self, x0: int, y0: int, x1: int, y1: int) -> RawPlane:
        pixel_bytes = self.samples * self._dtype.itemsize
        starts = self._offsets[0] + (np.arange(y0, y1) * self.width_px + x0) * pixel_bytes
        with self.path.open("rb", buffering=0) as file:
            rows = [os.pread(file.fileno(), (x1 - x0) * pixel_bytes, at) for at in starts]
        return np.frombuffer(b"".join(rows), self._dtype).reshape(y1 - y0, x1 - x0, -1)


# Only the tiles that a region shares with the one before it are asked for again.
_cached_tile = _shared_cache(32 << 20)(TiffSamples.decoded)
# Strips run across the whole picture, so a row of fields needs the same ones again and again.
_cached_strip = _shared_cache(320 << 20)(TiffSamples.decoded)


class TiffPlanes:
    """The focal planes of one picture at one size. Any thread may read them."""

    def __init__(self, planes: Sequence[Sequence[TiffSamples]]) -> None:
        """Each plane has one part, or one for each colour."""
        if len(planes) > MAX_PLANES:
            raise ValueError(f"the stack is over the limit of {MAX_PLANES:,} planes")
        self._planes, first = planes, planes[0][0]
        self.count, self.width_px, self.height_px = len(planes), first.width_px, first.height_px
        self._is_8_bits = first.key.dtype == np.uint8 and first.key.colormap is None
        self.files = list(dict.fromkeys(part.path for plane in planes for part in plane))
        self._peak: float | None = None

    @classmethod
    def of_series(cls, series: TiffPageSeries) -> "TiffPlanes":
        key, pages = series.keyframe, list(series)
        if len(pages) * key.size < series.size or any(page is None for page in pages):
            raise ValueError("some of its planes are missing")
        colours, depths = key.shaped[:2]
        parts = [TiffSamples(it, part) for it in pages if it for part in range(colours * depths)]
        paged = slice(len(series.get_shape(True)) - sum(size > 1 for size in key.shape))
        axes = [*series.get_axes(True)[paged], "S", "Z"]
        shape = [*series.get_shape(True)[paged], colours, depths]
        # Writers that are told nothing call a stack's planes channels. Only three can be colours.
        is_split = colours == key.shaped[-1] == 1 and "C" in axes and shape[axes.index("C")] == 3
        order = np.arange(len(parts)).reshape(shape)
        order = np.moveaxis(order, axes.index("C") if is_split else -2, -1)
        if "R" in axes or sum(size > 1 for size in order.shape[:-1]) > 1:
            raise InputError(
                f"{parts[0].path} holds several stacks or channels. Save each by itself."
            )
        return cls([[parts[at] for at in row] for row in order.reshape(-1, order.shape[-1])])

    @classmethod
    def stacked(cls, stacks: Sequence["TiffPlanes"]) -> "TiffPlanes":
        return cls([plane for stack in stacks for plane in stack._planes])

    def read(self, plane: int, x: int, y: int, width: int, height: int) -> Region:
        raw, is_held = self._brightness(plane, x, y, width, height)
        pixels = as_rgb(raw if self._is_8_bits else as_8_bits(raw, self._usual_peak()))
        if is_held.all():
            return Region(pixels, None)
        pixels[~is_held] = 0
        return Region(pixels, is_held)

    def _brightness(self, plane: int, *box: int) -> tuple[RawPlane, NDArray[np.bool_]]:
        parts, masks = zip(*(part.read(*box) for part in self._planes[plane]), strict=True)
        raw = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        raw = as_brightness(raw, self._planes[plane][0].key)
        # A cut-out is transparent where nothing was scanned. Cameras leave that channel empty.
        is_clear = raw[..., -1] == 0 if raw.shape[2] in (2, 4) else None
        if is_clear is not None and not (is_clear.all() and raw.any()):
            masks[0][is_clear] = False
        return raw[..., :3] if raw.shape[2] >= 3 else raw[..., 0], masks[0]

    def _usual_peak(self) -> float:
        """How bright the glass is, judged at 25 places so that every region is scaled alike."""
        if self._peak is None:
            lefts, tops = (
                np.linspace(0, max(0, px - _SAMPLE_PX), 7)[1:-1].astype(int).tolist()
                for px in (self.width_px, self.height_px)
            )
            samples = [
                self._brightness(self.count // 2, x, y, _SAMPLE_PX, _SAMPLE_PX)[0]
                for x, y in itertools.product(lefts, tops)
            ]
            peaks = [float(np.quantile(sample * 1.0, 0.9)) for sample in samples if sample.any()]
            # A fill of pure white says nothing of the camera's depth.
            peak = max((it for it in peaks if it < _WHITE), default=_WHITE * bool(peaks))
            # The samples of a small picture reach beyond it.
            self._peak = lit_peak(peak, [it[: self.height_px, : self.width_px] for it in samples])
        return self._peak

"""Decodes plain, multi-page, ImageJ and OME TIFF files."""

import logging
import math
import struct
from itertools import islice
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from exine.runtime.pollen.formats.limits import MAX_PLANES, RawPlane, check_size
from exine.runtime.pollen.formats.ome_sets import ome_set

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_THUMBNAIL_PX = 256
CUT_SHORT = "the file is cut short"

# tifffile logs damage and carries on. The checks below turn it into errors.
tifffile.logger().addHandler(logging.NullHandler())


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in SIGNATURES


def decode_tiff(path: Path) -> list[RawPlane]:
    whole = ome_set(path)
    with TiffFile(path, omexml=whole.xml if whole else None) as tiff:
        pages = _full_size_pages(tiff)
        if tiff.is_imagej or tiff.is_ome:
            return _hyperstack_planes(tiff)
        planes: list[RawPlane] = []
        for page in pages:
            planes += _planes(page.asarray(), page.axes, page)
        return planes


def _full_size_pages(tiff: TiffFile) -> list[TiffPage]:
    pages = [page.aspage() for page in islice(tiff.pages, 2 * MAX_PLANES + 1)]
    if not pages:
        raise ValueError(CUT_SHORT)
    largest = max(pages, key=lambda page: page.imagewidth * page.imagelength)
    full_size = [page for page in pages if not _is_thumbnail(page, largest)]
    plane_count = sum(page.imagedepth for page in full_size)
    check_size(largest.imagewidth, largest.imagelength, plane_count)
    _check_complete(tiff, full_size)
    return full_size


def _is_thumbnail(page: TiffPage, largest: TiffPage) -> bool:
    if page.is_reduced or page.is_mask:
        return page is not largest
    is_small = max(page.imagewidth, page.imagelength) <= _THUMBNAIL_PX
    return is_small and 4 * page.imagewidth <= largest.imagewidth


def lacks_pages(tiff: TiffFile) -> bool:
    """Whether the last page that could be read points to another, as in a truncated file."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != struct.pack(tiff.tiff.offsetformat, 0)


def _check_complete(tiff: TiffFile, pages: list[TiffPage]) -> None:
    file = tiff.filehandle
    if lacks_pages(tiff):
        raise ValueError(CUT_SHORT)
    for page in pages:
        strips = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        if not strips or any(not size or offset + size > file.size for offset, size in strips):
            raise ValueError(CUT_SHORT)


def _hyperstack_planes(tiff: TiffFile) -> list[RawPlane]:
    largest = max(tiff.series, key=lambda series: series.keyframe.size)
    if sum(not _is_thumbnail(each.keyframe, largest.keyframe) for each in tiff.series) > 1:
        raise ValueError("it holds several fields: save each as a file of its own")
    page = largest.keyframe
    page_count = largest.size // page.size
    promised = (tiff.imagej_metadata or {}).get("images", page_count)
    if page_count < promised or any(each is None for each in largest):
        raise ValueError("some of its planes are missing")
    check_size(page.imagewidth, page.imagelength, page_count)
    return _planes(largest.asarray(), largest.axes, page)


def _planes(data: RawPlane, axes: str, page: TiffPage) -> list[RawPlane]:
    """Splits an array with tifffile's axis letters into planes of height x width x channels."""
    size = dict(zip(axes, data.shape, strict=True))
    # Writers that are told nothing call a stack's planes channels. Only three can be colours.
    colour = "C" if size.get("C") == 3 and "S" not in axes else "S"
    stacked = [axis for axis in axes if axis not in ("Y", "X", colour)]
    if sum(size[axis] > 1 for axis in stacked) > 1:
        raise ValueError("it holds several stacks or channels: save each as a file of its own")
    order = [axes.index(axis) for axis in [*stacked, "Y", "X", colour] if axis in axes]
    plane_count = math.prod(size[axis] for axis in stacked)
    stack = data.transpose(order).reshape(plane_count, size["Y"], size["X"], -1)
    return [as_brightness(plane, page) for plane in stack]


def as_brightness(plane: RawPlane, page: TiffPage) -> RawPlane:
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return np.asarray(page.colormap.T[plane[..., 0]]) if plane.shape[2] == 1 else plane
    if page.photometric == PHOTOMETRIC.MINISWHITE and plane.dtype.kind == "u":
        return np.asarray((2**page.bitspersample - 1) - plane)
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    if page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) or (
        page.photometric == PHOTOMETRIC.YCBCR and is_jpeg
    ):
        return plane
    raise ValueError(f"its colours are {PHOTOMETRIC(page.photometric).name}: save it as RGB")

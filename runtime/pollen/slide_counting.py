"""Counts the pollen on a whole slide, one tile at a time."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import openslide
from numpy.typing import NDArray
from PIL import Image
from tifffile import TiffFile

from exine.core.boxes import box_centres, suppress
from exine.runtime.pollen.counter import FieldCount, Grain, GrainCounter
from exine.runtime.pollen.drawing import draw_grains
from exine.runtime.pollen.formats.limits import MAX_PLANE_PIXELS, MAX_STACK_BYTES
from exine.runtime.pollen.formats.tiff import is_tiff
from exine.runtime.pollen.layers import SAME_GRAIN_IOU
from exine.runtime.pollen.reading import SUFFIXES
from exine.runtime.pollen.slide_files.damage import naming_damage
from exine.runtime.pollen.slide_files.fills import FillAwareReader
from exine.runtime.pollen.slide_files.view import View
from exine.runtime.pollen.slide_files.whole_slide import SUFFIXES as SLIDE_SUFFIXES
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide

_TILE_UM, _LEAST_TILE_UM, _TILE_BYTES = 600.0, 100.0, 120_000_000
_MARGIN_UM = 60.0
"""Half of the largest grain, so that the tile that holds a grain's centre shows all of it."""
_SEAM_UM = 3.0
"""Two tiles may see one centre this far apart, each on the other's side of their seam."""
_DRAWING_PX = 4000


def is_slide(path: Path) -> bool:
    """Whether a file is a scanner's, or a TIFF too large to be taken as one picture."""
    if path.is_dir():
        return False
    if path.suffix.lower() in SLIDE_SUFFIXES - SUFFIXES:
        return True
    with naming_damage(path):
        if not is_tiff(path):
            return False
        if openslide.OpenSlide.detect_format(path) not in (None, "generic-tiff"):
            return True
        with TiffFile(path) as tiff:
            pixels = len(tiff.pages) and tiff.pages.first.imagewidth * tiff.pages.first.imagelength
        return pixels > MAX_PLANE_PIXELS or path.stat().st_size > MAX_STACK_BYTES


def count_slide(counter: GrainCounter, slide: WholeSlide) -> FieldCount:
    """The grains in the slide's full-size pixels. Tiles that cannot be read leave `read_share`."""
    reader, size_px = FillAwareReader(slide), np.array([slide.width_px, slide.height_px])
    margin_px, seam_px = round(_MARGIN_UM / slide.um_per_px), _SEAM_UM / slide.um_per_px
    grains: list[Grain] = []
    at_seams: list[Grain] = []
    unread: Counter[str] = Counter()
    is_crowded, is_any_read = False, False
    for low, high in _tiles(slide):
        corner = np.maximum(low - margin_px, 0)
        box = [*corner.tolist(), *(np.minimum(high + margin_px, size_px) - corner).tolist()]
        planes, is_scanned = reader.read(*box)
        tile = counter.count_field(planes, slide.um_per_px, is_scanned)
        unread[tile.fault or ""] += (1 - tile.read_share) * (high - low).prod() / size_px.prod()
        is_crowded |= tile.is_crowded
        is_any_read |= tile.is_readable
        for grain in tile.grains if tile.is_readable else ():
            moved = np.add(grain.box, np.tile(corner, 2))
            centre = box_centres(moved[None])[0]
            if (inside_px := min(*(centre - low), *(high - centre))) > -seam_px:
                found = replace(grain, box=tuple(moved.tolist()))
                (grains if inside_px > seam_px else at_seams).append(found)
    share = max(0.0, 1 - float(unread.total())) if is_any_read else 0.0
    fault = unread.most_common(1)[0][0] or None
    return FieldCount(grains + _each_once(at_seams), is_crowded, share, fault)


def _tiles(slide: WholeSlide) -> Iterator[NDArray[np.intp]]:
    """Each tile's top left and bottom right corner, without its margin."""
    fitting_um = math.sqrt(_TILE_BYTES / 3 / slide.planes) * slide.um_per_px - 2 * _MARGIN_UM
    side_px = max(_LEAST_TILE_UM, min(_TILE_UM, fitting_um)) / slide.um_per_px
    rows, columns = (
        itertools.pairwise(np.linspace(0, px, math.ceil(px / side_px) + 1).astype(int))
        for px in (slide.height_px, slide.width_px)
    )
    return (np.array([across, down]).T for down, across in itertools.product(rows, columns))


def _each_once(grains: list[Grain]) -> list[Grain]:
    boxes = np.array([grain.box for grain in grains]).reshape(-1, 4)
    kept = suppress(boxes, np.array([grain.score for grain in grains]), SAME_GRAIN_IOU)
    return [grains[index] for index in kept]


def draw_slide(slide: WholeSlide, grains: Sequence[Grain]) -> Image.Image:
    reduction = max(1, slide.width_px / _DRAWING_PX, slide.height_px / _DRAWING_PX)
    picture = View(slide, slide.um_per_px * reduction, fill=(0, 0, 0), cache_bytes=0).whole()
    small = [replace(it, box=tuple(np.divide(it.box, reduction)), plane=0) for it in grains]
    return draw_grains([picture], small)

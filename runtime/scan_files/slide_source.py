"""A whole-slide file as a source of fields."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.runtime.pollen.formats.limits import MAX_STACK_BYTES
from exine.runtime.pollen.legibility import Mask, patches
from exine.runtime.pollen.slide_files.view import View
from exine.runtime.pollen.slide_files.whole_slide import DamagedFileError, WholeSlide
from exine.runtime.scan_files.placement import Placement
from exine.runtime.scan_files.source import FieldPicture, FilePattern, Overview, overview_um_per_px

# A larger field wastes less on margins, and a smaller one is easier to check by eye.
_FIELD_UM, _LEAST_FIELD_UM = 560.0, 200.0
_STACK_BYTES = 120_000_000

_SAMPLES_A_SIDE, _SAMPLE_UM = 12, 40.0
_FILL_STEP_UM, _AROUND = 2.0, np.ones((3, 3), np.uint8)
_SAME_COLOUR_LEVELS = 12
_MOST_FLAT_OF_GRAINY = 0.7
"""JPEG flattens real glass in places: up to two thirds of a sample of an Aperio slide."""


class _Glass(NamedTuple):
    level: float
    is_grainy: bool
    """Whether the camera's noise is left in it, so that nothing scanned is of one colour."""


class SlideSource:
    """Cuts fields from a whole slide, and recognises the tiles that a scanner only filled in."""

    fields: Sequence[Rect] | None = None
    placement: Placement | None = None
    pattern: FilePattern = "whole"

    def __init__(self, slide: WholeSlide) -> None:
        self._slide, self.path, self.um_per_px = slide, slide.path, slide.um_per_px
        self.files: Sequence[Path] = [slide.path]
        self.width_px, self.height_px = slide.width_px, slide.height_px
        self.planes, self.plane_spacing_um = slide.planes, slide.plane_spacing_um
        fitting_um = math.sqrt(_STACK_BYTES / 3 / slide.planes) * slide.um_per_px
        side_px = round(max(_LEAST_FIELD_UM, min(_FIELD_UM, fitting_um)) / slide.um_per_px)
        if 3 * side_px**2 * slide.planes > MAX_STACK_BYTES:
            raise InputError(f"{slide.path} has too many planes to hold one field in memory.")
        self.field_px = side_px, side_px
        self._step_px = max(1, round(_FILL_STEP_UM / slide.um_per_px))

    def overview(self) -> Overview:
        return self._overview

    @cached_property
    def _overview(self) -> Overview:
        um_per_px = overview_um_per_px(self)
        view = View(self._slide, um_per_px, fill=(0, 0, 0), cache_bytes=0, fills_damage=True)
        return Overview(view.whole(), um_per_px / self.um_per_px, um_per_px)

    def read(self, field: Rect) -> FieldPicture:
        """The picture ends where the file does, so that a grain there is known to be cut."""
        mm_per_px, side_px = self.um_per_px / 1000, self.field_px[0]
        corner = np.rint(np.array(field.centre_mm) / mm_per_px - side_px / 2).astype(int)
        x, y = np.maximum(corner, 0).tolist()
        right, bottom = np.minimum(corner + side_px, (self.width_px, self.height_px)).tolist()
        planes, masks = zip(
            *(self._slide.read_plane(z, x, y, right - x, bottom - y) for z in range(self.planes)),
            strict=True,
        )
        held = [it for it in (*masks, self._not_filled(planes[self.planes // 2])) if it is not None]
        is_scanned = np.logical_and.reduce(held) if held else None
        return FieldPicture(planes, (x * mm_per_px, y * mm_per_px), is_scanned)

    def _flat(self, plane: Picture) -> tuple[Picture, Mask]:
        """A plane's green in coarse steps, and where that is exactly like its neighbours."""
        green = np.ascontiguousarray(plane[:: self._step_px, :: self._step_px, 1])
        return green, np.asarray(cv2.morphologyEx(green, cv2.MORPH_GRADIENT, _AROUND) == 0)

    def _not_filled(self, plane: Picture) -> Mask | None:
        green, is_flat = self._flat(plane)
        is_filled = patches(is_flat, self._step_px * self.um_per_px)
        if is_filled.any() and not self._glass.is_grainy:
            is_filled &= np.abs(green - self._glass.level) > _SAME_COLOUR_LEVELS
        if not is_filled.any():
            return None
        whole = cv2.dilate(is_filled.view(np.uint8), _AROUND)
        return np.asarray(cv2.resize(whole, plane.shape[1::-1], interpolation=0) == 0)

    @cached_property
    def _glass(self) -> _Glass:
        """From small samples all over the file."""
        side_px = math.ceil(_SAMPLE_UM / self.um_per_px)
        lefts, tops = (
            np.linspace(0, max(0, px - side_px), _SAMPLES_A_SIDE).astype(int)
            for px in (self.width_px, self.height_px)
        )
        levels, flat_shares = [], []
        for x, y in itertools.product(lefts.tolist(), tops.tolist()):
            with suppress(DamagedFileError):
                sample = self._slide.read_plane(self.planes // 2, x, y, side_px, side_px)
                if sample.is_scanned is None:
                    green, is_flat = self._flat(sample.pixels)
                    levels.append(np.median(green))
                    flat_shares.append(is_flat.mean())
        grainy = sum(share <= _MOST_FLAT_OF_GRAINY for share in flat_shares)
        partly_flat = len(flat_shares) - grainy - flat_shares.count(1)
        is_grainy = grainy > 4 * (1 + partly_flat)
        return _Glass(float(np.median(levels or [0])), is_grainy)

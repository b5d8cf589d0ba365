"""A whole-slide file as a source of fields."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.runtime.pollen.formats.limits import MAX_STACK_BYTES
from exine.runtime.pollen.slide_files.fills import FillAwareReader
from exine.runtime.pollen.slide_files.view import View
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide
from exine.runtime.scan_files.placement import Placement
from exine.runtime.scan_files.source import FieldPicture, FilePattern, Overview, overview_um_per_px

# A larger field wastes less on margins, and a smaller one is easier to check by eye.
_FIELD_UM, _LEAST_FIELD_UM = 560.0, 200.0
_STACK_BYTES = 120_000_000


class SlideSource:
    """Cuts fields from a whole slide."""

    fields: Sequence[Rect] | None = None
    placement: Placement | None = None
    pattern: FilePattern = "whole"
    has_typed_scale = False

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
        self._reader = FillAwareReader(slide)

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
        planes, is_scanned = self._reader.read(x, y, right - x, bottom - y)
        return FieldPicture(planes, (x * mm_per_px, y * mm_per_px), is_scanned)

"""Separate pictures with known places, as a source of fields."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from exine.core.arrays import Floats, Picture
from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.runtime.pollen.legibility import RIM_UM
from exine.runtime.pollen.slide_files.whole_slide import MAX_AREA_MM2
from exine.runtime.scan_files.placement import Placement
from exine.runtime.scan_files.source import FieldPicture, FilePattern, Overview, overview_um_per_px

_LEAST_SIDE_MM = 0.01
_BANDS_APART_MM = 2.0


@dataclass(frozen=True)
class PlacedPicture:
    path: Path
    read: Callable[[], Sequence[Picture]]
    """Its focal planes."""
    centre_um: tuple[float, float]
    plane_spacing_um: float | None = None


class PictureSet:
    """Lays pictures of one size side by side, and divides what they show among them."""

    has_typed_scale = False

    def __init__(
        self,
        path: Path,
        pictures: Sequence[PlacedPicture],
        um_per_px: float,
        *,
        start_um: tuple[float, float] | None = None,
        rim_um: float = RIM_UM,
        gap_um: float = 0,
        pattern: FilePattern | None = None,
    ) -> None:
        """`start_um` is where the deposit begins, if known.

        `rim_um` is left out at each picture's edge, and `gap_um` between neighbouring fields.
        """
        self.path, self.um_per_px, self._pictures = path, um_per_px, pictures
        self.files: Sequence[Path] = list(dict.fromkeys(it.path for it in pictures))
        first = pictures[0].read()
        self.planes, self.plane_spacing_um = len(first), pictures[0].plane_spacing_um
        self.field_px: tuple[int, int] = first[0].shape[1], first[0].shape[0]
        size_mm = np.array(self.field_px) * um_per_px / 1000
        corners_mm = np.array([it.centre_um for it in pictures]) / 1000 - size_mm / 2
        origin_mm = corners_mm.min(axis=0)
        self._corners_mm = corners_mm - origin_mm
        extent_mm = self._corners_mm.max(axis=0) + size_mm
        if max(extent_mm.prod(), extent_mm.max() ** 2 / 10) > MAX_AREA_MM2:
            raise InputError(
                f"The positions in {path} span {extent_mm[0]:.0f} x {extent_mm[1]:.0f} mm, which "
                "is no slide. Check their unit."
            )
        self.width_px, self.height_px = np.ceil(extent_mm * 1000 / um_per_px).astype(int).tolist()
        self._owners = self._divide(size_mm, rim_um / 1000, gap_um / 1000)
        self.fields: Sequence[Rect] | None = list(self._owners)
        self.placement = None
        if start_um:
            x_px, y_px = ((start_um - 1000 * origin_mm) / um_per_px).tolist()
            self.placement = Placement((x_px, y_px))
        self.pattern: FilePattern = pattern or (
            "bands" if _are_bands(self._corners_mm, size_mm) else "whole"
        )

    def overview(self) -> Overview:
        return self._overview

    @cached_property
    def _overview(self) -> Overview:
        """Reads every picture, so a damaged one is found before anything is stored."""
        um_per_px = overview_um_per_px(self)
        reduction = um_per_px / self.um_per_px
        shape = math.ceil(self.height_px / reduction) + 1, math.ceil(self.width_px / reduction) + 1
        mosaic = np.zeros((*shape, 3), np.uint8)
        for index, corner_px in enumerate(self._corners_mm * 1000 / um_per_px):
            planes = self._planes(index)
            x, y = np.rint(corner_px).astype(int).tolist()
            far = np.rint(corner_px + np.divide(self.field_px, reduction)).astype(int)
            part = mosaic[y : max(y + 1, far[1]), x : max(x + 1, far[0])]
            part[:] = cv2.resize(
                planes[len(planes) // 2], part.shape[1::-1], None, 0, 0, cv2.INTER_AREA
            )
        return Overview(mosaic, reduction, um_per_px)

    def read(self, field: Rect) -> FieldPicture:
        x_mm, y_mm = self._corners_mm[self._owners[field]].tolist()
        return FieldPicture(self._planes(self._owners[field]), (x_mm, y_mm))

    def _planes(self, index: int) -> Sequence[Picture]:
        planes = self._pictures[index].read()
        if (size_px := planes[0].shape[1::-1]) != self.field_px:
            raise InputError(
                f"{self._pictures[index].path} is {size_px[0]} x {size_px[1]} pixels, but the "
                f"first picture is {self.field_px[0]} x {self.field_px[1]}. Move it elsewhere."
            )
        return planes

    def _divide(self, size_mm: Floats, rim_mm: float, gap_mm: float) -> dict[Rect, int]:
        """Each picture's own area. Where two overlap, the border is half way between them."""
        low = self._corners_mm + rim_mm
        inner_mm = size_mm - 2 * rim_mm
        if inner_mm.min() < 2 * _LEAST_SIDE_MM + gap_mm:
            raise InputError(f"The pictures in {self.path} show too little. Check their scale.")
        high, tree = low + inner_mm, KDTree(low / inner_mm)
        if tree.count_neighbors(tree, 0.25, p=np.inf) > 4 * len(low):
            raise InputError(
                f"The pictures in {self.path} lie on top of each other. Check the unit of their "
                "positions, and their scale."
            )
        pairs = tree.query_pairs(1, p=np.inf, output_type="ndarray")
        apart = (low[pairs[:, 1]] - low[pairs[:, 0]]) / inner_mm
        # Side by side first, which leaves little to settle between diagonal neighbours.
        for row in np.argsort(-(1 - np.abs(apart)).prod(axis=1), kind="stable"):
            pair = pairs[row]
            shared_mm = high[pair].min(axis=0) - low[pair].max(axis=0)
            if shared_mm.min() > 0:
                axis = int((shared_mm / inner_mm).argmin())
                before, after = pair if apart[row, axis] >= 0 else pair[::-1]
                middle_mm = (high[before, axis] + low[after, axis]) / 2
                high[before, axis] = min(high[before, axis], middle_mm)
                low[after, axis] = max(low[after, axis], middle_mm)
        rects = np.hstack([low + gap_mm / 2, high - gap_mm / 2]).round(9)
        is_left = (rects[:, 2:] - rects[:, :2]).min(axis=1) >= _LEAST_SIDE_MM
        return {Rect(*rects[index].tolist()): int(index) for index in np.flatnonzero(is_left)}


def _are_bands(corners_mm: Floats, size_mm: Floats) -> bool:
    """Whether the pictures lie in lines across the tape that are over an hour apart."""
    along = int(np.ptp(corners_mm, axis=0).argmax())
    gaps_mm = np.diff(np.sort(corners_mm[:, along]))
    gaps_mm = gaps_mm[gaps_mm > 1.5 * size_mm[along]]
    return len(gaps_mm) > 2 and bool(np.median(gaps_mm) > _BANDS_APART_MM + size_mm[along] / 2)

"""The plan of a scan: which fields are read, in which order. It has no hardware in it."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import Field

from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.core.settings import Settings

Pattern = Literal["sweeps", "bands", "random", "whole"]

MAX_FIELDS = 200_000
# A band every two hours of tape.
_BAND_PITCH_MM = 4.0
_RANDOM_LANE_MM = 2.0
# Lengths that agree to a nanometre are equal, whatever their last bits say.
_DIGITS = 6


class ScanSettings(Settings):
    """The `[scan]` table."""

    pattern: Pattern = "sweeps"
    share: float = Field(0.10, gt=0, le=1)
    """The least share of the deposit to read."""
    overlap_um: float = Field(80.0, ge=20)
    """Half of it is the margin in which a grain at a field's border is still seen whole."""
    planes: int = Field(21, ge=5, le=101)
    plane_spacing_um: float = Field(2.0, ge=0.1, le=10)
    stack: Literal["auto", "sweep", "step"] = "auto"
    focus_search_um: float = Field(100.0, ge=20, le=500)
    """How far above and below the slot's height the tape may be."""
    kept_field_share: float = Field(0.02, ge=0, le=1)
    seed: int = Field(0, ge=0)

    @property
    def half_stack_um(self) -> float:
        return (self.planes - 1) * self.plane_spacing_um / 2


class ScanPlan(Settings):
    settings: ScanSettings
    fields: tuple[Rect, ...]
    """The area that each field owns, in the order of the scan. No two share a point."""
    kept_fields: frozenset[int]
    """The random sample whose whole pictures are stored."""

    @property
    def area_mm2(self) -> float:
        return sum(field.area_mm2 for field in self.fields)


def plan_scan(
    settings: ScanSettings, deposit: Rect, window_mm: tuple[float, float], slide_id: int
) -> ScanPlan:
    width_mm, height_mm = pitch_mm = _pitch_mm(settings, window_mm, [deposit])
    if settings.pattern == "sweeps":
        lanes = _strips(deposit.y0_mm, deposit.y1_mm, height_mm, settings.share)
        fields = _snake(_cuts(deposit.x0_mm, deposit.x1_mm, width_mm), lanes)
    elif settings.pattern == "bands":
        fields = _bands(deposit, pitch_mm, settings.share)
    else:
        fields = _tiles(deposit, pitch_mm)
    if settings.pattern == "random":
        fields = _drawn(fields, settings.share, np.random.default_rng([settings.seed, slide_id, 0]))
    return plan_fields(settings, fields, slide_id)


def plan_areas(
    settings: ScanSettings, areas: Sequence[Rect], window_mm: tuple[float, float], slide_id: int
) -> ScanPlan:
    """A plan that reads the whole of some areas that lie apart."""
    pitch_mm = _pitch_mm(settings, window_mm, areas)
    return plan_fields(
        settings, [field for area in areas for field in _tiles(area, pitch_mm)], slide_id
    )


def plan_fields(settings: ScanSettings, fields: list[Rect], slide_id: int) -> ScanPlan:
    rng = np.random.default_rng([settings.seed, slide_id, 1])
    kept = rng.choice(len(fields), _ceil(settings.kept_field_share * len(fields)), replace=False)
    return ScanPlan(settings=settings, fields=tuple(fields), kept_fields=frozenset(kept.tolist()))


def _pitch_mm(
    settings: ScanSettings, window_mm: tuple[float, float], areas: Sequence[Rect]
) -> tuple[float, float]:
    width_mm, height_mm = (side_mm - settings.overlap_um / 1000 for side_mm in window_mm)
    if min(width_mm, height_mm) < settings.overlap_um / 2000:
        raise InputError(
            f"An overlap of {settings.overlap_um:g} um leaves too little of a picture of "
            f"{window_mm[0] * 1000:.0f} x {window_mm[1] * 1000:.0f} um. "
            "Check camera.um_per_px, or lower scan.overlap_um."
        )
    if sum(area.area_mm2 for area in areas) / (width_mm * height_mm) > MAX_FIELDS:
        raise InputError(
            f"The deposit holds over {MAX_FIELDS:,} fields of this size. Check camera.um_per_px."
        )
    return width_mm, height_mm


def _ceil(number: float) -> int:
    return math.ceil(round(number, _DIGITS))


def _cuts(low_mm: float, high_mm: float, longest_mm: float) -> list[tuple[float, float]]:
    """The fewest equal, abutting spans that fill the length."""
    count = max(1, _ceil((high_mm - low_mm) / longest_mm))
    return list(pairwise(np.linspace(low_mm, high_mm, count + 1).tolist()))


def _strips(
    low_mm: float, high_mm: float, width_mm: float, share: float
) -> list[tuple[float, float]]:
    """The fewest evenly spread spans of one width that cover the share."""
    length_mm = high_mm - low_mm
    count = max(1, _ceil(share * length_mm / width_mm))
    if count * width_mm > length_mm - 10**-_DIGITS:
        return _cuts(low_mm, high_mm, width_mm)
    middles_mm = [low_mm + (strip + 0.5) * length_mm / count for strip in range(count)]
    return [(middle_mm - width_mm / 2, middle_mm + width_mm / 2) for middle_mm in middles_mm]


def _snake(along: list[tuple[float, float]], lanes: list[tuple[float, float]]) -> list[Rect]:
    return [
        Rect(x0_mm, y0_mm, x1_mm, y1_mm)
        for lane, (y0_mm, y1_mm) in enumerate(lanes)
        for x0_mm, x1_mm in (along[::-1] if lane % 2 else along)
    ]


def _tiles(area: Rect, pitch_mm: tuple[float, float]) -> list[Rect]:
    along = _cuts(area.x0_mm, area.x1_mm, pitch_mm[0])
    return _snake(along, _cuts(area.y0_mm, area.y1_mm, pitch_mm[1]))


def _bands(deposit: Rect, pitch_mm: tuple[float, float], share: float) -> list[Rect]:
    """A band across the middle of every two hours, as many fields wide as the share needs."""
    lanes = []
    for low_mm, high_mm in _cuts(deposit.x0_mm, deposit.x1_mm, _BAND_PITCH_MM):
        width_mm = max(1, _ceil(share * (high_mm - low_mm) / pitch_mm[0])) * pitch_mm[0]
        spare_mm = max(0, high_mm - low_mm - width_mm) / 2
        lanes += _cuts(low_mm + spare_mm, high_mm - spare_mm, pitch_mm[0])
    across = _cuts(deposit.y0_mm, deposit.y1_mm, pitch_mm[1])
    return [Rect(x0, y0, x1, y1) for y0, x0, y1, x1 in _snake(across, lanes)]


def _drawn(fields: list[Rect], share: float, rng: np.random.Generator) -> list[Rect]:
    """Drawn without replacement from a grid, so that none overlap, and put in a short order."""
    chosen = rng.choice(len(fields), max(1, _ceil(share * len(fields))), replace=False)

    def place(field: Rect) -> tuple[int, float]:
        lane = int(field.y0_mm // _RANDOM_LANE_MM)
        return lane, -field.x0_mm if lane % 2 else field.x0_mm

    return sorted((fields[index] for index in chosen), key=place)

"""Counts each grain once, though neighbouring fields both see it.

A grain belongs to the field whose area holds its centre. Two fields never place a centre quite
alike, so near a border that rule alone would lose some grains and double others. Instead, the first
field to see a grain there records it, for whichever field owns it, and later fields recognise it.

A grain that is larger than the overlap may be whole in no picture. Each field then guesses its
centre from the part that it sees, so the tolerances for such a grain grow with its size.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from exine.core.boxes import pair_best_first
from exine.core.findings import Candidate
from exine.core.geometry import Rect
from exine.core.labels import NOT_POLLEN

_GREATEST_TOLERANCE_UM = 10.0
_GREATEST_SIZE_RATIO = 2.0
_BIN_MM = 0.25
_CUT_CENTRE_ERROR = 0.2
"""How far the centre of a cut grain may be misplaced, as a share of the grain's size."""

Bin = tuple[int, int]
Spot = tuple[float, float, float, float]
"""x_mm, y_mm, the size in um, and 1 for pollen."""


class Located(Protocol):
    @property
    def x_mm(self) -> float: ...
    @property
    def y_mm(self) -> float: ...
    @property
    def width_um(self) -> float: ...
    @property
    def height_um(self) -> float: ...
    @property
    def label(self) -> str: ...


class GrainDeduplicator:
    """Remembers where one scan has recorded candidates. Only the analysis thread calls it."""

    def __init__(self, fields: Sequence[Rect], overlap_um: float) -> None:
        self._fields = fields
        # A grain within twice the tolerance of a field's area must still be in its picture.
        self._tolerance_mm = min(_GREATEST_TOLERANCE_UM, overlap_um / 4) / 1000
        self._greatest_whole_um = overlap_um - 2000 * self._tolerance_mm
        self._recorded: dict[Bin, list[Spot]] = defaultdict(list)
        self._fields_by_bin: dict[Bin, list[int]] = defaultdict(list)
        for index, field in enumerate(fields):
            for key in _bins(field):
                self._fields_by_bin[key].append(index)

    def remember(self, recorded: Iterable[Located]) -> None:
        self._note(recorded)

    def _note(self, recorded: Iterable[Located]) -> None:
        for each in recorded:
            self._recorded[_bin(each.x_mm, each.y_mm)].append(_spot(each))

    def claim(self, field_index: int, seen: Sequence[Candidate]) -> tuple[Candidate, ...]:
        """The candidates that this field is to record, each with its owner filled in."""
        field = self._fields[field_index]
        known = self._already_recorded(seen, field.grown(_BIN_MM / 2))
        claimed = tuple(
            replace(each, owner_field=owner)
            for row, each in enumerate(seen)
            if row not in known and field.grown(self._reach_mm(each)).holds(each.x_mm, each.y_mm)
            for owner in self._fields_by_bin.get(_bin(each.x_mm, each.y_mm), ())
            if self._fields[owner].holds(each.x_mm, each.y_mm)
        )
        self._note(claimed)
        return claimed

    def _reach_mm(self, candidate: Candidate) -> float:
        """How far outside its own area a field may record a candidate."""
        *_, size_um, is_pollen = _spot(candidate)
        may_be_cut = is_pollen and size_um > self._greatest_whole_um
        return self._tolerance_mm + may_be_cut * _CUT_CENTRE_ERROR * size_um / 1000

    def _already_recorded(self, seen: Sequence[Candidate], near: Rect) -> set[int]:
        nearby = [spot for key in _bins(near) for spot in self._recorded.get(key, ())]
        old = np.array(nearby).reshape(1, -1, 4)
        new = np.array([_spot(each) for each in seen]).reshape(-1, 1, 4)
        apart_mm = np.linalg.norm(new[..., :2] - old[..., :2], axis=2)
        log_ratios = np.abs(np.log(new[..., 2] / old[..., 2]))
        apart_mm[log_ratios > math.log(_GREATEST_SIZE_RATIO)] = np.inf
        size_um = np.maximum(new[..., 2], old[..., 2])
        may_be_cut, was_pollen = size_um > self._greatest_whole_um, old[..., 3] > 0
        slack_mm = (may_be_cut & was_pollen) * 2 * _CUT_CENTRE_ERROR * size_um / 1000
        apart_mm[apart_mm > self._tolerance_mm + slack_mm] = np.inf
        # A part that was rejected says nothing against a later view of the whole grain.
        apart_mm[may_be_cut & ~was_pollen & (new[..., 3] > 0)] = np.inf
        return {row for row, _ in pair_best_first(-apart_mm, -_BIN_MM)}


def _spot(located: Located) -> Spot:
    size_um = max(located.width_um, located.height_um)
    return located.x_mm, located.y_mm, size_um, float(located.label != NOT_POLLEN)


def _bin(x_mm: float, y_mm: float) -> Bin:
    return math.floor(x_mm / _BIN_MM), math.floor(y_mm / _BIN_MM)


def _bins(area: Rect) -> list[Bin]:
    (x0, y0), (x1, y1) = _bin(area.x0_mm, area.y0_mm), _bin(area.x1_mm, area.y1_mm)
    return [(column, row) for column in range(x0, x1 + 1) for row in range(y0, y1 + 1)]

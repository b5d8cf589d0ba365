"""Notices that a scanner skipped tiles because they looked empty, and finds the tape concerned.

What is left of that tape is dirtier than the whole, so it would give too high a concentration. Nor
are the skipped tiles zeros: nobody knows what the scanner overlooked. A tile that is lost by chance
cuts the things on its border, and a tissue finder goes around them, which tells the two apart.
"""

from collections.abc import Sequence
from contextlib import suppress

import cv2
import numpy as np
from scipy.special import pdtr

from exine.core.arrays import Floats
from exine.core.geometry import Rect
from exine.runtime.pollen.legibility import Mask
from exine.runtime.pollen.slide_files.damage import DamagedFileError
from exine.runtime.scan_files.source import FieldPicture, Source
from exine.runtime.store.scans.scans import FieldRow

PICKED_OVER = "picked over by the scanner's tissue finder"

_MOST_SKIPPED_SHARE = 0.05
"""Of a stretch of tape. It raises the concentration by this much at most."""
_STRETCH_MM = 1.0
_SAMPLED_FIELDS = 60
_CELL_UM, _THING_DEPTH = 2.0, 0.15
_AROUND = np.ones((3, 3), np.uint8)
_MOST_CUT_SHARE, _CHANCE = 0.5, 1e-3


def picked_over_fields(
    source: Source,
    fields: Sequence[Rect],
    on_slide: Sequence[Rect],
    deposit: Rect,
    recorded: Sequence[FieldRow],
) -> set[int]:
    """The fields that were read in stretches of tape of which a tissue finder skipped much."""
    rows = [row for row in recorded if deposit.holds(*on_slide[row.index].centre_mm)]
    partial = [fields[it.index] for it in rows if not it.unreadable_because and it.read_share < 1]
    if source.fields is not None or not _goes_around_things(source, partial):
        return set()
    x_mm = np.array([on_slide[row.index].centre_mm[0] for row in rows])
    lost = np.array([1 if row.unreadable_because else 1 - row.read_share for row in rows])

    def is_picked_over(row: FieldRow) -> bool:
        is_level = np.abs(x_mm - on_slide[row.index].centre_mm[0]) <= _STRETCH_MM / 2
        return bool(lost[is_level].sum() > _MOST_SKIPPED_SHARE * is_level.sum())

    return {row.index for row in recorded if not row.unreadable_because and is_picked_over(row)}


def _goes_around_things(source: Source, fields: Sequence[Rect]) -> bool:
    """Whether the borders of what was skipped cut far fewer things than chance would."""
    tallies = np.zeros(4)
    for index in np.linspace(0, len(fields) - 1, min(len(fields), _SAMPLED_FIELDS)).astype(int):
        with suppress(DamagedFileError):
            tallies += _tallies(source.read(fields[index]), source.um_per_px)
    cut, border_cells, crossed, scanned_cells = tallies
    expected = border_cells * crossed / max(scanned_cells, 1)
    return bool(cut < _MOST_CUT_SHARE * expected and pdtr(cut, expected) < _CHANCE)


def _tallies(picture: FieldPicture, um_per_px: float) -> Floats:
    """The things on the border and its length, and the same for all the scanned rows."""
    step = max(1, round(_CELL_UM / um_per_px))
    if picture.is_scanned is None or not (is_scanned := picture.is_scanned[::step, ::step]).any():
        return np.zeros(4)
    green = picture.planes[len(picture.planes) // 2][::step, ::step, 1]
    is_thing = is_scanned & (green < (1 - _THING_DEPTH) * np.quantile(green[is_scanned], 0.8))
    is_border = is_scanned & (cv2.dilate((~is_scanned).view(np.uint8), _AROUND) > 0)
    is_cut: Mask = is_thing & is_border
    cut = cv2.connectedComponents(is_cut.view(np.uint8))[0] - 1
    crossed = (is_thing[:, 1:] & ~is_thing[:, :-1]).sum()
    return np.array([cut, is_border.sum(), crossed, is_scanned.sum()], float)

"""Searches for the tape off the scan's path, where the fields alone leave it in doubt.

On nearly bare tape a few blank fields prove nothing, but the deposit's whole width does. One speck
anywhere across it shows that the tape is in focus there. A stretch is lost only if the search finds
none, while the same search on either side finds so many that chance cannot explain it.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.geometry import Rect
from exine.runtime.station.scan.unseen_tape import chance_of_blanks

_CHANCE = 1e-5
# A search is begun if it may be expected to find the first number, and ends at the second.
_LEAST_EXPECTED, _ENOUGH_EXPECTED = 15, 40
_LEAST_LOOKS, _AFFORDABLE_LOOKS, _MOST_LOOKS = 100, 500, 1500
_LEAST_SEEN = 10
_FLANK_MM = 3.0
# A field shows things over half a column beyond the column of its centre.
_RIM_COLUMNS = 1.7
_ROWS_BESIDE = 3
# A blister is round, so the rows beside it are blank only along its middle.
_END_SHARE = 0.2
_NOT_TRIED, _BLANK, _SEEN = 0, 1, 2

_Columns = NDArray[np.int_]


class BesideSearch:
    """Tells a fold or a blister from blank fields that follow each other by chance."""

    def __init__(
        self,
        fields: Sequence[Rect],
        window_mm: tuple[float, float],
        shows_tape: Callable[[Floats], bool],
    ) -> None:
        self._fields, self._window_mm = fields, window_mm
        self._shows_tape = cache(lambda x_mm, y_mm: shows_tape(np.array([x_mm, y_mm])))

    def is_blank_beside(self, stretch: list[int]) -> bool:
        """Whether nothing shows in some rows on one side of these fields, or on the other."""
        end = round(_END_SHARE * len(stretch))
        middle = stretch[end : len(stretch) - end]
        centres_mm = np.array([self._fields[index].centre_mm for index in middle])
        # The median, since a stretch may run round the end of a sweep.
        across = np.median(np.abs(np.diff(centres_mm, axis=0)), axis=0).argmin()
        step_mm = np.eye(2)[across] * self._window_mm
        return not all(
            any(
                self._shows_tape(*centre_mm)
                for row in range(1, _ROWS_BESIDE + 1)
                for centre_mm in centres_mm + side * row * step_mm
            )
            for side in (-1, 1)
        )


class AcrossSearch:
    """Finds the stretches in which the tape shows nowhere across the deposit.

    It divides the deposit into columns and rows of one picture each, and remembers each look.
    """

    def __init__(
        self,
        deposit: Rect,
        window_mm: tuple[float, float],
        fields: Mapping[Rect, bool],
        shows_tape: Callable[[Floats], bool],
    ) -> None:
        """`fields` says of each field that was read whether it showed the tape."""
        self._fields, self._shows_tape = fields, shows_tape
        size_mm = np.array([deposit.width_mm, deposit.height_mm])
        columns, rows = (size_mm // window_mm).clip(1).astype(int)
        self._corner_mm, self._cell_mm = np.array(deposit[:2]), size_mm / (columns, rows)
        self._looks = np.full((columns, rows), _NOT_TRIED, np.int8)
        # From the middle on, since a deposit is thinner at its edges.
        self._rows = np.roll(np.arange(rows), rows // 2)
        x_mm = np.array([field.centre_mm[0] for field in fields])
        at = ((x_mm - deposit.x0_mm) // self._cell_mm[0]).clip(0, columns - 1).astype(int)
        self._read = np.bincount(at, minlength=columns)
        self._seen = np.bincount(at, list(fields.values()), minlength=columns)

    def lost_fields(self) -> set[Rect]:
        lost, stretches = set(), self._blank_stretches(np.arange(len(self._read)))
        while stretches:
            stretch = stretches.pop(0)
            if self._is_lost(stretch):
                ends = np.array([stretch[0] - _RIM_COLUMNS, stretch[-1] + 1 + _RIM_COLUMNS])
                low_mm, high_mm = self._corner_mm[0] + ends * self._cell_mm[0]
                lost |= {it for it in self._fields if low_mm < it.x1_mm and it.x0_mm < high_mm}
            elif (self._looks[stretch] == _SEEN).any():
                stretches[:0] = self._blank_stretches(stretch)
        return lost

    def _blank_stretches(self, columns: _Columns) -> list[_Columns]:
        blank = columns[(self._seen[columns] == 0) & (self._looks[columns] != _SEEN).all(axis=1)]
        runs = np.split(blank, np.flatnonzero(np.diff(blank) > 1) + 1)
        return [run for run in runs if self._read[run].any()]

    def _is_lost(self, stretch: _Columns) -> bool:
        """Looks until the tape shows in the stretch, or until no more can be learnt."""
        flank = self._flank(stretch)
        inside, beside = self._untried(stretch), self._untried(flank)
        room = self._looks[stretch].size
        fields_seen, fields_read = self._seen[flank].sum(), self._read[flank].sum()
        while not (self._looks[stretch] == _SEEN).any():
            blank, tried = (int(np.count_nonzero(self._looks[each])) for each in (stretch, flank))
            seen = int(np.count_nonzero(self._looks[flank] == _SEEN))
            if seen >= _LEAST_SEEN and chance_of_blanks(blank, seen, tried) < _CHANCE:
                return True
            hope = min(_highest_share(fields_seen, fields_read), _highest_share(seen, tried))
            if hope * min(room, _AFFORDABLE_LOOKS) < _LEAST_EXPECTED:
                return False
            share = (fields_seen + seen + 1) / (fields_read + tried + 2)
            wants_more = blank < min(room, _MOST_LOOKS, max(_LEAST_LOOKS, _ENOUGH_EXPECTED / share))
            place = next(inside if wants_more else beside, None)
            if place is None or tried >= _AFFORDABLE_LOOKS:
                return False
            centre_mm = self._corner_mm + np.add(place, 0.5) * self._cell_mm
            self._looks[place] = _SEEN if self._shows_tape(centre_mm) else _BLANK
        return False

    def _flank(self, stretch: _Columns) -> _Columns:
        """Without the columns next to the stretch, through which a fold's edge runs."""
        columns = np.arange(len(self._read))
        apart = np.maximum(stretch[0] - columns, columns - stretch[-1])
        return np.flatnonzero((apart > 1) & (apart <= 1 + _FLANK_MM / self._cell_mm[0]))

    def _untried(self, columns: _Columns) -> Iterator[tuple[int, int]]:
        for turn, row in enumerate(self._rows):
            for column in columns[::-1] if turn % 2 else columns:
                if self._looks[column, row] == _NOT_TRIED:
                    yield column, row


def _highest_share(seen: float, tried: float) -> float:
    """About the upper limit, at 99 %, of the share of places that show the tape."""
    return (seen + 3 * math.sqrt(seen) + 5) / max(tried, 1)

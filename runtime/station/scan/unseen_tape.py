"""Tells a stretch where the tape was out of sight, as under a fold, from tape that is bare.

Leaving out every empty stretch would drop true zeros, and raise the figures of a clean day. So a
stretch goes only if the tape around it shows so often that chance cannot explain it, or if pollen
was found in it at another height.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from exine.core.findings import FieldResult

TAPE_NOT_SEEN = "tape not seen"

_FLANK_FIELDS = 40
_CHANCE = 1e-6
_NEARLY = 0.7
_LEAST_SEEN = 12
_NOT_READ, _BLANK, _SEEN = 0, 1, 2


class UnseenTape:
    """Remembers which of a plan's fields showed the tape."""

    def __init__(
        self,
        field_count: int,
        confirms: Callable[[list[int]], bool] = lambda stretch: True,
        rim_fields: int = 1,
    ) -> None:
        """`confirms` may fetch more evidence on the fields of a stretch that seems too blank.

        A fold's edge runs through the `rim_fields` at either end, which go with the stretch.
        """
        self._confirms, self._rim_fields = confirms, rim_fields
        self._states = np.full(field_count, _NOT_READ, np.int8)
        self._is_folded = np.zeros(field_count, bool)
        self._condemned: set[int] = set()

    def note(self, index: int, tape_z_um: float | None) -> None:
        self._states[index] = _BLANK if tape_z_um is None else _SEEN

    def newly_unseen(self, results: list[FieldResult]) -> set[int]:
        """Notes the results. Returns the fields, earlier ones too, that now prove unreadable."""
        indices = [result.index for result in results if not result.unreadable_because]
        for result in results:
            if not result.unreadable_because:
                self.note(result.index, result.tape_z_um)
        return self._condemn_near(indices) if indices else set()

    def newly_folded(self, index: int) -> set[int]:
        """Notes pollen out of a blank field's focus. Returns the noted fields that go with it."""
        self._is_folded[index] = True
        return self._condemn_near([index])

    def _condemn_near(self, indices: list[int]) -> set[int]:
        read = np.flatnonzero(self._states)
        is_seen = self._states[read] == _SEEN
        stretches = np.flatnonzero(np.diff(is_seen, prepend=True, append=True)).reshape(-1, 2)
        low, high = np.searchsorted(read, (min(indices), max(indices)))
        low, high = low - _FLANK_FIELDS, high + _FLANK_FIELDS
        is_near = (stretches[:, 1] >= low) & (stretches[:, 0] <= high)
        lengths = np.diff(stretches).ravel()
        stretch_fields = np.zeros(len(read), int)
        stretch_fields[~is_seen] = np.repeat(lengths, lengths)
        lost = [
            (first, end)
            for first, end in stretches[is_near].tolist()
            # Leaving out only the fields with pollen would leave the stretch a zero.
            if self._is_folded[read[first:end]].any()
            or (
                _is_beyond_chance(stretch_fields, first, end)
                and (read[first] in self._condemned or self._confirms(read[first:end].tolist()))
            )
        ]
        rim = self._rim_fields
        unseen = {
            at for first, end in lost for at in read[max(0, first - rim) : end + rim].tolist()
        }
        unseen -= self._condemned
        self._condemned |= unseen
        return unseen


def chance_of_blanks(blank: int, seen: int, flank: int) -> float:
    """That the `seen` places which show the tape, if dealt at random, all fall in the flank."""
    return math.comb(flank, seen) / math.comb(flank + blank, seen)


def _is_beyond_chance(stretch_fields: NDArray[np.int_], first: int, end: int) -> bool:
    """`stretch_fields` is the length of the blank stretch in which each field lies, or 0."""
    around, blank = stretch_fields[max(0, first - _FLANK_FIELDS) : end + _FLANK_FIELDS], end - first
    # A stretch nearly as long may be the same fold, met again by the next sweep.
    seen, flank = int((around == 0).sum()), int((around < _NEARLY * blank).sum())
    return seen >= _LEAST_SEEN and chance_of_blanks(blank, seen, flank) < _CHANCE

"""Tells a stretch where the tape was out of sight, as under a fold, from tape that is bare.

Leaving out every empty stretch would drop true zeros, and raise the figures of a clean day. So a
stretch goes only if the tape around it shows so often that chance cannot explain it, or if pollen
was found in it at another height.
"""

import math

import numpy as np

from exine.core.findings import FieldResult

TAPE_NOT_SEEN = "tape not seen"

_FLANK_FIELDS = 40
_CHANCE = 1e-6
_NEARLY = 0.7
_LEAST_SEEN = 12
_NOT_READ, _BLANK, _SEEN = 0, 1, 2


class UnseenTape:
    """Remembers which of a plan's fields showed the tape."""

    def __init__(self, field_count: int) -> None:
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
        unseen: set[int] = set()
        for first, end in stretches[is_near].tolist():
            around = stretch_fields[max(0, first - _FLANK_FIELDS) : end + _FLANK_FIELDS]
            # A stretch nearly as long may be the same fold, met again by the next sweep.
            seen, flank = (around == 0).sum(), (around < _NEARLY * (end - first)).sum()
            # The chance that fields which show the tape, if dealt at random, all miss the stretch.
            chance = math.comb(flank, seen) / math.comb(flank + end - first, seen)
            # Leaving out only the fields with pollen would leave the stretch a zero.
            is_folded = self._is_folded[read[first:end]].any()
            if is_folded or (seen >= _LEAST_SEEN and chance < _CHANCE):
                # The fold's edge runs through the field at either end.
                unseen.update(read[max(0, first - 1) : end + 1].tolist())
        unseen -= self._condemned
        self._condemned |= unseen
        return unseen

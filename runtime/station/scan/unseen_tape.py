"""Tells a stretch where the tape was out of sight, as under a fold, from tape that is bare.

Leaving out every empty stretch would drop true zeros, and raise the figures of a clean day. So a
stretch goes only if the tape around it shows so often that chance cannot explain it, or if pollen
was found in it at another height. Two sweeps that go blank at the same place along the tape are
judged together: if only one of them went, the other would leave that hour a zero.
"""

import math
from collections.abc import Sequence

import numpy as np

from exine.core.arrays import Floats
from exine.core.findings import FieldResult

TAPE_NOT_SEEN = "tape not seen"

_FLANK_FIELDS = 40
_CHANCE = 1e-6
# Of two stretches side by side. A clean hour thins out both, so they are not two full witnesses.
_CHANCE_OF_BOTH = 2e-10
_CHANCE_BESIDE_A_LOSS = 1e-2
_NEARLY = 0.7
_LEAST_SEEN = 12
_NOT_READ, _BLANK, _SEEN = 0, 1, 2


class UnseenTape:
    """Remembers which of a plan's fields showed the tape."""

    def __init__(self, field_count: int, x_mm: Sequence[float] | None = None) -> None:
        """`x_mm` is each field's place along the tape. Without it they lie in one row."""
        self._x_mm: Floats = np.array(range(field_count) if x_mm is None else x_mm, float)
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
        x_mm = self._x_mm[read]

        def chance(first: int, end: int) -> float:
            """That the fields which show the tape, if dealt at random, all miss the stretch."""
            around = stretch_fields[max(0, first - _FLANK_FIELDS) : end + _FLANK_FIELDS]
            # A stretch nearly as long may be the same fold, met again by the next sweep.
            seen, flank = (around == 0).sum(), (around < _NEARLY * (end - first)).sum()
            if seen < _LEAST_SEEN:
                return 1
            return math.comb(flank, seen) / math.comb(flank + end - first, seen)

        def beside(first: int, end: int) -> list[list[int]]:
            is_level = (x_mm[first:end].min() <= x_mm) & (x_mm <= x_mm[first:end].max())
            numbers = np.searchsorted(stretches[:, 1], np.flatnonzero(is_level & ~is_seen), "right")
            return [each for each in stretches[np.unique(numbers)].tolist() if each[0] != first]

        lost = []
        for first, end in stretches[is_near].tolist():
            own = chance(first, end)
            # Leaving out only the fields with pollen would leave the stretch a zero.
            if own < _CHANCE or self._is_folded[read[first:end]].any():
                lost.append([first, end])
            for other in beside(first, end) if own < _CHANCE_BESIDE_A_LOSS else ():
                less, more = sorted((own, chance(*other)))
                if more < _CHANCE_BESIDE_A_LOSS and (
                    less < _CHANCE or less * more < _CHANCE_OF_BOTH
                ):
                    lost += [[first, end], other]
        # The fold's edge runs through the field at either end.
        unseen = {at for first, end in lost for at in read[max(0, first - 1) : end + 1].tolist()}
        unseen -= self._condemned
        self._condemned |= unseen
        return unseen

"""Tells when grains lie so thickly that some must be hidden, and their count is a lower bound."""

from collections.abc import Sequence

import numpy as np

from exine.core.boxes import box_centres, box_sizes
from exine.runtime.pollen.analysis import StackCandidate

_OVERLAPPING_DISTANCE = 0.9
"""Two candidates overlap if their centres are nearer than this times the sum of their radii."""
_LEAST_OVERLAPS = 3
"""A candidate that overlaps this many others is packed."""
_PACKED_IN_A_CARPET = 20
_PACKED_IN_A_HEAP, _PACKED_SHARE_OF_A_HEAP = 4, 0.25


def is_crowded(candidates: Sequence[StackCandidate]) -> bool:
    """Whether a field holds a carpet or a heap. A loose clump in one layer is neither.

    Rejected candidates count towards a carpet, as the model may recognise no grain in a thick one.
    A heap must hold pollen, since a lump of dirt gives a few overlapping candidates too.
    """
    if len(candidates) < _PACKED_IN_A_HEAP:
        return False
    boxes = np.array([each.box for each in candidates])
    centres, radii = box_centres(boxes), box_sizes(boxes).mean(axis=1) / 2
    overlaps = [
        np.count_nonzero(np.hypot(*(centres - centre).T) < _OVERLAPPING_DISTANCE * (radii + radius))
        for centre, radius in zip(centres, radii, strict=True)
    ]
    is_packed = np.array(overlaps) - 1 >= _LEAST_OVERLAPS
    is_pollen = np.array([each.is_pollen for each in candidates])
    is_heap = (
        is_packed.sum() >= max(_PACKED_IN_A_HEAP, _PACKED_SHARE_OF_A_HEAP * len(candidates))
        and is_pollen[is_packed].mean() >= 0.5
    )
    return bool(is_heap or is_packed.sum() >= _PACKED_IN_A_CARPET)

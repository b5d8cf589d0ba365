"""Finds how a stage's axes lie in its pictures, which no file states, from where they overlap."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from scipy.spatial import KDTree

from exine.core.arrays import Floats
from exine.runtime.scan_files.picture_set import PlacedPicture

_AXES = [
    order * signs
    for order in (np.eye(2), np.eye(2)[::-1])
    for signs in itertools.product((1, -1), repeat=2)
]
"""Matrices from the stage's x and y to the picture's. The first changes nothing."""
_UM_PER_PX = 2.0
_PLAY_PX = 5
"""How far a stage may have missed its position."""
_PAIRS, _LEAST_MATCH = 24, 0.7


def along_the_pictures(pictures: Sequence[PlacedPicture], um_per_px: float) -> list[PlacedPicture]:
    """The pictures, with positions that run along their rows and columns.

    Pictures that do not overlap keep the stage's axes, and then no grain can be seen twice.
    """

    @cache
    def detail(index: int) -> Floats:
        planes, zoom = pictures[index].read(), um_per_px / _UM_PER_PX
        grey = cv2.cvtColor(planes[len(planes) // 2], cv2.COLOR_RGB2GRAY).astype(np.float32)
        size = [max(1, round(px * zoom)) for px in grey.shape[::-1]]
        small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
        return np.asarray(small - cv2.blur(small, (9, 9)))

    stage_um, size_px = np.array([it.centre_um for it in pictures]), detail(0).shape[::-1]

    def matches(axes: Floats) -> int:
        places_px = stage_um @ axes.T / _UM_PER_PX
        tree = KDTree(places_px / np.maximum(np.subtract(size_px, 3 * _PLAY_PX), 1))
        count = 0
        for first in np.unique(np.linspace(0, len(pictures) - 1, _PAIRS).astype(int)).tolist():
            _, near = tree.query(tree.data[first], 5, p=np.inf, distance_upper_bound=1)
            for second in near[(near < len(pictures)) & (near != first)].tolist():
                shift_px = np.rint(places_px[second] - places_px[first]).astype(int)
                count += _match(detail(first), detail(second), shift_px) > _LEAST_MATCH
        return count

    counts = [matches(axes) for axes in _AXES]
    best = int(np.argmax(counts)) if max(counts) > 2 * counts[0] + 2 else 0
    places_um = (stage_um @ _AXES[best].T).tolist()
    return [replace(it, centre_um=(x, y)) for it, (x, y) in zip(pictures, places_um, strict=True)]


def _match(first: Floats, second: Floats, shift_px: Floats) -> float:
    """How alike two pictures are where they should overlap. Zero if nothing shows there."""
    (x, y), (height, width) = shift_px.tolist(), first.shape
    here = first[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]
    there = second[max(-y, 0) : height + min(-y, 0), max(-x, 0) : width + min(-x, 0)]
    inner = there[_PLAY_PX:-_PLAY_PX, _PLAY_PX:-_PLAY_PX]
    if here.shape != there.shape or not inner.size or np.abs(inner).max() < 10:
        return 0
    return float(cv2.matchTemplate(here, inner, cv2.TM_CCOEFF_NORMED).max())

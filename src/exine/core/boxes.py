"""Overlap, suppression and pairing of boxes."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Boxes, Floats

_BOXES_AT_ONCE = 16
"""One comparison serves a usual field's boxes, and thousands still need little memory."""


def box_centres(boxes: Boxes) -> Floats:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def box_sizes(boxes: Boxes) -> Floats:
    return boxes[:, 2:] - boxes[:, :2]


def enclosing_box(boxes: Boxes) -> Floats:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def iou(first: Boxes, second: Boxes, *, nested_is_full: bool = False) -> Floats:
    """Intersection over union of every pair.

    With `nested_is_full`, a box inside another overlaps it fully (Gallardo-Caballero et al. 2019).
    """
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    shared = np.clip(high - low, 0, None).prod(axis=2)
    first_areas, second_areas = box_sizes(first).prod(1)[:, None], box_sizes(second).prod(1)[None]
    overlap: Floats = shared / np.maximum(first_areas + second_areas - shared, 1e-12)
    if nested_is_full:
        overlap[(shared > 0) & (shared >= np.minimum(first_areas, second_areas))] = 1.0
    return overlap


def suppress(
    boxes: Boxes, scores: Floats, max_iou: float, *, nested_is_full: bool = False
) -> NDArray[np.intp]:
    """Non-maximum suppression: the indices of the surviving boxes, best first."""
    waiting = np.argsort(-scores, kind="stable")
    kept = []
    while len(waiting):
        best = waiting[:_BOXES_AT_ONCE]
        overlaps = iou(boxes[best], boxes[waiting], nested_is_full=nested_is_full) > max_iou
        is_beaten = np.zeros(len(waiting), bool)
        for place, index in enumerate(best.tolist()):
            if not is_beaten[place]:
                kept.append(index)
                is_beaten |= overlaps[place]
        waiting = waiting[len(best) :][~is_beaten[len(best) :]]
    return np.array(kept, dtype=np.intp)


def pair_best_first(likeness: Floats, least: float) -> list[tuple[int, int]]:
    """Pairs rows with columns one to one, most alike first, where likeness is at least `least`."""
    rows, columns = np.nonzero(likeness >= least)
    order = np.argsort(-likeness[rows, columns], kind="stable")
    return one_to_one(zip(rows[order].tolist(), columns[order].tolist(), strict=True))


def one_to_one(best_first: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The pairs of which neither member is taken by an earlier one."""
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for row, column in best_first:
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return list(pairs.items())

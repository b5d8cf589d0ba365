"""Counts a grain of several parts once: one with air sacs, a tetrad or a polyad.

The detector may propose the parts beside the whole, or only the parts. So the pollen filter is also
shown each compact group of candidates, and says whether it is one grain or a clump.
"""

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Boxes, Floats
from exine.core.boxes import box_centres, box_sizes, enclosing_box
from exine.runtime.pollen.interface import Detections

_SACCATE_SIZES_UM = (55.0, 175.0)
_GREATEST_SACCATE_ASPECT, _MOST_SACCATE_PARTS = 1.9, 4
_GREATEST_PACKET_UM, _GREATEST_PACKET_ASPECT = 110.0, 1.3
_PACKET_CELLS = range(3, 17)
"""The cells that show of a tetrad or polyad. Two grains on each other can pass for one."""
_LEAST_PART_SCORE = 0.3
_LEAST_WHOLE_UM = 42.0
"""A smaller grain with another inside its box is two grains, one on the other."""
_SAME_DEPTH_PLANES = 3
_PART_SIZES = (0.25, 0.85)
"""The least and greatest length of a part, over that of its whole."""
_PART_REACH = 0.85
"""How far from a whole's centre a part's centre may lie, over the whole's radius."""


def possible_wholes(
    found: Detections, is_pollen: NDArray[np.bool_], um_per_px: float
) -> tuple[Detections, list[NDArray[np.intp]]]:
    """A box around each group of touching candidates that could be one grain, and its rows."""
    rows = np.flatnonzero(is_pollen | (found.scores >= _LEAST_PART_SCORE))
    groups = [rows[group] for group in _touching_groups(found.boxes[rows])]
    groups = [it for it in groups if _could_be_one(found.boxes[it] * um_per_px, is_pollen[it])]
    boxes = np.reshape([enclosing_box(found.boxes[it]) for it in groups], (-1, 4))
    return Detections(boxes, np.array([found.scores[it].mean() for it in groups])), groups


def _could_be_one(parts_um: Boxes, is_pollen: NDArray[np.bool_]) -> bool:
    """Whether a group has the form of a compound grain, and does not count once already."""
    box_um, grains = enclosing_box(parts_um), int(is_pollen.sum())
    width_um, length_um = sorted((box_um[2:] - box_um[:2]).tolist())
    least_um, greatest_um = _SACCATE_SIZES_UM
    if len(parts_um) <= _MOST_SACCATE_PARTS and length_um > least_um:
        return grains != 1 and bool(
            length_um < min(greatest_um, _GREATEST_SACCATE_ASPECT * width_um)
        )
    is_round = length_um < min(_GREATEST_PACKET_UM, _GREATEST_PACKET_ASPECT * width_um)
    return grains in _PACKET_CELLS and bool(is_round)


def _touching_groups(boxes: Boxes) -> list[NDArray[np.intp]]:
    """The rows of each set of two or more boxes whose inscribed circles touch in a chain."""
    centres, radii = box_centres(boxes), box_sizes(boxes).mean(axis=1) / 2
    groups = np.arange(len(boxes))
    for centre, radius in zip(centres, radii, strict=True):
        touching = groups[np.hypot(*(centres - centre).T) < radii + radius]
        if len(touching) > 1:
            groups[np.isin(groups, touching)] = touching[0]
    return [np.flatnonzero(groups == it) for it in np.flatnonzero(np.bincount(groups) > 1)]


def is_part(
    boxes_um: Boxes, scores: Floats, planes: NDArray[np.intp], is_pollen: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """For each candidate, whether it lies within a larger and surer grain, at about its depth."""
    centres_um, sizes_um = box_centres(boxes_um), box_sizes(boxes_um)
    lengths_um, parts = sizes_um.max(axis=1), np.zeros(len(boxes_um), bool)
    for whole in np.flatnonzero(is_pollen & (lengths_um >= _LEAST_WHOLE_UM)):
        shares = lengths_um / lengths_um[whole]
        reach = np.hypot(*((centres_um - centres_um[whole]) / sizes_um[whole] * 2).T)
        is_sized = (shares > _PART_SIZES[0]) & (shares < _PART_SIZES[1])
        is_level = np.abs(planes - planes[whole]) <= _SAME_DEPTH_PLANES
        parts |= is_sized & is_level & (reach < _PART_REACH) & (scores < scores[whole])
    return parts

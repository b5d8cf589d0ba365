"""Turns sightings in a stack into candidates on the slide, each with a small stack of its own."""

import cv2
import numpy as np

from exine.core.arrays import Boxes, Floats, Picture
from exine.core.boxes import box_centres, box_sizes
from exine.core.findings import Candidate
from exine.core.optics import Optics
from exine.runtime.pollen.analysis import EDGE_UM, StackCandidate
from exine.runtime.pollen.fusion import Stack

_CROP_SIDES_PER_BOX = 1.5
_LARGEST_CROP_PX = 256
_CROP_PLANES_EACH_WAY = 3
_CROP_SPACING_UM = 4.0
_NO_OWNER_YET = -1


def locate_candidates(
    sightings: list[StackCandidate],
    stack: Stack,
    z_um: Floats,
    optics: Optics,
    centre_mm: tuple[float, float],
) -> tuple[Candidate, ...]:
    boxes = _whole_boxes(np.array([each.box for each in sightings], float).reshape(-1, 4), optics)
    centres_px = box_centres(boxes)
    places = zip(centres_px, optics.to_slide_mm(centres_px, centre_mm), strict=True)
    spacing_um = float(np.median(np.diff(z_um)))
    stride = max(1, round(_CROP_SPACING_UM / spacing_um))
    steps = range(-_CROP_PLANES_EACH_WAY * stride, _CROP_PLANES_EACH_WAY * stride + 1, stride)
    candidates = []
    for each, size_px, (centre_px, at_mm) in zip(sightings, box_sizes(boxes), places, strict=True):
        planes = [each.plane + step for step in steps if 0 <= each.plane + step < len(z_um)]
        side_px = max(8, round(_CROP_SIDES_PER_BOX * size_px.max()))
        candidate = Candidate(
            owner_field=_NO_OWNER_YET,
            x_mm=float(at_mm[0]),
            y_mm=float(at_mm[1]),
            z_um=float(z_um[each.plane]),
            width_um=float(size_px[0] * optics.um_per_px),
            height_um=float(size_px[1] * optics.um_per_px),
            label=each.label,
            score=each.score,
            embedding=each.embedding,
            crops=tuple(_crop(stack.planes[plane], centre_px, side_px) for plane in planes),
            sharpest_crop=planes.index(each.plane),
            crop_um_per_px=optics.um_per_px * max(1, side_px / _LARGEST_CROP_PX),
            crop_spacing_um=stride * spacing_um,
        )
        candidates.append(candidate)
    return tuple(candidates)


def _whole_boxes(boxes: Boxes, optics: Optics) -> Boxes:
    """The boxes, with those that the picture's edge cut made square again.

    A cut box has its centre too far in, which would draw large grains into the examined area.
    """
    sides_px = box_sizes(boxes).max(axis=1, keepdims=True)
    edge_px = EDGE_UM / optics.um_per_px
    low, high = boxes[:, :2], boxes[:, 2:]
    cut_low, cut_high = low < edge_px, (optics.width_px, optics.height_px) - high < edge_px
    return np.hstack(
        [np.where(cut_low, high - sides_px, low), np.where(cut_high, low + sides_px, high)]
    )


def _crop(plane: Picture, centre_px: Floats, side_px: int) -> Picture:
    # On whole pixels, since interpolation would soften the ornament that reviewers look for.
    middle = [round(at - side_px / 2) + (side_px - 1) / 2 for at in centre_px]
    crop: Picture = cv2.getRectSubPix(plane, (side_px, side_px), middle)
    if side_px <= _LARGEST_CROP_PX:
        return crop
    return cv2.resize(crop, (_LARGEST_CROP_PX, _LARGEST_CROP_PX), interpolation=cv2.INTER_AREA)

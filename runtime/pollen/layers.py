"""Separates grains that lie one above another, which fusion melts into one shape.

Where a candidate is sharp at two distinct depths, the detector looks at just that spot in each of
those planes, and what it finds there replaces the candidate.
"""

import numpy as np

from exine.core.arrays import Boxes, Floats
from exine.core.boxes import box_centres, iou, suppress
from exine.runtime.pollen.fusion import Stack
from exine.runtime.pollen.interface import Detections, GrainModel

SAME_GRAIN_IOU = 0.45

_LEAST_PEAK_SHARE = 0.2
_VALLEY_SHARE = 0.8
_MOST_DEPTHS = 3
_NEIGHBOURHOOD_SIDES = 0.25
_CONTEXT_SIDES = 1.0


def separate_layers(
    model: GrainModel, stack: Stack, fused: Detections
) -> tuple[Detections, list[int]]:
    """Returns the candidates, and the sharpest plane of each."""
    rows: list[tuple[Floats, float, int, bool]] = []
    for box, score in zip(fused.boxes, fused.scores.tolist(), strict=True):
        near = _grown(box, _NEIGHBOURHOOD_SIDES)
        near_profile = stack.profile(near)
        depths = _distinct_peaks(near_profile)
        searched = depths if len(depths) > 1 else []
        by_plane = [_detect_in_plane(model, stack, plane, box) for plane in searched]
        found = [part for each in by_plane for part in zip(*each, strict=True)]
        for part, part_score in found:
            # Each grain's box holds all of its own sharpness, and only some of the other's.
            own = (stack.profile(part) - stack.profile(part).min())[depths]
            share = own / (near_profile - near_profile.min())[depths]
            rows.append((part, part_score, depths[int((share * own**0.25).argmax())], True))
        if not any(iou(part[None], box[None])[0, 0] > SAME_GRAIN_IOU / 2 for part, _ in found):
            rows.append((box, score, int(stack.profile(box).argmax()), False))
    if not any(row[3] for row in rows):
        return fused, [row[2] for row in rows]
    boxes, scores, planes, _ = map(np.array, zip(*rows, strict=True))
    kept = suppress(boxes, scores, SAME_GRAIN_IOU)
    return Detections(boxes[kept], scores[kept]), planes[kept].tolist()


def _distinct_peaks(profile: Floats) -> list[int]:
    """The planes of the highest peaks that have a clear valley between each other."""
    height = (profile - profile.min()).tolist()
    least = _LEAST_PEAK_SHARE * max(height)
    neighbours = zip([0, *height[:-1]], height, [*height[1:], 0], strict=True)
    summits = [i for i, (below, own, above) in enumerate(neighbours) if below < own >= above]
    peaks: list[int] = []
    for plane in sorted(summits, key=height.__getitem__, reverse=True):
        if len(peaks) == _MOST_DEPTHS or height[plane] <= least:
            break
        between = (height[min(plane, peak) : max(plane, peak) + 1] for peak in peaks)
        if all(min(values) < _VALLEY_SHARE * height[plane] for values in between):
            peaks.append(plane)
    return peaks


def _detect_in_plane(model: GrainModel, stack: Stack, plane: int, box: Floats) -> Detections:
    """The detections in one plane whose centres lie in or beside the box."""
    x0, y0, x1, y1 = _grown(box, _CONTEXT_SIDES).clip(0).astype(int).tolist()
    found = model.detect(stack.planes[plane][y0 : y1 + 1, x0 : x1 + 1], stack.um_per_px)
    boxes: Boxes = found.boxes + np.array([x0, y0, x0, y0], np.float32)
    centres, near = box_centres(boxes), _grown(box, _NEIGHBOURHOOD_SIDES)
    is_near = ((centres > near[:2]) & (centres < near[2:])).all(axis=1)
    return Detections(boxes[is_near], found.scores[is_near])


def _grown(box: Floats, sides: float) -> Floats:
    return np.asarray(box + sides * (box[2:] - box[:2]).max() * np.array([-1, -1, 1, 1]))

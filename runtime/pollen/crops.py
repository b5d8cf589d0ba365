"""Finds the one object that a user's crop shows, so that it is framed as it would be in a scan."""

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.core.boxes import box_centres, box_sizes
from exine.runtime.pollen.detector import Detector
from exine.runtime.pollen.interface import Detections
from exine.runtime.pollen.preprocessing import colour_around

FAINTEST_SCORE = 0.02
USUAL_UM = 45.0
"""With nothing found, the middle of a crop is taken up to this size."""


def central_object(crop: Picture, um_per_px: float, detector: Detector) -> Detections:
    """The one box of the object at a crop's centre, or of the crop's middle if none is found."""
    size = np.array(crop.shape[1::-1], float)
    margin = round(size.max() / 4)
    colour = colour_around(crop, np.array([0, 0, *size])).tolist()
    padded = cv2.copyMakeBorder(crop, *(margin,) * 4, cv2.BORDER_CONSTANT, value=colour)
    boxes, scores = detector.detect(padded, um_per_px, least_score=FAINTEST_SCORE)
    boxes = np.clip(boxes - margin, 0, np.tile(size, 2))
    # 1 where the crop's centre lies on the box's edge.
    away = (np.abs(box_centres(boxes) - size / 2) / np.maximum(box_sizes(boxes) / 2, 1)).max(axis=1)
    if (away < 0.8).any():
        best = int(np.argmax(scores * (0.8 - away)))
        return Detections(boxes[best, None], scores[best, None])
    halves = size / 2 * min(0.9, USUAL_UM / um_per_px / size.min())
    return Detections(
        np.array([[*(size / 2 - halves), *(size / 2 + halves)]]), np.array([FAINTEST_SCORE])
    )

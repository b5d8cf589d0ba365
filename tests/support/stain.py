"""A detector that really looks at the picture, and takes anything pink for pollen."""

import cv2
import numpy as np

from exine.core.labels import UNIDENTIFIED
from exine.runtime.pollen.interface import Classification, Detections

# With these, each pink blob on a drawn slide is one grain.
LONE_GRAINS = {"grains_per_mm2": 40, "rhythm": 0, "clump_share": 0, "fibres_per_mm2": 0}


class StainFinder:
    identity = embedding_network = "stain"
    taxa = ()

    def detect(self, picture, um_per_px):
        red, green, blue = cv2.split(cv2.blur(picture, (3, 3)).astype(np.float32) + 1)
        is_pink = (red > 1.3 * green) & (blue > 1.15 * green)
        stats = cv2.connectedComponentsWithStats(is_pink.astype(np.uint8))[2][1:]
        corners, sizes = np.split(stats[stats[:, 4] * um_per_px**2 > 60, :4].astype(float), 2, 1)
        return Detections(np.hstack([corners, corners + sizes]), np.ones(len(sizes)))

    def classify(self, pictures, candidates, um_per_px):
        return [Classification(UNIDENTIFIED, 1.0, np.zeros(2, np.float32)) for _ in pictures]

    def is_one_grain(self, pictures, groups, um_per_px):
        return [False] * len(pictures)

"""Chooses a network's threshold, and the Hough transform's parameters, on training windows."""

import functools
from collections.abc import Callable, Sequence

from exine.export.paper.windows import Field
from exine.runtime.pollen.detector import Detector
from exine.runtime.pollen.interface import Detections
from exine.runtime.pollen.paper import hough
from exine.runtime.pollen.scoring import Labelled, match, summarise
from exine.runtime.pollen.settings import DetectorSettings, HoughSettings

Progress = Callable[[int, int, float], None]

THRESHOLDS = tuple(twentieths / 20 for twentieths in range(1, 20))

_HOUGH_CHOICES: dict[str, tuple[float, ...]] = {
    "greatest_radius_px": (25, 32, 40, 50, 70, 100),
    "least_radius_px": (4, 6, 8, 10, 12, 16),
    "box_over_circle": (0.9, 1.0, 1.1, 1.2, 1.3, 1.4),
    "least_votes": (8, 10, 12, 15, 18, 22, 27, 33),
    "edge_gradient": (20, 35, 50, 75, 100, 150, 200),
    "median_radius_px": (0, 1, 2, 3, 4, 6),
    "least_distance_px": (8, 12, 16, 20, 25, 30),
}
_HOUGH_ROUNDS = 3


def _f1(windows: Sequence[Field], found: Sequence[Detections], threshold: float) -> float:
    outcomes = []
    for (picture, truth), (boxes, scores) in zip(windows, found, strict=True):
        sides = [
            Labelled(each, ["pollen"] * len(each)) for each in (truth, boxes[scores >= threshold])
        ]
        outcomes += match(sides[0], sides[1], picture.shape[1], picture.shape[0])
    return summarise(outcomes, area_mm2=1).whole_grains.f1 or 0.0


def best_threshold(detector: Detector, windows: Sequence[Field], um_per_px: float) -> float:
    found = [
        detector.detect(each.picture, um_per_px, least_score=THRESHOLDS[0]) for each in windows
    ]
    return max(THRESHOLDS, key=lambda threshold: _f1(windows, found, threshold))


def best_hough(
    windows: Sequence[Field], settings: DetectorSettings, progress: Progress
) -> HoughSettings:
    """Tunes the Hough parameters one at a time. `progress` is told 1 - F1 as the loss."""

    @functools.cache
    def f1(circles: HoughSettings) -> float:
        detector = Detector(hough.HoughCircles(circles), hough.INPUTS, settings)
        found = [detector.detect(each.picture, settings.um_per_px) for each in windows]
        return _f1(windows, found, 0)

    best, turns = HoughSettings(), [*_HOUGH_CHOICES] * _HOUGH_ROUNDS
    for done, name in enumerate(turns, start=1):
        others = [best.model_copy(update={name: value}) for value in _HOUGH_CHOICES[name]]
        best = max(best, *others, key=f1)
        progress(done, len(turns), 1 - f1(best))
    return best

"""Scores detected glomeruli against outlined ones, by object and by area."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely

from exine.runtime.glomeruli.annotations import AnnotatedSlide, read_found
from exine.runtime.glomeruli.detector import GlomerulusDetector, OnProgress, no_progress
from exine.runtime.glomeruli.outlines import GLOMERULUS, INFORMATIVE_DIAMETER_UM, Outline
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.pollen.scoring import Labelled, MatchCounts, Outcome, count_outcomes, match

_SMALL = "small"


@dataclass(frozen=True)
class Score:
    objects: MatchCounts
    dice: float | None
    """2 * shared area / (annotated + detected area), over all slides and glomeruli of any size."""
    small_annotated: int
    small_unpaired: int
    """Small detections that match no annotation. Like small annotations, they are not scored."""
    lost_slides: int
    """Slides that `detect` would give no count for. They are scored all the same."""


@dataclass
class ScoreAccumulator:
    """Sums the matches and the areas of annotated and detected outlines, slide by slide."""

    outcomes: list[Outcome] = field(default_factory=list)
    shared_um2: float = 0.0
    summed_um2: float = 0.0
    lost_slides: int = 0

    def add(self, truth: AnnotatedSlide, found: Sequence[Outline]) -> None:
        slide, sides = truth.slide, (truth.glomeruli, found)
        annotated, reported = (_labelled(side, slide.um_per_px) for side in sides)
        self.outcomes += match(annotated, reported, slide.width_px, slide.height_px)
        drawn, detected = (shapely.union_all([each.polygon for each in side]) for side in sides)
        self.shared_um2 += drawn.intersection(detected).area * slide.um_per_px**2
        self.summed_um2 += (drawn.area + detected.area) * slide.um_per_px**2

    def score(self) -> Score:
        small = [each for each in self.outcomes if _is_small(each)]
        small_annotated = sum(each.annotated is not None for each in small)
        return Score(
            count_outcomes([each for each in self.outcomes if not _is_small(each)]),
            2 * self.shared_um2 / self.summed_um2 if self.summed_um2 else None,
            small_annotated,
            len(small) - small_annotated,
            self.lost_slides,
        )


def _is_small(outcome: Outcome) -> bool:
    """In a pair, the annotation's size decides."""
    return (outcome.annotated or outcome.reported) == _SMALL


def _labelled(outlines: Sequence[Outline], um_per_px: float) -> Labelled:
    return Labelled(
        np.array([each.polygon.bounds for each in outlines]).reshape(-1, 4),
        [
            _SMALL if each.diameter_um(um_per_px) < INFORMATIVE_DIAMETER_UM else GLOMERULUS
            for each in outlines
        ],
    )


def score_model(
    detector: GlomerulusDetector,
    slides: Sequence[AnnotatedSlide],
    least_scores: Sequence[float],
    on_progress: OnProgress = no_progress,
) -> list[Score]:
    """The model's score at each threshold. The network runs once on each slide."""
    totals = [ScoreAccumulator() for _ in least_scores]
    for done, truth in enumerate(slides, 1):
        tissue = Tissue(truth.slide)
        maps = detector.maps(tissue)
        is_lost = not tissue.area_mm2 or detector.is_lost(detector.familiar_share(maps, tissue))
        for total, least_score in zip(totals, least_scores, strict=True):
            total.add(truth, detector.outlines(maps, truth.slide, least_score))
            total.lost_slides += is_lost
        on_progress(done, len(slides))
    return [total.score() for total in totals]


def score_files(
    folder: Path, slides: Sequence[AnnotatedSlide], classes: Sequence[str] = ()
) -> Score:
    """Scores outlines that are already written, by exine or by anything else."""
    total = ScoreAccumulator()
    found = read_found(folder, [truth.slide for truth in slides], classes)
    for truth, outlines in zip(slides, found, strict=True):
        total.add(truth, outlines)
    return total.score()

"""Scores detected glomeruli against outlined ones, by object and by area."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely

from exine.runtime.glomeruli.annotations import Case, read_found
from exine.runtime.glomeruli.detector import GlomerulusDetector, OnProgress, quietly
from exine.runtime.glomeruli.outlines import GLOMERULUS, INFORMATIVE_DIAMETER_UM, Outline
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.pollen.scoring import Labelled, MatchCounts, Outcome, count_outcomes, match

_SMALL = "small"


@dataclass(frozen=True)
class Score:
    objects: MatchCounts
    dice: float | None
    """Over the summed areas of all slides, small glomeruli included."""
    small_annotated: int
    small_unpaired: int
    """Reported, small, and paired with no annotation. Like the former, they count neither way."""


@dataclass
class ScoreAccumulator:
    outcomes: list[Outcome] = field(default_factory=list)
    shared_um2: float = 0.0
    summed_um2: float = 0.0

    def add(self, case: Case, found: Sequence[Outline]) -> None:
        slide, sides = case.slide, (case.glomeruli, found)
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
    cases: Sequence[Case],
    least_scores: Sequence[float],
    on_progress: OnProgress = quietly,
) -> list[Score]:
    """At each threshold. The network sees each slide once."""
    tallies = [ScoreAccumulator() for _ in least_scores]
    for done, case in enumerate(cases, 1):
        maps = detector.maps(Tissue(case.slide))
        for tally, least_score in zip(tallies, least_scores, strict=True):
            tally.add(case, detector.outlines(maps, case.slide, least_score))
        on_progress(done, len(cases))
    return [tally.score() for tally in tallies]


def score_files(folder: Path, cases: Sequence[Case], classes: Sequence[str] = ()) -> Score:
    """Of outlines that are already written, by exine or by anything else."""
    tally = ScoreAccumulator()
    found = read_found(folder, [case.slide for case in cases], classes)
    for case, outlines in zip(cases, found, strict=True):
        tally.add(case, outlines)
    return tally.score()

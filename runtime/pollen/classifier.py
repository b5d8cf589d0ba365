"""Weighs the opinions of detector, judge, describer and head into a verdict on each candidate.

The describer costs the most. So it looks from every side only at a candidate that is in doubt.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats, Picture
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.pollen.crop_networks import Embedder, Inspection, PollenFilter
from exine.runtime.pollen.head import Examples, Head
from exine.runtime.pollen.interface import Detections, Verdict
from exine.runtime.pollen.settings import PollenSettings

DOUBT = 2.5
"""Within these log odds of the threshold the describer is asked too: it errs on other things."""

SECOND_OPINION_SHARE = 0.3
JUDGE_WEIGHT = 0.4
"""Of the judge's embedding in a description."""

_LOG_ODDS_PER_MARGIN = 5.0


def _log_odds(scores: Any) -> Floats:
    scores = np.clip(np.asarray(scores, float), 1e-6, 1 - 1e-6)
    return np.asarray(np.log(scores / (1 - scores)))


class _FirstPass(NamedTuple):
    """Candidates, and the first opinion of them."""

    inspection: Inspection | None
    """The describer's."""
    judged: Floats
    embeddings: Floats
    excess: Floats
    """By how much the log odds of pollen exceed the threshold."""

    @property
    def in_doubt(self) -> NDArray[np.bool_]:
        return np.asarray(np.abs(self.excess) < DOUBT)


@dataclass(frozen=True)
class GrainClassifier:
    """A bundle may lack any of these. It has a head only if it has the other two."""

    settings: PollenSettings
    judge: PollenFilter | None
    describer: Embedder | None
    head: Head | None

    def verdicts(
        self, pictures: Sequence[Picture], candidates: Detections, um_per_px: float
    ) -> list[Verdict]:
        case = self._first_pass(pictures, candidates, um_per_px)
        excess, names = case.excess.copy(), np.full(len(case.excess), UNIDENTIFIED, object)
        unsettled = case.in_doubt

        def look(asked: NDArray[np.intp], *, glance: bool) -> None:
            if not (case.inspection and len(asked)):
                return
            descriptions, excess[asked] = _described(case, asked, glance=glance)
            if self.head:
                opinions = np.tanh(excess[asked] / 2)
                decided = self.head.decide(descriptions, opinions, self.settings.taxa)
                excess[asked] = _LOG_ODDS_PER_MARGIN * decided.margins
                names[asked], unsettled[asked] = decided.names, decided.is_close

        if self.head:
            look(np.flatnonzero(~unsettled), glance=True)
        look(np.flatnonzero(unsettled), glance=False)
        scores = (1 + np.tanh((excess + _log_odds(self.settings.pollen_threshold)) / 2)) / 2
        return [
            Verdict(name if is_pollen else NOT_POLLEN, float(score), embedding)
            for name, is_pollen, score, embedding in zip(
                names, excess >= 0, scores, case.embeddings, strict=True
            )
        ]

    def example(self, crop: Picture, found: Detections, um_per_px: float, label: str) -> Examples:
        case = self._first_pass([crop], found, um_per_px)
        descriptions, excess = _described(case, np.arange(1), glance=False)
        return Examples(descriptions, np.tanh(excess / 2), np.array([label]))

    def _first_pass(
        self, pictures: Sequence[Picture], candidates: Detections, um_per_px: float
    ) -> _FirstPass:
        shown = pictures, candidates.boxes, um_per_px
        judged = log_odds = _log_odds(candidates.scores)
        embeddings: Floats = np.zeros((len(judged), 0), np.float32)
        if self.judge:
            judged, embeddings = self.judge.inspect(*shown).look(range(len(judged)))
            log_odds = judged + self.settings.detector_weight * log_odds
        excess = log_odds - _log_odds(self.settings.pollen_threshold)
        inspection = self.describer.inspect(*shown) if self.describer else None
        return _FirstPass(inspection, judged, embeddings, excess)


def _described(case: _FirstPass, asked: NDArray[np.intp], *, glance: bool) -> tuple[Floats, Floats]:
    """The descriptions of some candidates, and their excess after the second opinion."""
    assert case.inspection
    second, features = case.inspection.look(asked.tolist(), glance=glance)
    shift = case.in_doubt[asked] * SECOND_OPINION_SHARE * (second - case.judged[asked])
    return np.hstack([features, JUDGE_WEIGHT * case.embeddings[asked]]), case.excess[asked] + shift

"""Classifies candidates as pollen or debris, and names the pollen if the model was taught.

A candidate is pollen if its margin is at least 0. With log odds d from the detector, f from the
pollen filter and e from the embedder, and t for the threshold:

    margin = f + detector_weight * d - t
    margin += EMBEDDER_SHARE * (e - f), if the margin was borderline

A taught model then corrects the margin, and names the pollen. The embedder costs the most, so it
sees more than one view only where a taught decision is close. Most candidates on real tape are
plain debris, and cost only one view of the pollen filter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats, Picture
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.pollen.boundary import Boundary
from exine.runtime.pollen.crop_networks import CandidateViews, Embedder, PollenFilter
from exine.runtime.pollen.head import Examples, Head, squared_distances
from exine.runtime.pollen.interface import Classification, Detections
from exine.runtime.pollen.rim import rim_harmonics
from exine.runtime.pollen.settings import PollenSettings

BORDERLINE_LOG_ODDS = 2.5
"""This near the threshold the embedder is run too, as its errors differ from the filter's."""

CLOSE_LOG_ODDS, USUAL_FILTER_VIEWS = 1.5, 2
"""This near the threshold, the pollen filter sees all its views, and otherwise its usual ones."""

DISPUTED_LOG_ODDS = 2.5
"""A candidate that teaching moves this far towards the other answer is seen in all views."""

PLAIN_DEBRIS_MARGIN = -3.5
"""Below this after one view, and after the most that teaching might add, a candidate is settled."""

RESEMBLANCE_WIDTH = 0.8
"""The squared distance between filter embeddings over which a taught rise is taken to fade."""

LEAST_RISE_LOG_ODDS = 0.25
EMBEDDER_SHARE = 0.3
FILTER_EMBEDDING_WEIGHT = 0.4


def _log_odds(scores: Any) -> Floats:
    scores = np.clip(np.asarray(scores, float), 1e-6, 1 - 1e-6)
    return np.asarray(np.log(scores / (1 - scores)))


@dataclass(frozen=True)
class Taught:
    """What teaching adds to a model: whether a candidate is pollen, and which taxon."""

    boundary: Boundary
    head: Head

    @cached_property
    def _raised(self) -> tuple[Floats, Floats]:
        is_raised = self.boundary.rises > LEAST_RISE_LOG_ODDS
        return self.boundary.centres[is_raised], self.boundary.rises[is_raised]

    def possible_rises(self, filter_embeddings: Floats) -> Floats:
        """A generous guess of what the boundary adds to each margin, without the embedder."""
        centres, rises = self._raised
        embedder_features = centres.shape[1] - filter_embeddings.shape[1]
        raised = centres[:, embedder_features:] / FILTER_EMBEDDING_WEIGHT
        resemblances = np.exp(-squared_distances(filter_embeddings, raised) / RESEMBLANCE_WIDTH)
        return np.asarray((rises * resemblances).max(axis=1, initial=0))


class _FirstPass(NamedTuple):
    """The results of the detector and the pollen filter, with one row for each candidate."""

    filter_log_odds: Floats
    filter_embeddings: Floats
    margins: Floats
    is_settled: NDArray[np.bool_]
    """Plain debris, which no network looks at again."""
    filter_views: CandidateViews | None
    embedder_views: CandidateViews | None

    @property
    def is_borderline(self) -> NDArray[np.bool_]:
        return np.asarray(np.abs(self.margins) < BORDERLINE_LOG_ODDS)

    def rim(self, row: int) -> Floats:
        assert self.filter_views
        return rim_harmonics(self.filter_views.crop(row))

    def embed(self, rows: NDArray[np.intp], most_views: int | None) -> tuple[Floats, Floats]:
        """Runs the embedder on some candidates. Returns the head's features and the new margins."""
        assert self.embedder_views
        log_odds, features = self.embedder_views.run(rows.tolist(), most_views)
        shift = self.is_borderline[rows] * EMBEDDER_SHARE * (log_odds - self.filter_log_odds[rows])
        features = np.hstack([features, FILTER_EMBEDDING_WEIGHT * self.filter_embeddings[rows]])
        return features, self.margins[rows] + shift


@dataclass(frozen=True)
class GrainClassifier:
    """Holds a bundle's crop networks and teaching, and runs on its `PollenModel`'s thread.

    A bundle may lack any of the three. It can be taught only if it has both networks.
    """

    settings: PollenSettings
    pollen_filter: PollenFilter | None
    embedder: Embedder | None
    taught: Taught | None

    def classify(
        self, pictures: Sequence[Picture], candidates: Detections, um_per_px: float
    ) -> list[Classification]:
        first = self._first_pass(pictures, candidates, um_per_px)
        margins, names = first.margins.copy(), np.full(len(first.margins), UNIDENTIFIED, object)
        needs_all_views = np.zeros(len(margins), bool)
        rim = cache(first.rim)

        def name(head: Head, rows: NDArray[np.intp], features: Floats) -> None:
            rims = np.array(list(map(rim, rows.tolist()))) if head.uses_rims else None
            names[rows], is_close = head.decide(features, self.settings.taxa, rims)
            needs_all_views[rows] |= is_close

        def refine(rows: NDArray[np.intp], most_views: int | None) -> None:
            if not (first.embedder_views and len(rows)):
                return
            features, margins[rows] = first.embed(rows, most_views)
            if self.taught:
                untaught = margins[rows]
                taught = margins[rows] = self.taught.boundary.corrected(features, untaught)
                # One view lies further from every example, and so is corrected too little.
                is_disputed = np.sign(untaught) * (untaught - taught) > DISPUTED_LOG_ODDS
                needs_all_views[rows] = (np.abs(taught) < BORDERLINE_LOG_ODDS) | is_disputed
                if (is_pollen := taught >= 0).any():
                    name(self.taught.head, rows[is_pollen], features[is_pollen])

        refine(np.flatnonzero(~first.is_settled if self.taught else first.is_borderline), 1)
        refine(np.flatnonzero(needs_all_views), None)
        scores = (1 + np.tanh((margins + _log_odds(self.settings.pollen_threshold)) / 2)) / 2
        labels = np.where(margins >= 0, names, NOT_POLLEN)
        return list(map(Classification, labels, scores.tolist(), first.filter_embeddings))

    def is_one_grain(
        self, pictures: Sequence[Picture], groups: Detections, um_per_px: float
    ) -> list[bool]:
        """The pollen filter decides this alone, since a head is never taught a clump."""
        if not self.settings.joins_parts:
            return [False] * len(pictures)
        return list(self._first_pass(pictures, groups, um_per_px).margins >= 0)

    def example(self, crop: Picture, found: Detections, um_per_px: float, label: str) -> Examples:
        first, rows = self._first_pass([crop], found, um_per_px, settles=False), np.arange(1)
        features, margins = first.embed(rows, None)
        return Examples(features, np.tanh(margins / 2), np.array([label]), first.rim(0)[None])

    def _first_pass(
        self,
        pictures: Sequence[Picture],
        candidates: Detections,
        um_per_px: float,
        *,
        settles: bool = True,
    ) -> _FirstPass:
        inputs, count = (pictures, candidates.boxes, um_per_px), len(candidates.scores)
        log_odds, offsets = _log_odds(candidates.scores), -_log_odds(self.settings.pollen_threshold)
        embeddings: Floats = np.zeros((count, 0), np.float32)
        is_settled, views = np.zeros(count, bool), None
        if self.pollen_filter:
            views = self.pollen_filter.views_of(*inputs)
            offsets = offsets + self.settings.detector_weight * log_odds
            log_odds, embeddings = views.run(range(count), 1)
            rises = self.taught.possible_rises(embeddings) if self.taught else 0
            is_settled = settles & (log_odds + offsets + rises < PLAIN_DEBRIS_MARGIN)
            if rows := np.flatnonzero(~is_settled).tolist():
                log_odds[rows], embeddings[rows] = views.run(rows, USUAL_FILTER_VIEWS)
            if rows := np.flatnonzero(np.abs(log_odds + offsets) < CLOSE_LOG_ODDS).tolist():
                log_odds[rows] = views.run(rows).log_odds
        embedder_views = self.embedder.views_of(*inputs) if self.embedder else None
        margins = log_odds + offsets
        return _FirstPass(log_odds, embeddings, margins, is_settled, views, embedder_views)

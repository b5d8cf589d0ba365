"""The taught answer to "is it pollen?": a correction to the untaught model's margin.

It is kernel logistic regression with that margin as its offset, so an example on which the
untaught model is right changes next to nothing. What people label is not what the tape holds, and
two rules make up for that. Rejected debris is weighted up towards its share of real tape. And a
correction is trusted only as far as the examples show what it could spoil: a rise needs rejected
debris, and a fall needs accepted pollen. Without those it applies only close to an example.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from exine.core.arrays import Floats
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.pollen.head import Examples, distances_to, joined, squared_distances

LEAST_WIDTH, WIDTH_OVER_GAP = 0.7, 2.0
"""The kernel's width is a squared distance. So is a gap, which is from a grain to the nearest one
of its taxon, and is far greater in some laboratories' pictures than in others'."""

PRIOR_VARIANCE = 32.0
"""Of the correction, in squared log odds."""

DEBRIS_PER_GRAIN = 20
GREATEST_REJECT_WEIGHT = 16
ENOUGH_REJECTS, ENOUGH_GRAINS = 200, 50
"""From this many, a rise or a fall is trusted in full."""

POLLEN_REACH, DEBRIS_REACH = 0.22, 0.4
"""The squared distance from an example within which its correction always applies."""

LEAST_CROPS_TO_JUDGE_TAXON = 5
UNFAMILIAR_SHARES, UNFAMILIAR_REACH_OVER_GAP = (0.25, 0.5), 1.3
"""Between these shares of a taxon's crops that the untaught model rejects, its reach grows to span
its gaps. Such a taxon would otherwise stay mostly uncounted."""

NEW_KIND_MEDIAN_MARGIN, NEW_KIND_HEADROOM_LOG_ODDS = -5.0, 6.0
"""A taxon that is rejected this firmly, such as a spore, is raised well past the boundary."""

_NEGLIGIBLE_WEIGHT = 2e-4
_MOST_NEWTON_STEPS, _CONVERGED_LOG_ODDS = 40, 0.05


@dataclass(frozen=True)
class Boundary:
    """The fitted correction. It is plain arrays that never change, so any thread may use it."""

    centres: Floats
    width: Floats
    weights: Floats
    """Positive for pollen, and negative for debris."""
    reaches: Floats
    trusts: Floats
    """The share of a fall, and of a rise, that applies far from every example."""
    rises: Floats
    """How far the margin is raised at each centre."""

    def arrays(self) -> dict[str, Floats]:
        return asdict(self)

    @cached_property
    def _squared_distances(self) -> Callable[[Floats], Floats]:
        return distances_to(self.centres)

    def corrected(self, features: Floats, margins: Floats) -> Floats:
        squared = self._squared_distances(features)
        corrections = np.exp(-squared / float(self.width)) @ self.weights
        return margins + self._trusted(corrections, squared)

    def _trusted(self, corrections: Floats, squared: Floats) -> Floats:
        is_rise = corrections > 0
        agrees = is_rise[:, None] == (self.weights > 0)
        nearest = (squared / self.reaches).min(axis=1, where=agrees, initial=np.inf)
        trusts = np.maximum(np.exp(-(nearest**4)), self.trusts[is_rise.astype(int)])
        return np.asarray(corrections * trusts)


def fit_boundary(
    examples: Examples, presumed_debris: Examples | None = None
) -> tuple[Boundary, NDArray[np.bool_]]:
    """Returns the boundary, and whether each example is pollen when it is itself left out."""
    every = examples
    if presumed_debris is not None:
        # Nobody has seen these, so they may confirm the untaught model but never contradict it.
        every = joined([examples, presumed_debris.take(presumed_debris.margins < 0)])
    is_pollen, margins = every.labels != NOT_POLLEN, every.margins
    is_reject, is_accepted_grain = ~is_pollen & (margins < 0), is_pollen & (margins >= 0)
    shown = np.array([is_accepted_grain.sum() / ENOUGH_GRAINS, is_reject.sum() / ENOUGH_REJECTS])
    trusts = np.minimum(shown, 1) ** 2
    tape_weight = DEBRIS_PER_GRAIN * is_pollen.sum() / max(is_reject.sum(), 1)
    reject_weight = max(min(tape_weight, GREATEST_REJECT_WEIGHT * trusts[1]), 1)

    centres = every.descriptions.astype(float)
    squared = squared_distances(centres, centres)
    is_neighbour = (every.labels[:, None] == every.labels) & ~np.eye(len(centres), dtype=bool)
    gaps = squared.min(axis=1, where=is_neighbour, initial=np.inf)
    known_gaps = gaps[is_pollen & np.isfinite(gaps)]
    width = max(LEAST_WIDTH, WIDTH_OVER_GAP * np.median(known_gaps) if len(known_gaps) else 0)
    covariance = PRIOR_VARIANCE * np.exp(-squared / width)
    counts = np.where(is_reject, reject_weight, 1.0)
    reaches, offsets = _reaches_and_offsets(every, gaps)
    weights, left_out = _logistic_regression(covariance, offsets, is_pollen, counts)

    kept = np.abs(PRIOR_VARIANCE * weights) > _NEGLIGIBLE_WEIGHT
    rises = np.maximum(covariance[kept] @ weights, 0) * is_pollen[kept]
    arrays = centres[kept], np.array(width), PRIOR_VARIANCE * weights[kept], reaches[kept], trusts
    boundary = Boundary(*(values.astype(np.float32) for values in (*arrays, rises)))
    np.fill_diagonal(squared, np.inf)
    is_accepted = margins + boundary._trusted(left_out, squared[:, kept]) >= 0
    return boundary, is_accepted[: len(examples.labels)]


def _reaches_and_offsets(examples: Examples, gaps: Floats) -> tuple[Floats, Floats]:
    """Gives more room to the taxa that the untaught model does not take for pollen."""
    reaches = np.where(examples.labels == NOT_POLLEN, DEBRIS_REACH, POLLEN_REACH)
    offsets = examples.margins
    for taxon in set(examples.labels) - {NOT_POLLEN, UNIDENTIFIED}:
        members = examples.labels == taxon
        if members.sum() < LEAST_CROPS_TO_JUDGE_TAXON:
            continue
        share = np.mean(offsets[members] < 0)
        widest = max(UNFAMILIAR_REACH_OVER_GAP * float(np.median(gaps[members])), DEBRIS_REACH)
        reaches[members] = np.interp(share, UNFAMILIAR_SHARES, (POLLEN_REACH, widest))
        if np.median(offsets[members]) < NEW_KIND_MEDIAN_MARGIN:
            offsets[members] -= NEW_KIND_HEADROOM_LOG_ODDS
    return reaches, offsets


def _logistic_regression(
    covariance: Floats, offsets: Floats, is_pollen: NDArray[np.bool_], counts: Floats
) -> tuple[Floats, Floats]:
    """The weights by Newton's method, and about what correction each example would get without it.

    An example counts `counts` times. The corrections are `covariance @ weights`.
    """
    signs, identity = np.where(is_pollen, 1, -1), np.eye(len(offsets))

    def loss(weights: Floats) -> float:
        corrections = covariance @ weights
        misfit = np.logaddexp(0, -signs * (offsets + corrections))
        return float(weights @ corrections / 2 + counts @ misfit)

    weights = np.zeros(len(offsets))
    for _ in range(_MOST_NEWTON_STEPS):
        corrections = covariance @ weights
        chances = expit(offsets + corrections)
        curvatures = np.maximum(counts * chances * (1 - chances), 1e-8)
        factor = cho_factor(covariance + identity / curvatures, overwrite_a=True)
        targets = corrections + counts * (is_pollen - chances) / curvatures
        step, before = cho_solve(factor, targets) - weights, loss(weights)
        while loss(weights + step) > before:
            step /= 2
        weights = weights + step
        if np.abs(covariance @ step).max() < _CONVERGED_LOG_ODDS:
            break
    variances = 1 / cho_solve(factor, identity).diagonal() - 1 / curvatures
    return weights, covariance @ weights - variances * weights

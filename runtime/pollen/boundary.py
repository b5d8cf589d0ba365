"""The taught answer to "is it pollen?": a correction to the untaught model's margin.

It is kernel logistic regression with that margin as its offset, so an example on which the
untaught model is right changes next to nothing. What people label is not what the tape holds, and
two rules make up for that. Rejected debris is weighted up towards its share of real tape. And a
correction is trusted only as far as the examples show what it could spoil: a rise needs rejected
debris, and a fall needs accepted pollen. Without those it applies only close to an example.
"""

from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from exine.core.arrays import Floats
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.pollen.head import Examples, joined, squared_distances

KERNEL_WIDTH = 0.7
"""A squared distance. Two grains of one taxon are about this far apart."""

PRIOR_VARIANCE = 32.0
"""Of the correction, in squared log odds."""

DEBRIS_PER_GRAIN = 20
GREATEST_REJECT_WEIGHT = 16
ENOUGH_REJECTS, ENOUGH_GRAINS = 200, 50
"""From this many, a rise or a fall is trusted in full."""

POLLEN_REACH, DEBRIS_REACH = 0.22, 0.4
"""The squared distance from an example within which its correction always applies."""

NEW_KIND_LEAST_CROPS, NEW_KIND_MEDIAN_MARGIN = 5, -5.0
"""A taxon that the untaught model rejects this firmly, such as a spore, is a new kind. Missed
grains of a known kind lie nearer the boundary."""

NEW_KIND_REACH, NEW_KIND_HEADROOM_LOG_ODDS = 0.45, 6.0
"""A new kind's examples reach further, and are raised well past the boundary."""

_NEGLIGIBLE_WEIGHT = 2e-4
_MOST_NEWTON_STEPS, _CONVERGED_LOG_ODDS = 40, 0.05


@dataclass(frozen=True)
class Boundary:
    """The fitted correction. It is plain arrays that never change, so any thread may use it."""

    centres: Floats
    weights: Floats
    """Positive for pollen, and negative for debris."""
    reaches: Floats
    trusts: Floats
    """The share of a fall, and of a rise, that applies far from every example."""

    def arrays(self) -> dict[str, Floats]:
        return asdict(self)

    def corrected(self, features: Floats, margins: Floats) -> Floats:
        squared = squared_distances(features, self.centres)
        corrections = np.exp(-squared / KERNEL_WIDTH) @ self.weights
        return margins + self._trusted(corrections, squared)

    def _trusted(self, corrections: Floats, squared: Floats) -> Floats:
        is_rise = corrections > 0
        agrees = is_rise[:, None] == (self.weights > 0)
        gaps = (squared / self.reaches).min(axis=1, where=agrees, initial=np.inf)
        trusts = np.maximum(np.exp(-(gaps**4)), self.trusts[is_rise.astype(int)])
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
    covariance = PRIOR_VARIANCE * np.exp(-squared / KERNEL_WIDTH)
    counts = np.where(is_reject, reject_weight, 1.0)
    is_new_kind = _is_new_kind(every)
    offsets = margins - NEW_KIND_HEADROOM_LOG_ODDS * is_new_kind
    weights, left_out = _logistic_regression(covariance, offsets, is_pollen, counts)

    reaches = np.select([is_new_kind, is_pollen], [NEW_KIND_REACH, POLLEN_REACH], DEBRIS_REACH)
    kept = np.abs(PRIOR_VARIANCE * weights) > _NEGLIGIBLE_WEIGHT
    arrays = centres[kept], PRIOR_VARIANCE * weights[kept], reaches[kept], trusts
    boundary = Boundary(*(values.astype(np.float32) for values in arrays))
    np.fill_diagonal(squared, np.inf)
    is_accepted = margins + boundary._trusted(left_out, squared[:, kept]) >= 0
    return boundary, is_accepted[: len(examples.labels)]


def _is_new_kind(examples: Examples) -> NDArray[np.bool_]:
    is_new = np.zeros(len(examples.labels), bool)
    for taxon in set(examples.labels) - {NOT_POLLEN, UNIDENTIFIED}:
        members = examples.labels == taxon
        is_rejected = np.median(examples.margins[members]) < NEW_KIND_MEDIAN_MARGIN
        is_new[members] = is_rejected and members.sum() >= NEW_KIND_LEAST_CROPS
    return is_new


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

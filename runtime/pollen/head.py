"""The taught classifier: kernel ridge regression on the features of a laboratory's examples.

With the kernel K(x, y) = exp(-|x - y|^2 / width), weights = (K + diag(ridges))^-1 targets.
That closed form is fitted in seconds without torch. The outputs fade with the distance from
every example, so the head can tell when a grain is like none of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED

WIDTH_OVER_SPREAD = 2.5
USUAL_SPREAD = 0.5
"""The mean squared distance from a label's centre, where there are too few examples to tell."""

RIDGE = 0.12
PRIOR_WEIGHT = 0.35
"""The weight of the untaught model's score, where 1 is that of an example's own label."""

LANDMARK_RIDGE = 2.5
LEAST_SUPPORT = 0.42
"""What a taxon must score, where its own examples score about 1 and all others 0."""

LEAST_LEAD = 0.01
STRANGEST_SHARE, STRANGENESS_ALLOWED = 0.01, 0.93
"""With few taxa nothing competes, so a grain must also be about as familiar as the examples.
Each further taxon relaxes that by this factor."""

SURE_MARGIN, SURE_SUPPORT, SURE_LEAD = 0.25, 0.05, 0.2
"""This far from every threshold, another view of the grain would seldom change the decision."""


class Decisions(NamedTuple):
    margins: Floats
    """Positive for pollen."""
    names: list[str]
    """What each would be called as pollen."""
    is_close: NDArray[np.bool_]


class Examples(NamedTuple):
    """N taught crops, under the names that bundles store. `descriptions` are N x D features."""

    descriptions: Floats
    opinions: Floats
    """The untaught model's scores, from -1 (not pollen) to 1 (pollen)."""
    labels: NDArray[np.str_]

    def take(self, chosen: NDArray[Any]) -> "Examples":
        return Examples(*(values[chosen] for values in self))


def joined(parts: Sequence[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Head:
    centres: Floats
    width: Floats
    pollen_weights: Floats
    taxon_weights: Floats
    least_familiarity: Floats

    def arrays(self) -> dict[str, Floats]:
        return asdict(self)

    @cached_property
    def _kernel(self) -> Callable[[Floats], Floats]:
        return _kernel_to(self.centres, float(self.width))

    def decide(self, features: Floats, priors: Floats, taxa: Sequence[str]) -> Decisions:
        kernel = self._kernel(features)
        margins = PRIOR_WEIGHT * priors + kernel @ self.pollen_weights
        support = kernel @ self.taxon_weights
        is_named = _is_clear(support) & (support.sum(axis=1) >= self.least_familiarity)
        names = [
            taxa[row.argmax()] if named else UNIDENTIFIED
            for row, named in zip(support, is_named, strict=True)
        ]
        best, lead = _best_and_lead(support)
        is_surely_named = is_named & (best > LEAST_SUPPORT + SURE_SUPPORT) & (lead > SURE_LEAD)
        is_name_sure = is_surely_named | (best < LEAST_SUPPORT / 2)
        is_sure = (margins < -SURE_MARGIN) | ((margins > SURE_MARGIN) & is_name_sure)
        return Decisions(margins, names, ~is_sure)


def _best_and_lead(support: Floats) -> tuple[Floats, Floats]:
    ranked = np.sort(np.hstack([np.zeros((len(support), 2), support.dtype), support]), axis=1)
    return ranked[:, -1], ranked[:, -1] - ranked[:, -2]


def _is_clear(support: Floats) -> NDArray[np.bool_]:
    best, lead = _best_and_lead(support)
    return np.asarray((best >= LEAST_SUPPORT) & (lead >= LEAST_LEAD))


def _kernel_to(centres: Floats, width: float) -> Callable[[Floats], Floats]:
    squared_lengths = (centres**2).sum(axis=1)

    def kernel(others: Floats) -> Floats:
        squared = (others**2).sum(axis=1)[:, None] - 2 * others @ centres.T + squared_lengths
        return np.asarray(np.exp(-np.maximum(squared, 0) / width))

    return kernel


def _spread(examples: Examples) -> float:
    groups = [
        examples.descriptions[examples.labels == label] for label in np.unique(examples.labels)
    ]
    scatter = sum(float(group.var(axis=0).sum()) * len(group) for group in groups)
    measured = (scatter + 5 * USUAL_SPREAD) / (len(examples.labels) + 5)
    return max(measured, USUAL_SPREAD / 5)


def _regress(kernel: Floats, ridges: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """The weights, and what each example would get had it been left out."""
    inverse = np.linalg.inv(kernel + np.diag(ridges))
    weights = inverse @ targets
    return weights, targets - weights / inverse.diagonal()[:, None]


def fit_head(
    examples: Examples, landmarks: Examples, taxa: Sequence[str]
) -> tuple[Head, list[str]]:
    """Returns the head, and the label that each example gets when it is itself left out.

    Landmarks are pollen and debris from the model's training. They hold the untaught score in
    place, so that teaching pollen alone does not make pollen of everything.
    """
    every = joined([examples, landmarks])
    centres = every.descriptions.astype(np.float32)
    width = WIDTH_OVER_SPREAD * _spread(examples)
    kernel = _kernel_to(centres.astype(float), width)(centres.astype(float))
    count = len(examples.labels)
    _, numbers, sizes = np.unique(examples.labels, return_inverse=True, return_counts=True)
    # A label with many examples would otherwise outvote its rare neighbours.
    ridges = RIDGE * np.sqrt(sizes / np.median(sizes))[numbers]

    residuals = np.where(every.labels == NOT_POLLEN, -1, 1) - PRIOR_WEIGHT * every.opinions
    all_ridges = np.concatenate([ridges, np.full(len(landmarks.labels), LANDMARK_RIDGE)])
    pollen_weights, corrections = _regress(kernel, all_ridges, residuals[:, None])
    is_pollen = (PRIOR_WEIGHT * every.opinions + corrections[:, 0])[:count] >= 0

    # Debris takes no part in naming: whether it is pollen is settled first.
    named = np.flatnonzero(np.isin(examples.labels, taxa))
    targets = (examples.labels[named, None] == np.array(taxa, str)).astype(float)
    weights, support = _regress(kernel[np.ix_(named, named)], ridges[named], targets)
    taxon_weights = np.zeros((len(centres), len(taxa)), np.float32)
    taxon_weights[named] = weights
    familiarity = np.quantile(support.sum(axis=1), STRANGEST_SHARE) if len(named) else 0.0
    familiarity *= STRANGENESS_ALLOWED ** len(taxa)

    names = np.full(count, UNIDENTIFIED, object)
    for index, row, is_clear in zip(named, support, _is_clear(support), strict=True):
        if is_clear and row.sum() >= familiarity:
            names[index] = taxa[row.argmax()]
    head = Head(
        centres,
        np.array(width),
        pollen_weights[:, 0].astype(np.float32),
        taxon_weights,
        np.array(familiarity),
    )
    return head, np.where(is_pollen, names, NOT_POLLEN).tolist()

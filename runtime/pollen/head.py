"""The taught answer to "which taxon?": kernel ridge regression on the examples' features.

With the kernel K(x, y) = exp(-|x - y|^2 / width), weights = (K + diag(ridges))^-1 targets.
That closed form is fitted in seconds without torch. The outputs fade with the distance from
every example, so the head can tell when a grain is like none of them.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.labels import UNIDENTIFIED

WIDTH_OVER_SPREAD = 2.5
USUAL_SPREAD = 0.5
"""The mean squared distance from a label's centre, where there are too few examples to tell."""

RIDGE = 0.12
LEAST_SUPPORT = 0.42
"""What a taxon must score, where its own examples score about 1 and all others 0."""

LEAST_LEAD = 0.01
STRANGEST_SHARE, STRANGENESS_ALLOWED = 0.01, 0.93
"""With few taxa nothing competes, so a grain must also be about as familiar as the examples.
Each further taxon relaxes that by this factor."""

SURE_SUPPORT, SURE_LEAD = 0.05, 0.2
"""This far from every threshold, another view of the grain would seldom change the decision."""


class Decisions(NamedTuple):
    names: list[str]
    """What each would be called as pollen."""
    is_close: NDArray[np.bool_]


class Examples(NamedTuple):
    """N taught crops, under the names that bundles store. `descriptions` are N x D features."""

    descriptions: Floats
    opinions: Floats
    """tanh(margin / 2) of the untaught model: from -1 (not pollen) to 1 (pollen)."""
    labels: NDArray[np.str_]

    @property
    def margins(self) -> Floats:
        return np.asarray(2 * np.arctanh(self.opinions.astype(float).clip(-1 + 1e-15, 1 - 1e-15)))

    def take(self, chosen: NDArray[Any]) -> "Examples":
        return Examples(*(values[chosen] for values in self))


def joined(parts: Sequence[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Head:
    centres: Floats
    width: Floats
    taxon_weights: Floats
    least_familiarity: Floats

    def arrays(self) -> dict[str, Floats]:
        return asdict(self)

    def decide(self, features: Floats, taxa: Sequence[str]) -> Decisions:
        kernel = np.exp(-squared_distances(features, self.centres) / float(self.width))
        support = kernel @ self.taxon_weights
        is_named = _is_clear(support) & (support.sum(axis=1) >= self.least_familiarity)
        names = [
            taxa[row.argmax()] if named else UNIDENTIFIED
            for row, named in zip(support, is_named, strict=True)
        ]
        best, lead = _best_and_lead(support)
        is_surely_named = is_named & (best > LEAST_SUPPORT + SURE_SUPPORT) & (lead > SURE_LEAD)
        is_name_sure = is_surely_named | (best < LEAST_SUPPORT / 2)
        return Decisions(names, ~is_name_sure)


def _best_and_lead(support: Floats) -> tuple[Floats, Floats]:
    ranked = np.sort(np.hstack([np.zeros((len(support), 2), support.dtype), support]), axis=1)
    return ranked[:, -1], ranked[:, -1] - ranked[:, -2]


def _is_clear(support: Floats) -> NDArray[np.bool_]:
    best, lead = _best_and_lead(support)
    return np.asarray((best >= LEAST_SUPPORT) & (lead >= LEAST_LEAD))


def squared_distances(rows: Floats, columns: Floats) -> Floats:
    lengths = [np.einsum("ij,ij->i", each, each) for each in (rows, columns)]
    return np.asarray(np.maximum(lengths[0][:, None] - 2 * rows @ columns.T + lengths[1], 0))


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


def fit_head(examples: Examples, taxa: Sequence[str]) -> tuple[Head, list[str]]:
    """Returns the head, and the name that each example gets as pollen when it is left out."""
    width = WIDTH_OVER_SPREAD * _spread(examples)
    count = len(examples.labels)
    _, numbers, sizes = np.unique(examples.labels, return_inverse=True, return_counts=True)
    # A label with many examples would otherwise outvote its rare neighbours.
    ridges = RIDGE * np.sqrt(sizes / np.median(sizes))[numbers]

    # Debris takes no part in naming: whether it is pollen is settled first.
    named = np.flatnonzero(np.isin(examples.labels, taxa))
    targets = (examples.labels[named, None] == np.array(taxa, str)).astype(float)
    centres = examples.descriptions[named].astype(float)
    kernel = np.exp(-squared_distances(centres, centres) / width)
    weights, support = _regress(kernel, ridges[named], targets)
    familiarity = np.quantile(support.sum(axis=1), STRANGEST_SHARE) if len(named) else 0.0
    familiarity *= STRANGENESS_ALLOWED ** len(taxa)

    names = np.full(count, UNIDENTIFIED, object)
    for index, row, is_clear in zip(named, support, _is_clear(support), strict=True):
        if is_clear and row.sum() >= familiarity:
            names[index] = taxa[row.argmax()]
    head = Head(
        centres.astype(np.float32),
        np.array(width),
        weights.astype(np.float32),
        np.array(familiarity),
    )
    return head, names.tolist()

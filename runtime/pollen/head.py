"""The taught answer to "which taxon?": kernel ridge regression on the examples' features.

With the kernel K(x, y) = exp(-|x - y|^2 / width), weights = (K + diag(ridges))^-1 targets.
That closed form is fitted in seconds without torch. The outputs fade with the distance from
every example, so the head can tell when a grain is like none of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.labels import UNIDENTIFIED

WIDTH_OVER_SPREAD = 2.5
USUAL_SPREAD = 0.5
"""The mean squared distance from a label's centre, where there are too few examples to tell."""

RIDGE = 0.12
RIM_WEIGHT = 0.35
"""The weight of the rim harmonics beside the other features."""

BALANCING_POWER = 0.35
"""A taxon's share of the support is divided by its number of examples to this power.
At 0, rare taxa lose their grains to common relatives. From about 0.5, the reverse happens."""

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
    rims: Floats | None = None
    """The rim harmonics. Version 0.1.0 stored none."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: values for name, values in self._asdict().items() if values is not None}

    @property
    def margins(self) -> Floats:
        return np.asarray(2 * np.arctanh(self.opinions.astype(float).clip(-1 + 1e-15, 1 - 1e-15)))

    def take(self, chosen: NDArray[Any]) -> "Examples":
        return Examples(**{name: values[chosen] for name, values in self.arrays().items()})


def joined(parts: Sequence[Examples]) -> Examples:
    """The result has rims only if every part has them."""
    columns = zip(*(part.arrays().values() for part in parts), strict=False)
    return Examples(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Head:
    """Names pollen. Its fields are a bundle's arrays, and version 0.1.0 lacked the last two."""

    centres: Floats
    """The examples' features, followed by their weighted rim harmonics if `uses_rims`."""
    width: Floats
    taxon_weights: Floats
    least_familiarity: Floats
    examples_per_taxon: Floats = field(default_factory=lambda: np.ones(1))
    uses_rims: NDArray[np.bool_] = field(default_factory=lambda: np.array(False))

    def arrays(self) -> dict[str, Floats]:
        return asdict(self)

    @cached_property
    def _squared_distances(self) -> Callable[[Floats], Floats]:
        return distances_to(self.centres)

    def decide(
        self, features: Floats, taxa: Sequence[str], rims: Floats | None = None
    ) -> Decisions:
        if self.uses_rims:
            assert rims is not None
            features = _with_rims(features, rims)
        kernel = np.exp(-self._squared_distances(features) / float(self.width))
        return self.decide_from_support(kernel @ self.taxon_weights, taxa)

    def decide_from_support(self, support: Floats, taxa: Sequence[str]) -> Decisions:
        support = _balanced(support, self.examples_per_taxon)
        ranked = np.sort(np.hstack([np.zeros((len(support), 2)), support]), axis=1)
        best, lead = ranked[:, -1], ranked[:, -1] - ranked[:, -2]
        is_familiar = support.sum(axis=1) >= self.least_familiarity
        is_named = is_familiar & (best >= LEAST_SUPPORT) & (lead >= LEAST_LEAD)
        names = [
            taxa[row.argmax()] if named else UNIDENTIFIED
            for row, named in zip(support, is_named, strict=True)
        ]
        is_surely_named = is_named & (best > LEAST_SUPPORT + SURE_SUPPORT) & (lead > SURE_LEAD)
        is_name_sure = is_surely_named | (best < LEAST_SUPPORT / 2)
        return Decisions(names, ~is_name_sure)


def _with_rims(features: Floats, rims: Floats) -> Floats:
    return np.hstack([features, RIM_WEIGHT * rims])


def _balanced(support: Floats, examples_per_taxon: Floats) -> Floats:
    """Moves support towards the rarely taught taxa, and keeps each grain's total."""
    positive = np.maximum(support, 0)
    shares = positive / examples_per_taxon**BALANCING_POWER
    shares /= shares.sum(axis=1, keepdims=True) + 1e-12
    return np.asarray(support - positive + shares * positive.sum(axis=1, keepdims=True))


def distances_to(columns: Floats) -> Callable[[Floats], Floats]:
    """`squared_distances` to points that are asked about again and again."""
    lengths = np.einsum("ij,ij->i", columns, columns)

    def squared(rows: Floats) -> Floats:
        own = np.einsum("ij,ij->i", rows, rows)[:, None]
        return np.asarray(np.maximum(own - (2 * rows) @ columns.T + lengths, 0))

    return squared


def squared_distances(rows: Floats, columns: Floats) -> Floats:
    return distances_to(columns)(rows)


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


class _Fit(NamedTuple):
    head: Head
    left_out_support: Floats
    left_out_error: float
    """The sum of each taxon's mean squared error."""


def fit_head(examples: Examples, taxa: Sequence[str]) -> tuple[Head, list[str]]:
    """Returns the head, and the name that each example gets as pollen when it is left out.

    Rim harmonics are noise for taxa whose pores do not show, so the head uses them only if they
    predict the left-out examples better.
    """
    # Debris takes no part in naming: whether it is pollen is settled first.
    is_taxon = np.isin(examples.labels, taxa)
    grains = examples.take(is_taxon)
    fits = [_fit(grains, taxa, uses_rims=False)]
    if grains.rims is not None and len(taxa) > 1:
        with_rims = grains._replace(descriptions=_with_rims(grains.descriptions, grains.rims))
        fits.append(_fit(with_rims, taxa, uses_rims=True))
    head, support, _ = min(fits, key=lambda fit: fit.left_out_error)
    names = np.full(len(is_taxon), UNIDENTIFIED, object)
    names[is_taxon] = head.decide_from_support(support, taxa).names
    return head, names.tolist()


def _fit(grains: Examples, taxa: Sequence[str], *, uses_rims: bool) -> _Fit:
    targets = (grains.labels[:, None] == np.array(taxa, str)).astype(float)
    sizes = targets.sum(axis=0)
    own_sizes = targets @ sizes
    # A taxon with many examples would otherwise outvote its rare neighbours.
    ridges = RIDGE * np.sqrt(own_sizes / (np.median(sizes) if taxa else 1))
    width, centres = WIDTH_OVER_SPREAD * _spread(grains), grains.descriptions.astype(float)
    kernel = np.exp(-squared_distances(centres, centres) / width)
    weights, support = _regress(kernel, ridges, targets)
    familiarity = np.quantile(support.sum(axis=1), STRANGEST_SHARE) if taxa else 0.0
    head = Head(
        centres.astype(np.float32),
        np.array(width),
        weights.astype(np.float32),
        np.array(familiarity * STRANGENESS_ALLOWED ** len(taxa)),
        sizes,
        np.array(uses_rims),
    )
    return _Fit(head, support, float((((support - targets) ** 2).sum(axis=1) / own_sizes).sum()))

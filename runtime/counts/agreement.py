"""How well two series of concentrations agree. `a` is judged against `b`, pair by pair."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from exine.core.arrays import Floats

LEAST_PAIRS = 3
"""Fewer have a ratio and a bias, but no line, correlation or limits."""
_Z_95 = 1.96
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Agreement:
    """A figure that the pairs do not define is None."""

    pairs: int
    pairs_above_zero: int
    """Those in which either value is above zero."""
    ratio: float | None = None
    """The sum of a over the sum of b."""
    median_difference_percent: float | None = None
    """Of the pairs above zero: the size of the difference, as a share of the pair's mean."""
    r2: float | None = None
    """The square of Pearson's correlation."""
    rank_correlation: float | None = None
    """Spearman's."""
    slope: float | None = None
    """Of Deming's line of a on b, for errors of equal size in both."""
    slope_low: float | None = None
    slope_high: float | None = None
    """The slope's 95 % limits, by the jackknife."""
    intercept: float | None = None
    bias: float | None = None
    """The mean of a - b."""
    agreement_low: float | None = None
    agreement_high: float | None = None
    """Bland and Altman's limits: the bias, less and plus 1.96 standard deviations of a - b."""
    explained_by_counting: float | None = None
    """The share of the squared differences that Poisson counting is expected to cause, up to 1."""


def agreement(a: Floats, b: Floats, counting_variance: Floats | None = None) -> Agreement:
    """`counting_variance` is that of each a - b, and NaN where it is unknown."""
    difference, is_above_zero = a - b, a + b > 0
    figures: dict[str, float] = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        if len(a):
            figures |= {"ratio": a.sum() / b.sum(), "bias": difference.mean()}
        if is_above_zero.any():
            percent = 200 * np.abs(difference) / (a + b)
            figures["median_difference_percent"] = np.median(percent[is_above_zero])
        if len(a) >= LEAST_PAIRS:
            spread = _Z_95 * difference.std(ddof=1)
            figures["agreement_low"] = figures["bias"] - spread
            figures["agreement_high"] = figures["bias"] + spread
        if len(a) >= LEAST_PAIRS and np.ptp(a) > 0 and np.ptp(b) > 0:
            figures["r2"] = np.corrcoef(a, b)[0, 1] ** 2
            figures["rank_correlation"] = np.corrcoef(_ranks(a), _ranks(b))[0, 1]
            figures |= _deming(a, b)
        if counting_variance is not None:
            is_known = np.isfinite(counting_variance)
            share = counting_variance[is_known].sum() / (difference[is_known] ** 2).sum()
            figures["explained_by_counting"] = np.minimum(share, 1)
    defined = {name: float(value) for name, value in figures.items() if np.isfinite(value)}
    return Agreement(len(a), int(is_above_zero.sum()), **defined)


def _ranks(values: Floats) -> Floats:
    """Equal values share their mean rank. Importing scipy.stats takes longer than a report."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (counts.cumsum() - (counts - 1) / 2)[which]
    return ranks


def _deming(a: Floats, b: Floats) -> dict[str, float]:
    size, y, x = len(a), a - a.mean(), b - b.mean()
    products = np.stack([x * x, y * y, x * y])
    sums = products.sum(axis=1, keepdims=True)
    least_xy = _ROUNDING * np.sqrt(sums[0] * sums[1])

    def slopes(xx: Floats, yy: Floats, xy: Floats) -> Floats:
        """NaN where a and b do not vary together at all."""
        slope = (yy - xx + np.hypot(yy - xx, 2 * xy)) / (2 * xy)
        return np.where(np.abs(xy) > least_xy, slope, np.nan)

    (slope,) = slopes(*sums)
    without_each_pair = slopes(*(sums - products * size / (size - 1)))
    margin = stdtrit(size - 2, 0.975) * np.sqrt((size - 1) * without_each_pair.var())
    limits = {"slope_low": slope - margin, "slope_high": slope + margin}
    return {"slope": slope, "intercept": a.mean() - slope * b.mean(), **limits}

"""The time-weighted mean of strata, with its 95 % limits."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv

from exine.core.arrays import Floats
from exine.runtime.counts.strata import ratio, sum_by

_TAIL = 0.025
_EQUAL_WITHIN = 1e-3


class Estimate(NamedTuple):
    """Means and their limits in grains/m3, one entry for each interval. NaN marks a gap."""

    mean: Floats
    low: Floats
    high: Floats
    is_pooled: NDArray[np.bool_]


def weighted_mean(
    interval: NDArray[np.intp],
    weight_s: Floats,
    counts: Floats,
    air_m3: Floats,
    size: int,
    audit_variance: Callable[[Floats, int], tuple[Floats, Floats, Floats]] | None = None,
) -> Estimate:
    """Gamma limits for a weighted sum of Poisson counts (Fay and Feuer's method).

    A grain of stratum i weighs w_i = (t_i / sum t) / V_i, for its time t and volume of air V.
    For counts n, the mean is m = sum w_i n_i and its variance v = sum w_i^2 n_i. With W = max w_i,
    the limits are the 2.5 % point of the gamma distribution of mean m and variance v, and the
    97.5 % point of that of m + W and v + W^2. With equal weights they are the exact Poisson ones.

    The arrays have one entry for each stratum, and `size` is the number of intervals. From the
    weights, `audit_variance` gives what an audit adds to v, the least that W may be, and the part
    of m that no person has confirmed, by which the lower limit shrinks.
    """
    used = weight_s > 0
    interval, weight_s, counts, air_m3 = interval[used], weight_s[used], counts[used], air_m3[used]
    per_grain = weight_s / sum_by(interval, weight_s, size)[interval] / air_m3
    mean = sum_by(interval, per_grain * counts, size)
    variance = sum_by(interval, per_grain**2 * counts, size)
    heaviest, lightest = np.full(size, np.nan), np.full(size, np.nan)
    np.fmax.at(heaviest, interval, per_grain)
    np.fmin.at(lightest, interval, per_grain)
    mean[np.isnan(heaviest)] = np.nan
    is_pooled = heaviest <= lightest * (1 + _EQUAL_WITHIN)
    unconfirmed: Floats = np.zeros(size)
    if audit_variance is not None and np.isfinite(mean).any():
        weights = np.zeros(len(used))
        weights[used] = per_grain
        of_audit, step, unconfirmed = audit_variance(weights, size)
        variance, heaviest = variance + of_audit, np.maximum(heaviest, step)
        is_pooled &= (of_audit == 0) & (step == 0)
    low = np.where(mean == 0, 0, _gamma_quantile(mean, variance, _TAIL))
    low *= 1 - ratio(unconfirmed, mean).round(9).clip(0, 1)
    high = _gamma_quantile(mean + heaviest, variance + heaviest**2, 1 - _TAIL)
    return Estimate(mean, low, high, is_pooled)


def _gamma_quantile(mean: Floats, variance: Floats, probability: float) -> Floats:
    # The quantile is slow, and most shapes are the same few whole numbers.
    shapes, where = np.unique(ratio(mean**2, variance).round(9), return_inverse=True)
    quantiles: Floats = gammaincinv(shapes, probability)[where] * ratio(variance, mean)
    return quantiles

"""Rounds a convolution's weights to integers so that its outputs change as little as possible.

Each weight's rounding error is passed on to the weights not yet rounded, as far as their inputs
go together. The method is GPTQ, of Frantar et al. 2022.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from exine.core.arrays import Floats

GREATEST_WEIGHT = 63
"""Seven bits cannot overflow in AVX2's multiply-add, so every processor gives the same sums."""

_DAMPING = 0.01
_PLACES_PER_BATCH = 400


class IntegerLayer(NamedTuple):
    weights: NDArray[np.int8]
    factors: NDArray[np.float32]
    """For each filter, what turns its sum into steps of its output."""
    biases: NDArray[np.int32]


class InputMoments:
    """Gathers the mean and covariance of what each group of a layer's filters reads."""

    def __init__(self, groups: int, side: int) -> None:
        self._groups, self._side = groups, side
        self._count, self._sums, self._products = 0, np.zeros(1), np.zeros(1)

    def add(self, maps: Floats, rng: np.random.Generator) -> None:
        padded = np.pad(maps, [(0, 0)] * 2 + [(self._side // 2,) * 2] * 2)
        windows = sliding_window_view(padded, (self._side,) * 2, axis=(2, 3))
        count = min(_PLACES_PER_BATCH, maps[:, 0].size)
        picture, row, column = rng.integers(maps[:, 0].shape, size=(count, 3)).T
        read = windows[picture, :, row, column].reshape(count, self._groups, -1).transpose(1, 2, 0)
        self._count += count
        self._sums = self._sums + read.sum(axis=2, keepdims=True)
        self._products = self._products + read @ read.swapaxes(1, 2)

    @property
    def mean(self) -> Floats:
        """Groups x inputs x 1."""
        return self._sums / self._count

    @property
    def covariance(self) -> Floats:
        return np.asarray(self._products / self._count - self.mean * self.mean.swapaxes(1, 2))


def in_integers(
    weights: Floats, biases: Floats, moments: InputMoments, steps_in: Floats, steps_out: Floats
) -> IntegerLayer:
    """A convolution that reads and writes whole numbers of each channel's step."""
    groups = len(moments.mean)
    steps = np.repeat(steps_in, weights[0, 0].size).reshape(groups, 1, -1)
    exact = weights.reshape(groups, len(weights) // groups, -1) * steps
    least_units = 1e-6 * steps_out.reshape(groups, -1, 1)  # Else a bias could overflow.
    units = np.maximum(np.abs(exact).max(axis=2, keepdims=True) / GREATEST_WEIGHT, least_units)
    whole = rounded(exact / units, moments.covariance / steps / steps.swapaxes(1, 2))
    # The biases make up for what rounding changes at the mean input.
    biases = biases + (((exact - whole * units) / steps) @ moments.mean).ravel()
    return IntegerLayer(
        whole.reshape(weights.shape).astype(np.int8),
        (units.ravel() / steps_out).astype(np.float32),
        np.rint(biases / units.ravel()).astype(np.int32),
    )


def rounded(weights: Floats, covariance: Floats) -> Floats:
    """`weights` are groups x filters x inputs, and `covariance` is groups x inputs x inputs."""
    count = weights.shape[2]
    damping = _DAMPING * np.trace(covariance, axis1=1, axis2=2) / count + 1e-6
    inverse = np.linalg.inv(covariance + damping[:, None, None] * np.eye(count))
    shares = np.linalg.cholesky(inverse).swapaxes(1, 2)
    weights = weights.astype(float)
    for index in range(count):
        whole = weights[..., index].round().clip(-GREATEST_WEIGHT, GREATEST_WEIGHT)
        error = (weights[..., index] - whole) / shares[:, None, index, index]
        weights[..., index:] -= error[..., None] * shares[:, None, index, index:]
    return weights.round()

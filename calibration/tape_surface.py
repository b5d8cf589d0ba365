"""The height of a tilted, wavy tape, estimated from the places where it has been seen."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from exine.core.arrays import Floats

# What is expected of a mounted tape before it is seen, as standard deviations.
_HEIGHT_UM = 100.0
_TILT_UM_PER_MM = 2.0
_WAVE_UM = 6.0
_WAVE_MM = 3.5
# Things lie at different depths in the adhesive.
_SCATTER_UM = 3.0
_NEIGHBOURS = 40
_CELL_MM = 2.0
_NONE = np.empty((0, 3))


class Height(NamedTuple):
    z_um: float
    sigma_um: float
    """A standard deviation."""

    def allows(self, z_um: float) -> bool:
        return abs(z_um - self.z_um) < 4 * math.hypot(self.sigma_um, _SCATTER_UM)


class TapeSurface:
    """Estimates the tape's height by Gaussian-process regression on the nearest sightings.

    With K their covariance (n x n), k theirs with the place (n) and z0 the nearest height: w = (K +
    scatter^2 I)^-1 k, z = z0 + w.(heights - z0), variance = prior - w.k.
    """

    def __init__(self, expected_z_um: float) -> None:
        self._expected_z_um = expected_z_um
        self._seen: dict[tuple[int, int], Floats] = {}
        """Rows of x, y and z, by cell, so that an estimate takes no longer as a scan goes on."""

    @property
    def is_known(self) -> bool:
        return len(self._seen) > 0

    def add(self, x_mm: float, y_mm: float, z_um: float) -> None:
        # A smooth surface cannot pass a fold in the tape, so it starts afresh there.
        if not self.at(x_mm, y_mm).allows(z_um):
            self._seen.clear()
        cell = _cell(x_mm, y_mm)
        self._seen[cell] = np.vstack([self._seen.get(cell, _NONE), (x_mm, y_mm, z_um)])

    def at(self, x_mm: float, y_mm: float) -> Height:
        if not self.is_known:
            return Height(self._expected_z_um, _HEIGHT_UM)
        nearest = self._nearest(x_mm, y_mm)
        z_um = nearest[:, 2]
        covariance = _covariance(np.vstack([nearest[:, :2] - (x_mm, y_mm), (0, 0)]))
        among_seen = covariance[:-1, :-1] + _SCATTER_UM**2 * np.eye(len(nearest))
        weights = np.linalg.solve(among_seen, covariance[-1, :-1])
        variance = covariance[-1, -1] - weights @ covariance[-1, :-1]
        return Height(float(z_um[0] + weights @ (z_um - z_um[0])), math.sqrt(max(variance, 0)))

    def _nearest(self, x_mm: float, y_mm: float) -> Floats:
        column, row = _cell(x_mm, y_mm)
        around = product(range(column - 1, column + 2), range(row - 1, row + 2))
        # Nine cells hold every sighting within a cell's side. If those are too few, all are read.
        for cells in (around, self._seen):
            seen = np.concatenate([self._seen.get(cell, _NONE) for cell in cells])
            apart_mm = np.hypot(seen[:, 0] - x_mm, seen[:, 1] - y_mm)
            if np.count_nonzero(apart_mm <= _CELL_MM) >= _NEIGHBOURS:
                break
        return seen[apart_mm.argsort()[:_NEIGHBOURS]]


def _cell(x_mm: float, y_mm: float) -> tuple[int, int]:
    return math.floor(x_mm / _CELL_MM), math.floor(y_mm / _CELL_MM)


def _covariance(points_mm: Floats) -> Floats:
    apart_mm2 = ((points_mm[:, None] - points_mm[None]) ** 2).sum(axis=2)
    waves = _WAVE_UM**2 * np.exp(-apart_mm2 / (2 * _WAVE_MM**2))
    return np.asarray(_HEIGHT_UM**2 + _TILT_UM_PER_MM**2 * points_mm @ points_mm.T + waves)

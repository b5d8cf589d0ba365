"""Allows for the exceptions that a reviewer overlooks on sheets. See docs/explanations/audit.md."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats

_PASSED_TILES_THAT_CONFIRM = 3


class SheetCounts(NamedTuple):
    """A check tile is an exception that was answered singly, and is slipped into a sheet."""

    is_of_rejects: NDArray[np.bool_]
    is_of_grains: NDArray[np.bool_]
    """For each stratum, whether it was looked over on sheets of that kind."""
    passed: Floats
    """Days x taxa: the grains that have their name only because nobody tapped them."""
    checks_shown: int
    checks_found: int

    @property
    def exceptions_per_found(self) -> float:
        """Adding one to both keeps the inverse of a share nearly unbiased, and finite."""
        return (self.checks_shown + 1) / (self.checks_found + 1)

    def overlooked(self, drawn: Floats) -> Floats:
        """For each stratum, the grains to add to its answers, which are debris and pollen."""
        debris, pollen = drawn.T
        moved = self._found(drawn) * (self.exceptions_per_found - 1)
        return np.asarray(np.clip(moved, -pollen, debris))

    def variance(self, expected: Floats) -> float:
        """What the few check tiles leave uncertain of the drum's grains."""
        share = (self.checks_found + 0.5) / (self.checks_shown + 1)
        relative = (1 - share) / share / (self.checks_shown + 1)
        return float(relative * (self._found(expected).sum() * self.exceptions_per_found) ** 2)

    def is_doubtful(self, labelled: Floats) -> NDArray[np.bool_]:
        """Days x taxa: whether all that people say for the taxon may be overlooked tiles."""
        return (labelled > 0) & (labelled <= self.passed) & (labelled < _PASSED_TILES_THAT_CONFIRM)

    def _found(self, counts: Floats) -> Floats:
        """The exceptions: grains among the rejects, less debris among the grains."""
        return counts[:, 1] * self.is_of_rejects - counts[:, 0] * self.is_of_grains

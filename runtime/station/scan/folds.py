"""Looks for pollen far above and below the fields of a blank stretch.

On nearly bare tape a fold is as blank as its surroundings, and only its grains give it away.
"""

from collections import deque
from collections.abc import Callable

from exine.runtime.station.scan.aim import Aim
from exine.runtime.station.scan.pipeline import Pipeline
from exine.runtime.station.scan.plan import ScanPlan

# Shorter stretches are common on sound tape, where the looks would slow the scan.
_LEAST_BLANK_FIELDS = 4


class FoldFinder:
    """Owns the blank fields that await a look. The hardware thread calls it."""

    def __init__(
        self, plan: ScanPlan, aim: Aim, pipeline: Pipeline, on_fold: Callable[[int], None]
    ) -> None:
        """`on_fold` is told each field that holds pollen which its stack could not show."""
        self._plan, self._aim, self._pipeline, self._on_fold = plan, aim, pipeline, on_fold
        self._tape_z_um: dict[int, float] = {}
        self._chosen: set[int] = set()
        self._waiting: deque[int] = deque()

    @property
    def wants_look(self) -> bool:
        return bool(self._waiting)

    def note_blank(self, index: int, expected_z_um: float) -> None:
        self._tape_z_um[index] = expected_z_um
        for first in range(index - _LEAST_BLANK_FIELDS + 1, index + 1):
            stretch = set(range(first, first + _LEAST_BLANK_FIELDS))
            if stretch <= self._tape_z_um.keys():
                self._waiting.extend(sorted(stretch - self._chosen))
                self._chosen |= stretch

    def look(self) -> None:
        half_stack_um = self._plan.settings.half_stack_um
        while self._waiting:
            index = self._waiting.popleft()
            field, z_um = self._plan.fields[index], self._tape_z_um[index]
            found = self._pipeline.take(field, self._aim.fold_search(field, z_um)).result()
            if any(abs(at_um - z_um) > half_stack_um for at_um in found.pollen_z_um):
                self._on_fold(index)

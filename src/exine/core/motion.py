"""Where a stage is during a straight move, as a function of time."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


class Xyz(NamedTuple):
    """One value for each axis. z rises as the objective and the slide move apart."""

    x: float
    y: float
    z: float


@dataclass(frozen=True)
class Trapezoid:
    """A move's speed profile, from rest to rest: speed up, cruise, slow down."""

    length_mm: float
    top_speed_mm_s: float
    acceleration_mm_s2: float

    @cached_property
    def _peak_mm_s(self) -> float:
        return min(self.top_speed_mm_s, math.sqrt(self.length_mm * self.acceleration_mm_s2))

    @cached_property
    def duration_s(self) -> float:
        peak_mm_s = self._peak_mm_s
        return self.length_mm / peak_mm_s + peak_mm_s / self.acceleration_mm_s2 if peak_mm_s else 0

    def speed_mm_s(self, elapsed_s: float) -> float:
        nearest_rest_s = max(0.0, min(elapsed_s, self.duration_s - elapsed_s))
        return min(self._peak_mm_s, self.acceleration_mm_s2 * nearest_rest_s)

    def covered_mm(self, elapsed_s: float) -> float:
        duration_s = self.duration_s
        if elapsed_s > duration_s / 2:
            return self.length_mm - self.covered_mm(max(0.0, duration_s - elapsed_s))
        speed_mm_s = self.speed_mm_s(elapsed_s)
        return speed_mm_s * (elapsed_s - speed_mm_s / self.acceleration_mm_s2 / 2)


@dataclass(frozen=True)
class Dynamics:
    """How fast each axis may go."""

    speed_mm_s: Xyz
    acceleration_mm_s2: Xyz

    def move(self, start_mm: Xyz, end_mm: Xyz, speed_mm_s: float | None = None) -> Trapezoid:
        """The quickest straight move that keeps every axis within its own limits."""
        length_mm = math.dist(start_mm, end_mm)
        if not length_mm:
            return Trapezoid(0, 1, 1)
        shares = [abs(end - start) / length_mm for start, end in zip(start_mm, end_mm, strict=True)]

        def along_path(limits: Xyz) -> float:
            return min(limit / share for limit, share in zip(limits, shares, strict=True) if share)

        top_speed_mm_s = min(along_path(self.speed_mm_s), speed_mm_s or math.inf)
        return Trapezoid(length_mm, top_speed_mm_s, along_path(self.acceleration_mm_s2))

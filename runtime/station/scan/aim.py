"""Turns a field and a height into a stack that the stage can reach."""

import math
import os
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.core.motion import Xyz
from exine.core.optics import Optics
from exine.firmware_bridge.positioner import Positioner
from exine.firmware_bridge.stacks import StackRequest, StackTaker
from exine.runtime.station.scan.focus import DEEPEST_SEARCH_UM
from exine.runtime.station.scan.plan import ScanSettings

_SEARCH_SPACING_UM = 4.0
# A grain is still found half this spacing out of focus.
_FOLD_SPACING_UM = 10.0
_HIGHEST_FOLD_UM = 500.0
_ROUNDING_MM = 1e-6


@dataclass(frozen=True)
class Aim:
    positioner: Positioner
    taker: StackTaker
    settings: ScanSettings
    origin_mm: Xyz

    def check_reach(self, fields: tuple[Rect, ...], what: str) -> None:
        """Raises if a field, or a stack at the slot's height, lies beyond the stage's travel."""
        for extreme in (min, max):
            x_mm, y_mm = map(extreme, zip(*(field.centre_mm for field in fields), strict=True))
            centre_mm = self._on_stage((x_mm, y_mm), self.origin_mm.z * 1000)
            request = StackRequest(centre_mm, self.settings.planes, self.settings.plane_spacing_um)
            for end_mm in self.taker.ends_mm(request):
                self.positioner.check_reach(end_mm, what)

    def check_memory(self, optics: Optics) -> None:
        """Raises if a field's stack and a focus search would not fit in the computer together."""
        settings = self.settings
        search_um = max(2 * settings.focus_search_um, DEEPEST_SEARCH_UM)
        fold_planes = (settings.focus_search_um + _HIGHEST_FOLD_UM) / _FOLD_SPACING_UM
        tallest = max(settings.planes, search_um / self._search_spacing_um, fold_planes)
        planes = settings.planes + tallest
        needed_gb = planes * optics.width_px * optics.height_px * 3 / 1e9
        has_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
        if needed_gb > has_gb:
            raise InputError(
                f"Stacks of {optics.width_px} x {optics.height_px} pixels need {needed_gb:.1f} GB, "
                f"and this computer has {has_gb:.1f} GB of memory. Use a smaller camera mode, or "
                "lower scan.planes and scan.focus_search_um."
            )

    def duration_s(self, fields: tuple[Rect, ...]) -> float:
        """About how long the stacks and the moves between them take, without focus searches."""
        request = self.stack(fields[0], self.origin_mm.z * 1000)
        dynamics = self.positioner.stage.traits.dynamics
        moves = pairwise(Xyz(*field.centre_mm, 0) for field in fields)
        moving_s = sum(dynamics.move(start_mm, end_mm).duration_s for start_mm, end_mm in moves)
        return moving_s + len(fields) * self.taker.duration_s(request)

    def reachable(self, slide_mm: Floats) -> Rect:
        """The nearest point that the stage can reach, as a field of no size."""
        wanted_mm = self._on_stage((slide_mm[0], slide_mm[1]), self.origin_mm.z * 1000)
        x_mm, y_mm, _ = np.subtract(self.positioner.within_travel(wanted_mm), self.origin_mm)
        return Rect(x_mm, y_mm, x_mm, y_mm)

    def stack(self, field: Rect, z_um: float) -> StackRequest:
        centre_mm = self._on_stage(field.centre_mm, z_um)
        settings = self.settings
        return self._in_travel(StackRequest(centre_mm, settings.planes, settings.plane_spacing_um))

    def search(self, field: Rect, low_um: float, high_um: float) -> StackRequest:
        """A tall, coarse stack, kept within the travel."""
        return self._tall(field, low_um, high_um, self._search_spacing_um)

    def fold_search(self, field: Rect, z_um: float) -> StackRequest:
        """Far upwards, but no deeper than a search: that way the objective nears the glass."""
        # Cut at the ceiling, since a stack that met it would be lowered as a whole.
        ceiling_um = 1000 * self.positioner.settings.z_travel_mm[1]
        high_um = min(z_um + _HIGHEST_FOLD_UM, ceiling_um)
        return self._tall(field, z_um - self.settings.focus_search_um, high_um, _FOLD_SPACING_UM)

    def _tall(self, field: Rect, low_um: float, high_um: float, spacing_um: float) -> StackRequest:
        centre_mm = self._on_stage(field.centre_mm, (low_um + high_um) / 2)
        run_up_mm, run_out_mm = self.taker.ends_mm(StackRequest(centre_mm, 1, spacing_um))
        floor_mm, ceiling_mm = self.positioner.settings.z_travel_mm
        room_um = 1000 * (ceiling_mm - floor_mm - (run_out_mm.z - run_up_mm.z))
        planes = math.floor(min(high_um - low_um, room_um) / spacing_um) + 1
        return self._in_travel(StackRequest(centre_mm, planes, spacing_um))

    @property
    def _search_spacing_um(self) -> float:
        return max(_SEARCH_SPACING_UM, self.settings.plane_spacing_um)

    def _on_stage(self, slide_mm: tuple[float, float], z_um: float) -> Xyz:
        return Xyz(self.origin_mm.x + slide_mm[0], self.origin_mm.y + slide_mm[1], z_um / 1000)

    def _in_travel(self, request: StackRequest) -> StackRequest:
        low_mm, high_mm = self.taker.ends_mm(request)
        floor_mm, ceiling_mm = self.positioner.settings.z_travel_mm
        lowered_mm = min(0, ceiling_mm - high_mm.z - _ROUNDING_MM)
        z_mm = request.centre_mm.z + max(floor_mm - low_mm.z + _ROUNDING_MM, lowered_mm)
        return StackRequest(request.centre_mm._replace(z=z_mm), request.planes, request.spacing_um)

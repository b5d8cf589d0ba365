"""Looks at any place on the slide, for evidence and not to count."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from exine.core.arrays import Floats
from exine.core.errors import DeviceError
from exine.core.geometry import Rect
from exine.firmware_bridge.stacks import StackRequest
from exine.runtime.station.scan.aim import Aim
from exine.runtime.station.scan.field_analysis import FieldAnalysis
from exine.runtime.station.scan.focus import FocusKeeper, Search
from exine.runtime.station.scan.pipeline import Pipeline
from exine.runtime.station.scan.plan import ScanPlan
from exine.runtime.station.scan.views import StackView

_PLACES_TO_LOOK_FOR_LIGHT = 5
_LOOKS_FOR_LIGHT = 3
_PLACES_EACH_WAY = 9


@dataclass
class Viewer:
    """The hardware thread calls it, and waits for each view. An opaque place has none."""

    plan: ScanPlan
    aim: Aim
    pipeline: Pipeline
    focus: FocusKeeper
    last_lit: Rect | None = None

    def look(self, centre_mm: Floats, z_um: float) -> StackView | None:
        place = self.aim.reachable(centre_mm)
        return self._view(place, self.aim.stack(place, z_um))

    def search(self, centre_mm: Floats, z_um: float) -> StackView | None:
        place, reach_um = self.aim.reachable(centre_mm), self.plan.settings.focus_search_um
        return self._view(place, self.aim.search(place, z_um - reach_um, z_um + reach_um))

    def autofocus(self, field: Rect) -> Search:
        def look(low_um: float, high_um: float) -> FieldAnalysis:
            return self.pipeline.take(field, self.aim.search(field, low_um, high_um)).result()

        return self.focus.search(field, look)

    def find_tape(self, deposit: Rect) -> bool:
        """Whether the tape's height is known, if need be after a search all over the deposit."""
        columns_mm = np.linspace(deposit.x0_mm, deposit.x1_mm, _PLACES_EACH_WAY + 2)[1:-1]
        rows_mm = np.linspace(deposit.y0_mm, deposit.y1_mm, _PLACES_EACH_WAY + 2)[1:-1]
        for centre_mm in product(columns_mm, rows_mm):
            if self.focus.surface.is_known:
                break
            self.autofocus(self.aim.reachable(np.array(centre_mm)))
        return self.focus.surface.is_known

    def shows_tape(self, centre_mm: Floats) -> bool:
        """Whether anything is sharp where the tape should be."""
        place = self.aim.reachable(centre_mm)
        view = self._view(place, self.aim.search(place, *self.focus.likely_range_um(place)))
        return view is not None and len(view.spots) > 0

    def check_lamp(self) -> None:
        """Light elsewhere, between two dark looks, tells an opaque patch from a failing lamp."""
        fields = self.plan.fields
        spread = fields[:: -math.ceil(len(fields) / _PLACES_TO_LOOK_FOR_LIGHT)]
        for field in [self.last_lit] if self.last_lit else spread:
            request = self.aim.stack(field, self.focus.z_um(field))
            if not (obstruction := self.pipeline.take(field, request).result().obstruction):
                self.last_lit = field
                return
        raise DeviceError(
            f"The picture is {obstruction} everywhere. Check the lamp and the exposure."
        )

    def _view(self, place: Rect, request: StackRequest) -> StackView | None:
        for _ in range(_LOOKS_FOR_LIGHT):
            analysis = self.pipeline.take(place, request, view_only=True).result()
            if analysis.view:
                return analysis.view
        self.check_lamp()
        return None

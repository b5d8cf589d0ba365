"""Decides where the tape is, and when a field must first be searched with a tall, coarse stack.

Pollen, or a crowded layer, proves where the tape is. A few specks might be dust on the coverslip,
so they are believed only where they continue a surface that is well known. Wherever the height
is in doubt, as it is at the start, each field is searched: that is the autofocus.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from exine.calibration.tape_surface import TapeSurface
from exine.core.geometry import Rect
from exine.runtime.station.scan.field_analysis import FieldAnalysis
from exine.runtime.station.scan.plan import ScanSettings

# Trap tape holds hundreds of fine particles a field; no coverslip is this dusty.
_CROWDED_SPOTS_PER_MM2 = 300
_LEAST_CROWDED_SPOTS = 25
_SPECKS_ABOVE_UM = 10.0
_BLANK_FIELDS_BETWEEN_SEARCHES = 8
_LEAST_SEARCH_UM = 60.0
_LIKELY_REACH_UM = 30.0
# Searches overlap, since nothing counts as sharp at the very end of one.
_SEAM_UM = 20.0
# From dust on a coverslip down to the tape, in stage travel: the glass and the mountant.
_THICKEST_COVER_UM = 200.0
DEEPEST_SEARCH_UM = _THICKEST_COVER_UM + _SEAM_UM
# Shares of the distance from a stack's middle to its end.
_SIGMA_SHARE = 0.4
_CENTRED_SHARE = 0.6


class Search(NamedTuple):
    is_obstructed: bool = False
    specks_z_um: float | None = None
    """The lowest, if specks were all it found. They may be dust or a fold, so searches go on."""


class FocusKeeper:
    def __init__(
        self, settings: ScanSettings, slot_z_um: float, window_mm: tuple[float, float]
    ) -> None:
        self.surface, self._slot_z_um = TapeSurface(slot_z_um), slot_z_um
        self._crowded_spots = max(
            _LEAST_CROWDED_SPOTS, _CROWDED_SPOTS_PER_MM2 * math.prod(window_mm)
        )
        self._search_um = settings.focus_search_um
        self._half_stack_um = settings.half_stack_um
        self._most_sigma_um = _SIGMA_SHARE * self._half_stack_um
        # A resumed scan begins with a search too, since the slide may have been seated anew.
        self._blank_fields = _BLANK_FIELDS_BETWEEN_SEARCHES
        self._lowest_specks_um = math.inf

    @property
    def has_seen_a_slide(self) -> bool:
        return self.surface.is_known or self._lowest_specks_um < math.inf

    def z_um(self, field: Rect) -> float:
        return self.surface.at(*field.centre_mm).z_um

    def likely_range_um(self, field: Rect) -> tuple[float, float]:
        """The heights between which the tape should be. They end below the coverslip."""
        z_um, sigma_um = self.surface.at(*field.centre_mm)
        reach_um = min(max(_LIKELY_REACH_UM, 2 * sigma_um), self._search_um)
        return z_um - reach_um, z_um + _LIKELY_REACH_UM

    def wants_search(self, field: Rect) -> bool:
        return (
            self._blank_fields >= _BLANK_FIELDS_BETWEEN_SEARCHES
            or self.surface.at(*field.centre_mm).sigma_um > self._most_sigma_um
        )

    def was_in_reach(self, field: Rect, search_z_um: float) -> bool:
        """Whether, by what is known now, a search from that height would have met the tape."""
        return abs(self.z_um(field) - search_z_um) <= self._search_um

    def was_centred(self, field: Rect, stack_z_um: float) -> bool:
        """Whether, by what is known now, a stack at that height had the tape well inside it."""
        return abs(self.z_um(field) - stack_z_um) <= _CENTRED_SHARE * self._half_stack_um

    def learn_from_stack(self, field: Rect, analysis: FieldAnalysis) -> float | None:
        """Returns the tape's height if the stack showed it."""
        tape_z_um = self._learn(field, analysis)
        self._blank_fields = 0 if tape_z_um is not None else self._blank_fields + 1
        return tape_z_um

    def search(self, field: Rect, look: Callable[[float, float], FieldAnalysis]) -> Search:
        """Looks near the expected height, then below it, then above, until the tape shows."""
        z_um, sigma_um = self.surface.at(*field.centre_mm)
        reach_um = min(max(_LEAST_SEARCH_UM, 4 * sigma_um), self._search_um)
        low_um, high_um = z_um - reach_um, z_um + reach_um
        near = look(low_um, high_um)
        if near.obstruction:
            return Search(is_obstructed=True)
        specks_um = [layer.z_um for layer in near.focus.layers]
        is_found = self._learn(field, near) is not None
        floor_um = min(z_um, self._slot_z_um) - self._search_um
        ceiling_um = max(z_um, self._slot_z_um) + self._search_um
        if not self.surface.is_known:
            self._lowest_specks_um = min([self._lowest_specks_um, *specks_um])
            floor_um = min(floor_um, self._lowest_specks_um - _THICKEST_COVER_UM)
        if not is_found and floor_um < low_um - _SEAM_UM / 2:
            below = look(floor_um, low_um + _SEAM_UM)
            specks_um += [layer.z_um for layer in below.focus.layers]
            is_found = self._learn(field, below) is not None
        if not is_found and ceiling_um > high_um + _SEAM_UM / 2:
            # Up here lies the coverslip, where one stray grain would prove nothing.
            above = replace(look(high_um - _SEAM_UM, ceiling_um), pollen_z_um=())
            is_found = self._learn(field, above) is not None
        if specks_um and not is_found:
            return Search(specks_z_um=min(specks_um))
        self._blank_fields = 0
        return Search()

    def _learn(self, field: Rect, analysis: FieldAnalysis) -> float | None:
        expected = self.surface.at(*field.centre_mm)
        layers = analysis.focus.layers
        heights_um = [layer.z_um for layer in layers if layer.spots >= self._crowded_spots]
        if not heights_um:
            heights_um = [*analysis.pollen_z_um]
            if expected.sigma_um <= self._most_sigma_um:
                near_um = (layer.z_um for layer in layers if expected.allows(layer.z_um))
                heights_um += [z_um for z_um in near_um if z_um < expected.z_um + _SPECKS_ABOVE_UM]
        tape_z_um = min(heights_um, default=None)
        if tape_z_um is not None:
            self.surface.add(*field.centre_mm, tape_z_um)
        return tape_z_um

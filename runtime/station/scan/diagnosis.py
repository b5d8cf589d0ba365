"""Names the likely cause when a revisited field does not look as it should."""

import numpy as np

from exine.core.optics import Optics
from exine.runtime.station.scan.views import Look, Overlay, StackView

BLURRED = (
    "The picture is blurred. Look for fog or oil on the objective, the slide and the condenser, "
    "and check that the condenser is in its place."
)
MISFIT = (
    "Neighbouring fields do not fit together. Check the objective, and that no motor slips. Then "
    "run `exine calibrate`."
)
NO_ANCHOR = (
    "Nothing on the slide was sharp enough to show that the stage moves. Check that the optics "
    "are clean, and that no motor turns without its carriage."
)
_STALLED = "The picture does not follow the {axis} motor. Check its coupling and its driver."
_WRONG_SCALE = (
    "The picture moves {ratio:.2f} times as far as it should, so the scale is wrong. Turn back to "
    "the objective that was calibrated, or run `exine calibrate`."
)
_DISPLACED = (
    "The stage moves, but the slide is not where it was. Check that the slide is clamped, and "
    "that no motor loses steps."
)
_UNKNOWN = (
    "A field that was seen before did not show again. Check that no motor turns without its "
    "carriage, that the slide is clamped, the objective, and that the optics are clean."
)
_SAME = 0.7
_IN_PLACE_MM = 0.012
_STEP_SHARE = 0.12
_LEAST_SHARED = 0.6
_STALLED_RATIO = 0.15
_RATIO_ERROR = 0.2
_BLURRED_SHARE = 0.7
# In grey levels. Noise alone reaches about 6.
_LEAST_CHANGE = 8.0


def z_moved(view: StackView) -> bool:
    """Whether the planes differ, even if nothing is sharp in any."""
    return view.change > _LEAST_CHANGE


def likely_cause(anchor: StackView, look: Look, optics: Optics) -> str:
    """Looks at the anchor's place, and again after a short step in both x and y."""
    aside_mm = anchor.aside_mm(_STEP_SHARE, optics)
    here, aside = (look(anchor.centre_mm + by_mm, anchor.z_um) for by_mm in (0, aside_mm))
    if not (here and aside):
        return _UNKNOWN
    step = max(
        (overlay.fit_anywhere(_LEAST_SHARED) for overlay in _overlays(here, aside, optics)),
        key=lambda fit: fit.score,
    )
    ratios = step.move_mm / aside_mm
    if step.score >= _SAME:
        if len(stalled := np.flatnonzero(np.abs(ratios) < _STALLED_RATIO)) == 1:
            return _STALLED.format(axis="xy"[stalled[0]])
        if not len(stalled) and (np.abs(ratios - 1) > _RATIO_ERROR).all():
            return _WRONG_SCALE.format(ratio=ratios.mean())
    fits = (each.fit_near(np.zeros(2), _IN_PLACE_MM) for each in _overlays(anchor, here, optics))
    if any(fit.score >= _SAME for fit in fits):
        if not (len(here.spots) or z_moved(here)):
            return _STALLED.format(axis="z") + " If both are sound, look for fog on the optics."
        return BLURRED if here.clarity < _BLURRED_SHARE * anchor.clarity else MISFIT
    return _DISPLACED if step.score >= _SAME and len(here.spots) else _UNKNOWN


def _overlays(first: StackView, second: StackView, optics: Optics) -> tuple[Overlay, Overlay]:
    return Overlay(first.relief, second.relief, optics), Overlay(first.shade, second.shade, optics)

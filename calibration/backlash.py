"""Measures each axis's backlash: how far one target lies apart when reached from either side."""

from typing import NamedTuple

import numpy as np

from exine.calibration.charts import EvidenceChart
from exine.calibration.rig import UPWARDS, MeasurementError, Rig
from exine.calibration.target import Target, crispness
from exine.core.arrays import Floats
from exine.core.motion import Xyz
from exine.core.optics import Optics

_TRIALS = 4
_MOST_SPREAD_UM = 4.0
_CURVE_REACH_UM = 16.0
_CURVE_STEP_UM = 2.0
# The share of a focus curve's height, from its top, that places it.
_PEAK_SHARE = 0.5


class FocusCurve(NamedTuple):
    z_um: Floats
    """Rising."""
    crispness: Floats

    def middle_um(self, level: float) -> float:
        """The centroid of what stands above a level."""
        if max(self.crispness[0], self.crispness[-1]) >= level or self.crispness.max() <= level:
            raise MeasurementError(
                "The focus did not come back when z reversed. Check the z drive for slip, or "
                "raise stage.backlash_z_um if its play is over 40 um."
            )
        fine_um = np.linspace(self.z_um[0], self.z_um[-1], 2000)
        peak = np.maximum(np.interp(fine_um, self.z_um, self.crispness) - level, 0)
        return float(np.average(fine_um, weights=peak))


def lateral_backlash_um(rig: Rig, target: Target, optics: Optics, axis: int) -> float:
    name = "xy"[axis]

    def carriage_um(heading: int) -> float:
        rig.go(target.position_mm, UPWARDS._replace(**{name: heading}))
        return float(-1000 * (optics.px_to_mm @ target.offset_px(rig, rig.view()))[axis])

    up_um, down_um = np.array([[carriage_um(1), carriage_um(-1)] for _ in range(_TRIALS)]).T
    if (spread_um := np.ptp(down_um - up_um)) > _MOST_SPREAD_UM:
        raise MeasurementError(
            f"The backlash of {name} varies by {spread_um:.1f} um from one try to the next. "
            "Check the nut and the coupling."
        )
    backlash_um, trials = _as_backlash(float(np.mean(down_um - up_um))), range(1, _TRIALS + 1)
    points = {"arriving up": (trials, up_um), "arriving down": (trials, down_um)}
    title = f"{name}: {backlash_um} um"
    rig.charts.append(EvidenceChart("backlash", title, "Try", "Place (um)", points))
    return backlash_um


def z_backlash_um(rig: Rig, target: Target) -> tuple[float, FocusCurve]:
    """The backlash of z, and the focus curve of the way up."""
    rising = _focus_curve(rig, target.position_mm, 1, _CURVE_REACH_UM)
    floor = max(rising.crispness[0], rising.crispness[-1])
    level = floor + (1 - _PEAK_SHARE) * (rising.crispness.max() - floor)
    falling = _focus_curve(rig, target.position_mm, -1, 1000 * rig.z_run_up_mm, level)
    backlash_um = _as_backlash(rising.middle_um(level) - falling.middle_um(level))
    lines = {"going up": tuple(rising), "going down": tuple(falling)}
    title = f"z: {backlash_um} um"
    rig.charts.append(EvidenceChart("backlash", title, "z (um)", "Sharpness", lines=lines))
    return backlash_um, rising


def _focus_curve(
    rig: Rig, focus_mm: Xyz, heading: int, past_um: float, level: float = np.inf
) -> FocusCurve:
    """Steps through the focus, and stops early once it has been above `level` and left it."""
    offsets_um = heading * np.arange(-_CURVE_REACH_UM, past_um + 1, _CURVE_STEP_UM)
    z_um: list[float] = []
    values: list[float] = []
    for by_um in offsets_um:
        place_mm = rig.within_travel(rig.on_steps(np.add(focus_mm, (0, 0, by_um / 1000))))
        if not values:
            rig.go(place_mm, UPWARDS._replace(z=heading))
        rig.move(place_mm)
        z_um.append(place_mm.z * 1000)
        values.append(crispness(rig.view()))
        if max(values) > level > max(values[-4:]):
            break
    return FocusCurve(np.array(z_um[::heading]), np.array(values[::heading]))


def _as_backlash(measured_um: float) -> float:
    if measured_um < -_MOST_SPREAD_UM / 2:
        raise MeasurementError(
            f"The stage overshoots by {-measured_um:.1f} um when it reverses. Turn off the "
            "controller's own backlash compensation."
        )
    return round(max(measured_um, 0.0), 2)

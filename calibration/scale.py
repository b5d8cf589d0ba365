"""The size of a pixel and the camera's turn, from how the picture follows the stage."""

import math
from dataclasses import replace

import numpy as np

from exine.calibration.charts import EvidenceChart
from exine.calibration.landmarks import Landmark
from exine.calibration.rig import MeasurementError, Rig
from exine.calibration.target import Target
from exine.core.arrays import Floats
from exine.core.optics import Optics

# Shares of the picture's shorter side.
_FIRST_MOVE, _TELLING_SHIFT, _GRID_REACH = 0.01, 0.075, 0.3
_DOUBLINGS = 9
_GRID_SIDE = 5
_MOST_SCATTER_UM = 3.0
_MOST_STRETCH = 0.01


def measure_optics(rig: Rig, target: Target) -> tuple[Optics, Target]:
    """Fits scale and rotation, and returns the target brought to the picture's middle."""
    side_px = min(rig.settings.width_px, rig.settings.height_px)
    start_px = _seen(rig, target, np.zeros(2))[1]
    px_per_mm = np.column_stack([_response(rig, target, start_px, axis) for axis in range(2)])
    if abs(np.linalg.det(px_per_mm)) < 0.5 * np.linalg.norm(px_per_mm, axis=0).prod():
        raise MeasurementError("x and y move the picture the same way. Check the motors' wiring.")
    steps_px = np.linspace(-1, 1, _GRID_SIDE) * _GRID_REACH * side_px
    wanted_px = np.array([(x, y) for y in steps_px for x in steps_px])
    moves_mm = np.linalg.solve(px_per_mm, (wanted_px - start_px).T).T
    visits = [_seen(rig, target, *each) for each in zip(moves_mm, wanted_px, strict=True)]
    stage_mm, seen_px = map(np.array, zip(*visits, strict=True))
    with_offset = np.column_stack([seen_px, np.ones(len(seen_px))])
    fit = np.linalg.lstsq(with_offset, stage_mm, rcond=None)[0]
    # The slide's point in view moves against the picture.
    px_to_mm, middle_mm = -fit[:2].T, fit[2]
    optics = _nearest_optics(rig.settings.optics, px_to_mm)
    errors_um = 1000 * (stage_mm - (seen_px @ fit[:2] + middle_mm))
    _check_fit(optics, px_to_mm, errors_um)
    title = f"{optics.um_per_px:.4f} um/px, turned by {optics.rotation_deg:.2f} degrees"
    rig.charts += [
        EvidenceChart("scale", title, "x (px)", "y (px)", {"landmark": tuple(seen_px.T)}),
        EvidenceChart(
            "scale", "Left over by the fit", "x (um)", "y (um)", {"moves": tuple(errors_um.T)}
        ),
    ]
    centred_mm = rig.on_steps(np.array([*middle_mm, target.position_mm.z]))
    return optics, Target(centred_mm, Landmark(target.landmark.patch, np.zeros(2)))


def _seen(
    rig: Rig, target: Target, move_mm: Floats, near_px: Floats | None = None
) -> tuple[Floats, Floats]:
    """Where the stage went, and where the landmark then was."""
    place_mm = rig.on_steps(np.add(target.position_mm, (*move_mm, 0)))
    rig.go(place_mm)
    return np.array(place_mm[:2]), target.offset_px(rig, rig.view(), near_px)


def _response(rig: Rig, target: Target, start_px: Floats, axis: int) -> Floats:
    """Pixels for each mm of one axis, from moves that grow until they tell."""
    side_px = min(rig.settings.width_px, rig.settings.height_px)
    first_mm = np.eye(2)[axis] * _FIRST_MOVE * side_px * rig.settings.um_per_px / 1000
    for doubling in range(_DOUBLINGS):
        place_mm, seen_px = _seen(rig, target, first_mm * 2**doubling)
        if math.dist(seen_px, start_px) > _TELLING_SHIFT * side_px:
            return np.asarray((seen_px - start_px) / (place_mm - target.position_mm[:2])[axis])
    raise MeasurementError(
        f"The picture stays put when {'xy'[axis]} moves. Check that motor and its coupling."
    )


def _nearest_optics(guess: Optics, px_to_mm: Floats) -> Optics:
    mirrored = bool(np.linalg.det(px_to_mm) < 0)
    (a, b), (c, d) = px_to_mm * (1, -1 if mirrored else 1)
    return replace(
        guess,
        um_per_px=round(500 * math.hypot(a + d, c - b), 6),
        rotation_deg=round(math.degrees(math.atan2(c - b, a + d)), 3),
        mirrored=mirrored,
    )


def _check_fit(optics: Optics, px_to_mm: Floats, errors_um: Floats) -> None:
    if (scatter_um := math.sqrt((errors_um**2).sum(axis=1).mean())) > _MOST_SCATTER_UM:
        raise MeasurementError(
            f"The stage misses its places by {scatter_um:.1f} um, too much to count each grain "
            "once. Check for loose couplings, lost steps and vibration."
        )
    stretch = np.abs(px_to_mm - optics.px_to_mm).max() * 1000 / optics.um_per_px
    if stretch > _MOST_STRETCH:
        x_mm, y_mm = np.linalg.norm(np.linalg.inv(px_to_mm), axis=0)
        raise MeasurementError(
            f"The picture is stretched or skewed by {2 * stretch:.1%}: x moves {x_mm / y_mm:.3f} "
            "times as far as y. Check the controller's steps per mm, and that the camera's "
            "pixels are square."
        )

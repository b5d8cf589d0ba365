"""Where a slot holds its deposit, from where the particles end on each of its four sides."""

from typing import NamedTuple

import numpy as np

from exine.calibration.charts import EvidenceChart
from exine.calibration.rig import MeasurementError, Rig
from exine.calibration.target import SURVEY_SPACING_UM, sharp_spots
from exine.core.arrays import Floats
from exine.core.geometry import DEPOSIT_WIDTH_MM, PIECE_LENGTH_MM
from exine.core.motion import Xyz

_SIZE_MM = PIECE_LENGTH_MM, DEPOSIT_WIDTH_MM
_REACH_MM = 2.0
_MOST_SIZE_ERROR_MM = 1.0
_LANES = 0.5, 0.3, 0.7, 0.4, 0.6, 0.2, 0.8, 0.1, 0.9
"""Where an edge is crossed, as shares of its length, until enough has been seen."""
_ENOUGH_SPOTS = 50
_PARTICLE_MM = 0.05
_LEAST_CONTRAST = 4.0
_LEAST_OUTSIDE_MM = 0.3
_LAYER_UM = 15.0


class Edge(NamedTuple):
    at_mm: float
    z_um: float


def measure_slot(rig: Rig, number: int, guess_mm: Xyz, reach_um: float) -> Xyz:
    """The deposit's corner, and a height midway between its lowest and highest side."""
    corner_mm, heights_um = [], []
    for axis, size_mm in enumerate(_SIZE_MM):
        low, high = (_edge(rig, number, guess_mm, axis, side, reach_um) for side in (-1, 1))
        if abs(high.at_mm - low.at_mm - size_mm) > _MOST_SIZE_ERROR_MM:
            raise MeasurementError(
                f"The deposit in slot {number} spans {high.at_mm - low.at_mm:.1f} mm of "
                f"{'xy'[axis]}, not {size_mm:g}. Use a whole day's tape, and check the "
                "controller's steps per mm."
            )
        corner_mm.append(round((low.at_mm + high.at_mm - size_mm) / 2, 3))
        heights_um += [low.z_um, high.z_um]
    return Xyz(corner_mm[0], corner_mm[1], round((min(heights_um) + max(heights_um)) / 2000, 3))


def _edge(rig: Rig, number: int, guess_mm: Xyz, axis: int, side: int, reach_um: float) -> Edge:
    name = f"{'low' if side < 0 else 'high'} {'xy'[axis]}"
    expected_mm = guess_mm[axis] + (side > 0) * _SIZE_MM[axis]
    pitch_mm = rig.settings.optics.window_mm[axis]
    places_mm = np.tile(guess_mm, (round(2 * _REACH_MM / pitch_mm) + 1, 1))
    places_mm[:, axis] = expected_mm - _REACH_MM + pitch_mm * np.arange(len(places_mm))
    spots = np.empty((0, 2))
    for lane in _LANES:
        places_mm[:, 1 - axis] = guess_mm[1 - axis] + lane * _SIZE_MM[1 - axis]
        places = [at for at in map(Xyz._make, places_mm.tolist()) if rig.within_travel(at) == at]
        spots = np.vstack([spots, *(_spots_at(rig, at, axis, reach_um) for at in places)])
        # The most crowded layer is the tape; the coverslip's dust does not end with it.
        crowds = [np.abs(spots[:, 1] - z_um) < _LAYER_UM for z_um in np.unique(spots[:, 1].round())]
        on_tape = spots[max(crowds, key=np.count_nonzero)] if crowds else spots
        if len(on_tape) >= _ENOUGH_SPOTS:
            ends_mm = places[0][axis] - pitch_mm / 2, places[-1][axis] + pitch_mm / 2
            inner_mm, outer_mm = sorted(side * end_mm for end_mm in ends_mm)
            if (at_mm := _last_of_many(side * on_tape[:, 0], inner_mm, outer_mm)) is None:
                break
            points = {"particles": tuple(spots.T)}
            lines = {"edge": ([side * at_mm] * 2, [spots[:, 1].min(), spots[:, 1].max()])}
            title = f"{name}: {side * at_mm:.2f} mm"
            rig.charts.append(
                EvidenceChart(f"slot-{number}", title, "Stage (mm)", "z (um)", points, lines)
            )
            return Edge(side * at_mm, float(np.median(on_tape[:, 1])))
    raise MeasurementError(
        f"The deposit in slot {number} shows no clear edge at {name} within {_REACH_MM:g} mm of "
        f"{expected_mm:.1f} mm. Use a well loaded day's tape, and check the slot's place and "
        "that the stage can travel past it."
    )


def _spots_at(rig: Rig, place_mm: Xyz, axis: int, reach_um: float) -> Floats:
    """N x 2: the place on one axis, and the height."""
    optics = rig.settings.optics
    spots = sharp_spots(rig.stack(place_mm, reach_um, SURVEY_SPACING_UM), optics.um_per_px)
    places_mm = optics.to_slide_mm(spots[:, :2], place_mm[:2])
    # A large particle is sharp in several spots, which would pass for a crowd.
    _, first = np.unique(places_mm // _PARTICLE_MM, axis=0, return_index=True)
    return np.column_stack([places_mm[first, axis], spots[first, 2]])


def _last_of_many(spots_mm: Floats, inner_mm: float, outer_mm: float) -> float | None:
    """The likeliest place at which a Poisson scatter drops to a thinner one, if it does."""
    ordered_mm = np.sort(spots_mm[(spots_mm > inner_mm) & (spots_mm < outer_mm)])
    inside = np.arange(1, len(ordered_mm) + 1)
    outside = len(ordered_mm) - inside
    dense, thin = inside / (ordered_mm - inner_mm), outside / (outer_mm - ordered_mm)
    best = int(np.argmax(inside * np.log(dense) + outside * np.log(np.maximum(thin, 1e-9))))
    is_clear = (
        dense[best] > _LEAST_CONTRAST * thin[best]
        and inside[best] >= _ENOUGH_SPOTS / 2
        and outer_mm - ordered_mm[best] > _LEAST_OUTSIDE_MM
    )
    return float(ordered_mm[best]) if is_clear else None

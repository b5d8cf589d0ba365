"""Looks over an ordinary slide for something to measure by, and focuses on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from exine.calibration.landmarks import Landmark, reduction
from exine.calibration.layers import peak_tiles, peaks_inside, sharpness_map, tile_size_px
from exine.calibration.rig import MeasurementError, Rig, spiral
from exine.core.arrays import Floats
from exine.core.motion import Xyz
from exine.firmware_bridge.stacks import Plane

SURVEY_SPACING_UM = 5.0
_PITCH_MM = 0.5
_RINGS = 3
_FOCUS_STEP_MM = 0.004
_FOCUS_STEPS = 8
_REFOCUSINGS = 4
# The landmark starts this share of each side from the edges, so that it can move any way.
_MARGIN = 0.3
_STEADY_SCORE = 0.95


@dataclass(frozen=True)
class Target:
    position_mm: Xyz
    """Where it is in view and in focus, on arriving upwards."""
    landmark: Landmark

    def offset_px(self, rig: Rig, view: Floats, near_px: Floats | None = None) -> Floats:
        """Where the landmark is, from the picture's middle, in the camera's pixels."""
        step = reduction(rig.settings.width_px)
        near_px = self.landmark.at_px if near_px is None else near_px / step
        if match := self.landmark.find(view, near_px):
            return match.at_px * step
        raise MeasurementError(
            "The picture did not follow the stage: what was in view is lost or blurred. Check "
            "that the slide is clamped, that no motor slips or stalls, and that the backlash "
            "is under a third of the picture."
        )


def sharp_spots(planes: Sequence[Plane], um_per_px: float) -> Floats:
    """N x 3: x and y in pixels, and z in um, of all that comes into focus, sharpest first."""
    if len(planes) < 3:
        return np.empty((0, 3))
    tile_px = tile_size_px(um_per_px)
    sharpness = np.stack([sharpness_map(plane.picture, tile_px) for plane in planes])
    rows, columns = np.nonzero(peak_tiles(sharpness))
    profiles = sharpness[:, rows, columns]
    z_um = np.array([plane.z_um for plane in planes])[profiles.argmax(axis=0)]
    spots = np.column_stack([(columns + 0.5) * tile_px, (rows + 0.5) * tile_px, z_um])
    order = np.argsort(-profiles.max(axis=0))
    return spots[order[peaks_inside(profiles)[order]]]


def crispness(view: Floats) -> float:
    """The sharpness of a view's middle: the norm of its Laplacian."""
    top, left = (length // 5 for length in view.shape)
    return float(cv2.norm(cv2.Laplacian(view[top:-top, left:-left], cv2.CV_32F)))


def focus_near(rig: Rig, place_mm: Xyz) -> Xyz | None:
    """Autofocuses by still pictures, so that a wrong frame delay cannot mislead it."""
    for _ in range(_REFOCUSINGS):
        offsets_mm = np.arange(-_FOCUS_STEPS, _FOCUS_STEPS + 1) * _FOCUS_STEP_MM
        places = [rig.within_travel(place_mm._replace(z=place_mm.z + by)) for by in offsets_mm]
        rig.go(places[0])
        values = []
        for each_mm in places:
            rig.move(each_mm)
            values.append(crispness(rig.view()))
        place_mm = places[int(np.argmax(values))]
        if peaks_inside(np.array(values)[:, None])[0]:
            return rig.on_steps(place_mm)
    return None


def find_target(rig: Rig, around_mm: Xyz, reach_um: float) -> Target:
    size_px = np.array([rig.settings.width_px, rig.settings.height_px])
    for place_mm in spiral(around_mm, (_PITCH_MM, _PITCH_MM), _RINGS):
        planes = rig.stack(place_mm, reach_um, SURVEY_SPACING_UM)
        spots = sharp_spots(planes, rig.settings.um_per_px)
        central = spots[(np.abs(spots[:, :2] / size_px - 0.5) < 0.5 - _MARGIN).all(axis=1)]
        if len(central) and (sharp_mm := focus_near(rig, place_mm._replace(z=central[0, 2] / 1e3))):
            rig.go(sharp_mm)
            landmark, again = Landmark.richest(rig.view(), _MARGIN), rig.view()
            match = landmark.find(again)
            if match and match.score > _STEADY_SCORE and landmark.is_unique_in(again):
                return Target(sharp_mm, landmark)
    raise MeasurementError(
        f"Nothing to measure by came into focus within {reach_um:g} um of z = {around_mm.z:g} mm. "
        "Check that the slot holds a slide with particles on it, and the slot's z_mm."
    )

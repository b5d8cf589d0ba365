"""Checks the stage's millimetres, on which every area rests, against a ruled slide."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from exine.calibration.charts import EvidenceChart
from exine.calibration.flat_field import FlatField
from exine.calibration.rig import MeasurementError, Rig, spiral
from exine.calibration.target import SURVEY_SPACING_UM, focus_near, sharp_spots
from exine.core.arrays import Floats, Picture
from exine.core.motion import Xyz

_SEARCH_MM = 1.5
_MOST_RINGS = 8
_FEWEST_LINES = 10
# Against the other directions at the same spacing.
_PROMINENCE = 12.0
# Thin lines have harmonics as strong as themselves; the long lines' tones are much weaker.
_FUNDAMENTAL_SHARE = 0.7


class RuledLines(NamedTuple):
    period_px: float
    middle_px: Floats
    lines: float


def measure_division_px(rig: Rig, flat: FlatField, around_mm: Xyz, reach_um: float) -> float:
    optics = rig.settings.optics
    rings = min(_MOST_RINGS, math.ceil(_SEARCH_MM / min(optics.window_mm)))
    for place_mm in map(rig.within_travel, spiral(around_mm, optics.window_mm, rings)):
        planes = rig.stack(place_mm, reach_um, SURVEY_SPACING_UM)
        if not len(spots := sharp_spots(planes, optics.um_per_px)):
            continue
        sharpest = min(planes, key=lambda plane: abs(plane.z_um - spots[0, 2]))
        if not (glimpse := find_ruling(flat.corrected(sharpest.picture))):
            continue
        [(x_mm, y_mm)] = optics.to_slide_mm(glimpse.middle_px[None], place_mm[:2]).tolist()
        if sharp_mm := focus_near(rig, Xyz(x_mm, y_mm, sharpest.z_um / 1000)):
            rig.go(sharp_mm)
            picture = flat.corrected(rig.still())
            if (ruling := find_ruling(picture)) and ruling.lines >= _FEWEST_LINES:
                title = f"One division is {ruling.period_px:.3f} px"
                rig.charts.append(EvidenceChart("micrometer", title, picture=picture))
                return ruling.period_px
    raise MeasurementError(
        f"No ruling of {_FEWEST_LINES} lines or more was found around {around_mm.x:g}, "
        f"{around_mm.y:g}, {around_mm.z:g} mm. Give the micrometer's place with --micrometer-at."
    )


def find_ruling(picture: Picture) -> RuledLines | None:
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.float32)
    ink = (np.median(grey) - grey) * cv2.createHanningWindow(grey.shape[::-1], cv2.CV_32F)
    spectrum = np.abs(np.fft.rfft2(ink))
    down, across = np.fft.fftfreq(len(ink))[:, None], np.fft.rfftfreq(ink.shape[1])[None]
    radius = np.hypot(down, across)
    spectrum[radius < _FEWEST_LINES / min(ink.shape)] = 0
    row, column = np.unravel_index(spectrum.argmax(), spectrum.shape)
    ring = np.abs(radius - radius[row, column]) < 1 / min(ink.shape)
    if spectrum[row, column] <= _PROMINENCE * np.median(spectrum[ring]):
        return None
    tone = _refined(ink, np.array([across[0, column], down[row, 0]]))
    least = _FUNDAMENTAL_SHARE * _strengths(ink, *tone[:, None]).item()
    tone /= max(n for n in range(1, 5) if _strengths(ink, *tone[:, None] / n).item() > least)
    period_px = 1 / float(np.hypot(*tone))
    # Where the picture beats at that tone, smoothed over a few lines, is where the ruling lies.
    y_px, x_px = np.indices(grey.shape)
    beat = (grey - np.median(grey)) * np.exp(-2j * np.pi * (tone[0] * x_px + tone[1] * y_px))
    box = (max(1, round(2 * period_px)),) * 2
    ruled = np.hypot(cv2.blur(beat.real.copy(), box), cv2.blur(beat.imag.copy(), box))
    points_px = np.argwhere(ruled > ruled.max() / 2)[:, ::-1]
    return RuledLines(period_px, points_px.mean(axis=0), float(np.ptp(points_px @ tone)))


def _strengths(ink: Floats, across: Floats, down: Floats) -> Floats:
    """The Fourier magnitudes on a grid of cycles a pixel."""
    rows = np.exp(-2j * np.pi * np.outer(down, np.arange(len(ink))))
    columns = np.exp(-2j * np.pi * np.outer(np.arange(ink.shape[1]), across))
    return np.asarray(np.abs(rows @ ink @ columns))


def _refined(ink: Floats, tone: Floats) -> Floats:
    for bins in (1, 0.1, 0.01):
        across, down = (tone + np.linspace(-bins, bins, 21)[:, None] / ink.shape[::-1]).T
        row, column = divmod(int(_strengths(ink, across, down).argmax()), len(across))
        tone = np.array([across[column], down[row]])
    return tone

"""Exposure, white balance and the flat field, measured with the slide far out of focus."""

from collections.abc import Callable

import cv2
import numpy as np

from exine.calibration.charts import EvidenceChart
from exine.calibration.flat_field import GLASS_LEVEL, FlatField
from exine.calibration.rig import MeasurementError, Rig, spiral
from exine.core.arrays import Floats, Picture
from exine.core.motion import Xyz

Control = Callable[[float], float | None]
"""Sets something on the camera. Returns what it took, or None if it has no such control."""

MOST_CHANGE_OF_LIGHT = 0.25
_DEFOCUS_MM = 0.3
_WANTED_LEVEL = 215
_USABLE_LEVELS = 90, 245
_EXPOSURE_TRIES = 12
_WHITE_BALANCE_K = 2500.0, 7500.0
_WHITE_BALANCE_HALVINGS = 7
_FLICKER_FRAMES = 10
_MOST_FLICKER = 0.06
_FLAT_PLACES = 15
_FLAT_PITCH_MM = 0.5
# Half of the smallest pollen, so that a grain beneath still shows its outline.
_WIDEST_BLIND_UM = 5.0


def glass_rgb(picture: Picture) -> Floats:
    return np.asarray(np.percentile(picture[::4, ::4], 95, axis=(0, 1)))


def defocused(rig: Rig, place_mm: Xyz) -> Xyz:
    return rig.within_travel(place_mm._replace(z=place_mm.z + _DEFOCUS_MM))


def set_exposure(rig: Rig, control: Control, start_ms: float) -> float | None:
    longest_ms = 1000 / rig.settings.frames_per_s
    exposure_ms = control(min(start_ms, longest_ms))
    for _ in range(_EXPOSURE_TRIES if exposure_ms else 0):
        assert exposure_ms
        level = float(glass_rgb(rig.still()).max())
        factor = 0.5 if level > _USABLE_LEVELS[1] else _WANTED_LEVEL / max(level, 20)
        if abs(factor - 1) < 0.03:
            break
        former_ms, exposure_ms = exposure_ms, control(min(exposure_ms * factor, longest_ms))
        if exposure_ms == former_ms:
            break
    return exposure_ms


def set_white_balance(rig: Rig, control: Control) -> int | None:
    """The higher the temperature that a camera is told, the redder its picture."""
    (low_k, high_k), taken_k = _WHITE_BALANCE_K, None
    for _ in range(_WHITE_BALANCE_HALVINGS):
        asked_k = round((low_k + high_k) / 2)
        if (taken_k := control(asked_k)) is None:
            return None
        red, _, blue = glass_rgb(rig.still())
        low_k, high_k = (low_k, asked_k) if red > blue else (asked_k, high_k)
    assert taken_k
    return round(taken_k)


def check_light(rig: Rig) -> Floats:
    """Refuses dim, saturated or flickering light, and returns the colour of clear glass."""
    colour = glass_rgb(rig.still())
    if colour.max() > _USABLE_LEVELS[1]:
        raise MeasurementError("The picture is overexposed. Dim the lamp, or lower camera.gain.")
    if colour.min() < _USABLE_LEVELS[0]:
        raise MeasurementError(
            f"The picture is too dark: glass is {colour.min():.0f} of 255 in its weakest colour. "
            "Brighten the lamp, open the condenser, or raise camera.gain."
        )
    frames = rig.film(rig.clock.now_s() + _FLICKER_FRAMES / rig.settings.frames_per_s)
    rows = np.array([frame.grey.mean(axis=1) for frame in frames])
    if (flicker := np.ptp(rows, axis=0).mean() / rows.mean()) > _MOST_FLICKER:
        raise MeasurementError(
            f"The light flickers by {flicker:.0%} from frame to frame. Use a steady supply, "
            "or raise gpio.lamp_pwm_hz."
        )
    return colour


def measure_flat_field(rig: Rig, place_mm: Xyz) -> FlatField:
    """The median of defocused pictures: what stays while the slide moves is the instrument's."""
    pictures = []
    for near_mm in spiral(place_mm, (_FLAT_PITCH_MM, _FLAT_PITCH_MM), 2)[:_FLAT_PLACES]:
        rig.move(defocused(rig, near_mm))
        pictures.append(rig.still())
    middle = len(pictures) // 2
    flat = FlatField(np.partition(pictures, middle, axis=0)[middle].copy())
    specks_px = flat.specks_px()
    title = f"Clear glass, with {len(specks_px)} shadows of dust"
    rig.charts += [
        EvidenceChart("light", title, points={"dust": tuple(specks_px.T)}, picture=flat.flat),
        EvidenceChart("light", "Corrected", picture=flat.corrected(pictures[0])),
    ]
    return flat


def change_of_light(saved: FlatField, blank: Picture) -> float:
    """The share by which the colour that changed most has changed."""
    return float(np.abs(np.divide(cv2.mean(saved.corrected(blank))[:3], GLASS_LEVEL) - 1).max())


def present_flat_field(rig: Rig, place_mm: Xyz, saved: FlatField) -> FlatField:
    """The saved flat field, or a new one if dust has come, gone or moved since."""
    rig.move(defocused(rig, place_mm))
    blank = rig.still()
    # A failed lamp or an opaque patch is for the scanner to tell apart.
    is_lit = change_of_light(saved, blank) <= MOST_CHANGE_OF_LIGHT
    if not (is_lit and saved.uncorrected_marks(blank)):
        return saved
    flat = measure_flat_field(rig, place_mm)
    check_blind_patches(flat, rig.settings.um_per_px)
    return flat


def check_blind_patches(flat: FlatField, um_per_px: float) -> None:
    if (width_um := flat.blind_width_px * um_per_px) > _WIDEST_BLIND_UM:
        raise MeasurementError(
            f"A patch of the picture, {width_um:.0f} um wide, gets next to no light and could "
            "hide a grain. Clean the sensor, or open the field stop if the corners are black."
        )

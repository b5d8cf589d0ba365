"""The checks that look through the microscope. Each raises, or returns what it saw."""

import time

import numpy as np

from exine.calibration import light
from exine.calibration.flat_field import FlatField
from exine.calibration.rig import MeasurementError, Rig
from exine.calibration.scale import measure_optics
from exine.calibration.target import Target
from exine.core.clock import Clock
from exine.core.geometry import DEPOSIT_WIDTH_MM, PIECE_LENGTH_MM, Rect
from exine.core.motion import Xyz
from exine.firmware_bridge.cameras.checks import LEAST_RATE_SHARE
from exine.firmware_bridge.interfaces import Camera
from exine.firmware_bridge.settings import CameraSettings
from exine.runtime.pollen.analysis import StackAnalyser
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.station.calibrated import MOST_SCALE_ERROR
from exine.runtime.station.config import StationConfig
from exine.runtime.station.scan.aim import Aim
from exine.runtime.station.scan.field_analysis import FieldAnalyser
from exine.runtime.station.scan.plan import plan_scan

WHOLE_DEPOSIT = Rect(0, 0, PIECE_LENGTH_MM, DEPOSIT_WIDTH_MM)
_FILMED_FRAMES = 30
_TIMED_FIELDS = 6
_TIMED_FRAMES = 90


def fresh_frames(rig: Rig) -> str:
    first = rig.still()
    frames = rig.film(rig.clock.now_s() + _FILMED_FRAMES / rig.settings.frames_per_s)
    if first.std() and np.array_equal(first, rig.still()):
        raise MeasurementError("The camera keeps sending the same picture. Reconnect it.")
    if not rig.settings.is_free_running:
        return "A new frame comes each time that one is asked for."
    stamps_s = [frame.stamp_s for frame in frames]
    rate = (len(frames) - 1) / max(stamps_s[-1] - stamps_s[0], 1e-9)
    if not LEAST_RATE_SHARE < rate / rig.settings.frames_per_s < 1 / LEAST_RATE_SHARE:
        raise MeasurementError(
            f"{rate:.1f} frames come a second, not {rig.settings.frames_per_s:g}. Correct "
            "camera.frames_per_s, shorten the exposure, or give the camera a USB 3 port of its own."
        )
    return f"{rate:.1f} new frames come a second."


def frame_timing(camera: Camera, settings: CameraSettings, clock: Clock) -> dict[str, list[float]]:
    """The gaps between a free-running camera's timestamps, and each frame's age once decoded."""
    stamps_s, ages_s = [], []
    for _ in range(_TIMED_FRAMES if settings.is_free_running else 0):
        stamps_s.append(camera.grab())
        camera.retrieve()
        ages_s.append(clock.now_s() - stamps_s[-1])
    series_s = {"gaps_ms": np.diff(stamps_s), "ages_ms": np.array(ages_s)}
    return {name: (1000 * values_s).round(2).tolist() for name, values_s in series_s.items()}


def even_light(rig: Rig, place_mm: Xyz, saved: FlatField | None) -> tuple[FlatField, int]:
    """Measures the flat field, and counts the dust shadows that the saved one leaves."""
    rig.move(light.defocused(rig, place_mm))
    light.check_light(rig)
    flat = light.measure_flat_field(rig, place_mm)
    light.check_blind_patches(flat, rig.settings.um_per_px)
    if not saved:
        return flat, len(flat.specks_px())
    if (change := light.change_of_light(saved, flat.flat)) > light.MOST_CHANGE_OF_LIGHT:
        raise MeasurementError(
            f"The light has changed by {change:.0%} since the calibration. Check the lamp and "
            "the condenser, or run `exine calibrate`."
        )
    return flat, saved.uncorrected_marks(flat.flat)


def true_scale(rig: Rig, target: Target) -> str:
    """Notices a turned nosepiece or a knocked camera, which no setting shows."""
    in_use, (seen, _) = rig.settings.optics, measure_optics(rig, target)
    described = [
        f"{each.um_per_px:.4f} um/px at {each.rotation_deg:.2f} degrees"
        + ", mirrored" * each.mirrored
        for each in (seen, in_use)
    ]
    if np.abs(seen.px_to_mm - in_use.px_to_mm).max() > MOST_SCALE_ERROR * in_use.um_per_px / 1000:
        raise MeasurementError(
            f"The picture shows {described[0]}, and scans would use {described[1]}. "
            "Check the objective, then run `exine calibrate`."
        )
    return f"{described[0]}, as scans take it to be."


def pace_s(
    rig: Rig, config: StationConfig, focus_mm: Xyz, model: GrainModel, flat: FlatField | None
) -> tuple[float, float, int]:
    """The seconds to take a field and to analyse one, and the fields of a slide."""
    optics = config.camera.optics
    plan = plan_scan(config.scan, WHOLE_DEPOSIT, optics.window_mm, slide_id=0)
    fields = plan.fields[:_TIMED_FIELDS]
    # The plan's first fields, laid where the focus is known.
    origin_mm = Xyz(*np.subtract(focus_mm, (*fields[0].centre_mm, 0)).tolist())
    aim = Aim(rig.positioner, rig.taker, config.scan, origin_mm)
    requests = [aim.stack(field, focus_mm.z * 1000) for field in fields]
    stack_analyser = StackAnalyser(model, config.analysis.method, config.analysis.nested_nms)
    analyser, taking_s, analysing_s = FieldAnalyser(stack_analyser, optics, flat), [], []
    followers = [*requests[1:], requests[0]]
    for field, request, following in zip(fields, requests, followers, strict=True):
        rig.taker.approach(request)
        rig.positioner.wait()
        began_s = rig.clock.now_s()
        planes = list(rig.taker.take(request, following))
        rig.positioner.wait()
        taking_s.append(rig.clock.now_s() - began_s)
        if not request.is_covered_by([plane.z_um for plane in planes]):
            raise MeasurementError(
                f"The camera gave {len(planes)} of {request.planes} planes. Check the computer's "
                'load, or set scan.stack = "step".'
            )
        began_s, stack = time.perf_counter(), analyser.new_stack()
        for plane in planes:
            stack.add(plane.picture)
        z_um = np.array([plane.z_um for plane in planes])
        analyser.analyse(stack, z_um, field.centre_mm, keep_picture=False)
        analysing_s.append(time.perf_counter() - began_s)
    return float(np.median(taking_s)), float(np.median(analysing_s)), len(plan.fields)

"""When a frame was really exposed, and how long the stage rings after a move."""

import math
from collections.abc import Callable

import numpy as np

from exine.calibration.backlash import FocusCurve
from exine.calibration.charts import EvidenceChart
from exine.calibration.rig import MeasurementError, Rig
from exine.calibration.target import Target, crispness
from exine.core.arrays import Floats
from exine.core.motion import Xyz
from exine.core.optics import Optics

_TRIALS = 4
_FRAMES_IN_A_PASS = 24
_PASS_SHARE = 0.5
_PASSES_APART_SHARE = 0.5
# GRBL cannot step more slowly than 30 times a second.
_LEAST_STEPS_PER_S = 40
_AT_REST_UM, _MOST_TREMBLING_UM = 0.5, 2.0
_LOST_UM = 100.0
_SETTLING_MARGIN = 1.25
_FIELD_MOVE_MM = 0.2
_Z_MOVE_MM = 0.004


def measure_frame_timing_ms(rig: Rig, target: Target, optics: Optics) -> tuple[float, float] | None:
    """The frame delay and the readout, by tracking x during steady moves. None without sweeps.

    The landmark passes through different rows, and a rolling shutter gives each its own delay.
    """
    traits, period_s = rig.positioner.stage.traits, 1 / rig.settings.frames_per_s
    if traits.slowest_sweep_mm_s is None or not rig.settings.is_free_running:
        return None
    half_mm = np.array([_PASS_SHARE * min(optics.window_mm) / 2, 0, 0])
    start_mm, end_mm = (rig.on_steps(target.position_mm + side * half_mm) for side in (-1, 1))
    speed_mm_s = 2 * half_mm[0] / (_FRAMES_IN_A_PASS * period_s)
    speed_mm_s = max(speed_mm_s, _LEAST_STEPS_PER_S / traits.steps_per_mm.x)
    move = traits.dynamics.move(start_mm, end_mm, speed_mm_s)
    moments_s = np.linspace(0, move.duration_s, 200)
    planned_mm = np.array([move.covered_mm(moment_s) for moment_s in moments_s])
    passes = []
    for trial in range(_TRIALS):
        aside_mm = np.array([0, (-1) ** trial * _PASSES_APART_SHARE * optics.window_mm[1] / 2, 0])
        rig.go(rig.on_steps(start_mm + aside_mm))
        expected_px = np.linalg.solve(optics.px_to_mm, (half_mm - aside_mm)[:2])
        track_px = [target.offset_px(rig, rig.view(), expected_px)]
        began_s = rig.positioner.start_move(rig.on_steps(end_mm + aside_mm), speed_mm_s)
        frames = rig.film(began_s + move.duration_s + rig.rest_wait_s / 2)
        rig.positioner.wait()
        for frame in frames:
            track_px.append(target.offset_px(rig, rig.detail(frame.grey), track_px[-1]))
        covered_mm = (track_px[0] - np.array(track_px[1:])) @ optics.px_to_mm[0]
        stamps_s = np.array([frame.stamp_s - began_s for frame in frames])
        rows = np.array(track_px[1:])[:, 1] / optics.height_px
        passes.append(np.array([stamps_s, covered_mm, rows]))
    stamps_s, covered_mm, rows = np.hstack(passes)
    under_way = np.abs(covered_mm / move.length_mm - 0.5) < 0.4
    delays_s = (stamps_s - np.interp(covered_mm, planned_mm, moments_s))[under_way]
    if len(delays_s) < 3 * _TRIALS or delays_s.std() > period_s / 2:
        raise MeasurementError(
            "The frames' timestamps do not follow the stage to within half a frame. Check the "
            "computer's load and camera.frames_per_s, and give the camera a USB port of its own."
        )
    # Either way up: the picture may be flipped after it is read.
    readout_s = float(np.polyfit(rows[under_way], delays_s, 1)[0])
    delay_ms = round(1000 * float(np.median(delays_s - readout_s * rows[under_way])), 1)
    readout_ms = round(1000 * min(abs(readout_s), period_s), 1)
    points = {"seen, by timestamp": (1000 * stamps_s, 1000 * covered_mm)}
    lines = {"commanded": (1000 * moments_s, 1000 * planned_mm)}
    title = f"Frame delay: {delay_ms} ms. Readout: {readout_ms} ms"
    rig.charts.append(
        EvidenceChart("delay", title, "Since the start (ms)", "x (um)", points, lines)
    )
    return delay_ms, readout_ms


def lateral_settling_ms(rig: Rig, target: Target, optics: Optics, delay_ms: float) -> float:
    def place_um(view: Floats) -> Floats:
        try:
            return target.offset_px(rig, view) * optics.um_per_px
        except MeasurementError:
            # Smeared by the motion, so not at rest.
            return np.full(2, _LOST_UM)

    moves_mm = np.array([(_FIELD_MOVE_MM, 0, 0), (0, _FIELD_MOVE_MM, 0)] * _TRIALS)
    return _settling_ms(rig, "x and y", target.position_mm, moves_mm, place_um, delay_ms)


def z_settling_ms(rig: Rig, target: Target, curve: FocusCurve, delay_ms: float) -> float:
    """z's settling time, on the focus curve's steepest flank, where sharpness gives height."""
    slopes = np.diff(curve.crispness) / np.maximum(np.diff(curve.z_um), _AT_REST_UM)
    steepest = int(slopes.argmax())
    flank_mm = target.position_mm._replace(z=curve.z_um[steepest : steepest + 2].mean() / 1000)

    def place_um(view: Floats) -> Floats:
        return np.array([crispness(view) / slopes[steepest]])

    moves_mm = np.array([(0, 0, _Z_MOVE_MM)] * _TRIALS)
    return _settling_ms(rig, "z", rig.on_steps(flank_mm), moves_mm, place_um, delay_ms)


def _settling_ms(
    rig: Rig,
    name: str,
    end_mm: Xyz,
    moves_mm: Floats,
    place_um: Callable[[Floats], Floats],
    delay_ms: float,
) -> float:
    period_s, samples = 1 / rig.settings.frames_per_s, []
    for trial, move_mm in enumerate(moves_mm):
        rig.go(rig.on_steps(end_mm - move_mm))
        rig.still()
        # Each try meets the camera's beat elsewhere, so that together they sample finely.
        rig.clock.sleep_until(rig.clock.now_s() + period_s * trial / len(moves_mm))
        arrived_s = rig.move(end_mm)
        frames = rig.film(arrived_s + rig.rest_wait_s)
        rest_um = place_um(rig.view())
        for stamp_s, grey in frames:
            if (since_ms := 1000 * (stamp_s - arrived_s) - delay_ms) >= 0:
                samples.append((since_ms, math.dist(place_um(rig.detail(grey)), rest_um)))
    times_ms, off_um = np.array(sorted(samples)).reshape(-1, 2).T
    late = len(times_ms) * 3 // 4
    # A real stage at rest still trembles, which is not ringing.
    trembling_um = float(np.percentile(off_um[late:], 90))
    rest_within_um = min(max(_AT_REST_UM, 2 * trembling_um), _MOST_TREMBLING_UM)
    unsettled = np.flatnonzero(off_um > rest_within_um)
    calm = unsettled[-1] + 1 if len(unsettled) else 0
    if calm >= late:
        raise MeasurementError(
            f"The picture still moves {rig.rest_wait_s:.1f} s after a move of {name}. Check for "
            "vibration. If the stage or camera is just slow, raise stage.settle_xy_ms or "
            "camera.frame_delay_ms, and calibration waits longer."
        )
    settling_ms = float(math.ceil(_SETTLING_MARGIN * times_ms[calm]))
    title, labels = f"{name}: {settling_ms:g} ms", ("Since arrival (ms)", "From rest (um)")
    points = {"frames": (times_ms, off_um)}
    lines = {"at rest": (times_ms[[0, -1]], [rest_within_um] * 2)}
    rig.charts.append(EvidenceChart("settling", title, *labels, points, lines))
    return settling_ms

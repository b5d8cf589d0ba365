"""Calibration through the serial driver, against what the virtual instrument hides."""

import numpy as np
import pytest

from exine.calibration.flat_field import GLASS_LEVEL, FlatField
from exine.calibration.holder import measure_slot
from exine.calibration.micrometer import find_ruling
from exine.calibration.rig import MeasurementError
from exine.core.motion import Xyz
from exine.firmware_bridge.settings import CameraSettings
from exine.firmware_bridge.virtual.microscope import with_hidden_faults
from exine.runtime.station.instrument import open_instrument
from exine.runtime.station.setup.calibrating import Request, calibrate
from support.bench import small_config

pytestmark = pytest.mark.usefixtures("no_plots")
SLOW_CAMERA = {"camera": {"frames_per_s": 20}, "virtual": {"camera": {"frames_per_s": 20}}}


def measured(config, folder, tamper=lambda instrument: None):
    with open_instrument(config) as instrument:
        tamper(instrument)
        saved, _ = calibrate(instrument, folder, Request())
        assert instrument.virtual.mechanics.lowest_z_mm >= config.stage.z_travel_mm[0]
    return saved.calibration


@pytest.mark.parametrize(("seed", "driver"), [(111, "grbl"), (3, "grblhal"), (4, "marlin")])
def test_hidden_faults_are_recovered(tmp_path, seed, driver):
    # With the first seed, a twin of the landmark comes into view.
    config = small_config(stage={"driver": driver})
    truth = with_hidden_faults(config.virtual, seed)
    found = measured(config.model_copy(update={"virtual": truth}), tmp_path)
    assert found.um_per_px == pytest.approx(truth.camera.um_per_px, rel=0.005)
    assert abs((found.rotation_deg - truth.camera.rotation_deg + 180) % 360 - 180) < 0.1
    assert found.mirrored == truth.camera.mirrored
    backlash_um = found.backlash_x_um, found.backlash_y_um, found.backlash_z_um
    assert backlash_um == pytest.approx(truth.stage.backlash_um, abs=1)
    if driver == "marlin":
        assert (found.frame_delay_ms, found.readout_ms) == (None, None)
    else:
        assert found.readout_ms == pytest.approx(truth.camera.readout_ms, abs=2)
        assert found.frame_delay_ms == pytest.approx(truth.camera.frame_delay_ms, abs=1000 / 60 / 4)
        # The virtual stage's 8 um of ringing falls under 0.5 um at 0.6 of its settling time.
        assert 0.55 < found.settle_xy_ms / truth.stage.settle_xy_ms < 1
    assert found.dust_specks >= 1


def test_a_scale_guessed_three_times_too_small_is_still_found(tmp_path):
    found = measured(small_config(SLOW_CAMERA, camera={"um_per_px": 0.33}), tmp_path)
    assert found.um_per_px == pytest.approx(1, rel=0.005)


def empty_slot(instrument):
    instrument.virtual.slides[0] = None


def x_moves_too_far(instrument):
    mechanics, true_mm = instrument.virtual.mechanics, instrument.virtual.mechanics.true_mm
    mechanics.true_mm = lambda at_s: true_mm(at_s)._replace(x=-28 + 1.05 * (true_mm(at_s).x + 28))


def y_is_uncoupled(instrument):
    mechanics, true_mm = instrument.virtual.mechanics, instrument.virtual.mechanics.true_mm
    mechanics.true_mm = lambda at_s: true_mm(at_s)._replace(y=-13)


def on_a_bent_rail(instrument):
    mechanics, true_mm = instrument.virtual.mechanics, instrument.virtual.mechanics.true_mm

    def wobbling_mm(at_s):
        x_mm, y_mm, z_mm = true_mm(at_s)
        return Xyz(x_mm + 0.006 * np.cos(60 * y_mm), y_mm, z_mm)

    mechanics.true_mm = wobbling_mm


def flickering(instrument):
    retrieve, rng = instrument.camera.retrieve, np.random.default_rng(0)
    instrument.camera.retrieve = lambda: (retrieve() * rng.uniform(0.8, 1)).astype(np.uint8)


@pytest.mark.parametrize(
    ("camera", "tamper", "cause"),
    [
        ({"lamp_rgb": (3, 3, 3)}, id, "too dark"),
        ({"lamp_rgb": (9000, 9000, 9000)}, id, "overexposed"),
        (
            {"dust": [{"across": 0.2, "down": 0.2, "size_um": 30, "darkness": 5}]},
            id,
            "hide a grain",
        ),
        ({}, flickering, "flickers"),
        ({}, empty_slot, "Nothing to measure by"),
        ({}, x_moves_too_far, "x moves 1.05"),
        ({}, y_is_uncoupled, "stays put when y moves"),
        ({}, on_a_bent_rail, "misses its places"),
    ],
)
def test_what_cannot_be_measured_is_refused_and_nothing_is_saved(tmp_path, camera, tamper, cause):
    config = small_config(SLOW_CAMERA, virtual={"camera": camera}, slide={"dust_per_mm2": 100})
    with pytest.raises(MeasurementError, match=cause):
        measured(config, tmp_path, tamper)
    assert not list(tmp_path.glob("*/*"))


def test_the_deposits_corner_is_found_and_no_edge_is_invented():
    config = small_config(
        virtual={"holder_offset_mm": (-0.7, 0.9, 0.02)},
        slide={"dust_per_mm2": 120, "tape": {"rise_along_um": 0, "rise_across_um": 0}},
    )
    with open_instrument(config) as instrument, instrument.in_motion():
        rig, guess_mm = instrument.rig(), config.slot(1).origin_mm
        x_mm, y_mm, z_mm = measure_slot(rig, 1, guess_mm, 70)
        assert (x_mm, y_mm) == pytest.approx((-52.7, -19.1), abs=0.1)
        assert z_mm == pytest.approx(-5 + 0.02 + 0.025, abs=0.01)
        with pytest.raises(MeasurementError, match="no clear edge at low x"):
            measure_slot(rig, 1, guess_mm._replace(x=-47), 70)


@pytest.mark.parametrize(("period_px", "turn"), [(7.3, 0.1), (12.9, 1.6), (21.4, 3.0)])
def test_a_rulings_own_period_is_taken_and_not_a_harmonic(period_px, turn):
    y_px, x_px = np.indices((400, 500))
    phase = (x_px * np.cos(turn) + y_px * np.sin(turn)) / period_px
    ink = np.exp(-((((phase % 1) - 0.5) * period_px / 0.7) ** 2))
    noise = np.random.default_rng(0).normal(200, 3, (400, 500, 3))
    ruling = find_ruling((noise - 150 * ink[..., None]).astype(np.uint8))
    assert ruling.period_px == pytest.approx(period_px, rel=0.001)
    assert find_ruling(noise.astype(np.uint8)) is None


def test_the_flat_field_lifts_shadows_and_fills_blind_pixels():
    flat = np.full((40, 60, 3), (180, 200, 160), np.uint8)
    flat[10:20, 10:20] //= 2
    flat[30:32, 40:43] = 3
    even = FlatField(flat).corrected(flat // 2)
    assert np.abs(even - GLASS_LEVEL / 2).max() < 1


def exposing_on_demand(instrument):
    grab = instrument.camera.grab

    def grab_a_new_frame():
        asked_s = instrument.clock.now_s()
        while (stamp_s := grab()) <= asked_s:
            pass
        return stamp_s

    instrument.camera.grab = grab_a_new_frame


def test_a_triggered_camera_is_calibrated_without_a_frame_delay(tmp_path, monkeypatch):
    monkeypatch.setattr(CameraSettings, "is_free_running", False)
    prompt = {"camera": {"frame_delay_ms": 0, "rotation_deg": 2}}
    found = measured(small_config(SLOW_CAMERA, virtual=prompt), tmp_path, exposing_on_demand)
    assert found.rotation_deg == pytest.approx(2, abs=0.1)
    assert found.frame_delay_ms is None

from dataclasses import dataclass

import cv2
import numpy as np
import pytest

from exine.calibration.layers import FocusEvidence, Layer
from exine.core.errors import DeviceError
from exine.core.geometry import Rect
from exine.runtime.station.scan.field_analysis import FieldAnalysis
from exine.runtime.station.scan.focus import FocusKeeper
from exine.runtime.station.scan.plan import ScanSettings
from support.bench import BARE_TAPE, open_bench, small_config
from support.faults import folded

SPARSE = {**BARE_TAPE, "grains_per_mm2": 1.3, "clump_share": 0, "rhythm": 0}
STEEP = {"height_um": -60, "rise_along_um": 160, "wave_um": 10}


def focus_errors_um(bench):
    recipe, fields = bench.virtual.slides[0].recipe, bench.scan.plan.fields
    tape_um = [recipe.tape.z_um(*fields[row.index].centre_mm, recipe.seed) for row in bench.fields]
    return np.array([row.stack_z_um + 5000 for row in bench.fields]) - tape_um


def test_a_steep_wavy_tape_stays_in_the_middle_of_the_stack(tmp_path):
    with open_bench(tmp_path, small_config(slide={"tape": STEEP}), hours=12) as bench:
        bench.run()
        assert np.abs(focus_errors_um(bench)[5:]).max() < 12
        assert len(bench.counted) == len(bench.planted) > 20
        assert bench.instrument.clock.now_s() < 100 * 0.52 + 25


@pytest.mark.parametrize(("seed", "coverslip_um"), [(1, 25), (2, 45), (3, 70)])
def test_empty_fields_are_zeros_and_coverslip_dust_hides_no_grain(tmp_path, seed, coverslip_um):
    slide = {**SPARSE, "seed": seed, "coverslip_dust_per_mm2": 30, "coverslip_um": coverslip_um}
    with open_bench(tmp_path, small_config(slide=slide), hours=6) as bench:
        bench.run()
        assert len(bench.fields) == 50
        assert not bench.unreadable
        assert len(bench.counted) == len(bench.planted) > 0


def compress_frames(camera):
    """As a USB camera does, under a lamp that flickers by a tenth."""
    retrieve, rng = camera.retrieve, np.random.default_rng(0)

    def compressed():
        picture = retrieve()
        lit = cv2.convertScaleAbs(picture[:-1], alpha=rng.uniform(0.9, 1.1))
        picture[:-1] = cv2.imdecode(cv2.imencode(".jpg", lit, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], 1)
        return picture

    camera.retrieve = compressed


def test_jpeg_noise_and_flicker_do_not_lead_the_focus_astray(tmp_path):
    with open_bench(tmp_path, small_config(slide={"rhythm": 0}), hours=3) as bench:
        compress_frames(bench.instrument.camera)
        bench.run()
        assert np.abs(focus_errors_um(bench)[5:]).max() < 12
        assert len(bench.counted) == len(bench.planted) > 5


@pytest.mark.parametrize("fold_um", [-90, -50, 50])
def test_fields_that_were_passed_out_of_focus_are_scanned_again(tmp_path, fold_um):
    slide = {"grains_per_mm2": 15, "rhythm": 0, "coverslip_dust_per_mm2": 0}
    with open_bench(tmp_path, small_config(folded(fold_um, 5, 48), slide=slide), hours=6) as bench:
        bench.run()
        assert not bench.unreadable
        assert len(bench.counted) == len(bench.planted)
        assert np.abs(focus_errors_um(bench)[-10:]).max() < 12


def test_a_tape_below_the_search_is_found_under_its_coverslip(tmp_path):
    slide = {"rhythm": 0, "coverslip_dust_per_mm2": 30, "tape": {"height_um": -140}}
    with open_bench(tmp_path, small_config(slide=slide)) as bench:
        bench.run()
        assert not bench.unreadable
        assert len(bench.counted) == len(bench.planted) > 5


FIELD = Rect(0, 0, 0.2, 0.2)


def showing(*layers, pollen_z_um=()):
    def look(low_um, high_um):
        inside = tuple(layer for layer in layers if low_um < layer.z_um < high_um)
        pollen = tuple(z_um for z_um in pollen_z_um if low_um < z_um < high_um)
        return FieldAnalysis(focus=FocusEvidence(inside, beyond_stack=False), pollen_z_um=pollen)

    return look


def test_a_wide_view_does_not_take_a_dusty_coverslip_for_the_tape():
    focus = FocusKeeper(ScanSettings(), 0, window_mm=(1.28, 1.024))
    focus.search(FIELD, showing(Layer(70, spots=60), pollen_z_um=[10]))
    assert focus.z_um(FIELD) == 10


def test_far_above_the_tape_only_a_crowded_layer_is_believed():
    focus = FocusKeeper(ScanSettings(), 0, window_mm=(0.32, 0.256))
    focus.search(FIELD, showing(Layer(10, spots=90)))
    focus.search(FIELD, showing(Layer(95, spots=2), pollen_z_um=[95]))
    assert focus.z_um(FIELD) == 10
    focus.search(FIELD, showing(Layer(95, spots=90)))
    assert focus.z_um(FIELD) == 95


@pytest.mark.parametrize("is_mjpeg", [False, True])
def test_an_empty_slot_is_not_a_zero(tmp_path, is_mjpeg):
    with open_bench(tmp_path, small_config(), hours=1) as bench:
        bench.virtual.slides[0] = None
        if is_mjpeg:
            compress_frames(bench.instrument.camera)
        with pytest.raises(DeviceError, match="Nothing came into focus"):
            bench.run()
        assert not bench.fields


@dataclass
class Shade:
    """Blacks out the frames taken in a stretch of x, or in a stretch of time."""

    bench: object
    x_mm: tuple = (0, 48)
    frames: range = range(10**9)
    count: int = 0

    def __post_init__(self):
        self._retrieve = self.bench.instrument.camera.retrieve
        self.bench.instrument.camera.retrieve = self

    def __call__(self):
        picture, virtual = self._retrieve(), self.bench.virtual
        x_mm = virtual.mechanics.true_mm(virtual.camera.exposed_s).x - virtual.slot_origins_mm[0].x
        self.count += 1
        if self.x_mm[0] < x_mm < self.x_mm[1] and self.count in self.frames:
            picture[:-1] //= 20
        return picture


def test_a_long_opaque_patch_leaves_the_area_and_the_scan_goes_on(tmp_path):
    with open_bench(tmp_path, small_config(slide={"rhythm": 0}), hours=3) as bench:
        Shade(bench, x_mm=(1.2, 4.8))
        bench.run()
        assert bench.unreadable == dict.fromkeys(range(5, 20), "dark")
        assert len(bench.counted) == len(bench.planted)


def test_a_passing_shadow_costs_no_field(tmp_path):
    with open_bench(tmp_path, small_config(slide={"grains_per_mm2": 60, "rhythm": 0})) as bench:
        Shade(bench, frames=range(200, 235))
        assert not bench.run().unreadable


def test_a_dead_lamp_stops_the_scan_and_its_fields_are_read_on_resuming(tmp_path):
    config = small_config(slide={"grains_per_mm2": 30, "rhythm": 0})
    with open_bench(tmp_path, config, hours=4) as bench:
        Shade(bench, frames=range(200, 10**9))
        with pytest.raises(DeviceError, match="dark everywhere"):
            bench.run()
        assert bench.fields
        assert not bench.unreadable
    with open_bench(tmp_path, config, hours=4) as bench:
        assert not bench.run().unreadable
        assert len(bench.counted) == len(bench.planted)


def test_a_frozen_camera_is_not_a_zero(tmp_path):
    with open_bench(tmp_path, small_config()) as bench:
        picture = bench.instrument.camera.retrieve()
        bench.instrument.camera.retrieve = picture.copy
        with pytest.raises(DeviceError, match="same picture"):
            bench.run()
        assert not bench.fields

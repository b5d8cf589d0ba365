"""What a calibration, dust and a second homing do to a scan."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from exine.calibration.record import read_latest
from exine.core.errors import DeviceError, InputError, StoppedError
from exine.firmware_bridge.virtual.camera import Speck
from exine.firmware_bridge.virtual.drawn_slide import DrawnSlide, SlideRecipe
from exine.runtime.station.calibrated import calibrated
from exine.runtime.station.instrument import open_instrument
from exine.runtime.station.setup.calibrating import Request, calibrate
from exine.runtime.store.scans import scans
from support.bench import open_bench, small_config
from support.stain import LONE_GRAINS, StainFinder


def pollen_like(across, down, size_um):
    return Speck(across=across, down=down, size_um=size_um, looks_like="grain", darkness=0.6)


# The dust covers a fifth of each field's own area, so many grains lie beneath it.
DUST = tuple(pollen_like(x, y, 45) for x in (0.3, 0.5, 0.7) for y in (0.35, 0.65))
CAMERA = {"rotation_deg": 93, "mirrored": True, "um_per_px": 0.9, "frame_delay_ms": 80}
FAULTS = {"virtual": {"camera": {**CAMERA, "dust": DUST}, "stage": {"backlash_um": (15, 15, 5)}}}


def faulty(**tables):
    return small_config(FAULTS, slide=LONE_GRAINS, **tables)


@pytest.fixture(scope="module")
def measured_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    with open_instrument(faulty()) as instrument:
        calibrate(instrument, folder, Request())
    return folder


@pytest.fixture
def data_dir(measured_once, tmp_path):
    return shutil.copytree(measured_once, tmp_path / "data")


def looking(bench):
    bench.model = StainFinder()
    return bench


def misplaced_um(bench):
    """How far each planted grain is from the nearest counted one."""
    counted, planted = (
        np.array([(each.x_mm, each.y_mm) for each in grains])
        for grains in (bench.counted, bench.planted)
    )
    assert len(counted) == len(planted) > 15
    return 1000 * np.linalg.norm(counted[:, None] - planted, axis=2).min(axis=0)


def stop_at(bench, fields):
    with pytest.raises(StoppedError):
        bench.run(lambda done, total: done < fields or bench.instrument.cancel.set())
    bench.instrument.cancel.clear()


def test_a_calibrated_scan_counts_the_grains_under_dust_and_not_the_dust(data_dir):
    with open_bench(data_dir, faulty()) as bench:
        assert misplaced_um(looking(bench).run()).max() < 4
        recorded = json.loads(scans.latest_scan(bench.store, bench.slide.id).settings_json)
    assert recorded["optics"]["rotation_deg"] == pytest.approx(93, abs=0.1)
    assert recorded["calibration"]["dust_specks"] == len(DUST)
    assert recorded["calibration"]["clarity"] > 0.7


def test_a_slide_far_less_clear_than_the_calibration_is_refused(data_dir):
    for path in data_dir.rglob("*.json"):
        path.write_text(re.sub(r'"clarity": [\d.]+', '"clarity": 2.5', path.read_text()))
    with open_bench(data_dir, faulty(), hours=0.5) as bench:
        with pytest.raises(DeviceError, match="blurred"):
            looking(bench).run()
        assert not bench.fields


def test_dust_that_moved_since_the_calibration_is_lifted_too(data_dir):
    with open_bench(data_dir, faulty()) as bench:
        bench.virtual.camera.set_dust(tuple(pollen_like(x, 0.5, 45) for x in (0.3, 0.5, 0.7)))
        assert misplaced_um(looking(bench).run()).max() < 4


def test_dust_that_no_calibration_has_seen_is_not_counted(tmp_path):
    no_pollen = {**LONE_GRAINS, "grains_per_mm2": 0, "dust_per_mm2": 500}
    config = small_config(slide=no_pollen, virtual={"camera": {"dust": DUST[:2]}})
    with open_bench(tmp_path, config) as bench:
        assert looking(bench).run().counted == []
        assert len(bench.fields) == 17
        assert not bench.unreadable


def test_overexposure_is_not_hidden_by_the_flat_field(data_dir):
    with open_bench(data_dir, faulty(virtual={"camera": {"lamp_rgb": (900, 900, 900)}})) as bench:
        with pytest.raises(DeviceError, match="overexposed everywhere"):
            looking(bench).run()
        assert bench.counted == []


@pytest.mark.parametrize("shift_mm", [(0.03, -0.02), (-0.16, 0.12)])
def test_a_resumed_scan_finds_its_place(data_dir, shift_mm):
    with open_bench(data_dir, faulty()) as bench:
        stop_at(looking(bench), 8)
        origins_mm = bench.virtual.slot_origins_mm
        origins_mm[0] = origins_mm[0]._replace(
            x=origins_mm[0].x + shift_mm[0], y=origins_mm[0].y + shift_mm[1]
        )
        assert misplaced_um(bench.run()).max() < 4
    assert not list(data_dir.glob("bookmarks/*"))


def test_switches_that_do_not_repeat_leave_no_seam(tmp_path):
    # No grain of this slide lies within 4 um of the sweep's rim, where one motor step decides.
    slide = {**LONE_GRAINS, "seed": 6}
    config = small_config(slide=slide, virtual={"stage": {"homing_error_um": 60}})
    with open_bench(tmp_path / "whole", config) as bench:
        whole = sorted((each.x_mm, each.y_mm) for each in looking(bench).run().counted)
    with open_bench(tmp_path / "broken", config) as bench:
        stop_at(looking(bench), 4)
        newest = max(tmp_path.glob("broken/bookmarks/*/?.npz"), key=lambda p: p.stat().st_mtime_ns)
        newest.write_bytes(b"")
        stop_at(bench, 10)
        resumed = sorted((each.x_mm, each.y_mm) for each in bench.run().counted)
    assert len(resumed) == len(whole) > 20
    twins = np.abs(np.array(resumed)[:, None] - whole).max(axis=2) < 0.003
    assert (twins.sum(axis=0) == 1).all()
    assert (twins.sum(axis=1) == 1).all()


def test_a_scan_does_not_resume_on_another_slide(tmp_path):
    with open_bench(tmp_path, small_config(slide=LONE_GRAINS)) as bench:
        stop_at(looking(bench), 5)
        done = len(bench.fields)
        bench.virtual.slides[0] = DrawnSlide(SlideRecipe(**LONE_GRAINS, seed=1))
        with pytest.raises(DeviceError, match=r"not where they were.*scan it anew"):
            bench.run()
        assert len(bench.fields) == done


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"objective": "20x"}, "objective was '', and is '20x'"),
        ({"camera": {"width_px": 640}}, "camera was 'virtual 320x257 60/s'"),
        ({"camera": {"frames_per_s": 30}}, "camera was"),
        ({"virtual": {"stage": {"steps_per_mm": (1600, 800, 4000)}}}, "steps_per_mm was"),
    ],
)
def test_a_calibration_of_another_instrument_is_refused(data_dir, change, cause):
    with open_bench(data_dir, faulty(**change)) as bench, pytest.raises(InputError, match=cause):
        bench.prepare()


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("calibration.json", b'"version": 1', b'"version": 2', "Upgrade exine"),
        ("calibration.json", b"{", b"", "cannot be read"),
        ("calibration.json", b'"um_per_px": ', b'"um_per_px": -', "camera.um_per_px"),
        ("calibration.json", b'px": null', b'px": 1.8', "stage moves 2.0.* by 0.5"),
        ("flat-field.png", b"PNG", b"", "flat-field.png is missing or damaged"),
    ],
)
def test_a_calibration_that_cannot_be_trusted_stops_the_scan(data_dir, name, old, new, cause):
    path = read_latest(data_dir / "calibration-virtual").folder / name
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with open_bench(data_dir, faulty()) as bench:
        with pytest.raises(InputError, match=cause):
            bench.run()
        assert scans.latest_scan(bench.store, bench.slide.id) is None


def test_real_hardware_scans_uncalibrated_only_when_told_to(data_dir):
    with open_instrument(faulty()) as instrument:
        real = instrument.config.model_copy(update={"virtual": None})
        with pytest.raises(InputError, match="no calibration"):
            calibrated(replace(instrument, config=real), data_dir)
        allowed = real.model_copy(update={"allow_uncalibrated": True})
        assert calibrated(replace(instrument, config=allowed), data_dir).saved is None

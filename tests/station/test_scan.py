"""Whole scans through the serial driver, with a perfect detector in place of the network."""

from collections import Counter
from datetime import timedelta
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from exine.core.errors import InputError, StoppedError
from exine.core.geometry import Rect
from exine.runtime.reports.counts import count_intervals
from exine.runtime.station.scan.plan import Pattern, plan_scan
from exine.runtime.store.scans import pictures, scans
from support.bench import START, open_bench, small_config

DENSE = {"grains_per_mm2": 150, "rhythm": 0, "clump_share": 0.3, "dust_per_mm2": 0}
# So that the stage's own error cannot carry a grain over the edge of the examined area.
EXACT_STAGE = {"virtual": {"stage": {"steps_per_mm": [1e5] * 3, "settle_xy_ms": 0}}}


def places(grains):
    return np.array(sorted((each.x_mm, each.y_mm) for each in grains)).reshape(-1, 2)


def assert_same_grains(counted, planted):
    assert len(counted) == len(planted)
    apart_mm = np.linalg.norm(places(counted)[:, None] - places(planted), axis=2)
    assert (apart_mm.min(axis=0, initial=1) < 0.006).all()


@settings(max_examples=16)
@given(
    pattern=st.sampled_from(get_args(Pattern)),
    share=st.floats(0.2, 1),
    overlap_um=st.floats(20, 110),
    is_reversed=st.booleans(),
    stack=st.sampled_from(["sweep", "step"]),
    turned=st.sampled_from([{}, {"mirrored": True}, {"rotation_deg": 90}, {"rotation_deg": 180}]),
    seed=st.integers(0, 1000),
)
def test_the_count_is_exact_for_any_plan(
    pattern, share, overlap_um, is_reversed, stack, turned, seed
):
    scan = {"pattern": pattern, "share": share, "overlap_um": overlap_um, "stack": stack}
    camera = {"camera": turned, "virtual": {"camera": turned}}
    slide = {**DENSE, "seed": seed, "grain_depth_um": 2}
    config = small_config(EXACT_STAGE, camera, slide=slide, scan={**scan, "planes": 11})
    # A patch around the end of the first hour.
    patch = Rect(45.6, 3, 46.4, 3.5) if is_reversed else Rect(1.6, 3, 2.4, 3.5)
    plan = plan_scan(config.scan, patch, config.camera.optics.window_mm, slide_id=seed)
    with (
        TemporaryDirectory() as folder,
        open_bench(folder, config, is_reversed=is_reversed) as bench,
    ):
        truth = bench.virtual.slides[0]
        inner, outer = (
            {grain for field in plan.fields for grain in truth.grains_in(field.grown(by_mm))}
            for by_mm in (-1e-4, 1e-4)
        )
        assume(inner == outer)
        bench.run(plan=plan)
        assert_same_grains(bench.counted, bench.planted)
        [day] = count_intervals(bench.store, "roof", "day")
        assert day.count == len(inner)
        assert day.area_mm2 == pytest.approx(plan.area_mm2)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_each_grain_is_reported_in_its_hour(tmp_path, is_reversed):
    config = small_config(EXACT_STAGE, slide={"grains_per_mm2": 60, "rhythm": 0})
    with open_bench(tmp_path, config, hours=3, is_reversed=is_reversed) as bench:
        bench.run()
        along_mm = [48 - each.x_mm if is_reversed else each.x_mm for each in bench.planted]
        hours = count_intervals(bench.store, "roof", "1h")
    planted = Counter(START + timedelta(hours=x_mm // 2) for x_mm in along_mm)
    assert {hour.start: hour.count for hour in hours} == planted
    for hour in hours:
        assert hour.grains_per_m3 == pytest.approx(46.667 * hour.count / (2 * 0.177), rel=1e-4)
        assert "simulated" in hour.flags


def test_a_stopped_scan_resumes_with_its_own_plan_and_the_same_grains(tmp_path):
    config = small_config(EXACT_STAGE, slide=DENSE)
    for stop_at in (3, 9):
        with open_bench(tmp_path, config) as bench:
            cancel = bench.instrument.cancel
            with pytest.raises(StoppedError):
                bench.run(lambda done, total, at=stop_at, cancel=cancel: done < at or cancel.set())
            assert stop_at <= len(bench.fields) < 17
            assert bench.virtual.mechanics.idle_at_s <= bench.instrument.clock.now_s()
    with open_bench(tmp_path, small_config(EXACT_STAGE, slide=DENSE, scan={"share": 0.5})) as bench:
        progress = []
        bench.run(lambda done, total: progress.append((done, total)))
        assert progress[0][0] >= 9
        assert progress[-1] == (17, 17)
        assert_same_grains(bench.counted, bench.planted)
        assert bench.prepare().is_finished


def test_a_scan_does_not_resume_with_another_scale(tmp_path):
    with open_bench(tmp_path, small_config()) as bench, pytest.raises(StoppedError):
        bench.run(lambda done, total: done < 2 or bench.instrument.cancel.set())
    with open_bench(tmp_path, small_config(camera={"um_per_px": 1.1})) as bench:
        with pytest.raises(InputError, match=r"camera changed.*scan it anew"):
            bench.prepare()
        assert not bench.prepare(again=True).is_finished


def test_crops_and_a_share_of_whole_fields_are_kept(tmp_path):
    config = small_config(slide={"grains_per_mm2": 40, "rhythm": 0}, scan={"kept_field_share": 0.2})
    with open_bench(tmp_path, config) as bench:
        bench.run()
        scan_id = scans.latest_scan(bench.store, bench.slide.id).id
        assert len(list(tmp_path.glob("pictures/*/*.jpg"))) == len(bench.scan.plan.kept_fields) == 4
        for index in bench.scan.plan.kept_fields:
            assert pictures.read_field_picture(bench.store, scan_id, index).shape == (257, 320, 3)
        for grain in bench.counted:
            look = pictures.read_appearance(bench.store, grain.id)
            crop = look.crops[look.sharpest_crop].astype(int)
            red, green, _ = crop[len(crop) // 2, len(crop) // 2]
            assert red > green + 20
            assert 4 <= len(look.crops) <= 7


def test_stacks_that_the_memory_cannot_hold_are_refused(tmp_path, monkeypatch):
    with open_bench(tmp_path, small_config()) as bench:
        monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 1000, "SC_PAGE_SIZE": 4096}.get)
        with pytest.raises(InputError, match="GB of memory"):
            bench.prepare()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"stage": {"x_travel_mm": [-69, -50]}}, r"W1-0 in slot 1 needs x = -48\.1.*travel"),
        ({"stage": {"z_travel_mm": [-5.01, -1]}}, r"needs z = -5\.0"),
        ({"virtual": {"stage": {"travel_mm": [50, 110, 8]}}}, r"travel of -50 to 0"),
        ({"virtual": {"stage": {"steps_per_mm": [800, 800, 250]}}}, "z steps are 4 um"),
        ({"virtual": {"stage": {"grbl_settings": {1: 25}}}}, "let go between moves"),
        ({"scan": {"stack": "sweep"}, "camera": {"frames_per_s": 5}}, "cannot sweep"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_moves(tmp_path, changes, cause):
    with open_bench(tmp_path, small_config(changes)) as bench:
        with pytest.raises(InputError, match=cause):
            bench.run()
        assert bench.virtual.mechanics.idle_at_s == -np.inf
        assert scans.latest_scan(bench.store, bench.slide.id) is None

"""Faults that the controller knows nothing of: each hour is right, or missing with an alert."""

from contextlib import suppress

import cv2
import numpy as np
import pytest

from exine.calibration.clarity import clarity
from exine.core.errors import StoppedError
from exine.core.findings import FieldResult
from exine.core.optics import Optics
from exine.firmware_bridge.virtual.particles import draw_particle
from exine.runtime.reports.counts import count_intervals
from exine.runtime.station.scan.proof import BlindError, ProofKeeper
from exine.runtime.station.scan.unseen_tape import TAPE_NOT_SEEN
from exine.runtime.station.scan.views import StackView
from exine.runtime.store.scans import scans
from support.faults import DENSE, NEARLY_EMPTY, creeping_fog, fail_at, folded, outcome, two_sweeps

WIDE_SEARCH = {"scan": {"planes": 11, "plane_spacing_um": 4}}
QUICK = {"scan": {"planes": 11, "plane_spacing_um": 4, "focus_search_um": 60}}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"kind": "stall", "axis": "x"}, "does not follow the x motor"),
        ({"kind": "stall", "axis": "y"}, "does not follow the y motor"),
        ({"kind": "stall", "axis": "z"}, "does not follow the z motor"),
        ({"kind": "fog"}, "blurred"),
    ],
)
def test_a_lasting_fault_stops_the_scan_and_is_named(fault, cause):
    with two_sweeps(DENSE, QUICK, hours=1) as (bench, plan):
        fail_at(bench, 1.4, 0, **fault)
        wrong_hours, missing_fields, alert = outcome(bench, plan)
    assert wrong_hours == 0
    assert 9 <= missing_fields < len(plan.fields)
    assert cause in alert


def test_fog_that_creeps_in_stops_the_scan_before_grains_are_missed():
    with two_sweeps(DENSE, QUICK, creeping_fog(14, 14), hours=2) as (bench, plan):
        wrong_hours, missing_fields, alert = outcome(bench, plan)
    assert wrong_hours == 0
    assert 0 < missing_fields < len(plan.fields)
    assert alert


@pytest.mark.parametrize(
    ("slide", "fold_um"), [({**NEARLY_EMPTY, "seed": 38}, 400), (DENSE, -400), (DENSE, 130)]
)
def test_tape_out_of_reach_is_left_out_with_its_edges(slide, fold_um):
    with two_sweeps(slide, QUICK, folded(fold_um, 1.65, 3.65), hours=2) as (bench, plan):
        wrong_hours, missing_fields, alert = outcome(bench, plan)
    assert wrong_hours == 0
    assert 16 <= missing_fields < len(plan.fields)
    assert "not seen" in alert


def test_sunken_tape_is_no_zero_though_the_fields_around_it_are_empty_too():
    slide = {**NEARLY_EMPTY, "grains_per_mm2": 3, "coverslip_dust_per_mm2": 5}
    with two_sweeps(slide, QUICK, folded(-400, 2, 4), hours=2) as (bench, plan):
        assert "not seen" in outcome(bench, plan).alert
        assert count_intervals(bench.store, "roof", "1h")[1].count is None
        assert 0 not in bench.unreadable


def test_a_field_that_is_left_out_leaves_its_neighbour_the_grain_on_their_border():
    with two_sweeps({**DENSE, "grains_per_mm2": 200}, QUICK, hours=1) as (bench, plan):
        bench.run(plan=plan)
        scan_id = scans.latest_scan(bench.store, bench.slide.id).id
        grain = next(it for it in bench.counted if it.seen_in_field != it.owner_field)
        scans.withdraw_fields(bench.store, scan_id, [grain.seen_in_field], TAPE_NOT_SEEN)
        assert grain in bench.counted


def test_a_small_slip_is_followed(caplog):
    with two_sweeps(DENSE, QUICK, hours=1) as (bench, plan):
        fail_at(bench, 1.4, 0, kind="slip", size_um=70)
        assert outcome(bench, plan) == (0, 0, None)
    assert "homes and tries again" in caplog.text


@pytest.mark.parametrize(("kind", "is_mended"), [("lost-steps", True), ("slip", False)])
def test_a_shift_before_the_first_proof_is_noticed(kind, is_mended):
    with two_sweeps(DENSE, QUICK, hours=1) as (bench, plan):
        fail_at(bench, 0.3, 0, kind=kind, size_um=900)
        wrong_hours, missing_fields, alert = outcome(bench, plan)
    assert wrong_hours == 0
    assert (not missing_fields, not alert) == (is_mended, is_mended)


@pytest.mark.parametrize(
    ("seed", "x_mm", "sweep", "slip"),
    [
        pytest.param(805874, 2.6, 1, {"size_um": -812}, id="to a grain that looks alike"),
        pytest.param(619845, 1.925, 0, {"size_um": 798.8}, id="to dust that looks alike"),
        pytest.param(
            889727, 4.583, 0, {"size_um": -55, "axis": "y"}, id="after a grain at an edge"
        ),
    ],
)
def test_a_slip_on_nearly_bare_tape_gives_no_wrong_hour(seed, x_mm, sweep, slip):
    with two_sweeps({**NEARLY_EMPTY, "seed": seed}, WIDE_SEARCH) as (bench, plan):
        fail_at(bench, x_mm, sweep, kind="slip", **slip)
        wrong_hours, _, alert = outcome(bench, plan)
    assert wrong_hours == 0
    assert alert


def test_lost_steps_are_found_though_other_dust_lies_where_the_anchor_was():
    with two_sweeps({**NEARLY_EMPTY, "seed": 982655}, WIDE_SEARCH) as (bench, plan):
        fail_at(bench, 5.417, 0, kind="lost-steps", axis="y", size_um=262.122)
        assert outcome(bench, plan) == (0, 0, None)


@pytest.mark.parametrize(
    "slide", [{**NEARLY_EMPTY, "seed": 58}, {"seed": 1045}], ids=["faint speck", "spore at an edge"]
)
def test_a_thing_at_the_limit_of_sight_raises_no_alarm(slide, caplog):
    with two_sweeps(slide, WIDE_SEARCH) as (bench, plan):
        assert outcome(bench, plan) == (0, 0, None)
    assert not caplog.text


def test_another_objective_counts_no_field():
    twice = {"virtual": {"camera": {"um_per_px": 0.5}}}
    with two_sweeps(DENSE, QUICK, twice, hours=1) as (bench, plan):
        assert "scale is wrong" in outcome(bench, plan).alert
        assert not bench.fields


def test_a_stall_over_bare_glass_leaves_no_zero():
    stall = {"virtual": {"faults": [{"kind": "stall", "axis": "y", "after_s": 15}]}}
    with two_sweeps(NEARLY_EMPTY, QUICK, stall, hours=1) as (bench, plan):
        assert outcome(bench, plan).alert
        assert all(row.index < 9 for row in bench.fields)


def test_steps_lost_unseen_before_a_stop_are_found_on_resuming(monkeypatch, caplog):
    with two_sweeps(DENSE, QUICK, hours=2) as (bench, plan):
        fits = ProofKeeper._fits

        def bare_overlap_at_the_fault(keeper, last, view):
            return None if 1 < view.centre_mm[0] < 1.8 else fits(keeper, last, view)

        monkeypatch.setattr(ProofKeeper, "_fits", bare_overlap_at_the_fault)
        fail_at(bench, 1.3, 0, kind="lost-steps", size_um=80)
        with pytest.raises(StoppedError):
            bench.run(lambda done, total: done < 10 or bench.instrument.cancel.set(), plan=plan)
        bench.instrument.cancel.clear()
        assert not caplog.text
        assert outcome(bench, plan) == (0, 0, None)
    assert "homes and tries again" in caplog.text


@pytest.mark.parametrize(("kind", "size_um"), [("grain", 25), ("spore", 20), ("bubble", 30)])
def test_clarity_falls_with_blur_and_not_with_the_light(kind, size_um):
    passed = draw_particle(kind, size_um, 0.25, seed=1)
    passed = np.pad(passed, ((99, 99), (99, 99), (0, 0)), constant_values=1)

    def seen(level, blur_um):
        picture = cv2.convertScaleAbs(cv2.GaussianBlur(passed, (0, 0), 4 * blur_um), alpha=level)
        return clarity(picture, np.array(picture.shape[:2]) / 2, 0.25)

    assert seen(100, 0.2) == pytest.approx(seen(200, 0.2), abs=0.03)
    assert seen(200, 0.2) > 0.75 > 0.45 > seen(200, 4)


@pytest.mark.parametrize(
    ("calibrated", "first", "on_revisit", "counts"),
    [
        (None, 0.55, 0.55, True),
        (1.1, 0.55, 0.55, False),
        (1.1, 0.7, 0.65, True),
        (1.1, 0.7, 0.45, False),
    ],
)
def test_neither_an_anchor_nor_its_revisit_may_fall_far_below_the_calibration(
    calibrated, first, on_revisit, counts
):
    optics, proofs = Optics(320, 256, 1.0, 0.0, False), []
    slide = np.random.default_rng(0).uniform(0, 20, (200, 200)).astype(np.float32)

    def view(centre_mm, clear):
        x, y = (60 + np.linalg.solve(4 * optics.px_to_mm, centre_mm)).round().astype(int)
        relief, spots = slide[y : y + 64, x : x + 80], np.array([[0.01, 0.01, 0, 20, clear]])
        return StackView(centre_mm, 0, relief, relief, 20, spots, np.empty((0, 0)))

    keeper = ProofKeeper(optics, proofs.append, None, np.zeros(1, bool), calibrated)
    keeper.hold(FieldResult(0, 0, 0))
    keeper.observe(view(np.zeros(2), first))
    with suppress(BlindError):
        keeper.finish(lambda centre_mm, z_um: view(centre_mm, on_revisit))
    assert bool(proofs) == counts

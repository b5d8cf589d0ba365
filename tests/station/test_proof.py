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
from exine.runtime.station.scan.proof import BlindError, ProofKeeper
from exine.runtime.station.scan.unseen_tape import UnseenTape
from exine.runtime.station.scan.views import StackView
from support.faults import DENSE, NEARLY_EMPTY, creeping_fog, fail_at, outcome, two_sweeps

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


def test_a_fold_on_nearly_bare_tape_is_given_away_by_its_grain():
    fold = {"fold_um": 400, "from_mm": 2, "to_mm": 4}
    with two_sweeps({**NEARLY_EMPTY, "seed": 38}, QUICK, hours=2, fold=fold) as (bench, plan):
        wrong_hours, missing_fields, alert = outcome(bench, plan)
    assert wrong_hours == 0
    assert 4 <= missing_fields < len(plan.fields)
    assert "not seen" in alert


def test_sunken_tape_on_a_dense_slide_is_left_out_of_both_sweeps():
    fold = {"fold_um": -400, "from_mm": 1.6, "to_mm": 3.6}
    with two_sweeps(DENSE, QUICK, hours=2, fold=fold) as (bench, plan):
        wrong_hours, missing_fields, alert = outcome(bench, plan)
    assert wrong_hours == 0
    assert 16 <= missing_fields <= 22
    assert "not seen" in alert


def test_a_small_slip_is_followed(caplog):
    with two_sweeps(DENSE, QUICK, hours=1) as (bench, plan):
        fail_at(bench, 1.4, 0, kind="slip", size_um=70)
        assert outcome(bench, plan) == (0, 0, None)
    assert "homes and tries again" in caplog.text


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


@pytest.mark.parametrize("share_seen", [0.04, 0.3, 0.6, 0.9, 0.99])
def test_tape_that_is_empty_by_chance_stays_a_zero(share_seen):
    is_seen = np.random.default_rng(0).random(1600) < share_seen
    unseen = UnseenTape(1600, np.arange(1600) % 200)
    results = [FieldResult(index, 0, 0 if seen else None) for index, seen in enumerate(is_seen)]
    assert not any(unseen.newly_unseen(results[at : at + 8]) for at in range(0, 1600, 8))


def test_a_fold_that_two_sweeps_cross_does_not_pass_for_bare_tape():
    folded = {*range(6, 13), *range(27, 34)}
    results = [FieldResult(index, 0, None if index in folded else 0) for index in range(40)]
    assert UnseenTape(40).newly_unseen(results) == folded | {5, 13, 26, 34}


@pytest.mark.parametrize(
    ("second", "lost"), [(250, {*range(49, 54), *range(249, 254)}), (290, set())]
)
def test_short_blank_stretches_go_only_if_they_lie_side_by_side(second, lost):
    blank = {*range(50, 53), *range(second, second + 3)}
    results = [FieldResult(index, 0, None if index in blank else 0) for index in range(400)]
    unseen = UnseenTape(400, np.arange(400) % 200)
    assert {index for each in results for index in unseen.newly_unseen([each])} == lost


def test_a_fold_takes_its_whole_stretch_also_when_the_fields_come_later():
    results = [FieldResult(index, 0, 0 if index in (3, 20) else None) for index in range(30)]
    unseen = UnseenTape(30)
    assert unseen.newly_folded(8) == set()
    assert unseen.newly_unseen(results[:10]) == set(range(3, 10))
    assert unseen.newly_unseen(results[10:]) == set(range(10, 21))

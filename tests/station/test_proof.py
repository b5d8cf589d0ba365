"""Faults that the controller knows nothing of: each hour is right, or missing with an alert."""

import numpy as np
import pytest

from exine.core.errors import StoppedError
from exine.core.findings import FieldResult
from exine.runtime.station.scan.proof import ProofKeeper
from exine.runtime.station.scan.unseen_tape import UnseenTape
from support.faults import DENSE, NEARLY_EMPTY, fail_at, outcome, two_sweeps

QUICK = {"scan": {"planes": 11, "plane_spacing_um": 4, "focus_search_um": 60}}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"kind": "stall", "axis": "x"}, "does not follow the x motor"),
        ({"kind": "stall", "axis": "y"}, "does not follow the y motor"),
        ({"kind": "stall", "axis": "z"}, "does not follow the z motor"),
        ({"kind": "fog"}, "blurred"),
        ({"kind": "slip", "size_um": 900}, "not where it was"),
    ],
)
def test_a_lasting_fault_stops_the_scan_and_is_named(fault, cause):
    with two_sweeps(DENSE, QUICK, hours=1) as (bench, plan):
        fail_at(bench, 1.4, 0, **fault)
        wrong_hours, missing_fields, alert = outcome(bench, plan)
    assert wrong_hours == 0
    assert 9 <= missing_fields < len(plan.fields)
    assert cause in alert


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


def test_a_fold_out_of_reach_is_unreadable():
    fold = {"fold_um": 400, "from_mm": 2.3}
    with two_sweeps(DENSE, QUICK, hours=2, fold=fold) as (bench, plan):
        wrong_hours, _, alert = outcome(bench, plan)
        folded = {index for index, field in enumerate(plan.fields) if field.x1_mm > 2.3}
        assert folded <= bench.unreadable.keys()
        assert len(bench.unreadable) <= len(folded) + 4
    assert wrong_hours == 0
    assert "not seen" in alert


@pytest.mark.parametrize("share_seen", [0.04, 0.3, 0.6, 0.9, 0.99])
def test_tape_that_is_empty_by_chance_stays_a_zero(share_seen):
    is_seen, unseen = np.random.default_rng(0).random(1600) < share_seen, UnseenTape(1600)
    results = [FieldResult(index, 0, 0 if seen else None) for index, seen in enumerate(is_seen)]
    assert not any(unseen.newly_unseen(results[at : at + 8]) for at in range(0, 1600, 8))

"""Bare tape is a zero and lost tape is not, on made-up patterns without a microscope."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from exine.core.findings import FieldResult
from exine.core.geometry import Rect
from exine.runtime.station.scan.plan import ScanSettings, plan_scan
from exine.runtime.station.scan.tape_search import AcrossSearch, BesideSearch
from exine.runtime.station.scan.unseen_tape import UnseenTape

DEPOSIT, WINDOW_MM = Rect(0, 0, 48, 14), (0.32, 0.256)
FIELDS = plan_scan(ScanSettings(), DEPOSIT, WINDOW_MM, 1).fields


def left_out(per_mm2, rhythm, seed, lost=Rect(0, 0, 0, 0)):  # noqa: B008 (it is a tuple)
    """The fields that both rules leave out of a day's tape, of which one area is out of sight."""
    rng = np.random.default_rng(seed)
    specks_mm = rng.uniform(0, DEPOSIT[2:], (int(2 * per_mm2 * DEPOSIT.area_mm2), 2))
    day = 1 + rhythm * np.cos(2 * np.pi * (specks_mm[:, 0] / 48 + rng.random()))
    is_lost = ((specks_mm > lost[:2]) & (specks_mm < lost[2:])).all(axis=1)
    in_pictures = KDTree(specks_mm[(rng.uniform(0, 2, len(day)) < day) & ~is_lost] / WINDOW_MM)

    def shows_tape(centre_mm):
        return in_pictures.query(np.divide(centre_mm, WINDOW_MM), p=np.inf)[0] < 0.5

    is_seen = shows_tape([field.centre_mm for field in FIELDS])
    results = [FieldResult(index, 0, 0 if seen else None) for index, seen in enumerate(is_seen)]
    unseen = UnseenTape(len(FIELDS), BesideSearch(FIELDS, WINDOW_MM, shows_tape).is_blank_beside, 2)
    batches = (results[at : at + 20] for at in range(0, len(results), 20))
    out = {FIELDS[index] for batch in batches for index in unseen.newly_unseen(batch)}
    read = {field: seen for field, seen in zip(FIELDS, is_seen, strict=True) if field not in out}
    return out | AcrossSearch(DEPOSIT, WINDOW_MM, read, shows_tape).lost_fields()


@pytest.mark.parametrize("per_mm2", [0.2, 1.1, 14, 30])
def test_the_quiet_hours_of_dust_free_tape_stay_zeros(per_mm2):
    assert not any(left_out(per_mm2, 0.85, seed) for seed in range(3))


@pytest.mark.parametrize(
    ("per_mm2", "lost"),
    [(1.1, Rect(20.1, 0, 22.1, 14)), (45, Rect(20.1, 0, 20.9, 14)), (45, Rect(20, 3.5, 22, 5.5))],
    ids=["an hour of bare tape", "a narrow fold", "a blister under one sweep"],
)
def test_lost_tape_goes_whole_and_little_else(per_mm2, lost):
    out = left_out(per_mm2, 0, 0, lost)
    assert {field for field in FIELDS if lost.grown(0.1).holds(*field.centre_mm)} <= out
    assert all(lost.grown(1.2).holds(*field.centre_mm) for field in out)


@pytest.mark.parametrize("share_seen", [0.04, 0.3, 0.6, 0.9, 0.99])
def test_tape_that_is_empty_by_chance_stays_a_zero(share_seen):
    is_seen = np.random.default_rng(0).random(1600) < share_seen
    unseen = UnseenTape(1600)
    results = [FieldResult(index, 0, 0 if seen else None) for index, seen in enumerate(is_seen)]
    assert not any(unseen.newly_unseen(results[at : at + 8]) for at in range(0, 1600, 8))


def test_a_fold_that_two_sweeps_cross_does_not_pass_for_bare_tape():
    folded = {*range(6, 13), *range(27, 34)}
    results = [FieldResult(index, 0, None if index in folded else 0) for index in range(40)]
    assert UnseenTape(40).newly_unseen(results) == folded | {5, 13, 26, 34}


def test_a_fold_takes_its_whole_stretch_also_when_the_fields_come_later():
    results = [FieldResult(index, 0, 0 if index in (3, 20) else None) for index in range(30)]
    unseen = UnseenTape(30)
    assert unseen.newly_folded(8) == set()
    assert unseen.newly_unseen(results[:10]) == set(range(3, 10))
    assert unseen.newly_unseen(results[10:]) == set(range(10, 21))

from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.core.optics import Optics
from exine.runtime.station.scan.plan import Pattern, ScanPlan, ScanSettings, plan_scan

DEPOSIT = Rect(0, 0, 48, 14)
WINDOW_MM = (0.32, 0.256)


@given(
    pattern=st.sampled_from(get_args(Pattern)),
    share=st.floats(0.01, 1),
    overlap_um=st.floats(20, 120),
    corner_mm=st.floats(0, 40),
    size_mm=st.tuples(st.floats(0.05, 6), st.floats(0.05, 3)),
)
def test_fields_fit_the_picture_cover_the_share_and_never_overlap(
    pattern, share, overlap_um, corner_mm, size_mm
):
    deposit = Rect(corner_mm, 0, corner_mm + size_mm[0], size_mm[1])
    settings = ScanSettings(pattern=pattern, share=share, overlap_um=overlap_um)
    plan = plan_scan(settings, deposit, WINDOW_MM, slide_id=1)
    low, high = np.array(plan.fields)[:, :2], np.array(plan.fields)[:, 2:]
    assert plan.area_mm2 >= share * deposit.area_mm2 * (1 - 1e-5)
    assert (high - low + overlap_um / 1000 <= np.array(WINDOW_MM) + 1e-6).all()
    assert (low >= np.array(deposit[:2]) - 1e-9).all()
    assert (high <= np.array(deposit[2:]) + 1e-9).all()
    shared = (np.minimum(high[:, None], high) > np.maximum(low[:, None], low)).all(axis=2)
    assert shared.sum() == len(plan.fields)


def test_the_default_is_eight_even_sweeps_over_a_tenth_of_the_deposit():
    plan = plan_scan(ScanSettings(), DEPOSIT, WINDOW_MM, slide_id=1)
    assert len(plan.fields) == 1600
    assert plan.area_mm2 / DEPOSIT.area_mm2 == pytest.approx(0.1006, abs=1e-4)
    lanes_mm = sorted({round(field.centre_mm[1], 6) for field in plan.fields})
    assert lanes_mm == pytest.approx([(lane + 0.5) * 14 / 8 for lane in range(8)])
    assert len(plan.kept_fields) == 32


def test_bands_lie_in_the_middle_of_every_two_hours():
    plan = plan_scan(ScanSettings(pattern="bands"), DEPOSIT, WINDOW_MM, slide_id=1)
    x_mm = np.array([field.centre_mm[0] for field in plan.fields])
    middles_mm = [x_mm[x_mm // 4 == band].mean() for band in range(12)]
    assert middles_mm == pytest.approx(range(2, 48, 4))


def test_chance_is_seeded_differs_between_slides_and_survives_storage():
    settings = ScanSettings(pattern="random", seed=3)
    first, same, other = (plan_scan(settings, DEPOSIT, WINDOW_MM, slide) for slide in (1, 1, 2))
    assert first == same == ScanPlan.model_validate_json(first.model_dump_json())
    assert first.fields != other.fields
    assert first.kept_fields != other.kept_fields


@pytest.mark.parametrize(
    ("window_mm", "overlap_um", "cause"),
    [((0.1, 0.08), 80, "leaves too little"), ((0.04, 0.04), 20, "over 200,000 fields")],
)
def test_a_picture_that_is_too_small_is_refused(window_mm, overlap_um, cause):
    with pytest.raises(InputError, match=cause):
        plan_scan(ScanSettings(overlap_um=overlap_um), DEPOSIT, window_mm, slide_id=1)


@given(st.floats(-180, 180), st.booleans())
def test_the_window_lies_inside_a_turned_picture(rotation_deg, mirrored):
    optics = Optics(1280, 1024, 0.25, rotation_deg, mirrored)
    corners_mm = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) * optics.window_mm / 2
    corners_px = optics.to_picture_px(corners_mm, (0, 0))
    reach = np.abs(corners_px / (640, 512) - 1).max()
    assert reach == pytest.approx(1, abs=1e-6)
    assert optics.to_slide_mm(corners_px, (0, 0)) == pytest.approx(corners_mm)

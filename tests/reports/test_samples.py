import pytest

from exine.core.geometry import Rect
from exine.runtime.store.drums.samples import add_sample, correct_sample
from exine.runtime.store.review.decisions import withdraw_hours
from exine.runtime.store.scans.progress import recent_samples
from exine.runtime.store.sites import add_site, get_site
from support.site_store import BY, at, scan

QUARTER = [Rect(0, 0, 10, 2)]


def sample(site_store, start, end, count=None):
    start, end = (at(f"2026-04-{time}") for time in (start, end))
    slide = add_sample(site_store, "roof", start, end, air_m3=2, width_mm=10, height_mm=8)
    if count is not None:
        scan(site_store, slide, [9] * count, QUARTER)
    return slide


def test_the_volume_is_scaled_by_the_share_examined(site_store):
    slide = sample(site_store, "06 10:00", "06 11:00", 10)
    assert slide.deposit == (0, 0, 10, 8)
    (row,) = site_store.rows()
    assert (row.count, row.air_m3, row.grains_per_m3) == (10, 0.5, 20)
    assert (row.flow_basis, row.flags) == ("stated-volume", ())
    correct_sample(site_store, slide.name, air_m3=4, by=BY)
    assert site_store.rows()[0].grains_per_m3 == 10


def test_no_value_is_finer_than_its_sample(site_store):
    sample(site_store, "06 09:00", "06 12:00", 6)
    sample(site_store, "06 12:00", "06 13:00")
    assert [row.status for row in site_store.rows()] == ["too-coarse"] * 3 + ["not-scanned"]
    assert site_store.found("2h") == {}
    assert site_store.found("3h") == {"2026-04-06 09:00+00:00": 6}


def test_a_sample_from_noon_to_noon_is_reported_as_itself(site_store):
    sample(site_store, "06 12:00", "07 12:00", 6)
    sample(site_store, "07 13:00", "08 12:00", 0)
    assert {row.grains_per_m3 for row in site_store.rows("day")} == {None}
    assert [(row.start.hour, row.grains_per_m3) for row in site_store.rows("sample")] == [
        (12, 12),
        (13, 0),
    ]


def test_a_plate_that_is_changed_two_minutes_late_is_still_hourly(site_store):
    sample(site_store, "06 10:02", "06 11:02", 10)
    assert [row.grains_per_m3 for row in site_store.rows()] == [20, None]


def test_a_day_is_the_mean_of_its_samples_by_time(site_store):
    sample(site_store, "06 00:00", "06 06:00", 40)
    sample(site_store, "06 06:00", "07 00:00", 8)
    assert site_store.rows("day")[0].grains_per_m3 == pytest.approx(80 / 4 + 16 * 3 / 4)


def test_withdrawing_a_part_withdraws_the_whole_sample(site_store):
    sample(site_store, "06 09:00", "06 12:00", 6)
    withdraw_hours(site_store, "roof", at("2026-04-06 10:00"), at("2026-04-06 10:10"), by=BY)
    assert [(row.status, row.count) for row in site_store.rows("3h")] == [("withdrawn", None)]


def test_a_sites_recent_samples_are_listed_behind_another_sites_newer_ones(site_store):
    add_site(site_store, "yard", "UTC")
    sizes = {"air_m3": 2, "width_mm": 10, "height_mm": 8}
    for hour, site in enumerate(["roof", "roof", "roof", "yard", "yard"]):
        times = at(f"2026-04-06 0{hour}:00"), at(f"2026-04-06 0{hour}:30")
        add_sample(site_store, site, *times, name=f"S{hour}", **sizes)
    recent = recent_samples(site_store, get_site(site_store, "roof"), 2)
    assert [each.slide.name for each in recent] == ["S2", "S1"]

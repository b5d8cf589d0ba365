"""Each grain lands in its own hour and day."""

from datetime import date, timedelta

import pytest

from exine.core.geometry import Rect
from exine.runtime.store.drums.drums import correct_drum
from exine.runtime.store.drums.mounting import correct_slide
from exine.runtime.store.sites import correct_site
from support.site_store import BY, SiteStore, at, scan, sweeps

WHOLE = [Rect(0, 0, 48, 14)]
EVERY_HOUR = [1 + 2 * hour for hour in range(24)]


@pytest.mark.parametrize(
    ("start", "stop", "day", "hours"),
    [
        ("2026-03-23 12:00", "2026-03-30 13:00", date(2026, 3, 29), 23),
        ("2026-10-19 12:00", "2026-10-26 11:00", date(2026, 10, 25), 25),
    ],
)
def test_the_weeks_in_which_the_clocks_change(tmp_path, start, stop, day, hours):
    with SiteStore(tmp_path, "Europe/Madrid") as site_store:
        for slide in site_store.slides(start, stop):
            scan(site_store, slide, EVERY_HOUR, WHOLE)
        assert [row.count for row in site_store.rows()] == [1] * 168
        assert len(site_store.rows(first_day=day, last_day=day)) == hours
        (row,) = site_store.rows("day", first_day=day, last_day=day)
        assert (row.count, row.end - row.start) == (hours, timedelta(hours=hours))
        assert (row.grains_per_m3, row.coverage) == pytest.approx((1 / 0.6, 1))
        for step in ("2h", "3h"):
            assert sum(row.count for row in site_store.rows(step)) == 168


def test_the_night_of_the_change(tmp_path):
    with SiteStore(tmp_path, "Europe/Madrid") as site_store:
        slides = site_store.slides("2026-03-23 12:00+00:00", "2026-03-30 12:00+00:00")
        scan(site_store, slides[5], [25, 27])
        assert site_store.found() == {"2026-03-29 01:00+01:00": 1, "2026-03-29 03:00+02:00": 1}


def test_hours_are_local_where_the_offset_is_half_an_hour(tmp_path):
    with SiteStore(tmp_path, "Asia/Kolkata") as site_store:
        scan(
            site_store,
            site_store.slides("2026-04-06 06:00+00:00", "2026-04-07 06:00+00:00")[0],
            [0.9, 1],
        )
        assert site_store.found() == {"2026-04-06 11:00+05:30": 1, "2026-04-06 12:00+05:30": 1}


def test_the_day_begins_at_the_site_s_boundary(site_store):
    scan(site_store, site_store.slides()[0], [11.9, 12.1, 12.2])
    assert site_store.found("day") == {"2026-04-06 00:00+00:00": 3}
    correct_site(site_store, "roof", day_start_hour=6, by=BY)
    assert site_store.found("day") == {"2026-04-05 06:00+00:00": 1, "2026-04-06 06:00+00:00": 2}
    assert [row.status for row in site_store.rows("day")] == ["incomplete", "counted"]


def test_corrections_move_the_figures_without_a_new_scan(site_store):
    first, second = site_store.slides(stop="2026-04-08 00:00")
    scan(site_store, first, [5])
    assert site_store.found() == {"2026-04-06 02:00+00:00": 1}
    correct_slide(site_store, first.name, is_reversed=True, by=BY)
    assert site_store.found() == {"2026-04-06 21:00+00:00": 1}
    correct_drum(site_store, first.drum, start_mark_mm=4, by=BY)
    assert site_store.found() == {"2026-04-06 19:00+00:00": 1}
    correct_drum(site_store, first.drum, start=at("2026-04-06 01:00"), by=BY)
    assert site_store.found() == {"2026-04-06 20:00+00:00": 1}
    scan(site_store, second, [9, 9])
    correct_slide(site_store, first.name, piece=1, by=BY)
    assert site_store.found() == {"2026-04-06 03:00+00:00": 2, "2026-04-07 20:00+00:00": 1}


def test_a_field_that_straddles_an_hour_is_split(site_store):
    scan(site_store, site_store.slides()[0], [1.99, 2.0, 3], [Rect(0.5, 1, 3.5, 2)])
    assert [(row.count, row.area_mm2) for row in site_store.rows()[:2]] == [(1, 1.5), (2, 1.5)]


def test_a_day_on_two_drums_is_the_mean_of_both_by_time(site_store):
    (old,) = site_store.slides("2026-04-06 00:00", "2026-04-06 12:20", flows_l_min=[9, 10])
    (new,) = site_store.slides("2026-04-06 12:30", "2026-04-07 12:30", name="new")
    scan(site_store, old, [3] * 30 + [24.5], sweeps(4))
    scan(site_store, new, [0.5] + [9] * 10, sweeps(2))
    day = site_store.rows("day")[0]
    hours = 12 + 1 / 3, 11.5
    air_m3 = 0.06 * 9.5 * hours[0] * 1.8 / 14, 0.06 * 10 * hours[1] * 0.9 / 14
    mean = (31 / air_m3[0] * hours[0] + 11 / air_m3[1] * hours[1]) / sum(hours)
    assert (day.count, day.limits) == (42, "gamma")
    assert (day.grains_per_m3, day.air_m3) == pytest.approx((mean, sum(air_m3)))
    assert day.flags == ("no-sample", "under-10-percent")
    change = site_store.rows()[12]
    assert (change.count, change.coverage) == (2, pytest.approx(5 / 6))


@pytest.mark.parametrize("is_reversed", [False, True])
def test_tape_outside_the_drum_s_time_counts_nowhere(site_store, is_reversed):
    (slide,) = site_store.slides(stop="2026-04-06 05:00", start_mark_mm=2)
    correct_slide(site_store, slide.name, is_reversed=is_reversed, new_name="short", by=BY)
    scan(site_store, slide, [48 - x if is_reversed else x for x in (1, 3, 11, 13, 40)])
    assert site_store.found() == {"2026-04-06 00:00+00:00": 1, "2026-04-06 04:00+00:00": 1}
    assert site_store.rows("day")[0].area_mm2 == pytest.approx(10 * 1.8)


def test_glass_beside_the_deposit_is_no_examined_area(site_store):
    scan(site_store, site_store.slides()[0], [1], [Rect(-2, 13, 50, 17)])
    (day,) = site_store.rows("day")
    assert (day.count, day.area_mm2) == (0, 48)

"""Missing is never zero, and each kind of missing keeps its name."""

from dataclasses import replace
from datetime import date

import pytest

from exine.core.geometry import Rect
from exine.runtime.counts.statuses import Meter
from exine.runtime.reports.counts import count_intervals
from exine.runtime.store.drums.drum_log import (
    add_flow,
    add_incident,
    retract_flow,
    retract_incident,
)
from exine.runtime.store.drums.drums import add_drum
from exine.runtime.store.review.decisions import restore_hours, withdraw_hours
from support.site_store import BY, at, bands, scan, sweeps

HOURLY_FIELDS = sweeps(1, 1.8, 2)


def hour(number):
    return at(f"2026-04-06 {number:02}:00")


def test_the_kinds_of_missing_are_kept_apart(site_store):
    (slide,) = site_store.slides(start="2026-04-06 00:00", stop="2026-04-06 07:00")
    scan(site_store, slide, [3, 5, 7], HOURLY_FIELDS[:6], unreadable=[3], stop_after=5)
    add_incident(site_store, slide.drum, hour(1), hour(2), pump_off=True)
    withdraw_hours(site_store, "roof", hour(2), hour(3), by=BY)
    rows = site_store.rows(last_day=date(2026, 4, 6))[:8]
    assert [row.status for row in rows] == [
        *("counted", "trap-off", "withdrawn", "unreadable"),
        *("counted", "not-scanned", "outside-plan", "no-sample"),
    ]
    assert [row.grains_per_m3 for row in rows] == [0, None, None, None, 0, None, None, None]
    assert [row.count for row in rows] == [0, None, None, None, 0, None, None, None]


def test_a_drum_that_is_on_the_trap_is_not_scanned_yet(site_store):
    assert site_store.rows() == []
    add_drum(site_store, "roof", hour(0))
    assert {row.status for row in site_store.rows()} == {"not-scanned"}


@pytest.mark.parametrize(("hours_off", "status"), [(6, "counted"), (7, "incomplete")])
def test_a_day_needs_three_quarters_of_its_time(site_store, hours_off, status):
    (slide,) = site_store.slides()
    scan(site_store, slide, [1 + 2 * number for number in range(24)])
    stop = add_incident(site_store, slide.drum, hour(0), hour(hours_off), pump_off=True)
    (day,) = site_store.rows("day")
    assert (day.status, day.count, day.flags) == (status, 24 - hours_off, ("trap-off",))
    assert day.grains_per_m3 == (pytest.approx(12.963, abs=1e-3) if hours_off == 6 else None)
    retract_incident(site_store, slide.drum, stop.id, by=BY)
    assert site_store.rows("day")[0].count == 24


@pytest.mark.parametrize(
    ("sweeps_done", "hourly", "daily"),
    [(1, "incomplete", "incomplete"), (2, "counted", "incomplete"), (3, "counted", "counted")],
)
def test_a_partly_scanned_slide(site_store, sweeps_done, hourly, daily):
    scan(site_store, site_store.slides()[0], [1], stop_after=10 * sweeps_done)
    first = site_store.rows()[0]
    assert (first.status, site_store.rows("day")[0].status) == (hourly, daily)
    assert (first.coverage, first.flags) == (sweeps_done / 4, ("not-scanned", "under-10-percent"))


def test_a_sliver_of_a_field_neither_speaks_for_its_hour_nor_swamps_its_day(site_store):
    fields = [Rect(0, 0, 2.02, 2), Rect(2.02, 0, 4, 2), Rect(4, 0, 48, 2)]
    scan(site_store, site_store.slides()[0], [2.01], fields, unreadable=[1])
    assert (site_store.rows()[1].status, site_store.rows()[1].grains_per_m3) == ("incomplete", None)
    assert site_store.rows("day")[0].grains_per_m3 == 0


def test_tape_that_was_exposed_twice_gives_no_values(site_store):
    for slide in site_store.slides(stop="2026-04-13 03:00", accept_odd=True):
        scan(site_store, slide, [1, 7], [Rect(0, 0, 48, 14)])
    twice = ["twice-exposed"] * 3
    assert [row.status for row in site_store.rows()] == twice + ["counted"] * 165 + twice
    assert sum(site_store.found().values()) == 13


def test_bands_give_two_hours_and_days_whenever_the_drum_was_started(site_store):
    for slide in site_store.slides("2026-04-05 11:05", "2026-04-07 11:05"):
        scan(site_store, slide, [2 + 4 * band for band in range(12)], bands(), pattern="bands")
    day = {"first_day": date(2026, 4, 6), "last_day": date(2026, 4, 6)}
    for step in ("1h", "3h"):
        assert {(row.status, row.count) for row in site_store.rows(step, **day)} == {
            ("too-coarse", None)
        }
    assert [row.area_mm2 for row in site_store.rows("2h", **day)] == pytest.approx([6.3] * 12)
    (whole,) = site_store.rows("day", **day)
    assert (whole.count, whole.coverage, whole.limits, whole.flags) == (12, 1, "poisson", ())


def test_a_taxon_that_the_model_did_not_know(site_store):
    first, second = site_store.slides(stop="2026-04-08 00:00")
    scan(site_store, first, [1, (1, "unidentified"), (1, "not-pollen")], taxa=["Betula"])
    scan(site_store, second, [(1, "Alnus")], taxa=["Alnus", "Betula"])
    assert [(row.taxon, row.count) for row in count_intervals(site_store, "roof")] == [
        *[("total", 2), ("Alnus", None), ("Betula", 1), ("unidentified", 1)],
        *[("total", 1), ("Alnus", 1), ("Betula", 0), ("unidentified", 0)],
    ]
    assert [row.status for row in site_store.rows("day", "alnus")] == ["taxon-unknown", "counted"]


def test_withdrawn_hours_can_be_restored_in_part(site_store):
    scan(site_store, site_store.slides()[0], [1, 3, 5])
    before = site_store.rows()
    withdraw_hours(site_store, "roof", hour(0), hour(3), by=BY)
    restore_hours(site_store, "roof", hour(1), hour(2), by=BY)
    assert site_store.found() == {"2026-04-06 01:00+00:00": 1}
    restore_hours(site_store, "roof", hour(0), hour(9), by=BY)
    assert site_store.rows() == before


def test_flows_and_the_corrected_series(site_store):
    (slide,) = site_store.slides(flows_l_min=[])
    scan(site_store, slide, [1] * 100)
    (nominal,) = site_store.rows("day")
    assert (nominal.flow_basis, nominal.flags) == ("nominal", ("flow-assumed",))
    assert nominal.corrected_grains_per_m3 is None
    add_flow(site_store, slide.drum, 10)
    add_flow(site_store, slide.drum, 13.5, meter=Meter.RESISTANCE_FREE)
    (both,) = site_store.rows("day")
    assert (both.flow_basis, both.flags) == ("trap-meter", ())
    assert (both.grains_per_m3, both.corrected_grains_per_m3) == pytest.approx(
        (54.0123, 40.0091), abs=1e-4
    )
    assert (both.corrected_low, both.corrected_high) == pytest.approx((32.553, 48.662), abs=1e-3)
    odd = add_flow(site_store, slide.drum, 6, accept_odd=True)
    (low_flow,) = site_store.rows("day")
    assert (low_flow.air_m3, low_flow.flags) == (pytest.approx(0.8 * both.air_m3), ("odd-flow",))
    retract_flow(site_store, slide.drum, odd.id, by=BY)
    add_incident(site_store, slide.drum, hour(3), hour(4), pump_off=False, note="mowing")
    assert site_store.rows("day") == [replace(both, flags=("incident",))]


def test_a_power_cut_that_outlasts_its_drum_is_no_zero_on_the_next(site_store):
    (old,) = site_store.slides()
    (new,) = site_store.slides("2026-04-07 00:00", "2026-04-08 00:00")
    scan(site_store, new)
    add_incident(site_store, old.drum, hour(22), at("2026-04-07 01:00"), pump_off=True)
    rows = site_store.rows(first_day=date(2026, 4, 7))
    assert [row.status for row in rows[:2]] == ["trap-off", "counted"]

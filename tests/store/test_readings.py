"""Several readings of one slide, and what becomes of the grains of a count by eye."""

import random
from contextlib import suppress
from datetime import date, timedelta

import pytest

from exine.core.errors import InputError
from exine.runtime.reports.curves import load_curves
from exine.runtime.reports.methods import provenance
from exine.runtime.reports.readings import reading_in_force
from exine.runtime.store.counts.manual import add_manual_count, stretch_edges_mm
from exine.runtime.store.drums.drum_log import add_incident
from exine.runtime.store.drums.drums import correct_drum
from exine.runtime.store.drums.mounting import correct_slide
from exine.runtime.store.drums.slides import get_slide, list_slides
from exine.runtime.store.review.decisions import withdraw_hours
from support.commands import InProcess
from support.site_store import BY, SiteStore, at, scan

GRAINS_PER_M3_OF_ONE_PER_MM2 = 14 * 2 / 0.6


@pytest.fixture
def exine(site_store):
    return InProcess(site_store.data_dir)


@pytest.mark.parametrize("how", ["pump off", "stop corrected"])
def test_a_whole_slide_count_lies_on_the_exposed_tape(site_store, how):
    site_store.slides(name="W")
    add_manual_count(site_store, "W-0", {"Betula": [180]}, area_mm2=86.4)
    if how == "pump off":
        add_incident(site_store, "W", at("2026-04-06 18:00"), at("2026-04-07 00:00"), pump_off=True)
    else:
        correct_drum(site_store, "W", stop=at("2026-04-06 18:00"), by=BY)
    (day,) = site_store.rows("day")
    assert (day.count, day.area_mm2) == (180, 64.8)
    assert day.grains_per_m3 == pytest.approx(180 / 64.8 * GRAINS_PER_M3_OF_ONE_PER_MM2)


def test_a_stopped_pump_moves_grains_to_another_day_and_week(site_store):
    site_store.slides("2026-04-04 12:00", "2026-04-06 12:00", name="W")
    for name, grains in (("W-0", 0), ("W-1", 180)):
        add_manual_count(site_store, name, {"Betula": [grains]}, area_mm2=86.4)
    sunday = {"first_day": date(2026, 4, 5), "last_day": date(2026, 4, 5)}
    before = load_curves(site_store, "roof", **sunday).values[0, 0]
    add_incident(site_store, "W", at("2026-04-06 06:00"), at("2026-04-06 12:00"), pump_off=True)
    assert [row.count for row in site_store.rows("day", **sunday)] == [120]
    assert load_curves(site_store, "roof", **sunday).values[0, 0] == pytest.approx(before * 4 / 3)


def test_a_short_piece_is_counted_by_the_stretch_of_its_drum(site_store, exine):
    site_store.slides(stop="2026-04-07 04:00", name="W")
    last_hours = {"first_day": date(2026, 4, 7)}
    assert "by 2 h" in exine("manual add W-1 Betula=6,2 --area-mm2 14.4")
    assert [row.count for row in site_store.rows("2h", **last_hours)] == [6, 2]
    exine("manual add W-0 Betula=0,0,0,0,0,0,0,0 --area-mm2 86.4")
    assert "by 3 h" in exine("manual add W-1 Betula=6,2 --area-mm2 14.4 --why again")
    assert "by 2 h" in exine("manual add W-1 Betula=6,2 --area-mm2 14.4 --why again --hours 2")
    assert "4 counts" in exine.refusal("manual add W-1 Betula=6,2 --area-mm2 14.4 --hours 1")


def test_a_check_count_changes_no_figure_until_it_is_chosen(site_store, exine):
    scan(site_store, site_store.slides(name="W")[0], [1.0, 9.0, 9.5])
    scanned = site_store.rows()
    said = exine(
        "manual add W-0 Betula=5 --area-mm2 43.2 --check --reader Åsa --read-on 2026-04-09"
    )
    assert "changes no figure" in said
    assert site_store.rows() == scanned
    columns = ("id", "reader", "area_mm2", "grains", "is_in_force")
    machine, person = exine.json("manual list W-0")
    assert [machine[it] for it in columns] == [None, "machine", 86.4, 3, True]
    assert [person[it] for it in (*columns, "read_on")] == [1, "Åsa", 43.2, 5, False, "2026-04-09"]
    exine("manual add W-0 Betula=6 --area-mm2 43.2 --corrects 1 --why miscopied")
    assert site_store.rows() == scanned
    assert "rest on reading 1 by Åsa (6 grains" in exine("manual use W-0 1 --why bubbles")
    assert site_store.rows("day")[0].count == 6
    exine("manual use W-0 scan --why mistaken")
    assert site_store.rows() == scanned


def test_a_count_says_what_it_displaces_and_keeps_it(site_store, exine):
    scan(site_store, site_store.slides(name="W")[0], [1.0])
    said = exine("manual add W-0 Betula=5 --area-mm2 86.4")
    assert "instead of the scan (1 grain in 86.4 mm²)" in said
    assert "no hourly values" in said
    assert "Say why" in exine.refusal("manual add W-0 Betula=7 --area-mm2 86.4")
    assert "instead of reading 1 by tester" in exine("manual add W-0 Betula=7 --area-mm2 9 --why x")
    assert exine.json("manual show W-0 --reading 1")["counts"] == {"Betula": [5]}
    assert "rest on the scan" in exine("manual retract W-0 --why wrong")
    assert [it["id"] for it in exine.json("manual list W-0")] == [None, 1]


def test_a_slip_among_the_readings_is_refused(site_store, exine):
    site_store.slides(stop="2026-04-08 00:00", name="W")
    exine("manual add W-0 Betula=5 --area-mm2 86.4 --check")
    for line, cause in [
        ("use W-0 scan --why x", "not been scanned"),
        ("use W-0 7 --why x", "no reading 7. Name one of its readings: 1 by tester"),
        ("use W-1 1 --why x", "no manual count"),
        ("retract W-0 --why x", "no count in force"),
        ("add W-0 Betula=1 --area-mm2 9 --corrects 1", "Say why"),
        ("add W-0 Betula=1 --area-mm2 9 --reader Machine", "own name"),
        ("add W-0 Betula=1 --area-mm2 9 --read-on 2025-04-09", "exposed on 2026-04-06"),
    ]:
        assert cause in exine.refusal(f"manual {line}")


def test_the_methods_say_how_the_values_came_about(site_store, exine, tmp_path):
    def methods(site):
        return provenance(load_curves(site_store, site, taxa=["Betula"]))

    site_store.slides(name="W")
    exine("manual add W-0 Betula=5 --area-mm2 86.4")
    assert "All values are from slides that were counted by eye." in methods("roof")
    (tmp_path / "old.csv").write_text("date,Betula\n2026-04-01,4\n2026-04-02,9\n")
    exine(f"import {tmp_path}/old.csv --site old --timezone UTC --basis reviewed")
    assert "All values are imported from a table." in methods("old")
    exine(f"import {tmp_path}/old.csv --site roof --timezone UTC --basis reviewed")
    assert "1 from slides that were counted by eye; 2 imported from a table." in methods("roof")
    assert "grain by grain" not in methods("roof")


def make_a_history(store, chance):
    """Counts, incidents and corrections of one drum, in any order."""
    start = at("2026-10-23 00:00+00:00") + timedelta(minutes=chance.randrange(1440))

    def moment(low_h, high_h):
        return start + timedelta(minutes=chance.randrange(low_h * 60, high_h * 60))

    def period():
        begin = moment(0, 60)
        return begin, begin + timedelta(minutes=chance.choice([7, 120, 400, 2000]))

    def count():
        slide = get_slide(store, chance.choice(names))
        stretch_h = chance.choice([1, 2, 3, 24])
        size = len(stretch_edges_mm(slide, stretch_h)) - 1
        counts = {it: chance.choices([0, 1, 3, 41], k=size) for it in ("Betula", "Poaceae")}
        options = {"stretch_h": stretch_h, "is_check": chance.random() < 0.2, "by": BY}
        add_manual_count(store, slide.name, counts, area_mm2=slide.deposit.area_mm2 / 8, **options)

    names = [it.name for it in store.slides(str(start), str(moment(49, 72)), name="W")]
    changes = [
        lambda: add_incident(store, "W", *period(), pump_off=chance.random() < 0.8),
        lambda: withdraw_hours(store, "roof", *period(), by=BY),
        lambda: correct_drum(store, "W", stop=moment(30, 72), by=BY),
        lambda: correct_drum(store, "W", stop=moment(169, 180), accept_odd=True, by=BY),
        lambda: correct_drum(store, "W", start=moment(-9, 9), accept_odd=True, by=BY),
        lambda: correct_drum(store, "W", start_mark_mm=chance.uniform(-9, 9), by=BY),
        lambda: correct_slide(store, chance.choice(names), is_reversed=True, by=BY),
    ]
    for step in [count] * 3 + chance.choices([*changes, count, count], k=7):
        with suppress(InputError):  # Such as an incident after the corrected stop.
            step()


def test_the_grains_entered_are_reported_or_shown_as_withheld(tmp_path):
    reasons = set()
    for seed in range(8):
        with SiteStore(tmp_path / str(seed), "Europe/Zurich") as store:
            make_a_history(store, random.Random(seed))
            in_force = filter(None, (reading_in_force(store, it) for it in list_slides(store)))
            published = 0
            for reading in in_force:
                published += reading.grains - sum(reading.withheld.values())
                reasons |= set(reading.withheld)
            days = store.rows("day")
            assert sum(day.count or 0 for day in days) == published, seed
            second = days[1].start.date()
            assert store.rows("day", first_day=second, last_day=second)[0].count == days[1].count
            rows = store.rows("3h")
            if not any("too-coarse" in row.flags for row in rows):
                assert sum(row.count or 0 for row in rows) == published, seed
    assert reasons == {"trap-off", "withdrawn", "twice-exposed", "no-sample"}

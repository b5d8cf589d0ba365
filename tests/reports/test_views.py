from datetime import date, timedelta

import numpy as np
import pytest
from sqlalchemy import func, select

from exine.core.errors import InputError
from exine.runtime.counts.season import ClinicalRule, clinical_season, percentage_season
from exine.runtime.exchange.importing import Hints, import_table
from exine.runtime.printouts.html import document, fragment
from exine.runtime.reports import weeks
from exine.runtime.reports.bulletin import bulletin
from exine.runtime.reports.curves import load_curves
from exine.runtime.reports.levels import editable_schemes, read_schemes
from exine.runtime.reports.pollen_calendar import pollen_calendar
from exine.runtime.reports.rhythm import daily_rhythm
from exine.runtime.reports.season import season_report
from exine.runtime.store import tables
from exine.runtime.store.counts.manual import add_manual_count
from exine.runtime.store.drums.drums import correct_drum
from exine.runtime.store.review.decisions import label_grains, withdraw_hours
from exine.runtime.store.sites import correct_site
from support.commands import InProcess
from support.site_store import BY, at, scan, sweeps

FIELDS = sweeps(width_mm=48)
NAN = np.nan


def load_days(site_store, first, means, taxon="Betula", basis="automatic"):
    days = (date.fromisoformat(first) + timedelta(days=n) for n in range(len(means)))
    text = f"date,{taxon}\n" + "".join(f"{d},{m}\n" for d, m in zip(days, means, strict=True))
    added = {} if site_store.taxa.find(taxon) else {taxon: "tree"}
    import_table(site_store, text.encode(), "roof", hints=Hints(basis=basis, added=added))


def test_a_season_begins_on_reaching_its_tail_and_ends_on_passing_the_other():
    assert percentage_season(np.array([0, 2.5, NAN, 95, 0, 2.5]), 95) == (1, 5)
    assert percentage_season(np.array([2.4, 95.2, 2.4]), 95) == (1, 1)
    assert percentage_season(np.array([0, NAN]), 95) is None


@pytest.mark.parametrize(
    ("means", "expected"),
    [
        ([50, 0, 0, 0, 20, 9, 20, 20, NAN, 20, 20, 0, 0, 0, 99], (4, 10)),
        ([20, 20, 20, 20, 0, 0, 0, 20], None),
        ([19] * 9, None),
        ([10, 10, 10, 10, 60], (0, 4)),
    ],
)
def test_the_clinical_season_needs_five_days_in_seven_and_their_sum(means, expected):
    assert clinical_season(np.array(means, float), ClinicalRule(10, 100)) == expected


def test_a_season_tells_none_found_from_nothing_known(site_store):
    load_days(site_store, "1980-01-01", [1])
    load_days(site_store, "2024-03-01", [0] * 10)
    load_days(site_store, "2025-12-29", [0, 10, 20, 30, 40, 0])
    assert season_report(site_store, "roof", "betula", 2023).season.annual_integral is None
    empty = season_report(site_store, "roof", "Betula", 2024).season
    assert (empty.start, empty.annual_integral, empty.days_with_value) == (None, 0, 10)
    winter = season_report(site_store, "roof", "Betula", 2025, first_month=6).season
    assert (winter.start, winter.end, winter.peak) == (date(2025, 12, 30), date(2026, 1, 2), 40)
    with pytest.raises(InputError, match=r"no taxon 'Betla'.*Betula"):
        season_report(site_store, "roof", "Betla", 2025)


def test_levels_begin_at_their_limits_and_can_be_edited(site_store):
    def names(scheme, means):
        levels = read_schemes(site_store.data_dir).named(scheme).levels("betula", means)
        return [level and level.name for level in levels]

    assert names(None, [None, 0, 14.9, 15, 1500]) == [None, "none", "low", "moderate", "very high"]
    assert names("rea", [50, 50.1]) == ["moderate", "high"]
    path = editable_schemes(site_store.data_dir)
    path.write_text(path.read_text().replace("[15, 90,", "[16, 90,"))
    assert names(None, [15]) == ["low"]
    path.write_text(path.read_text().replace("[16, 90,", "[96, 90,"))
    with pytest.raises(InputError, match="rising"):
        names(None, [15])


def test_a_bulletin_withholds_automatic_values_unless_asked(site_store):
    load_days(site_store, "2026-04-06", [20, 100, 0, 0, 0], basis="reviewed")
    load_days(site_store, "2026-04-11", [777, 1])
    load_days(site_store, "2026-04-06", [0] * 7, "<b>Alnus", "reviewed")
    public = bulletin(site_store, "roof")
    (birch,) = public.taxa
    assert [day.level or day.status for day in birch.days] == [
        *("moderate", "high", "none", "none", "none", "unreviewed", "unreviewed")
    ]
    assert (birch.mean, public.withheld_days, public.none_found) == (24, 2, ["<b>Alnus"])
    page = document(public)
    assert ("777" in page, "<b>" in page, "&lt;b&gt;Alnus" in page) == (False, False, True)
    assert "777*" in fragment(bulletin(site_store, "roof", with_automatic=True))


def test_the_calendar_weighs_years_alike_and_keeps_its_gaps(site_store):
    load_days(site_store, "2024-04-01", [10] * 10 + [99] * 4)
    load_days(site_store, "2025-04-01", [30] * 5)
    (birch,) = pollen_calendar(site_store, "roof").taxa
    assert (birch.means[9], birch.years[9], birch.means.count(None)) == (20, 2, 35)


def test_the_rhythm_weighs_days_alike_and_takes_only_whole_ones(site_store):
    peaks = {"06": (13, 2400), "07": (15, 240), "08": (3, 24), "09": (3, 2400)}
    lines = [
        f"2026-04-{d} {h}:00,{n * (h == peak)}" for d, (peak, n) in peaks.items() for h in range(24)
    ]
    import_table(site_store, "\n".join(["date,total", *lines[:-1]]).encode(), "roof")
    rhythm = daily_rhythm(site_store, "roof")
    assert rhythm.days_used == 2
    assert {slot.hour: slot.percent for slot in rhythm.slots if slot.percent} == {13: 50, 15: 50}


def test_cached_curves_follow_every_change(site_store):
    first, second = site_store.slides("2026-04-05 00:00", "2026-04-07 00:00")
    earlier = {"start": at("2026-04-04 21:00"), "stop": at("2026-04-06 21:00")}
    seen = []
    for change in [
        lambda: scan(site_store, first, [1.0, 30.0, 47.0], FIELDS),
        lambda: label_grains(site_store, [1], "not-pollen"),
        lambda: label_grains(site_store, [2], "not-pollen"),
        lambda: add_manual_count(site_store, second.name, {"Betula": [3] * 24}, area_mm2=80),
        lambda: correct_drum(site_store, first.drum, **earlier, by=BY),
        lambda: load_days(site_store, "2026-04-07", [5], "total"),
        lambda: correct_site(site_store, "roof", day_start_hour=2, by=BY),
        lambda: withdraw_hours(
            site_store, "roof", at("2026-04-05 01:00"), at("2026-04-05 19:00"), by=BY
        ),
    ]:
        change()
        period = {"first_day": date(2026, 4, 4), "last_day": date(2026, 4, 7)}
        curves, rows = load_curves(site_store, "roof", **period), site_store.rows("day", **period)
        assert curves.numbers(0) == [row.grains_per_m3 for row in rows] not in seen
        assert curves.statuses(0) == [row.status for row in rows]
        seen.append(curves.numbers(0))
        with site_store.reading() as connection:
            assert connection.scalar(select(func.count()).select_from(tables.derived_weeks)) == 2


def test_a_change_while_a_week_is_worked_out_leaves_nothing_stale(site_store, monkeypatch):
    scan(site_store, site_store.slides()[0], [1.0], FIELDS)
    work_out = weeks._compute_weeks

    def overtaken(*arguments):
        stale = work_out(*arguments)
        label_grains(site_store, [1], "not-pollen")
        return stale

    with monkeypatch.context() as patch:
        patch.setattr(weeks, "_compute_weeks", overtaken)
        assert load_curves(site_store, "roof").values[0, 0] > 0
    assert load_curves(site_store, "roof").values[0, 0] == 0


def test_a_week_by_commands(site_store, tmp_path):
    first, second = site_store.slides(stop="2026-04-08 00:00")
    scan(site_store, first, np.linspace(0, 47, 30).tolist(), FIELDS)
    run, page = InProcess(site_store.data_dir), tmp_path / "page.html"
    assert "audit draw" in run.refusal(f"audit show {first.drum}")
    drawn = run.json(f"audit draw {first.drum} --size 20")["drawn"]
    assert run.json("report bulletin --site roof")["withheld_days"] == 1
    run(f"audit answer {' '.join(map(str, drawn))} --as Betula")
    assert "Answered: 20 of 20" in run(f"audit show {first.drum}")
    assert "like Betula=12" in run.refusal(f"manual add {second.name} Betula=x --area-mm2 86.4")
    run(f"manual add {second.name} Betula={','.join('3' * 24)} --area-mm2 86.4")
    assert "86.4 mm2" in run(f"manual show {second.name}")
    days = run.json("report levels --site roof --taxon Betula")
    assert [(day["basis"], day["level"]) for day in days] == [
        ("audited", "moderate"),
        ("reviewed", "moderate"),
    ]
    assert "own meter" in run("report levels --site roof")
    for command, words in {
        "bulletin": "38.9",
        "curve --step 1h": "<svg",
        "rhythm": "2 complete days",
        "calendar": "no value",
        "season --taxon Betula --year 2026": "counted by eye",
    }.items():
        run(f"report {command} --site roof --html {page}")
        assert words in page.read_text()
        assert "own meter" in page.read_text()
    run("grain undo")
    run(f"manual retract {second.name} --why miscounted")
    days = run.json("report levels --site roof --taxon Betula")
    assert [day["basis"] for day in days] == ["automatic", None]


def test_a_bulletin_says_none_found_only_of_a_taxon_without_gaps(site_store):
    load_days(site_store, "2026-04-06", [0], "Alnus", "reviewed")
    load_days(site_store, "2026-04-06", [0] * 7, "Fagus", "reviewed")
    week = bulletin(site_store, "roof")
    assert week.none_found == ["Fagus"]
    assert [day.grains_per_m3 for day in week.taxa[0].days] == [0] + [None] * 6


def test_a_year_without_values_is_not_a_year_without_a_season(site_store):
    load_days(site_store, "2025-04-06", [0] * 7)
    empty, missing = (
        fragment(season_report(site_store, "roof", "Betula", it)) for it in (2025, 2026)
    )
    assert (empty.count("No season"), missing.count("No season")) == (2, 0)

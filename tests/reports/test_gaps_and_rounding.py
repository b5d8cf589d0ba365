"""A printed figure claims no more than was measured."""

from bisect import bisect_right
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exine.core.errors import InputError
from exine.runtime.exchange.importing import Hints, import_table
from exine.runtime.printouts.html import fragment
from exine.runtime.reports.amounts import amount
from exine.runtime.reports.bulletin import bulletin
from exine.runtime.reports.level_table import level_table
from exine.runtime.reports.season import season_report
from support.commands import InProcess
from support.site_store import scan, sweeps

GAP = ["NA"]


def load_days(store, first, basis="reviewed", **means):
    start = date.fromisoformat(first)
    rows = [(start + timedelta(n), *it) for n, it in enumerate(zip(*means.values(), strict=True))]
    text = "\n".join(",".join(map(str, row)) for row in [("date", *means), *rows])
    import_table(store, text.encode(), "roof", hints=Hints(basis=basis))


@given(st.sampled_from([0, 15, 50, 90, 1500]), st.floats(-0.6, 0.6))
def test_a_printed_number_lies_in_the_level_of_its_value(limit, offset):
    limits, value = [15, 50.00000000000001, 90, 1500], abs(limit + offset)
    shown = float(amount(value, limits).replace(",", "").removeprefix("<"))
    assert (shown > 0, bisect_right(limits, shown)) == (value > 0, bisect_right(limits, value))
    assert shown == pytest.approx(value, abs=0.5)


def test_numbers_fit_their_levels_and_a_taxon_outside_the_scheme_has_none(site_store):
    load_days(site_store, "2026-04-06", Betula=[14.96, 15, 0.04, 0], Urtica=[0, 0, 0, 900])
    birch = level_table(site_store, "roof").taxa[0]
    assert [f"{day.printed} {day.level}" for day in birch.days] == [
        *("14.96 low", "15 moderate", "0.04 low", "0 none")
    ]
    run = InProcess(site_store.data_dir)
    assert "14.96 low" in run("report bulletin --site roof")
    assert "14.96" in run("report levels --site roof")
    page = fragment(level_table(site_store, "roof", taxa=["Urtica"], scheme="meteoswiss"))
    assert (page.count('<td class="no-level"'), page.count('<td class="level-0"')) == (4, 0)
    assert level_table(site_store, "roof", scheme="rea").taxa[0].level_starts == ["30", ">50"]


def test_a_bulletin_names_what_was_not_measured(site_store):
    load_days(site_store, "2026-03-01", Corylus=[5])
    load_days(site_store, "2026-04-06", Betula=[7] + GAP * 7, Alnus=[1] * 8)
    week = bulletin(site_store, "roof")
    assert ([row.taxon for row in week.taxa], week.not_measured) == (
        ["Alnus", "Betula"],
        ["Corylus"],
    )
    assert {day.gap_in_words for day in week.taxa[1].days} == {"not measured"}
    assert "Hazel (Corylus)" in fragment(week)
    assert [row.taxon for row in bulletin(site_store, "roof", taxa=["hazel"]).taxa] == ["Corylus"]
    assert [it.taxon for it in level_table(site_store, "roof", first_day=week.first_day).taxa] == [
        *("Alnus", "Betula", "Corylus")
    ]
    with pytest.raises(InputError, match="At most 200"):
        bulletin(site_store, "roof", comment="x" * 201)


def test_a_bulletin_opens_on_the_last_week_that_may_be_published(site_store):
    load_days(site_store, "2026-04-20", "automatic", Ambrosia=[9] * 7)
    assert "Ambrosia" not in repr(bulletin(site_store, "roof"))
    load_days(site_store, "2026-04-06", Betula=[7] * 7)
    assert bulletin(site_store, "roof").first_day == date(2026, 4, 6)
    assert bulletin(site_store, "roof", with_automatic=True).first_day == date(2026, 4, 20)
    assert "Ambrosia" not in repr(bulletin(site_store, "roof", date(2026, 4, 20)))


def test_a_bulletin_of_automatic_values_says_first_why_it_is_empty(site_store):
    load_days(site_store, "2026-04-20", "automatic", Ambrosia=[9] * 7)
    printed = InProcess(site_store.data_dir)("report bulletin --site roof")
    assert printed.startswith("Automatic values are left out.")
    assert "None" not in printed


def test_a_lower_bound_reads_as_one(site_store):
    scan(site_store, site_store.slides()[0], [1.0] * 30, sweeps(), crowded=[0])
    page = fragment(bulletin(site_store, "roof", with_automatic=True))
    assert all(words in page for words in ("≥16.2*", "≥moderate", "≥ means at least"))
    assert "≥16.2" in fragment(season_report(site_store, "roof", "Betula", 2026))


@pytest.mark.parametrize(
    ("means", "unknown"),
    [
        ([0, *[99] * 9, 0], []),
        ([0, *GAP * 9, 0, *[99] * 4, *GAP, *[99] * 4, 0], []),
        ([0, *GAP * 9, *[99] * 9, 0], ["start", "clinical_start"]),
        ([0, *[99] * 9], ["end", "clinical_end"]),
        ([99], ["start", "end", "clinical_start", "clinical_end"]),
    ],
)
def test_a_date_that_a_gap_may_hide_is_unknown(site_store, means, unknown):
    load_days(site_store, "2026-04-01", Betula=means)
    season = season_report(site_store, "roof", "Betula", 2026).season
    dates = ("start", "end", "clinical_start", "clinical_end")
    assert season.unknown == [name for name in dates if getattr(season, name) is None] == unknown
    assert (season.season_completeness is None) == bool(unknown)


def test_munichs_birch_gap_of_april_2010(site_store, real_data):
    table = (real_data / "counts/munich-daily.csv").read_bytes().split(b"2011-01-01")[0]
    import_table(site_store, table, "roof", hints=Hints(basis="reviewed"))
    run = InProcess(site_store.data_dir)
    lines = run("report bulletin --site roof --from 2010-04-01").splitlines()
    assert [line.count("not measured") for line in lines if "Birch" in line] == [7]
    season = run.json("report season --site roof --taxon Betula --year 2010")
    assert (season["start"], season["measured_start"]) == (None, "2010-04-09")
    assert (season["season_completeness"], season["annual_integral"]) == (None, 7107)
    assert "The start is unknown" in fragment(season_report(site_store, "roof", "Betula", 2010))

import io
import re
from datetime import date, datetime

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from exine.cli.main import error_text
from exine.core.errors import InputError
from exine.runtime.exchange.importing import Hints, import_table, remove_import
from exine.runtime.exchange.numbers import read_numbers
from exine.runtime.reports.counts import count_intervals
from exine.runtime.store.journal import history
from exine.runtime.store.review.decisions import withdraw_hours
from exine.runtime.store.sites import list_sites
from support.site_store import BY, at, scan, sweeps

CLEAN = "date,Betula,Poaceae\n2026-04-12,1234.5,NA\n2026-04-13,0,7\n"
VALUES = {("04-12", "Betula"): 1234.5, ("04-13", "Betula"): 0, ("04-13", "Poaceae"): 7}


def load(store, text, site="roof", zone=None, overwrite=False, **hints):
    content = text if isinstance(text, bytes) else text.encode()
    return import_table(store, content, site, zone, overwrite=overwrite, hints=Hints(**hints))


def values(store, step="day", site="roof"):
    style = "%m-%d" if step == "day" else "%H%z"
    rows = (row for row in count_intervals(store, site, step) if row.status == "counted")
    return {(row.start.strftime(style), row.taxon): row.grains_per_m3 for row in rows}


def hours(day, numbers):
    return "date,total\n" + "".join(f"{day} {h:02}:00,{n}\n" for h, n in enumerate(numbers))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Zürich;;\n;;\nDatum;Betula;Poaceae\n12.04.2026;1.234,5;\n;;\n13.04.26;0;7\n".encode(
            "cp1252"
        ),
        'Date , Betula , Poaceae,\n4/12/2026,"1,234.50",-\n4/13/2026,0,7\nTotal,1234.5,7\n',
        "sep=;\ndate;Betula (grains/m³);Poaceae;notes\n13/04/2026;0;7;wet\n12/04/2026;1 234,5;\n",
        '"","date","Betula","Poaceae"\n"1",12-Apr-26,1\'234.5,NA\n"2","April 13, 2026",0,7\n',
        "date,Betula,Poaceae\n,grains/m3,grains/m3\n46124,1.2345E3,\n20260413,0,7\nSource: us\n",
        "date,taxon,value\n2026-04-12,Betula,1234.5\n2026-04-13,betula,0\n2026-04-13,Poaceae,7\n",
        "Roof,grains/m3\nGroup,Taxon,12.4.2026,13.4.2026,Sum\nA,Birch,1234.5,0,1234.5\nB,Grass,,7,7",
        "Año;Mes;Día;Lat;Abedul;Gramíneas\n2026;abril;12;-3,2;1234,5;-999\n;;13;-3,2;0;7\n;;31;;;\n",
        "year,doy,low,high,Betula.pendula,Poaceae_spp\n26,102,-4,3,1234.5,-1\n26,103,-2,5,0,7\n",
        "Station,Date\nSampled on,Birke (Betula),Poaceae grains/m3,2m_temp\n"
        "2026-04-12,1234.5,-9999.0,-3\n2026-04-13,0,7,1\n",
        "date,year,day,BETU,POAC,URTI\n2026-04-12,2026,Sun,1234.5,n.a.,\n2026-04-13,2026,Mon,0,7,\n",
        "Data  birch_conc  Poaceae  Poaceae_mean\n12-apr-2026 1234.5 NA 9\n13-abr-26  0  7  9\n",
        "fecha,taxon,valor\n2026-04-12,Betula,1234.5\n2026-04-12,t_min,-2.5\n2026-04-13,Betula,0\n"
        "2026-04-13,Gramineae,7\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(site_store, content):
    load(site_store, content)
    assert values(site_store) == VALUES


def test_a_workbook_with_real_dates(site_store):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("cover").write(0, 0, "Pollen")
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, ["Date", "Betula", "Poaceae"])
        sheet.write_row(3, 1, [date(2026, 4, 12), 1234.5])
        sheet.write_row(4, 1, [datetime.fromisoformat("2026-04-13"), 0, 7])
    load(site_store, file.getvalue())
    assert values(site_store) == VALUES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "date,Betula\n01/02/2026,1\n02/02/2026,2\n",
            "Line 2, column 'date': '01/02/2026' is ambiguous.*dmy",
        ),
        ("date;Betula\n2026-04-12;1,234\n", "Line 2, column 'Betula': '1,234' is ambiguous"),
        ("date;Betula\n2026-04-12;1.234\n", "--decimal"),
        (
            "date;Betula\n2026-04-12;1,5\n2026-04-13;1.5\n",
            "Line 3, column 'Betula': '1.5' does not fit",
        ),
        ("date,Betula\n2026-04-12,1,5\n", "Line 2 has more cells"),
        ("date,Betula\n2026-04-12,-2.5\n", "--missing"),
        (
            "date,Betula\n2026-04-12,1\n2026-04-13,inf\n",
            "Line 3, column 'Betula': 'inf' is not a concentration",
        ),
        ("date,Betula\n2026-02-30,1\n", "Line 2, column 'date': '2026-02-30' is not a date"),
        ("date,Betula\nApril 2026,1\n", "is not a date"),
        ("date,Betula\n,1\n", "Line 2, column 'date': '' is not a date"),
        ("date,Betula\n2026-04-12,1\n2026-04-12,2\n", "Lines 2 and 3 both"),
        ("date,Betula,betula\n2026-04-12,1,2\n", "repeats"),
        ("date,rain,debris\n2026-04-12,1,2\n", "taxon list.*'rain', 'debris'.*--map"),
        ("date,Betula\n2026-04-12,NA\n", "no values"),
        ("date,Betula\nnothing yet,\n", "no values"),
        ("from,to,Betula\n2026-04-12,2026-04-19,1\n", "by a day at most"),
        (hours("2026-03-29", [1] * 4), "Line 4.*did not exist.*--table-timezone"),
        (hours("2026-10-25", [1] * 4), "happened twice"),
        ("Taxon,Week 1,Week 2\nGrass,6,5\n", "no real dates"),
        ("year,week,Betula\n2026,15,5\n", "no real dates"),
        ("month,day,Betula\n4,12,5\n", "no real dates"),
        (
            "year,month,day,Betula\n2026,2,30,5\n",
            "'year, month, day': 'year 2026, month 2, day 30'",
        ),
        (",2026-04-12,2026-04-13\nBetula,1,x\n", "Column 3, row 'Betula': 'x' is not"),
        (",2026-04-12,2026-04-13\nBetula,1,2\n,2026-05-12,2026-05-13\nOlea,1,2", "Line 3 begins"),
        ("date,Betula\n2025-04-12,1\ndate,Olea\n2026-04-12,2\n", "'Olea' begins a second table"),
        ("date,Betula\n,grains/cm2\n2026-04-12,2\n", "is not per m3"),
        ("date,Total,Summe\n2026-04-12,2,2\n", "are totals"),
        ("first,last,Betula\n2026-04-12,2026-04-19,2\n", "'first' and 'last' all hold dates"),
        ("date Betula Olea\n2026-04-12   2\n", "Line 2 has fewer cells"),
        ("year,month,day,Betula\n2026,1,30,5\n2026,,2,5\n", "Line 3.*month \\?"),
        ("date,Betula,Birke\n" + "".join(f"2026-04-1{n},{n},{n}\n" for n in range(5)), "the same"),
        ("", "is a header"),
        (b"PK\x03\x04 cut short", "damaged"),
        (bytes(range(256)), "is a header"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named_and_nothing_is_stored(site_store, text, cause):
    with pytest.raises(InputError) as refusal:
        load(site_store, text, "new", "Europe/Zurich")
    assert re.search(cause, error_text(refusal.value))
    assert [site.name for site in list_sites(site_store)] == ["roof"]


def test_hints_settle_what_a_table_leaves_open(site_store):
    text = "date;Betula\n01/02/2026;1,234\n02/02/2026;-555\n"
    load(site_store, text, date_order="dmy", decimal=",", missing=["-555"])
    assert values(site_store) == {("02-01", "Betula"): 1.234}


@given(st.lists(st.integers(0, 10**9), min_size=1), st.sampled_from([",.", ".,", "'.", " ,"]))
def test_grouped_numbers_are_read_exactly(hundredths, marks):
    cells = {f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)): n / 100 for n in hundredths}
    assert read_numbers(cells, None, None, ()) == cells


def test_the_hour_that_the_clocks_repeat_goes_by_its_place(site_store):
    text = hours("2026-10-25", [0, 1, 2]) + "2026-10-25 02:00,3\n2026-10-25 03:00,4\n"
    load(site_store, text, "new", "Europe/Zurich")
    found = values(site_store, "1h", "new")
    assert [found[hour, "total"] for hour in ("02+0200", "02+0100", "03+0100")] == [2, 3, 4]


def test_local_midnights_written_in_utc_keep_their_days(site_store):
    load(
        site_store,
        "date,Betula\n2026-03-28T23:00Z,1\n2026-03-29T22:00Z,2\n",
        "new",
        "Europe/Zurich",
    )
    assert values(site_store, site="new") == {("03-29", "Betula"): 1, ("03-30", "Betula"): 2}


def test_a_day_needs_three_quarters_of_its_hours_and_gives_none_of_its_own(site_store):
    load(site_store, hours("2026-04-12", range(18)))
    load(site_store, hours("2026-04-13", range(17)))
    load(site_store, "date,total\n2026-04-14,5\n")
    days = [(row.status, row.grains_per_m3) for row in site_store.rows("day")]
    assert days == [("counted", 8.5), ("incomplete", None), ("counted", 5)]
    assert {row.status for row in site_store.rows("1h")[48:]} == {"too-coarse"}
    assert {row.status for row in site_store.rows("day", "Betula")} == {"taxon-unknown"}
    withdraw_hours(site_store, "roof", at("2026-04-14 03:00"), at("2026-04-14 04:00"), by=BY)
    assert site_store.rows("day")[2].status == "withdrawn"


def test_importing_twice_changes_nothing_and_a_contradiction_needs_the_replace_option(site_store):
    load(site_store, CLEAN)
    entries = history(site_store, 1)
    (again,) = load(site_store, CLEAN.replace("Betula", "BETULA"))
    assert (again.added, again.unchanged, history(site_store, 1)) == (0, 3, entries)
    changed = CLEAN.replace("1234.5,NA", "1234.5,1").replace(",7", ",8")
    with pytest.raises(InputError, match=r"first is 7 .* the table has 8"):
        load(site_store, changed)
    assert values(site_store) == VALUES
    assert load(site_store, changed, overwrite=True)[0].replaced == 1
    assert remove_import(site_store, "roof", date(2026, 4, 12), date(2026, 4, 12), by=BY) == 2
    assert values(site_store) == {("04-13", "Betula"): 0, ("04-13", "Poaceae"): 8}


def test_a_sites_own_values_hold(site_store):
    (slide,) = site_store.slides("2026-04-13 00:00", "2026-04-14 00:00")
    scan(site_store, slide, [1.0], sweeps(width_mm=48))
    (own,) = site_store.rows("day", "Betula")
    assert load(site_store, CLEAN.replace(",0,", ",99,"))[0].beside_own == 2
    imported, scanned = site_store.rows("day", "Betula")
    assert (imported.flags, scanned) == (("imported",), own)
    assert site_store.rows("day")[1].count == 1


def test_locations_are_never_mixed(site_store):
    text = "date,site,Betula\n2026-04-12,north,1\n2026-04-12,south,2\n2026-04-13,North.,3\n"
    assert [it.site for it in load(site_store, text, "net", "UTC")] == ["net-north", "net-south"]
    assert load(site_store, text, "South", "UTC")[0].other_locations == ["north"]
    assert values(site_store, site="South") == {("04-12", "Betula"): 2}
    with pytest.raises(InputError, match="is in UTC, not Europe/Rome"):
        load(site_store, text, "South", "Europe/Rome")

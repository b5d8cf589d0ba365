import re
import zipfile
from dataclasses import replace
from datetime import date
from importlib.metadata import version
from io import BytesIO

import numpy as np
import pytest

from exine.core.errors import InputError
from exine.runtime.exchange.exporting import export_table
from exine.runtime.exchange.importing import import_table
from exine.runtime.exchange.sheets import HeaderRule, read_sheet
from exine.runtime.reports.counts import count_intervals
from exine.runtime.store.review.decisions import label_grains
from support.commands import InProcess
from support.site_store import SiteStore, scan, sweeps

TAXA = ("Betula", "Poaceae", "=1+1", "{=2}")

SOFTWARE = re.sub(r"\W", "_", f"exine {version('exine')}")


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    """Four slides over the night in which an hour comes twice. The third is not scanned."""
    random = np.random.default_rng(0)
    with SiteStore(tmp_path_factory.mktemp("station"), "Europe/Zurich") as site_store:
        slides = site_store.slides("2026-10-23 23:20", "2026-10-27 22:00", flows_l_min=[9.7])
        for slide in (slides[0], slides[1], slides[3]):
            grains = list(
                zip(random.uniform(0, 47, 60), random.choice(TAXA, 60).tolist(), strict=True)
            )
            scan(site_store, slide, grains, sweeps(width_mm=48), taxa=TAXA)
        label_grains(site_store, range(1, 61), "Betula")
        yield site_store


@pytest.mark.parametrize(
    ("layout", "step"),
    [
        *(("tidy", step) for step in ("1h", "3h", "day")),
        *(("xlsx", step) for step in ("1h", "day")),
        ("aerobiology-daily", "day"),
        *(("aerobiology-subdaily", step) for step in ("1h", "2h")),
        ("meteoswiss", "1h"),
    ],
)
def test_an_export_imported_again_gives_the_same_values(station, layout, step):
    copy = f"{layout} {step}"
    import_table(
        station, export_table(station, "roof", layout, step).content, copy, "Europe/Zurich"
    )
    taxa = TAXA[:2] if layout == "meteoswiss" else ("total", *TAXA)
    before, after = (
        [row for row in count_intervals(station, site, step, taxa=taxa) if row.status == "counted"]
        for site in ("roof", copy)
    )
    assert len(before) >= 2 * len(taxa)
    if layout in ("tidy", "xlsx"):
        assert after == [
            replace(it, limits=None, flow_basis=None, flags=("imported",)) for it in before
        ]
    assert [(it.start, it.end, it.taxon, it.grains_per_m3) for it in after] == [
        (it.start, it.end, it.taxon, it.grains_per_m3) for it in before
    ]


@pytest.mark.parametrize("layout", ["tidy", "xlsx"])
def test_an_export_imported_again_has_no_column_left_out(station, layout):
    content = export_table(station, "roof", layout, "day").content
    [result] = import_table(station, content, "again", "Europe/Zurich", dry_run=True)
    assert result.ignored_columns == []


def test_meteoswiss_days_are_those_of_utc(station):
    table = export_table(station, "roof", "meteoswiss", "day").content
    import_table(station, table, "swiss", "Europe/Zurich")
    assert export_table(station, "swiss", "meteoswiss", "day").content == table.replace(
        b"roof", b"swiss"
    )
    assert count_intervals(station, "swiss", taxa=["Betula"])[0].flags == (
        "other-edges",
        "imported",
    )


def test_names_stay_text_in_spreadsheets(station):
    assert b",'=1+1," in export_table(station, "roof", "aerobiology-daily").content
    with zipfile.ZipFile(BytesIO(export_table(station, "roof", "xlsx").content)) as book:
        assert not any(b"<f" in book.read(it) for it in book.namelist() if "worksheets/s" in it)


@pytest.mark.parametrize("layout", ["tidy", "aerobiology-subdaily", "meteoswiss"])
def test_automatic_values_can_be_left_out(station, layout):
    content = export_table(station, "roof", layout, "1h", only_checked=True).content
    import_table(station, content, f"checked {layout}", "Europe/Zurich")
    own, kept = (
        count_intervals(station, it, "1h", taxa=["Betula"]) for it in ("roof", f"checked {layout}")
    )
    reviewed = [it.start for it in own if it.basis == "reviewed" and it.status == "counted"]
    assert [it.start for it in kept if it.status == "counted"] == reviewed != []


def test_a_layout_without_flags_says_in_its_name_that_it_is_simulated(site_store):
    table = b"date,taxon,value,flags\n2026-04-06,Betula,5,simulated\n"
    for site, content in (("real", table.replace(b"simulated", b"")), ("demo", table)):
        import_table(site_store, content, site, "UTC")
    assert [
        export_table(site_store, it, "aerobiology-daily").file_name for it in ("real", "demo")
    ] == [
        f"real-aerobiology-daily-day-2026-04-06-to-2026-04-06-{SOFTWARE}.csv",
        f"demo-aerobiology-daily-day-2026-04-06-to-2026-04-06-{SOFTWARE}-SIMULATED.csv",
    ]


@pytest.mark.parametrize("layout", ["tidy", "xlsx", "aerobiology-daily", "meteoswiss"])
def test_two_sites_of_daily_values_are_both_exported(site_store, tmp_path, layout):
    import_table(site_store, b"date,Betula\n2026-04-06,5\n", "a", "Europe/Berlin")
    import_table(site_store, b"date,Alnus\n2026-04-08,7\n", "b", "UTC")
    (out := tmp_path / "exports").mkdir()
    InProcess(site_store.data_dir)(f"export --site a --site b --format {layout} --out {out}")
    [file] = out.iterdir()
    made_by = "" if layout in ("tidy", "xlsx") else f"-{SOFTWARE}"
    assert file.stem == f"a-b-{layout}-day-2026-04-06-to-2026-04-08{made_by}"
    import_table(site_store, file.read_bytes(), "copy", "UTC")
    rows = (count_intervals(site_store, f"copy-{it}", taxa=["Betula", "Alnus"]) for it in "ab")
    assert [[(it.start.day, it.grains_per_m3) for it in own] for own in rows] == [
        [(6, 5), (6, None)],
        [(8, None), (8, 7)],
    ]


def test_an_export_without_values_says_why(site_store):
    def why(*arguments, **options):
        return " ".join(export_table(site_store, "roof", *arguments, **options).why_empty)

    import_table(site_store, b"date,Olea\n2026-04-06,5\n", "roof")
    assert why("aerobiology-daily") == ""
    assert "longer intervals" in why("aerobiology-subdaily")
    assert "longer intervals" in why("tidy", "1h")
    assert "automatic" in why("xlsx", only_checked=True)
    assert "not counted" in why("aerobiology-daily", taxa=["Betula"])
    assert "days are 2026-04-06 to" in why(first_day=date(2020, 1, 1), last_day=date(2020, 1, 2))
    with pytest.raises(InputError, match=r"not counted\. The MeteoSwiss layout has only Betula"):
        why("meteoswiss")


def test_a_workbook_holds_real_dates(station):
    content = export_table(station, "roof", "xlsx", "1h", taxa=["total"]).content
    with zipfile.ZipFile(BytesIO(content)) as book:
        assert b"2026-10" not in book.read("xl/worksheets/sheet1.xml")
    sheet = read_sheet(content, HeaderRule(lambda row: "status" in row, ""))
    offset = list(sheet.header).index("start_offset")
    assert [row[offset] for row in sheet.rows if row[1] == "2026-10-25 02:00:00"] == [
        "+0200",
        "+0100",
    ]

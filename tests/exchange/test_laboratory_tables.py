"""Tables as laboratories keep them, through the command."""

import random
from datetime import date, timedelta

import pytest
import xlsxwriter

from support.commands import InProcess


@pytest.fixture
def run(tmp_path):
    return InProcess(tmp_path / "data")


@pytest.fixture
def importing(tmp_path):
    """Saves a table, and gives the command that imports it."""

    def importing(text):
        (tmp_path / "table.csv").write_text(text)
        return f"import {tmp_path}/table.csv --site s --timezone Europe/Rome"

    return importing


def columns(run):
    header, *rows = (
        line.split(",") for line in run("export --site s --format aerobiology-daily").splitlines()
    )
    return {name: " ".join(cells) for name, *cells in zip(header, *rows, strict=True)}


@pytest.mark.parametrize(
    ("name", "first_day", "left_out", "expected"),
    [
        (
            "weather-beside-pollen",
            "2024-02-10",
            {"rain_mm", "t_min", "t_max"},
            {
                "Corylus": "12.5 8 30",
                "Cupressaceae-Taxaceae": "40 22.5 118",
                "Betula": "0 0 0.5",
                "Poaceae": "0 0.5 0",
                "Alternaria": "0 1 2",
                "total-spores": "0 1 2",
            },
        ),
        (
            "calendar-and-total-columns",
            "2024-04-15",
            {"Anno", "Settimana", "Lat", "Lon"},
            {"total": "50.5 71", "Betula": "41.5 60", "Poaceae": "3 4.5"},
        ),
        (
            "taxa-in-rows",
            "2024-04-14",
            set(),
            {"Betula": "41 60 18", "Fraxinus": "9 NA 4", "Poaceae": "0 1 0"},
        ),
        ("year-month-day", "2024-04-14", set(), {"total": "55 82", "Betula": "41 60"}),
    ],
)
def test_an_awkward_table_gives_its_pollen(run, real_data, name, first_day, left_out, expected):
    [done] = run.json(f"import {real_data}/counts/awkward/{name}.csv --site s --timezone UTC")
    found = columns(run)
    assert found.pop("date").startswith(first_day)
    assert (found, set(done["ignored_columns"])) == (expected, left_out)


def test_weeks_are_refused_for_their_lack_of_dates(run, real_data):
    path = real_data / "counts/awkward/weeks-without-dates.csv"
    assert "no real dates" in run.refusal(f"import {path} --site s --timezone UTC")


@pytest.mark.parametrize("total", ["Total", "Gesamt", "Total des pollens", "Polen total", "Totale"])
def test_a_total_in_five_languages(run, importing, total):
    [done] = run.json(importing(f"date,{total}\n2024-04-14,5\n") + " --dry-run")
    assert done["taxa"] == ["total"]


def test_names_are_left_out_until_mapped_or_added_and_a_dry_run_keeps_nothing(
    run, importing, tmp_path
):
    command = importing("date,Olea,Betual,Thymbra,Peri,Olea cumulative\n2024-04-14,1,2,3,4,5\n")
    said = run(f"{command} --dry-run")
    assert "'Betual' (Betula?), 'Thymbra', 'Peri' (Periconia?), 'Olea cumulative'" in said
    assert not (tmp_path / "data").exists()
    assert "no column or taxon 'Betul'" in run.refusal(f"{command} --map Betul=Betula")
    assert "Did you mean Betula" in run.refusal(f"{command} --map Betual=Betla")
    command += " --map betual=birch --add Thymbra=weed"
    [foreseen] = run.json(f"{command} --dry-run")
    assert not (tmp_path / "data/taxa.toml").exists()
    assert run.json("site list") == []
    assert run.json(command) == [foreseen | {"is_dry_run": False}]
    assert columns(run) == {"date": "2024-04-14", "Betula": "2", "Olea": "1", "Thymbra": "3"}
    assert "Thymbra" in (tmp_path / "data/taxa.toml").read_text()


def test_a_gap_in_one_species_is_a_gap_in_their_sum(run, importing):
    days = "2024-04-14,1,2\n2024-04-15,NA,4\n2024-04-16,5,6\n"
    run(importing(f"date,Quercus.ilex,Quercus_robur\n{days}"))
    assert columns(run)["Quercus"] == "3 NA 11"


@pytest.mark.parametrize(("genus", "expected"), [(8, "8"), (2, "9")])
def test_a_genus_beside_its_species_counts_them_once(run, importing, genus, expected):
    run(importing(f"date,Quercus,Quercus ilex,Quercus robur\n2024-04-14,{genus},3,4\n"))
    assert columns(run)["Quercus"] == expected


def test_a_workbook_with_a_sheet_for_each_year(run, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("names").write_row(0, 0, ["Betula", "birch"])
        for day in (date(2023, 12, 31), date(2024, 1, 1)):
            sheet = book.add_worksheet(str(day.year))
            sheet.write_row(0, 0, ["date", "Corylus"])
            sheet.write_row(1, 0, [day, day.day])
    command = f"import {tmp_path}/b.xlsx --site s --timezone UTC"
    assert "sheets 2023, 2024 each hold a table" in run.refusal(command)
    assert "only names, 2023, 2024" in run.refusal(f"{command} --sheet 2025")
    run(f"{command} --sheet 2024")
    assert columns(run)["Corylus"] == "1"
    run(f"{command} --sheet all")
    assert columns(run)["Corylus"] == "31 1"


@pytest.mark.parametrize("is_turned", [False, True])
def test_29_years_keep_every_value_and_every_gap(run, importing, is_turned):
    rng, gaps = random.Random(0), ["NA", "", "-999", "-1", "9999"]
    every_day = [date(1992, 1, 1) + timedelta(n) for n in range(10593)]
    cells = {it: rng.choice([*gaps, "0", "3.5", "812"]) for it in every_day if it.year % 10 > 1}
    cells[every_day[0]] = cells[every_day[-1]] = "0"
    rows = [
        ("Date", "MinAirTempC", "Gramineae"),
        *((str(d), "-2.5", it) for d, it in cells.items()),
    ]
    lines = map(",".join, zip(*rows, strict=True) if is_turned else rows)
    run(importing("\n".join(["Daily pollen, 1992 to 2020", *lines])))
    expected = ("NA" if cells.get(day, "") in gaps else cells[day] for day in every_day)
    assert columns(run)["Poaceae"] == " ".join(expected)

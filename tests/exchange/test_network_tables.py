"""Made-up tables in the shapes in which national networks publish theirs."""

import csv
from datetime import date, timedelta

import numpy as np
import pytest

from exine.core.errors import InputError
from exine.runtime.counts.imported import blank_records
from exine.runtime.exchange.exporting import export_table
from exine.runtime.exchange.importing import Hints, import_table, remove_import
from exine.runtime.exchange.outcome import sentences
from exine.runtime.reports.curves import load_curves
from exine.runtime.reports.taxa import unlisted_records
from exine.runtime.store.counts.imported import store_imported
from exine.runtime.store.sites import get_site
from support.site_store import BY

FIRST_DAY, DAYS = date(1992, 1, 1), np.arange(365)


def season(peak_day, height):
    return (height * np.exp(-(((DAYS - peak_day) / 20) ** 2))).round()


def imported(store, columns):
    """What the import says, and the values that the reports then give."""
    lines = [",".join(["Date", *columns])]
    for day, *values in zip(DAYS.tolist(), *columns.values(), strict=True):
        lines.append(",".join(map(str, [FIRST_DAY + timedelta(day), *values])))
    [done] = import_table(store, "\n".join(lines).encode(), "roof")
    curves = load_curves(store, "roof").with_values()
    return " ".join(sentences(done)), dict(zip(curves.taxa, curves.values, strict=True))


def test_latin_genera_beside_english_weather(site_store):
    weather = dict.fromkeys(["MinAirTempC", "MaxAirTempC", "Precipitation", "Mercury"], DAYS - 9.5)
    ragweed = np.where(DAYS < 230, np.nan, season(245, 9))  # It was counted from August.
    rest, mugwort, herb = season(170, 5), season(220, 40), season(190, 7)
    pollen = {"Ambrosia": ragweed, "Artemisia": mugwort, "Asteraceae": rest}
    pollen |= {"Umbellifereae": herb, "Filipendula": 2 * herb, "Chenopodium": 3 * herb}
    said, found = imported(site_store, weather | pollen)
    expected = {"Ambrosia": ragweed, "Artemisia": mugwort, "Apiaceae": herb}
    expected |= {"Filipendula": 2 * herb, "Amaranthaceae": 3 * herb}
    expected["Asteraceae"] = rest + mugwort + np.nan_to_num(ragweed)
    np.testing.assert_equal(found, expected)
    assert "Added Ambrosia, Artemisia to Asteraceae" in said


def test_one_slip_does_not_count_the_children_twice(site_store):
    alder, birch, grass = season(60, 90), season(105, 400), season(160, 80)
    family = alder + birch
    family[105] = 40
    columns = {"Betulacee": family, "Ontano": alder, "Betulla": birch}
    columns |= {"Gramineae": grass, "Phleum": season(160, 30)}
    said, found = imported(site_store, columns)
    np.testing.assert_equal([found["Betulaceae"], found["Poaceae"]], [family, grass])
    assert "Betulaceae is taken to include Alnus, Betula." in said


def test_what_is_said_about_a_taxon_is_not_added_to_it(site_store):
    birch = season(105, 400)
    others = ["Betula (%)", "Betula livello", "Betula_riesgo", "Total %", "Betula grains/cm2"]
    _, found = imported(site_store, {"Betula": birch} | dict.fromkeys(others, DAYS % 5))
    np.testing.assert_equal(found, {"Betula": birch})


@pytest.mark.parametrize("has_spores", [False, True])
def test_no_spore_stays_in_the_total(site_store, has_spores):
    pine, spores = season(130, 400), season(200, 900)
    columns = {"Pinaceae": pine + 3, "Pinus": pine, "Alternaria": spores}
    _, found = imported(site_store, columns | {"Totale": pine + 3 + has_spores * spores})
    np.testing.assert_equal([found["total"], found["total-spores"]], [pine + 3, spores])


def test_the_total_of_a_table_of_spores_is_no_pollen(site_store):
    one, other = season(200, 900), season(220, 70)
    _, found = imported(site_store, {"Cladosporium": one, "Torula": other, "Total": one + other})
    assert set(found) == {"Cladosporium", "Torula", "total-spores"}


def test_a_species_that_the_import_adds_counts_under_its_genus(site_store):
    table = b"date,Quercus,Quercus ilex\n2024-04-14,2,30"
    import_table(site_store, table, "roof", hints=Hints(added={"Quercus ilex": "tree"}))
    assert load_curves(site_store, "roof", taxa=["Quercus"]).numbers(0) == [32]


@pytest.mark.parametrize(
    ("headings", "taxa"),
    [
        ("ALNU;BETU;POAC;OTHE;TEMP", ["Alnus", "Betula", "Poaceae"]),
        ("Cupresáceas/Taxáceas;Betula/Alnus;Pinos", ["Cupressaceae-Taxaceae", "Pinus"]),
        ("Cedar/Juniper;Total Mold;Total Weed", ["Cupressaceae", "total-spores"]),
    ],
)
def test_a_networks_own_headings(site_store, headings, taxa):
    table = f"date;{headings}\n2024-04-14" + ";1" * len(headings.split(";"))
    [done] = import_table(site_store, table.encode(), "roof", dry_run=True)
    assert done.taxa == taxa
    assert "TEMP" not in done.nearest


def test_an_export_lists_no_total_that_the_site_never_had(site_store):
    def exported(**options):
        lines = export_table(site_store, "roof", **options).content.decode().splitlines()
        return {row["taxon"] for row in csv.DictReader(lines)}

    import_table(site_store, b"date,Olea\n2026-04-05,2", "roof")
    assert (exported(), exported(taxa=["total"])) == ({"Olea"}, {"total"})
    site_store.slides()
    assert "total" in exported()


def test_a_date_in_a_spreadsheets_numbers(site_store):
    [done] = import_table(site_store, b"year;month;day;Olea\n2,024E+03;4E+00;5.0;1", "roof")
    assert done.first_day == date(2024, 4, 5)


def test_weather_that_an_old_import_stored_is_no_pollen_and_is_not_imported_again(site_store):
    site, records = get_site(site_store, "roof"), blank_records(1)
    records["start_s"], records["end_s"] = site.clock.period_s(FIRST_DAY, FIRST_DAY)
    records["grains_per_m3"] = 4
    names = ["Olea", "rain_mm", "t_max", "MaxAirTempC", "Anno", "Lat", "Thymbra", "Ozone"]
    with site_store.writing() as connection:
        series = dict.fromkeys(names, records)
        store_imported(connection, site, series, source="old", replace=False, by=BY)
    assert load_curves(site_store, "roof").with_values().taxa == ["Olea", "Ozone", "Thymbra"]
    [done] = import_table(site_store, b"date,Olea,rain_mm,Ozone\n1992-01-02,1,2,3", "roof")
    assert done.taxa == ["Olea"]
    period = "roof", FIRST_DAY, FIRST_DAY
    with pytest.raises(InputError, match="imported no 'Ozon'"):
        remove_import(site_store, *period, taxa=["Ozon"], by=BY)
    assert remove_import(site_store, *period, taxa=["ozone"], by=BY) == 1
    assert [it["name"] for it in unlisted_records(site_store)] == ["Thymbra"]

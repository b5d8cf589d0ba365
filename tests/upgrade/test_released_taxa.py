"""The names that exine 0.1.0 stored as they were typed."""

from exine.runtime.exchange.importing import import_table
from exine.runtime.store.database import Store


def figures(exine, site, column):
    found = {}
    for row in exine.json(f"report counts --site {site} --step day")["intervals"]:
        found.setdefault(row["taxon"], []).append(row[column])
    return found


def test_synonyms_are_joined_slips_are_kept_and_spores_leave_the_pollen(released):
    exine = released.exine
    assert [it["name"] for it in exine.json("taxon unlisted")] == ["Ambrosai", "Qercus"]
    imported = {it: days[:3] for it, days in figures(exine, "Mühle", "grains_per_m3").items()}
    assert imported["Betula"] == [130, 92.5, 0]
    assert imported["Poaceae"] == [3, 4, 7]
    assert imported["Ambrosai"] == [0, 1, 0]
    assert imported["total-spores"] == [940, 1255, None]

    counts = {it: sum(filter(None, days)) for it, days in figures(exine, "roof", "count").items()}
    assert not {"Gramineae", "Betula pendula"} & set(counts)
    assert (counts["Alternaria"], counts["Cladosporium"], counts["total-spores"]) == (17, 129, 146)
    [_, by_eye] = exine.json("manual list W16-0")
    assert (by_eye["grains"], by_eye["spores"]) == (31 + 4 + 2, 17)

    asked = "--taxon Betulaceae --taxon Betula"
    rows = exine.json(f"report counts --site roof --step day {asked}")["intervals"]
    assert [it | {"taxon": "Betula"} for it in rows[::2]] == rows[1::2]

    exine("taxon change Quercus --synonym Qercus")
    assert sum(filter(None, figures(exine, "roof", "count")["Quercus"])) == counts["Qercus"]


def test_a_table_that_was_imported_under_old_names_is_known_again(released):
    table = b"date,Gramineae,Poaceae\n2025-04-01,3,\n2025-04-03,2,5\n"
    with Store(released.data_dir) as store:
        [done] = import_table(store, table, "Mühle")
    assert (done.added, done.unchanged) == (0, 2)
    assert figures(released.exine, "Mühle", "grains_per_m3")["Poaceae"][:3] == [3, 4, 7]


def test_a_stored_slip_breaks_no_report_of_days_that_lack_it(released):
    exine, later = released.exine, "--from 2025-09-01"
    bulletin = exine.json(f"report bulletin --site Mühle {later} --with-automatic")
    assert "Ambrosai" in bulletin["not_measured"]
    levels = f"report levels --site Mühle {later} --to 2025-09-02"
    days = exine.json(levels)
    assert [it["grains_per_m3"] for it in days if it["taxon"] == "Ambrosai"] == [None, None]
    assert "Ambrosia" in exine.refusal(f"{levels} --taxon Ambrosa")
    with released.serving() as hub:
        page = hub.get("/site/bulletin", name="Mühle", automatic="yes", **{"from": "2025-09-01"})
    assert (page.status_code, "Ambrosai" in page.text) == (200, True)

"""All sites at once, and the station's reports on the server."""

import csv
import io
from datetime import date
from importlib.metadata import version

import numpy as np
import pytest
import requests
from bs4 import BeautifulSoup
from python_calamine import CalamineWorkbook

from exine.core.errors import InputError
from exine.runtime.exchange.exporting import export_table
from exine.runtime.network.server import accounts, tables
from exine.runtime.network.server.received import ReadersView
from exine.runtime.reports.curves import load_curves
from exine.runtime.reports.methods import provenance
from exine.runtime.store.audit.audits import draw_audit
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.sites import add_site, correct_site
from support.commands import InProcess
from support.network import grain_ids, scan, sync
from support.pollen_years import days_up_to, import_days
from support.site_store import BY

PLACE = {"latitude": 48.1645, "longitude": -3.5, "height_m": 510, "description": "=A flat roof"}


@pytest.fixture
def network(hub, site_store):
    """`roof` has a scanned day. `field` has imported days, with taxa but no total."""
    correct_site(site_store, "roof", details=PLACE, by=BY)
    (slide,) = site_store.slides()
    scan(site_store, slide, [5, 5])
    label_grains(site_store, grain_ids(site_store, slide), "Betula")
    add_site(site_store, "field", "UTC")
    days = days_up_to(date(2026, 4, 7), 3)
    import_days(site_store, {day: {"Alnus": 2, "Betula": 100} for day in days}, "field")
    hub.connect(site_store)
    sync(site_store)
    return hub


def rows_of(response):
    assert response.status_code == 200, response.text
    rows = BeautifulSoup(response.text, "html.parser").select("table")[0].select("tr")
    return [[cell.get_text(" ", strip=True) for cell in row.select("th, td")] for row in rows]


def test_a_table_without_a_total_has_its_taxa_last_day_and_basis(network):
    site = network.site("field")
    assert (site["last_sampled"], site["completeness"]) == ("2026-04-08T00:00:00Z", 1)
    assert {it["basis"] for it in network.json("revisions", site="field")} == {"reviewed"}
    assert "<option selected>Betula<" in (curve := network.get("/site", name="field").text)
    assert 'class="key band"' not in curve
    assert 'class="key band"' in network.get("/site", name="roof").text
    assert rows_of(network.get("/network"))[1][-2:] == ["by taxon 7 Apr", "Its taxa have no total"]


def test_one_table_and_one_bulletin_hold_all_sites(network):
    for response in (network.get("/table", day="2026-04-06"), network.get("/bulletin")):
        heading, field, roof, starts = rows_of(response)
        birch = heading.index("Birch Betula")
        assert (field[1], field[birch]) == ("\N{EN DASH}", "100 high")
        assert (roof[birch], starts[birch]) == ("1.1 low", "15 90 1,500")
    assert (field[0], roof[0]) == ("field only 3 of 7 days", "roof only 1 of 7 days")
    response = network.get("/bulletin", site_pages="yes", issuer="<b>Us")
    assert response.text.count("by &lt;b&gt;Us on") == 3
    assert response.text.count('class="site-bulletin"') == 2


def test_the_week_s_highest_mean_is_a_checked_one(hub, site_store):
    slides = site_store.slides(stop="2026-04-09 00:00")
    for slide, grains in zip(slides, (4, 2, 40), strict=True):
        scan(
            site_store,
            slide,
            [5] * grains + [(5, "Olea")] * (grains == 40),
            taxa=("Betula", "Olea"),
        )
    for slide in slides[:2]:
        label_grains(site_store, grain_ids(site_store, slide), "Betula")
    hub.connect(site_store)
    sync(site_store)
    assert rows_of(hub.get("/bulletin"))[2][:3:2] == ["roof only 2 of 7 days", "2.2 low"]
    assert "Olea" not in hub.get("/bulletin").text
    assert rows_of(hub.get("/bulletin", automatic="yes"))[2][2] == "21.6 A moderate"


def test_the_export_is_the_station_s_and_names_place_software_and_model(network, site_store):
    served = network.get("/api/v1/export")
    assert served.content == export_table(site_store, ["field", "roof"]).content
    *_, last = csv.DictReader(io.StringIO(served.text))
    software = f"exine {version('exine')}"
    origin = ["48.1645", "-3.5", "510.0", "'=A flat roof", software, "model"]
    assert list(last.values())[-6:] == origin
    book = network.get("/api/v1/export", site="roof", format="xlsx").content
    cells = CalamineWorkbook.from_filelike(io.BytesIO(book)).get_sheet_by_index(0).to_python()
    assert cells[-1][-4:] == [510, "=A flat roof", software, "model"]
    foreign = export_table(site_store, "roof", "aerobiology-daily")
    assert f"{software}, from counts by the model model." in foreign.note
    assert "48.1645° N, 3.5000° W, 510 m above sea level" in foreign.note
    assert foreign.file_name.endswith("-model-model.csv")


@pytest.mark.parametrize("step", ["day", "2h"])
def test_reports_read_the_same_curves_as_on_the_station(network, site_store, step):
    for site in ("roof", "field"):
        period = {"first_day": date(2026, 4, 1), "last_day": date(2026, 4, 9)}
        with network.database.reading() as connection:
            served = load_curves(ReadersView(connection, network.folder, "r"), site, step, **period)
        own = load_curves(site_store, site, step, **period)
        assert (served.taxa, provenance(served)) == (own.taxa, provenance(own))
        for column in own.cells.dtype.names:
            np.testing.assert_array_equal(served.cells[column], own.cells[column])


def test_every_report_opens_for_any_site(network):
    for view in ("rhythm", "calendar", "levels", "bulletin", "season"):
        assert network.get(f"/site/{view}", name="roof").status_code == 200, view
    assert "Betula pollen at field" in network.get("/site/season?name=field&taxon=Betula").text
    chosen = network.get("/site/bulletin?name=field&taxa=Alnus&language=de&taxon=Betula&year=")
    assert [row[0] for row in rows_of(chosen)[2:]] == ["Erle Alnus"]
    assert 'href="/site/season?name=field&amp;taxon=Betula"' in chosen.text
    assert 'class="key band"' not in chosen.text
    refused = network.get("/site/levels", name="roof", **{"from": "2020-01-01"})
    assert (refused.status_code, 'value="2020-01-01"' in refused.text) == (400, True)


def test_a_new_place_arrives_without_sending_days_again(network, site_store):
    exine = InProcess(site_store.data_dir)
    exine("site correct roof --latitude -33.9 --longitude 18.4 --why moved")
    with network.database.reading() as connection:
        before = len(connection.execute(tables.batches.select()).all())
        sync(site_store)
    with network.database.reading() as connection:
        assert len(connection.execute(tables.batches.select()).all()) == before
    assert [network.site()[key] for key in PLACE] == [-33.9, 18.4, 510, "=A flat roof"]


@pytest.mark.parametrize(
    "details",
    [
        {"latitude": 91, "longitude": 0},
        {"latitude": 4},
        {"height_m": float("nan")},
        {"description": "\0"},
    ],
)
def test_an_impossible_place_is_refused(site_store, details):
    with pytest.raises(InputError, match="Check the site's"):
        correct_site(site_store, "roof", details=details, by=BY)


def test_stations_are_listed_and_marked(hub, site_store):
    (slide,) = site_store.slides()
    scan(site_store, slide, [5, 5])
    audit = draw_audit(site_store, slide.drum, whole_fields=0)
    hub.connect(site_store)
    sync(site_store)
    assert hub.site()["station"]["last_audit"] is None
    label_grains(site_store, audit.drawn, "Betula")
    sync(site_store)
    accounts.add_station(hub.database, "new", [])
    released = accounts.add_station(hub.database, "released", [])
    hello = {"format": 1, "acknowledged": None, "unanswered": []}
    assert hub.post("hello", released, json=hello).ok
    _, lab, new, old = rows_of(hub.get("/stations"))
    assert lab[1:4] == ["just now", version("exine"), "model"]
    assert lab[4] != new[4] == "none reported"
    assert (new[1], old[2]) == ("silent: never", "behind: 0.1.0")
    with hub.database.writing() as connection:
        connection.execute(tables.stations.update().values(last_contact_s=0))
    assert hub.site()["station"]["is_silent"]


@pytest.mark.parametrize(("asked", "to"), [("/table?day=", "/table?day="), ("//elsewhere", "/")])
def test_a_login_returns_only_to_a_page_of_the_server(hub, asked, to):
    accounts.add_user(hub.database, "ada", "a long password")
    form = {"name": "ada", "password": "a long password", "next": asked}
    assert requests.post(f"{hub.url}/login", form, allow_redirects=False).headers["Location"] == to

"""The public pages, and what no route may tell a visitor."""

import io
import zipfile
from datetime import date, datetime, timedelta, timezone
from itertools import cycle
from string import Formatter

import numpy as np
import pytest
import requests
from bs4 import BeautifulSoup

from exine.runtime.network.server import accounts
from exine.runtime.network.server.app import ROUTERS
from exine.runtime.network.server.outlook import trend
from exine.runtime.network.server.visibility import Visibility
from exine.runtime.network.server.wording import phrases, preferred_language
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.sites import add_site, correct_site
from exine.runtime.store.tables import scans
from support.network import grain_ids, scan, sync
from support.pollen_years import days_up_to, import_days
from support.site_store import BY, SiteStore

TODAY = datetime.now(timezone.utc).date()


def publish(hub, store, visibility=Visibility.PUBLIC, **settings):
    hub.connect(store, **settings)
    sync(store)
    accounts.change_site(hub.database, "roof", visibility=visibility)


def page(hub, path, **query):
    response = hub.get(path, public=True, **query)
    assert response.status_code == 200, response.text
    return BeautifulSoup(response.text, "html.parser")


def texts(soup, selector):
    return [" ".join(each.get_text().split()) for each in soup.select(selector)]


@pytest.mark.parametrize(
    ("header", "language"),
    [
        ("de-CH,de;q=0.9,en;q=0.8", "de"),
        ("nl, en;q=0.5, FR;q=0.7", "fr"),
        ("es-419", "es"),
        ("it;q=0, ja", "en"),
        ("*;q=x,,;", "en"),
    ],
)
def test_the_browser_chooses_the_language(header, language):
    assert preferred_language(header) == language


def test_every_phrase_has_five_languages_with_the_same_blanks():
    for key, versions in phrases().items():
        blanks = {tuple(part[1] for part in Formatter().parse(it) if part[1]) for it in versions}
        assert (len(versions), len(blanks)) == (5, 1), key


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([10, 10, 10, 15], "rising"),
        ([10, 10, 10, 14], "steady"),
        ([30, np.nan, 30, 20], "falling"),
        ([0, 0, 0, 1], "steady"),
        ([0, 0, 0, 0], "steady"),
        ([np.nan, np.nan, 1, 50], None),
        ([5, 5, 5, np.nan], None),
    ],
)
def test_a_trend_needs_a_clear_change(values, expected):
    assert trend(np.array(values, float)) == expected


def test_it_says_whether_birch_is_high(hub, site_store):
    usual = {"Betula": 20, "Poaceae": 30, "Alnus": 0, "Quercus": 5, "Alternaria": 1234}
    week = dict.fromkeys(days_up_to(TODAY - timedelta(days=1), 4), usual)
    week[max(week)] = {"Betula": 120, "Poaceae": 4.96, "Alnus": 0, "Alternaria": 1234}
    import_days(site_store, week)
    publish(hub, site_store)
    english = page(hub, "/")
    assert texts(english, ".plants li") == [
        "Birch high ↗ rising",
        "Grasses low ↘ falling",
        "Alternaria 1,234/m³ → steady",
        "Oak not measured",
    ]
    colours = [each["class"][0] for each in english.select(".plants li")]
    assert colours == ["level-3", "level-1", "no-level", "no-value"]
    assert texts(english, ".others, .old, .caution") == ["None found: Alder"]
    assert english.time["datetime"] == str(max(week))
    german = requests.get(f"{hub.url}/embed?site=roof", headers={"Accept-Language": "de-AT"})
    assert texts(BeautifulSoup(german.text, "html.parser"), ".plants li")[::2] == [
        "Birke stark ↗ steigend",
        "Alternaria 1.234/m³ → stabil",
    ]
    assert "frame-ancestors" not in german.headers["Content-Security-Policy"]
    assert texts(page(hub, "/pollen", lang="es"), ".week td")[6:14:7] == ["120alto", "4,96bajo"]


def test_old_data_is_marked_and_the_season_stands_against_earlier_years(hub, site_store):
    for year, value in ((2021, 10), (2022, 30), (2023, 50)):
        days = days_up_to(date(year, 4, 10), 3 if year == 2023 else 5)
        import_days(site_store, {day: {"Betula": value} for day in days})
    import_days(site_store, {date(2022, 2, 1): {"Corylus": 9}})
    publish(hub, site_store)
    shown = page(hub, "/pollen", site="roof")
    assert texts(shown, ".date, .share") == [
        "Measured on 10 April 2023",
        "Days are missing. Those that were measured had 250 % of their usual amount.",
    ]
    assert texts(shown, ".key.usual") == ["Usual, 2021\N{EN DASH}2022"]
    for each in (shown, page(hub, "/embed", site="roof")):
        assert texts(each, ".others") == ["Not measured: Hazel"]
        assert texts(each, ".old")[0].startswith("Old data, from ")
    assert ", old" in page(hub, "/table").text
    import_days(site_store, {date(2023, 4, day): {"Betula": 0} for day in (6, 7)})
    sync(site_store)
    assert texts(page(hub, "/pollen", site="roof"), ".share") == [
        "So far 150 % of the usual amount."
    ]


def test_automatic_and_simulated_values_and_lower_bounds_are_marked_on_every_page(hub, site_store):
    scan(site_store, site_store.slides()[0], [5, 5], crowded=[0])
    with site_store.writing() as connection:
        connection.execute(scans.update().values(is_simulated=True))
    publish(hub, site_store, Visibility.PUBLIC_ALL, send_simulated=True)
    accounts.change_site(hub.database, "field", visibility=Visibility.PUBLIC)
    paths = "/", "/pollen?site=roof", "/embed?site=roof", "/network", "/table", "/site?name=roof"
    for path in paths:
        key = {text[:11] for text in texts(page(hub, path), ".caution")}
        assert key == {"A Automatic", "S Simulated", "≥ At least:"}, path
    assert texts(page(hub, "/embed", site="roof"), ".plants li") == ["Birch low≥AS"]


@pytest.mark.parametrize(("crowded_day", "trends"), [(0, []), (3, ["↗ rising"])])
def test_a_lower_bound_gives_no_trend_that_it_may_hide(hub, site_store, crowded_day, trends):
    for day, slide in enumerate(site_store.slides(stop="2026-04-10 00:00")):
        scan(site_store, slide, [5] * (20 if day == 3 else 2), crowded=[0] * (day == crowded_day))
    publish(hub, site_store, Visibility.PUBLIC_ALL)
    assert texts(page(hub, "/embed", site="roof"), ".trend") == trends


def all_that_a_visitor_gets(hub):
    """The answer of every route that can be read, for a public site, a private one and all."""
    answers = {}
    paths = {route.path for it in ROUTERS for route in it.routes if "GET" in route.methods}
    views = "rhythm", "calendar", "levels", "bulletin", "season"
    extras = [
        {},
        {"step": "1h", "format": "csv", "taxon": "Betula", "day": "2026-04-07", "automatic": "yes"},
        {"format": "xlsx", "revision": 2, "from": "2026-04-06", "to": "2026-04-08"},
    ]
    for path in sorted({path.format(view=view) for path in paths for view in views}):
        for site, extra in zip(["roof", "roof", "roof", "field", None], cycle(extras)):
            response = hub.get(path, public=True, site=site, name=site, **extra)
            assert response.status_code < 500, response.url
            body = response.content
            if body.startswith(b"PK"):  # A workbook, whose properties hold the time.
                book = zipfile.ZipFile(io.BytesIO(body))
                body = b"".join(book.read(it) for it in book.namelist() if it.startswith("xl/"))
            answers[response.url] = response.status_code, body
    return answers


def test_no_route_tells_a_visitor_anything_private_or_unreviewed(hub, tmp_path):
    """Two networks that differ only in their secrets must look the same, byte for byte."""
    seen, by_a_user = [], []
    for number, (taxon, grains) in enumerate([("Ambrosia", 3), ("Olea", 40)]):
        hub.rebuild()
        with SiteStore(tmp_path / taxon) as store:
            # The seventh has checked hours, and then automatic ones.
            *reviewed, automatic = store.slides("2026-04-05 12:00", "2026-04-08 12:00")
            for slide in reviewed:
                scan(store, slide, [5, 5])
                label_grains(store, grain_ids(store, slide), "Betula")
            scan(store, automatic, [5, (9, taxon)] * grains, taxa=("Betula", taxon))
            with store.writing() as connection:
                secret = scans.update().filter_by(slide_id=automatic.id)
                connection.execute(secret.values(model_identity=taxon))
            add_site(store, "field", "UTC")
            correct_site(store, "field", details={"description": taxon, "height_m": grains}, by=BY)
            import_days(store, {date(2026, 4, 7 + number): {taxon: grains}}, "field")
            publish(hub, store)
        accounts.add_station(hub.database, taxon, [f"{taxon} site"])
        seen.append(all_that_a_visitor_gets(hub))
        by_a_user.append(hub.get("/api/v1/export").text)
        assert taxon in by_a_user[-1]
    assert [url for url in seen[0] if seen[0][url] != seen[1][url]] == []
    shown = {url.partition("?")[0] for url, (_, body) in seen[0].items() if b"Betula" in body}
    assert {f"{hub.url}{path}" for path in ("/pollen", "/table", "/api/v1/export")} <= shown


def test_a_login_changes_nothing_on_the_public_pages(hub, site_store):
    scan(site_store, site_store.slides()[0], [5, 5])
    publish(hub, site_store)
    for path in ("/pollen", "/embed?site=roof", "/embed?site=field"):
        assert hub.get(path).text == hub.get(path, public=True).text
    assert texts(page(hub, "/embed", site="roof"), ".date") == [
        "No values have been published yet."
    ]

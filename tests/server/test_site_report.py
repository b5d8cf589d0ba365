import re

import pytest

from exine.runtime.counts.values import VALUE_COLUMNS
from exine.runtime.network.server import accounts
from exine.runtime.network.server.visibility import Visibility
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.sites import correct_site
from exine.runtime.taxa.editing import add_taxon
from support.commands import InProcess
from support.network import grain_ids, scan, sync
from support.site_store import BY


@pytest.fixture
def slides(hub, site_store):
    """A reviewed day, one that is not scanned, an automatic one and a quarter of one."""
    four = site_store.slides(stop="2026-04-10 00:00")
    scan(site_store, four[0], [5, 5])
    scan(site_store, four[2], [5, 5, 9])
    scan(site_store, four[3], [5], stop_after=1)
    label_grains(
        site_store, grain_ids(site_store, four[0]) + grain_ids(site_store, four[2])[1:], "Betula"
    )
    hub.connect(site_store)
    sync(site_store)
    return four


def test_the_columns_of_sync_format_1_keep_their_places():
    """Released stations send these, and servers have stored them, as arrays."""
    assert VALUE_COLUMNS[:15] == (
        *("status", "count", "area_mm2", "air_m3", "grains_per_m3", "low", "high", "limits"),
        *("coverage", "flow_basis", "corrected_grains_per_m3", "corrected_low", "corrected_high"),
        *("basis", "flags"),
    )


def test_a_value_is_reviewed_when_all_its_grains_are(hub, slides):
    assert [row["basis"] for row in hub.counts(taxon="total")] == ["reviewed"] + ["automatic"] * 3
    reviewed = [row for row in hub.counts("1h", taxon="total") if row["basis"] == "reviewed"]
    whole_slide = [f"06T{hour:02}" for hour in range(24)]
    assert [row["start"][8:13] for row in reviewed] == [*whole_slide, "08T04"]


def test_reading_needs_a_login(hub, slides):
    for path in ("/api/v1/counts?site=roof", "/api/v1/counts?site=nowhere", "/site?name=roof"):
        assert hub.get(path, public=True).status_code == 401
    assert hub.json("sites", public=True) == []
    assert hub.get("/", public=True).headers["Location"] == "/login"


def test_the_public_sees_only_checked_values(hub, slides):
    accounts.change_site(hub.database, "roof", visibility=Visibility.PUBLIC)
    assert hub.totals(public=True) == [2, "not-scanned", "unreviewed", "unreviewed"]
    assert {
        row["count"] for row in hub.counts("1h", public=True) if row["basis"] != "reviewed"
    } == {None}
    (site,) = hub.json("sites", public=True)
    assert [bool(day["grains_per_m3"]) for day in site["recent"]] == [True, False, False]
    assert (site["station"], site["completeness"]) == (None, pytest.approx(2 / 3))
    for path in ("/network", "/site?name=roof"):
        assert ">1.6<" in hub.get(path).text
        assert ">1.6<" not in hub.get(path, public=True).text
    for path in ("/api/v1/revisions?site=roof", "/api/v1/counts?site=roof&revision=1"):
        assert hub.get(path, public=True).status_code == 401
    accounts.change_site(hub.database, "roof", visibility=Visibility.PUBLIC_ALL)
    assert hub.counts(public=True) == hub.counts()


def test_revisions_are_kept(hub, site_store, slides):
    label_grains(site_store, grain_ids(site_store, slides[0])[:1], "debris")
    sync(site_store)
    new, old = hub.json("revisions", site="roof", to="2026-04-06")
    assert (new["state"], old["state"]) == ("in-force", "superseded")
    assert [hub.totals(revision=each["revision"]) for each in (new, old)] == [[1], [2]]
    assert hub.get("/api/v1/counts", site="field", revision=old["revision"]).status_code == 400


def test_names_stay_text_and_the_csv_is_the_station_s(hub, site_store, slides):
    name = '=<b>"Süd"/&'
    correct_site(site_store, "roof", new_name=name, by=BY)
    accounts.change_site(hub.database, "roof", new_name=name)
    add_taxon(site_store.data_dir, "@<b>", group="tree")
    label_grains(site_store, grain_ids(site_store, slides[0]), "@<b>")
    sync(site_store)
    served = hub.get("/api/v1/counts", site=name, step="3h", format="csv")
    assert served.text == InProcess(site_store.data_dir)(
        f"report counts --site '{name}' --step 3h --csv"
    )
    assert served.text.splitlines()[2].startswith("\"'=<b>")
    for page in (hub.get("/"), hub.get("/site", name=name, taxon="@<b>")):
        assert ("&lt;b&gt;" in page.text, "<b>" in page.text) == (True, False)


def test_a_curve_shows_its_gaps(hub, slides):
    page = hub.get("/site", name="roof", **{"from": "2026-04-06", "to": ""}).text
    gaps = re.findall(r'class="gap" x="(.*?)%" width="(.*?)%".*?<title>(.*?)<', page)
    assert gaps == [("25.0", "25.0", "not-scanned"), ("75.0", "25.0", "incomplete")]
    assert re.search(r'class="line" d="(.*?)"', page)[1].count("M") == 2


def test_pages_load_nothing_from_elsewhere(hub, slides):
    one_day = "/site?name=roof&from=2026-04-06&to=2026-04-06"
    for path in ("/", "/site?name=field", one_day, f"{one_day}&step=1h", "/api", "/login"):
        page = hub.get(path)
        assert (page.status_code, "//" in page.text) == (200, False)
        assert page.headers["Content-Security-Policy"].startswith("default-src 'self'")
    assert "url(" not in hub.get("/kit/base.css").text


def test_the_openapi_description_is_whole(hub):
    response = hub.get("/openapi.json", public=True)
    schemas = response.json()["components"]["schemas"]
    wanted = set(re.findall(r'#/components/schemas/(.*?)"', response.text))
    assert {"Batch", "Block", "Interval"} <= wanted <= set(schemas)

from datetime import date

import pytest

from exine.runtime.store import journal, sites
from exine.runtime.store.drums import drums
from exine.runtime.store.drums.drum_log import get_drum_log
from exine.runtime.store.scans import scans
from support.pages import SCRIPT, serving
from support.site_store import at, scan


def test_a_first_site_is_added_to_a_new_folder(tmp_path):
    with serving(tmp_path / "new") as web:
        assert "Nothing is logged yet" in web.text("/")
        assert web.get("/drums", allow_redirects=False).headers["location"] == "/sites"
        assert not (tmp_path / "new").exists()
        assert "not a time zone" in web.refusal(
            "/sites/add", name="roof", timezone="Mars", day_start_hour=0
        )
        web.submit("/sites/add", name="roof", timezone="europe/madrid", day_start_hour=6)
        assert "Site roof is added. Drums of roof" in web.text("/drums")
        assert "is added" not in web.text("/drums")


def test_the_pages_of_a_site_whose_first_drum_is_on_the_trap(web):
    web.submit("/drums/change", start="2026-04-06T12:05", name="W1")
    views = [f"/reports/{it}" for it in ("rhythm", "calendar", "levels", "bulletin", "season")]
    for path in ("/drum?name=W1", "/audit?drum=W1", "/holder?drum=W1", "/review", "/teach", *views):
        assert web.get(path).status_code == 200, path
    assert "not-scanned" in web.text("/reports")


def test_a_drum_change_is_kept_wholly_or_not_at_all(web, site_store):
    web.submit("/drums/change", start="2026-04-06T12:05", flow="10,1", name="W1")
    change = {"running": "W1", "stop": "2026-04-13T11:50", "start": "2026-04-13T11:58", "flow": 14}
    change |= {"incident_start": "2026-04-08T02:00", "incident_end": "2026-04-08T04:00"}
    refused = web.post("/drums/change", data=change, headers=SCRIPT).json()
    assert "14 L/min is odd" in refused["detail"]
    assert [drum.stop_s for drum in drums.list_drums(site_store)] == [None]

    assert web.submit("/drums/change", **change, **refused["doubts"]) == {"to": "/drum?name=W1"}
    log = get_drum_log(site_store, "W1")
    assert ([it.flow_l_min for it in log.flows], len(log.incidents)) == ([10.1], 1)
    assert [drum.name for drum in drums.list_drums(site_store)] == ["W1", "roof-2026-04-13"]
    web.submit("/drum/cut?name=W1")
    last_piece = "Sun 12 Apr 2026, 12:05 to Mon 13 Apr, 11:50 47.5 mm"
    assert last_piece in web.text("/drum", name="W1")
    assert "Piece 6 W1-6 roof 12 Apr 26 12:05 13 Apr 26 11:50" in web.text(
        "/drum/labels", name="W1"
    )
    web.submit("/drums/change", running="roof-2026-04-13", stop="2026-04-14T00:00", last="true")
    web.submit("/drum/remove?name=W1", why="a mistake")
    assert len(drums.list_drums(site_store)) == 1


def test_a_time_that_happened_twice_is_asked_about(web, site_store):
    sites.add_site(site_store, "madrid", "Europe/Madrid")
    form = {"start": "2026-10-25T02:30", "end": "2026-10-26T02:30", "name": "W"}
    assert (
        web.post("/drums/change?site=madrid", data=form, headers=SCRIPT).json()["reveal"] == "fold"
    )
    web.submit("/drums/change?site=madrid", **form, fold="after")
    assert drums.get_drum(site_store, "W").start_s == at("2026-10-25T01:30+00:00").timestamp()
    # The form shows it without its offset, and sends it back so.
    web.submit("/drum/correct?name=W", start=form["start"], name="W43", why="renamed")
    assert drums.get_drum(site_store, "W43").start_s == at("2026-10-25T01:30+00:00").timestamp()


def test_the_holder_is_proposed_and_logged_as_a_whole(web, site_store):
    first, *_ = site_store.slides(stop="2026-04-09 00:00", name="W")
    assert web.page("/holder", drum="W").count(", proposed") == 2
    assert "two slots" in web.refusal("/holder", slide_1="W-0", slide_2="W-0")
    web.submit("/holder", slide_1="W-0", slide_2="W-1", direction_2="reversed")
    scan(site_store, first)
    assert "other way" in web.refusal(
        "/holder", slide_1="W-2", slide_2="W-0", direction_2="reversed"
    )
    web.submit("/holder", slide_1="W-1", direction_1="reversed", slide_2="W-0")
    held = [(it.name, it.piece.is_reversed) for it in scans.loaded_slides(site_store)]
    assert held == [("W-1", True), ("W-0", False)]
    web.submit("/holder", slide_1="", slide_2="W-2")
    assert [it.name for it in scans.loaded_slides(site_store)] == ["W-2"]


def test_corrections_move_the_figures_and_keep_who_and_why(web, site_store):
    [slide] = site_store.slides(name="W")
    scan(site_store, slide, [1.0])
    web.submit("/name", name="Åsa")
    assert "why" in web.refusal("/drum/correct?name=W", start="2026-04-06T01:00")
    web.submit("/drum/correct?name=W", start="2026-04-06T01:00", stop="2026-04-07T01:00", why="log")
    assert site_store.found() == {"2026-04-06 01:00+00:00": 1}
    web.submit(
        "/slide/correct?name=W-0", direction="reversed", name="W-0", drum="W", piece=0, why="?"
    )
    assert site_store.found() == {"2026-04-07 00:00+00:00": 1}
    before = site_store.rows()[-1].grains_per_m3
    web.submit("/drum/flow?name=W", flow="9")
    web.submit("/drum/retract?name=W", flow=1, why="misread")
    assert round(site_store.rows()[-1].grains_per_m3 / before, 6) == round(10 / 9, 6)
    hours = {"start": "2026-04-06T23:00", "end": "2026-04-07T01:00", "why": "an insect"}
    assert "withdrawn" in web.text(web.submit("/hours", **hours, decision="withdraw")["to"])
    assert site_store.found() == {}
    web.submit("/hours", **hours, decision="restore")
    assert len(site_store.found()) == 1
    assert {entry.who for entry in journal.history(site_store, 1)[-6:]} == {"Åsa"}
    assert (
        "Åsa Corrected drum W Start changed from 6 Apr 2026, 00:00 to 6 Apr 2026, 01:00."
        in web.text("/history")
    )


def test_a_count_by_eye(web, site_store):
    site_store.slides(name="W")
    sheet = {"stretches": 12, "area_mm2": "86,4", "row_0": 1, "row_1": 1, "row_2": 1}
    assert "Row 2" in web.refusal("/slide/count?name=W-0", **sheet, taxon_0="Betula", n_1_3=4)
    assert "whole number" in web.refusal("/slide/count?name=W-0", **sheet, taxon_0="B", n_0_3="1.5")
    web.submit("/slide/count?name=W-0", **sheet, taxon_0="Betula", n_0_3=4, taxon_2="Olea", n_2_0=1)
    assert site_store.found("2h") == {"2026-04-06 00:00+00:00": 1, "2026-04-06 06:00+00:00": 4}
    assert 'name="n_0_3" value="4"' in web.page("/slide/count", name="W-0", reading=1)
    web.submit("/slide/count/retract?name=W-0", why="the scanner works again")
    assert site_store.found("2h") == {}


def test_a_timed_sample(web, site_store):
    form = {"start": "2026-04-02T10:00", "end": "2026-04-02T11:00", "name": "S"}
    form |= {"air_m3": "2,4", "width_mm": 48, "height_mm": 14}
    assert "A timed sample" in web.text(web.submit("/samples/add", **form)["to"])
    scan(site_store, scans.get_slide(site_store, "S"), [3.0, 40.0])
    web.submit("/slide/correct?name=S", **form | {"end": "2026-04-02T10:30"}, why="misread")
    assert len(web.tiles()) == 2
    assert site_store.rows("sample", first_day=date(2026, 4, 2))[0].end.minute == 30


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("/drum/flow?name=W", {"flow": 14}, "is odd"),
        ("/drum/flow?name=W", {"flow": 0}, "log an incident"),
        ("/drum/correct?name=W", {"stop": "2026-04-15T00:00", "why": "late"}, "one turn"),
        ("/drums/change", {"running": "W", "stop": "2026-04-08T00:00"}, "has a stop time"),
        ("/drum/retract?name=W", {"flow": 99, "why": "wrong"}, "no flow 99"),
        ("/drum/cut?name=unheard-of", {}, "no drum named"),
        ("/grains/label", {"grains": 99}, "no grain 99"),
    ],
)
def test_a_refusal_on_a_page_names_no_command_or_option(web, site_store, path, fields, cause):
    site_store.slides(name="W")
    detail = web.refusal(path, **fields)
    assert cause in detail
    assert "--" not in detail
    assert "exine " not in detail


def test_a_name_that_reads_like_an_error_reveals_no_control(web):
    name = "add --accept-odd, as the clocks changed"
    refused = web.post("/drum/cut", params={"name": name}, headers=SCRIPT).json()
    assert refused == {"detail": f"There is no drum named {name!r}.", "reveal": None}

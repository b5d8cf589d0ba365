"""Forms store what was meant, or say first what follows."""

import html
import os
import re

import pytest

from exine.runtime.reports import weeks
from exine.runtime.station.control.status import StationStatus, publish_state
from exine.runtime.station.demo.serving import check_is_for_demos, load_drawn_slide
from exine.runtime.station.demo.station import log_slide
from exine.runtime.store import sites
from exine.runtime.store.database import Store
from exine.runtime.store.drums import drums, mounting, slides
from exine.runtime.store.drums.drum_log import get_drum_log
from exine.runtime.web.pages import users
from exine.runtime.web.pages.figures import drum_figures
from support.commands import InProcess
from support.pages import SCRIPT, scan_drawn, serving
from support.site_store import BY, at, scan, sweeps


def doubts(web, path, **fields):
    """Each doubt's sentence by the name of its tick. Posted back, they are all ticked."""
    return web.post(path, data=fields, headers=SCRIPT).json()["doubts"]


def stored_fields(page):
    return html.unescape(re.search(r'name="shown" value="([^"]*)"', page)[1])


def test_a_tick_holds_only_for_the_value_that_it_was_given_for(web, site_store):
    site_store.slides(name="W")
    ticks = doubts(web, "/drum/flow?name=W", flow=12)
    assert "99 L/min is odd" in web.refusal("/drum/flow?name=W", flow=99, odd="true", **ticks)
    web.submit("/drum/flow?name=W", flow=12, **ticks)
    assert [it.flow_l_min for it in get_drum_log(site_store, "W").flows] == [10, 12]


def test_a_command_names_all_its_doubts_at_once(site_store):
    with pytest.raises(ValueError, match=r"in the future.*168\.17 h.* 99 L/min.* 1\.01 L/min"):
        site_store.slides("2172-04-06T00:00", "2172-04-13T00:10", flows_l_min=[99, 1.01])
    assert drums.list_drums(site_store) == []


def test_the_next_drum_starts_when_the_last_stopped(web, site_store):
    web.submit("/drums/change", start="2026-04-06T12:00", name="W1")
    assert 'name="start" value=""' in web.page("/drums")
    change = {"running": "W1", "stop": "2026-04-13T11:50"}
    assert "in the future" in web.refusal("/drums/change", **change, start="2172-04-13T11:50")
    assert "From and To" in web.refusal("/drums/change", **change, pump_off="true")
    assert "No drum goes on" in web.refusal("/drums/change", **change, last="true", flow=10)
    web.submit("/drums/change", **change)
    first, second = drums.list_drums(site_store)
    assert first.stop_s == second.start_s == at("2026-04-13T11:50Z").timestamp()


def test_an_earlier_drum_is_logged_and_one_is_put_back(web, site_store):
    web.submit("/drums/change", start="2026-04-13T12:00", name="W2")
    assert "Log an earlier drum" in web.text("/drums")
    web.submit("/drums/change", start="2026-04-06T12:00", end="2026-04-13T12:00", name="W1")
    web.submit("/drums/change", running="W2", stop="2026-04-15T12:00", name="W3")
    web.submit("/drum/cut?name=W2")
    assert "overlap" in web.refusal("/drum/put-back?name=W1", why="a slip")
    ticks = doubts(web, "/drum/put-back?name=W2", why="a slip")
    assert re.search("2 unscanned slides are removed.*W3.* is removed", " ".join(ticks.values()))
    assert len(drums.list_drums(site_store)) == 3
    web.submit("/drum/put-back?name=W2", why="a slip", **ticks)
    running = [(it.name, it.stop_s is None) for it in drums.list_drums(site_store)]
    assert running == [("W1", False), ("W2", True)]
    exine = InProcess(site_store.data_dir)
    exine("drum stop W2 --at 2026-04-16T12:00")
    exine("drum put-back W2 --why again")
    assert drums.get_drum(site_store, "W2").stop_s is None


def test_reversing_a_scanned_short_piece_says_which_hours_go(web, site_store):
    whole, short = site_store.slides(stop="2026-04-07 06:00", name="W")
    scan(site_store, whole, [1.0])
    scan(site_store, short, [1.0], sweeps(width_mm=2, x1_mm=12))
    turned = {"drum": "W", "direction": "reversed", "why": "the arrow"}
    web.submit("/slide/correct?name=W-0", **turned, name="W-0", piece=0)
    turned |= {"name": "W-1", "piece": 1}
    ticks = doubts(web, "/slide/correct?name=W-1", **turned)
    assert "from 36.0 to 48.0 mm. So 6.0 h of it have no values" in "".join(ticks.values())
    assert len(site_store.found()) == 2
    web.submit("/slide/correct?name=W-1", **turned, **ticks)
    assert len(site_store.found()) == 1
    web.submit("/slide/correct?name=W-1", **turned | {"direction": "forward"})
    # The short piece's scan would have to stand for a whole day.
    swap = web.refusal("/slide/correct?name=W-0", **turned | {"name": "W-0"})
    assert re.search("Slide W-1 .* 18.0 h", swap)


def test_a_new_time_zone_says_how_logged_times_will_read(web, site_store):
    form = {"name": "roof", "day_start_hour": 0, "why": "a slip"}
    web.submit("/sites/correct", **form, timezone="Europe/London")
    site_store.slides()
    ticks = doubts(web, "/sites/correct", **form, timezone="Europe/Madrid")
    assert "6 April 2026, 00:00 becomes 6 April 2026, 01:00" in "".join(ticks.values())
    web.submit("/sites/correct", **form, timezone="Europe/Madrid", **ticks)
    assert sites.get_site(site_store, "roof").timezone == "Europe/Madrid"


def test_a_stale_form_of_a_site_keeps_what_changed_meanwhile(web, site_store):
    shown = stored_fields(web.page("/sites"))
    form = {"name": "roof", "timezone": "UTC", "day_start_hour": 0, "why": "so", "shown": shown}
    web.submit("/sites/correct", **form | {"day_start_hour": 6, "height_m": 41.5})
    web.submit("/sites/correct", **form | {"name": "tower"})
    site = sites.get_site(site_store, "tower")
    assert (site.day_start_hour, site.height_m) == (6, 41.5)


def test_history_and_withdrawn_hours_are_in_words(web, site_store):
    site_store.slides(name="W")
    for slot in (7, 2, None):
        mounting.load_slide(site_store, "W-0", slot, is_reversed=True)
    for decision, start, end in [("withdraw", "02", "12"), ("restore", "04", "09")]:
        hours = {"start": f"2026-04-06T{start}:00", "end": f"2026-04-06T{end}:00"}
        web.submit("/hours", **hours, decision=decision, why=f"to {decision}")
    web.label(scan_drawn(site_store, slides.get_slide(site_store, "W-0"), ["Betula"] * 2), "Olea")
    history = web.text("/history")
    for words in (
        "Moved slide W-0 Put in slot 7. Direction changed from forward to reversed.",
        "From slot 7 to slot 2.",
        "Taken out of slot 2.",
        "Withdrew hours Start: 6 Apr 2026, 02:00. End: 6 Apr 2026, 12:00.",
        "Labelled grains of slide W-0 Label: Olea. Grains: 2.",
    ):
        assert words in history
    assert not re.search(r"None|True|False|[_\[{→]", history)
    listed = "Withdrawn hours 5 h .* 02:00 to .* 04:00 .*: to withdraw .* 09:00 to .* 12:00"
    assert re.search(listed, web.text("/drum", name="W"))


def test_a_drums_figures_load_their_evidence_once(site_store, monkeypatch):
    scan(site_store, site_store.slides(name="W")[0], [1.0])
    loads, load = [], weeks.load_evidence
    monkeypatch.setattr(weeks, "load_evidence", lambda *given: loads.append(1) or load(*given))
    [day] = drum_figures(site_store, drums.get_drum(site_store, "W"))["days"]
    assert (day.value, len(loads)) == (pytest.approx(site_store.rows("day")[0].grains_per_m3), 1)


def test_the_station_shows_the_grains_of_a_slide_that_was_renamed_in_its_scan(web, site_store):
    [slide] = site_store.slides(name="W")
    mounting.load_slide(site_store, "W-0", 1)
    scan(site_store, slide, [1.0, 2.0, (3.0, "Olea"), (4.0, "not-pollen")], stop_after=3)
    mounting.correct_slide(site_store, "W-0", new_name="Monday", by=BY)
    state = StationStatus("scanning", slide="W-0", slot=1, pid=os.getpid())
    publish_state(site_store.data_dir, state)
    text = web.text("/station/holder")
    assert re.match("Monday .* Grains so far Betula 2 Olea 1 Holder", text), text


def test_the_demo_starts_again_whatever_became_of_its_log(tmp_path):
    load_drawn_slide(tmp_path, 0)
    with Store(tmp_path) as store:
        drums.correct_drum(store, "demo-0", new_name="W", stop=at("2026-04-08"), by=BY)
        mounting.add_slide(store, "W", 1)
        sites.correct_site(store, "demo-0", new_name="roof", by=BY)
        mounting.correct_slide(store, "demo-0-0", new_name="Monday", by=BY)
        check_is_for_demos(tmp_path)
        load_drawn_slide(tmp_path, 0)
        assert log_slide(store, "demo-0").name == "Monday"
        assert [it.name for it in slides.loaded_slides(store)] == ["Monday"]
        for name in ("Monday", "W-1"):
            mounting.remove_slide(store, name, by=BY)
        load_drawn_slide(tmp_path, 0)
        assert (len(sites.list_sites(store)), slides.list_slides(store)) == (1, [])


def test_a_login_returns_to_the_page_that_was_asked_for_and_to_no_other_host(site_store):
    login = {"name": "Ana", "password": "a long password"}
    users.set_password(site_store.data_dir, *login.values())
    with serving(site_store.data_dir) as web:
        asked = "/drum?name=W%26+1"
        page = web.get(asked).text
        assert html.unescape(re.search(r'name="next" value="([^"]*)"', page)[1]) == asked
        assert web.submit("/login", **login, next=asked) == {"to": asked}
        for other in ("//example.org", "/\\example.org", "/\t/example.org", "https://example.org"):
            assert 'name="next" value="/"' in web.page("/login", next=other)
        assert web.submit("/login", **login, next="//example.org") == {"to": "/"}


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/drums?skip=x", "Skip must be a whole number, not 'x'."),
        ("/drums?skip=-1", "Skip must be at least 0, not '-1'."),
        ("/drum", "Fill in: name."),
        ("/reports?first=6.4.", "First must be a day like 2026-03-23, not '6.4.'."),
    ],
)
def test_a_refused_choice_speaks_plainly(web, site_store, path, words):
    site_store.slides()
    assert web.get(path, headers=SCRIPT).json()["detail"] == words

"""The forms' scripts, two browsers at once, and every page on a phone."""

import pytest
from playwright.sync_api import expect

from exine.runtime.store import sites
from exine.runtime.store.drums import drums, mounting, slides
from exine.runtime.store.drums.drum_log import get_drum_log
from support.browser import IN_A_BROWSER, PHONE, fits_the_screen, serious_faults
from support.pages import scan_drawn
from support.site_store import BY, at

pytestmark = IN_A_BROWSER

LONG_NAME = "Universitätsklinikum_Schleswig_Holstein_Campus_Lübeck_Dach"


def send(page, form, **fields):
    for name, value in fields.items():
        page.locator(f'{form} [name="{name}"]').fill(value)
    page.locator(f"{form} button").click()


def correct(page, **fields):
    page.get_by_text("Correct its").click()
    send(page, "form[action*='/correct']", **fields, why="the log")


def is_stored(page, words="Corrected."):
    expect(page.locator(".notice.good")).to_contain_text(words)


def test_each_doubt_is_shown_and_accepted_apart(visit, site_store):
    drums.add_drum(site_store, "roof", at("2026-04-06T12:00"), name=LONG_NAME)
    page = visit("/drums", **PHONE)
    send(page, "#change", stop="2026-04-13T12:10", stop_flow="99", flow="1.01")
    expect(page.locator(".doubts input")).to_have_count(3)
    assert fits_the_screen(page)
    page.get_by_label("168.17 h").check()
    page.get_by_label("99 L/min is odd").check()
    send(page, "#change", stop_flow="19", flow="10.1")
    page.get_by_label("19 L/min is odd").check()
    expect(page.get_by_label("1.01 L/min")).to_have_count(0)
    send(page, "#change")
    is_stored(page, "is off the trap")
    logs = [get_drum_log(site_store, drum.name) for drum in drums.list_drums(site_store)]
    assert [flow.flow_l_min for log in logs for flow in log.flows] == [19, 10.1]
    assert logs[1].drum.start_s == logs[0].drum.stop_s


def test_a_slide_keeps_its_direction_in_another_slot(visit, site_store):
    site_store.slides(stop="2026-04-08 00:00", name="W")
    mounting.load_slide(site_store, "W-0", 1, is_reversed=True)
    page = visit("/holder")
    page.locator("[name=slide_2]").select_option("W-0")
    page.locator("[name=slide_1]").select_option("W-1")
    send(page, "form.stack")
    is_stored(page, "The holder is logged")
    held = [(it.name, it.piece.is_reversed) for it in slides.loaded_slides(site_store)]
    assert held == [("W-1", False), ("W-0", True)]


def test_two_browsers_do_not_undo_each_other(visit, site_store):
    site_store.slides(name="W")
    mounting.load_slide(site_store, "W-0", 1)
    first, second, third = (visit("/drum?name=W") for _ in range(3))
    correct(first, start="2026-04-06T01:00")
    is_stored(first)
    correct(second, start_mark_mm="2")
    is_stored(second)
    correct(third, start="2026-04-06T03:00")
    expect(third.get_by_label("somebody changed the start")).to_be_visible()
    drum = drums.get_drum(site_store, "W")
    assert (drum.start_s, drum.start_mark_mm) == (at("2026-04-06T01:00Z").timestamp(), 2)

    for page, path in [(first, "/slide?name=W-0"), (second, "/slide?name=W-0"), (third, "/holder")]:
        page.goto(path)
    first.locator("[name=direction]").evaluate("it => it.value = 'reversed'")
    correct(first)
    is_stored(first)
    send(third, "form.stack")
    expect(third.get_by_role("alert")).to_contain_text("somebody logged W-0 as reversed")
    correct(second, name="Monday")
    is_stored(second)
    assert slides.get_slide(site_store, "Monday").piece.is_reversed


def test_a_refused_choice_keeps_its_form(visit, site_store):
    scan_drawn(site_store, site_store.slides()[0], ["Betula"])
    page = visit("/reports")
    send(page, "form.fields", first="2026-04-07", last="2026-04-06")
    expect(page.locator("form.fields [role=alert]")).to_be_visible()
    expect(page.locator("[name=first]")).to_have_value("2026-04-07")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    send(page, "form.fields", first="2026-04-05")
    page.wait_for_url("**first=2026-04-05*")
    expect(page.locator("form.fields [role=alert]")).to_have_count(0)
    assert len([it for it in asked if "/reports?" in it]) == 1
    page.go_back()
    expect(page.locator("[name=first]")).to_have_value("2026-04-06")


@pytest.fixture
def long_named(site_store, web):
    sites.correct_site(site_store, "roof", new_name=LONG_NAME, by=BY)
    drum = drums.add_drum(site_store, LONG_NAME, at("2026-04-06"), at("2026-04-08"))
    drums.add_drum(site_store, LONG_NAME, at("2026-04-08"))
    first, second = mounting.cut_drum(site_store, drum.name, first_slot=1)
    for slide in (first, second):
        scan_drawn(site_store, slide, ["Betula", "Poaceae"] * 4, "Betula")
    sheet = {"stretches": 1, "area_mm2": 80, "row_0": 1, "taxon_0": "Betula", "n_0_0": 4}
    web.submit(f"/slide/count?name={second.name}", **sheet)
    web.submit("/hours", start="2026-04-06T02:00", end="2026-04-06T04:00", why=LONG_NAME)
    return drum.name


def test_every_page_fits_a_phone_and_axe_finds_nothing_serious(visit, long_named):
    paths = "/ /drums /holder /history /sites /taxa /import /review /naming /teach /reports"
    paths += " /reports/compare /reports/export /taxon?name=Betula"
    paths += " /field?scan=1&number=0 /reports/bulletin?automatic=1 /reports/season"
    paths += " /drum?name={0} /audit?drum={0} /slide?name={0}-0"
    paths += " /slide?name={0}-1 /slide/count?name={0}-0 /drum/labels?name={0}"
    is_cut_off = "it => it.scrollWidth > it.clientWidth"
    page, faults = visit("/sites", **PHONE), []
    for path in paths.format(long_named).split():
        assert page.goto(path).ok, path
        page.locator("details").evaluate_all("all => all.forEach(it => it.open = true)")
        if not fits_the_screen(page):
            faults.append((path, "scrolls sideways"))
        if path.startswith("/drum?") and page.locator(".scroll").first.evaluate(is_cut_off):
            faults.append((path, "cuts off its days"))
        faults += serious_faults(page)
    assert not faults, "\n".join(map(str, faults))
    is_whole = "it => it.scrollHeight <= it.clientHeight && it.scrollWidth <= it.clientWidth"
    label = page.locator(".labels div").last
    assert all(it.evaluate(is_whole) for it in (label, label.get_by_text("Piece 1")))
    page.goto("/holder")
    assert page.locator("option:checked").first.inner_text().startswith("Mon 6 Apr, piece 0")

"""The sheet for a count by eye, and a slide's readings on its page."""

from datetime import date

import pytest
from playwright.sync_api import expect

from exine.runtime.store.drums.drum_log import add_incident
from exine.runtime.store.drums.drums import correct_drum
from exine.runtime.web.pages import users
from support.browser import IN_A_BROWSER, PHONE, fits_the_screen
from support.site_store import BY, at, scan

ONE_ROW = {"row_0": 1, "taxon_0": "Betula"}
WHOLE_SLIDE = ONE_ROW | {"stretches": 1, "hours": 24, "n_0_0": 180, "area_mm2": 43.2}


def in_a_browser(test):
    for mark in IN_A_BROWSER:
        test = mark(test)
    return test


def test_a_last_piece_of_four_hours_is_counted_by_two_hours(web, site_store):
    site_store.slides(stop="2026-04-07 04:00", name="W")
    sheet = ONE_ROW | {"stretches": 2, "hours": 2, "n_0_0": 6, "n_0_1": 2, "area_mm2": 14.4}
    web.submit("/slide/count?name=W-1", **sheet)
    rows = site_store.rows("2h", first_day=date(2026, 4, 7))
    assert [(row.count, row.status, row.area_mm2) for row in rows] == [
        (6, "counted", 7.2),
        (2, "counted", 7.2),
    ]


@pytest.mark.parametrize("is_scanned", [False, True])
def test_a_slides_page_shows_its_count_by_eye(web, site_store, is_scanned):
    (slide,) = site_store.slides(name="W")
    if is_scanned:
        scan(site_store, slide, [1.0, 2.0])
    web.submit("/slide/count?name=W-0", **WHOLE_SLIDE, reader="<b>Åsa", use="force")
    text = web.text("/slide", name="W-0")
    assert "180 grains in 43.2 mm², read by <b>Åsa. Betula 180" in text
    assert "mm² read" not in text
    add_incident(site_store, "W", at("2026-04-06 00:00"), at("2026-04-07 00:00"), pump_off=True)
    assert "180 of the 180 grains are withheld: the pump was off" in web.text("/slide", name="W-0")


def test_a_check_count_is_kept_beside_the_scan(web, site_store):
    scan(site_store, site_store.slides(name="W")[0], [1.0, 9.0])
    scanned = site_store.rows()
    web.submit("/slide/count?name=W-0", **WHOLE_SLIDE, reader="Åsa", use="check")
    assert site_store.rows() == scanned
    text = web.text("/slide", name="W-0")
    assert "86.4 2 0.02 in force Reading 1, by Åsa" in text
    assert "180" not in web.text("/slide/count", name="W-0")
    web.submit("/slide/count/use?name=W-0", reading=1, why="bubbles")
    assert site_store.rows("day")[0].count == 180
    web.submit("/slide/count/use?name=W-0", reading="", why="mistaken")
    web.submit("/slide/count/retract?name=W-0", reading=1, why="another slide's")
    assert site_store.rows() == scanned


def test_a_stored_count_can_be_corrected_after_its_drum(web, site_store):
    site_store.slides(stop="2026-04-06 06:00", name="W")
    sheet = ONE_ROW | {"stretches": 3, "hours": 2, "n_0_0": 6, "n_0_2": 2, "area_mm2": 20}
    web.submit("/slide/count?name=W-0", **sheet)
    correct_drum(site_store, "W", start=at("2026-04-06 02:00"), by=BY)
    assert 'name="n_0_2" value="2"' in web.page("/slide/count", name="W-0", reading=1)
    web.submit("/slide/count?name=W-0", **sheet | {"n_0_0": 7}, corrects=1, why="miscopied")
    assert site_store.found("2h") == {"2026-04-06 02:00+00:00": 7}
    assert "2 of the 9 grains are withheld" in web.text("/slide", name="W-0")


@in_a_browser
def test_the_typed_numbers_stay(visit, site_store):
    scan(site_store, site_store.slides(name="W")[0], [1.0])
    users.set_password(site_store.data_dir, "Åsa", "a long password")
    page = visit("/login", **PHONE)

    def open_the_sheet_after_a_login():
        page.request.post("/login", form={"name": "Åsa", "password": "a long password"})
        page.goto("/slide/count?name=W-0")

    def expect_the_numbers():
        for name, value in typed.items():
            expect(page.locator(f"[name={name}]")).to_have_value(value)

    open_the_sheet_after_a_login()
    typed = {"taxon_0": "Betula", "n_0_0": "4", "n_0_11": "9", "taxon_2": "Olea"}
    typed |= {"taxon_3": "Pinus", "n_3_1": "2", "area_mm2": "86,4"}
    for name, value in typed.items():
        page.fill(f"[name={name}]", value)
    for hours in ("1", "24", "3"):
        page.select_option("[name=hours]", hours)
        expect_the_numbers()
    page.get_by_role("button", name="Put in force").click()
    expect(page.locator("#surplus")).to_be_visible()
    page.select_option("[name=hours]", "2")
    assert fits_the_screen(page)

    correct_drum(site_store, "W", start=at("2026-04-06 01:00"), by=BY)
    page.reload()
    expect_the_numbers()
    expect(page.locator(".sheet thead th").nth(1)).to_have_text("01:00")

    page.context.clear_cookies()
    page.get_by_role("button", name="Log as a check count").click()
    expect(page.get_by_role("alert")).to_contain_text("not logged in")
    page.reload()
    open_the_sheet_after_a_login()
    expect_the_numbers()
    page.press("[name=area_mm2]", "Enter")
    expect(page.get_by_text("15 grains for W-0, by 2 h")).to_be_visible()
    assert site_store.rows("day")[0].count == 1
    assert fits_the_screen(page)
    page.goto("/slide/count?name=W-0")
    expect(page.locator("[name=n_0_0]")).to_have_value("")

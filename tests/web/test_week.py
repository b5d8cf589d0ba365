"""An aerobiologist's week in Chromium, on the virtual microscope, with a server behind it."""

import csv
import re
from datetime import date

import pytest
from playwright.sync_api import expect

from exine.runtime.station.demo.serving import virtual_station
from exine.runtime.store.database import Store
from support.bench import small_config
from support.browser import IN_A_BROWSER, PATIENCE_MS, chromium, fits_the_screen
from support.network import Hub, sync
from support.pages import running

PHONE, DESK = {"width": 390, "height": 800}, {"width": 1280, "height": 900}
DAY = date(2026, 4, 6)
SLOW_MS = 240_000

pytestmark = IN_A_BROWSER


@pytest.fixture
def page(tmp_path):
    slide = {"grains_per_mm2": 45, "rhythm": 0, "clump_share": 0}
    config = small_config(slide=slide, scan={"planes": 11, "kept_field_share": 0.1})
    with (
        virtual_station(tmp_path / "data", config, 0) as service,
        running(service),
        chromium() as browser,
    ):
        page, faults = browser.new_page(base_url=service.url, viewport=PHONE), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
        page.on("request", lambda it: it.url.startswith(service.url) or faults.append(it.url))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert not faults


def press(page, words):
    role = page.get_by_role
    role("button", name=words).or_(role("link", name=words)).first.click()


def fill(page, form, **fields):
    for name, value in fields.items():
        page.locator(f'{form} [name="{name}"]').fill(value)


def log_and_load(page):
    page.goto("/")
    press(page, "Add the trap's site")
    fill(page, "form.panel", name="roof", timezone="Europe/Madrid")
    press(page, "Add the site")
    fill(page, "#change", start="2026-04-06T10:00", flow="10,1", name="W15")
    press(page, "Log the drum")
    press(page, "Take it off")
    fill(page, "#change", stop="2026-04-06T14:00", stop_flow="12", start="2026-04-06T14:05")
    press(page, "Log the change")
    expect(page.get_by_label("12 L/min is odd")).to_be_visible()
    assert fits_the_screen(page)
    fill(page, "#change", stop_flow="9.9")
    press(page, "Log the change")
    press(page, "Make the slides")
    expect(page.get_by_text("Each piece has a slide")).to_be_visible()
    assert fits_the_screen(page)
    page.set_viewport_size(DESK)
    press(page, "Load the holder")
    press(page, "Log the holder")


def scan(page):
    expect(page.locator("progress")).to_be_visible(timeout=SLOW_MS)
    press(page, "Pause")
    expect(page.locator("h1")).to_contain_text("Paused")
    press(page, "Start")
    expect(page.get_by_text("The holder is finished")).to_be_visible(timeout=SLOW_MS)
    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 320)
    expect(page.locator(".map .grains").first).to_have_attribute("d", re.compile("M"))


def name_tiles(page, count=None):
    """By their size, with the keys: the drawn grains belong to no real taxon."""
    tiles = page.locator("#tiles figure")
    tiles.first.wait_for()
    page.wait_for_load_state()  # The tiles show before the script that takes the keys has run.
    sizes_um = [int(text.split()[0]) for text in tiles.locator("span").all_inner_texts()][:count]
    for size_um in sizes_um:
        page.keyboard.press("2" if size_um > 28 else "1")
    expect(page.locator("#tiles [data-person]")).to_have_count(len(sizes_um))


def review(page):
    page.goto("/review")
    tiles, decided = page.locator("#tiles figure"), page.locator("#tiles [data-person]")
    expect(page.locator("#enlarged i")).to_have_attribute("data-length", "10 µm")
    press(page, "Drive the stage to it")
    expect(page.locator("#toast")).to_contain_text("Moving to")
    page.locator("#focus").fill("1")
    expect(page.locator("#enlarged .crop")).to_have_attribute("data-depth", "+4 µm")
    for number, taxon in enumerate(["Betula", "Poaceae"], 1):
        page.keyboard.type(f"t{taxon}\n")
        expect(decided).to_have_count(number)
    page.keyboard.type("ax")
    expect(decided).to_have_count(tiles.count())
    page.keyboard.type("zz")
    expect(decided).to_have_count(1)
    page.keyboard.press("z")
    expect(decided).to_have_count(0)
    name_tiles(page, 30)


def teach(page):
    page.goto("/teach")
    press(page, "Teach from the reviews")
    expect(page.locator("#draft")).to_contain_text("Poaceae", timeout=SLOW_MS)
    # So few reviews may not prove the draft better.
    for box in page.get_by_label("Apply it although it is not recommended").all():
        box.check()
    press(page, "Apply the draft")
    expect(page.get_by_text("Slides named anew: 1")).to_be_visible(timeout=SLOW_MS)


def audit(page):
    page.goto("/drum?name=W15")
    press(page, "Draw a sample")
    fill(page, "form.fields", candidates="20", fields="1")
    press(page, "Draw")
    name_tiles(page)
    page.keyboard.press("n")
    press(page, "Look for missed grains")
    page.wait_for_load_state()
    page.locator("#field").wait_for()
    page.keyboard.type("tPinus\n")
    page.locator("#field").click()
    expect(page.locator("#rings")).to_contain_text("Pinus")
    page.keyboard.press("Enter")
    expect(page.get_by_text("is in force")).to_be_visible()


def exported(page):
    page.goto("/reports/export")
    page.get_by_label("Step").select_option("1h")
    with page.expect_download() as download:
        press(page, "Download")
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    return [row for row in rows if row["taxon"] == "total" and row["grains_per_m3"]]


def test_the_week(page, tmp_path):
    log_and_load(page)
    scan(page)
    with Hub(tmp_path / "server") as hub, Store(tmp_path / "data") as store:
        hub.connect(store, send_simulated=True)

        def served(taxon="total"):
            sync(store)
            hub.assert_equals(store, first=DAY, last=DAY, steps=["1h"])
            return [row for row in hub.counts("1h", taxon=taxon) if row["status"] == "counted"]

        assert [row["basis"] for row in served()] == ["automatic"] * 4
        review(page)
        assert served("Betula") == []
        teach(page)
        assert len(served("Betula")) == 4
        audit(page)
        audited = served()
        assert {row["basis"] for row in audited} <= {"audited", "reviewed"}

        page.goto("/drum?name=W15")
        page.get_by_text("Correct its times").click()
        fill(page, "#correct", start="2026-04-06T08:00", stop="2026-04-06T12:00", why="the log")
        press(page, "Correct")
        expect(page.get_by_text("Every figure follows")).to_be_visible()
        corrected = served()
    assert [row["start"][11:16] for row in corrected] == ["08:00", "09:00", "10:00", "11:00"]
    values = [row["grains_per_m3"] for row in corrected]
    assert values == pytest.approx([row["grains_per_m3"] for row in audited])
    assert [float(row["grains_per_m3"]) for row in exported(page)] == values
    page.goto("/reports?step=1h")
    shown = page.locator(".values a").all_inner_texts()
    assert [float(text.replace(",", "")) for text in shown] == pytest.approx(values, abs=0.5)
    page.goto("/")
    expect(page.locator("h1")).to_contain_text("Idle")
    press(page, "focus +")
    expect(page.locator("#position")).to_be_visible()

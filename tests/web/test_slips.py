"""A hurried reviewer's slips in Chromium. None of them may corrupt a count."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from exine.core.findings import FieldResult
from exine.core.geometry import Rect
from exine.runtime.network.server import accounts
from exine.runtime.store.audit.audits import draw_audit, get_audit
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.whole_fields import get_whole_field
from exine.runtime.store.scans import scans
from exine.runtime.web.pages import users
from support.browser import IN_A_BROWSER, PHONE, fits_the_screen
from support.naming import clustered, scan_embedded
from support.network import Hub
from support.pages import scan_drawn
from support.site_store import candidate

pytestmark = IN_A_BROWSER

FIELD = "/field?scan=1&number=0"
PASSWORD = "a long password"


@pytest.fixture
def grains(site_store):
    return scan_drawn(site_store, site_store.slides(name="W")[0], ["Betula"] * 24)


@pytest.fixture
def field(site_store):
    """A whole field with a grain at its centre, and one on its line that the next field owns."""
    scan_id = scans.start_scan(
        site_store,
        site_store.slides(name="W")[0].id,
        pattern="sweeps",
        fields=[Rect(1, 1, 1.2, 1.2), Rect(1.2, 1, 1.4, 1.2)],
        plan_json="{}",
        settings_json='{"optics": {"width_px": 240, "height_px": 240, "um_per_px": 1}}',
        model_identity="first",
        taxa=(),
    )
    picture = np.full((240, 240, 3), 200, np.uint8)
    for index, x_mm in enumerate([1.1, 1.202]):
        found = (candidate(index, x_mm, 1.1, "unidentified", (picture[:64, :64],)),)
        scans.record_field(site_store, scan_id, FieldResult(index, 0, 0, None, found, picture))
    scans.finish_scan(site_store, scan_id)


def stored(store):
    return [each.label for each in scans.scan_candidates(store, 1)]


def button(page, name):
    return page.get_by_role("button", name=name).first


def click_ring(page, number, radii_inwards=0.0):
    """Clicks in a ring, this far from its centre towards the middle of the picture."""
    box, whole = (
        page.locator(it).bounding_box() for it in (f".ring circle >> nth={number}", "#field")
    )
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    inwards = 1 if x < whole["x"] + whole["width"] / 2 else -1
    page.mouse.click(x + inwards * radii_inwards * box["width"] / 2, y)


def add_a_grain(page):
    side = page.locator("#field").bounding_box()
    page.locator("#field").click(position={"x": side["width"] / 2, "y": side["height"] / 4})


def hold_labels(page):
    """Keeps the page's first label from the station, until the returned function is called."""
    held = []
    page.route("**/grains/label", lambda route: route.continue_() if held else held.append(route))

    def release():
        while not held:
            page.evaluate("0")
        held[0].continue_()

    return release


def expect_labels(page, labels):
    expect(page.locator("[data-unsaved]")).to_have_count(0)
    expect(page.locator("#tiles [data-person] b")).to_have_text(labels)


def test_a_click_in_any_ring_means_that_candidate(visit, site_store, field):
    page = visit(FIELD)
    expect(page.locator(".ring")).to_have_count(2)
    page.keyboard.type("tPinus\n")
    for number in (0, 1):
        click_ring(page, number, 0.92)
        expect(page.locator(".ring.reviewed")).to_have_count(number + 1)
    assert stored(site_store) == ["Pinus", "Pinus"]
    page.reload()
    click_ring(page, 0)
    expect(page.locator("#toast")).to_contain_text("Pinus already")
    assert stored(site_store) == ["Pinus", "Pinus"]


def test_undo_then_enter_checks_the_field_and_leaves_the_audit_whole(visit, site_store, field):
    draw_audit(site_store, "W", size=20, whole_fields=2)
    page = visit("/audit?drum=W")
    page.keyboard.type("uu")
    expect_labels(page, ["unidentified"] * 2)
    page.goto(FIELD + "&drum=W")
    add_a_grain(page)
    expect(page.locator(".ring")).to_have_count(3)
    button(page, "Undo").click()
    button(page, "Undo").click()
    expect(page.locator("#toast")).to_contain_text("Nothing is left to undo")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("number=1"))
    assert get_audit(site_store, "W").is_in_force
    page.goto("/review?label=not-pollen&show=all")
    expect(page.get_by_text("There are no such grains")).to_be_visible()
    page.goto("/review?show=all")
    page.keyboard.press("z")
    expect(page.locator("#toast")).to_contain_text("audit of W is not in force")


def test_a_field_is_not_checked_while_a_grain_is_unsaved(visit, site_store, field):
    page = visit(FIELD)
    page.route("**/field/add*", lambda route: route.abort(), times=1)
    add_a_grain(page)
    expect(page.locator("#unsaved")).to_contain_text("1 decision is not saved")
    expect(page.locator("#unsaved")).to_be_visible()
    page.keyboard.press("Enter")
    button(page, "No grain is missing").click()
    expect(page.locator("#toast")).to_contain_text("Try again first")
    assert not get_whole_field(site_store, 1, 0).is_checked
    button(page, "Try again").click()
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("number=1"))
    checked = get_whole_field(site_store, 1, 0)
    assert (checked.is_checked, len(checked.marks)) == (True, 2)


def test_keys_land_on_their_grains_before_anything_is_saved(visit, site_store, grains):
    page = visit("/review?size=6")
    release = hold_labels(page)
    page.keyboard.type("tBetula\n1tOlea\n1z2XU1")
    expect(page.locator("#toast")).to_contain_text("past the last grain")
    expect(page.locator("[data-unsaved]")).to_have_count(6)
    release()
    expect_labels(page, ["Betula", "Betula", "Olea", "Olea", "Not pollen", "unidentified"])
    expect(page.locator("#counts")).to_contain_text(re.compile(r"All pollen 23[\s\S]*Olea 2"))
    assert stored(site_store).count("Olea") == 2


def test_each_browser_undoes_its_own(visit, site_store, grains):
    first, second = visit("/review"), visit("/review")
    first.keyboard.press("x")
    expect_labels(first, ["Not pollen"])
    second.keyboard.press("ArrowRight")
    second.keyboard.type("tOlea\n")
    expect_labels(second, ["Olea"])
    first.keyboard.type("zz")
    expect(first.locator("#toast")).to_contain_text("no label left")
    assert set(stored(site_store)) == {"unidentified", "Olea"}


def test_on_a_phone_a_tap_only_looks(visit, site_store, grains):
    page = visit("/review", **PHONE)
    tiles = page.locator("#tiles figure")
    for number in range(3):
        tiles.nth(number).tap()
    button(page, "Not pollen").tap()
    expect_labels(page, ["Not pollen"])
    page.locator("#several").tap()
    for number in range(2):
        tiles.nth(number).tap()
    button(page, "Clear 2 selected").tap()
    expect(page.locator("[aria-selected=true]")).to_have_count(0)
    assert stored(site_store).count("not-pollen") == 1


def test_on_a_phone_every_label_is_in_reach_and_the_grain_in_sight(visit, site_store, grains):
    taxa = [
        "Acer",
        "Alnus",
        "Betula",
        "Corylus",
        "Cupressaceae",
        "Olea",
        "Pinus",
        "Platanus",
        "Poaceae",
        "Urticaceae",
    ]
    for grain, taxon in zip(grains, taxa, strict=False):
        label_grains(site_store, [grain], taxon)
    page = visit("/review?show=all", **PHONE)
    for name in ["Not pollen", "Undo", *taxa]:
        expect(button(page, name)).to_be_in_viewport(ratio=0.9)
    assert fits_the_screen(page)
    expect(page.locator(".cursor img")).to_be_in_viewport(ratio=0.9)
    for key in ["ArrowDown"] * 7 + ["ArrowUp"] * 5:
        page.keyboard.press(key)
    tools, tile, below = (
        page.locator(it).bounding_box() for it in (".tools", ".cursor", ".inspector")
    )
    assert tools["y"] + tools["height"] <= tile["y"] <= below["y"] - tile["height"]


def test_on_a_phone_the_enlarged_grain_waits_for_a_tap(visit, grains):
    page = visit("/review", **PHONE)
    expect(page.locator("#enlarged img")).not_to_be_in_viewport()
    expect(page.locator(".cursor")).to_be_in_viewport(ratio=0.9)
    page.locator("#tiles figure").nth(1).tap()
    expect(page.locator("#enlarged img")).to_be_in_viewport()


def test_from_no_taxa_to_teaching_despite_slips(visit, site_store):
    labels = ["Betula", "Poaceae"] * 32
    ids = scan_embedded(site_store, site_store.slides(name="W")[0], clustered(labels))
    truth = dict(zip(map(str, ids), labels, strict=True))
    teach, page = visit("/teach"), visit("/review", viewport={"width": 1280, "height": 1100})
    page.clock.install()
    page.keyboard.press("l")
    expect(page.get_by_text("Most like grain 1")).to_be_visible()
    page.get_by_role("link", name="Name by sheets").click()
    page.wait_for_url(re.compile("naming"))
    asked = page.locator("#tiles figure").evaluate_all("all => all.map(it => it.dataset.id)")
    page.keyboard.type("".join(f"t{truth[it]}\n" for it in asked) + "n")
    expect(page.locator("#sheet h2")).to_have_count(2)
    before = stored(site_store)
    assert before.count("unidentified") == len(ids) - len(asked)

    page.route("**/naming*suggested*", lambda route: route.abort(), times=1)
    page.wait_for_load_state()
    page.clock.fast_forward(2000)
    page.locator("#sheet figure").first.click()
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("does not answer")
    assert stored(site_store) == before
    page.keyboard.press("Enter")
    expect(page.locator("#teachable")).to_contain_text("2 taxa")
    assert sum(it != label for it, label in zip(stored(site_store), labels, strict=True)) == 1
    expect(teach.locator("#reviews")).to_contain_text("63 grains are reviewed")
    page.wait_for_load_state()
    page.keyboard.press("z")
    expect(page.locator("#toast")).to_contain_text("Undone")
    assert stored(site_store) == before


def test_back_shows_current_figures(visit, grains):
    page = visit("/review?size=3")
    page.keyboard.type("xn")
    page.wait_for_url(re.compile("after="))
    page.evaluate("history.back()")
    page.wait_for_url(re.compile("size=3$"), wait_until="commit")
    expect(page.locator("#counts")).to_contain_text("All pollen 23")


def log_in_and_out_and_go_back(page):
    page.locator("[name=name]").fill("Ana")
    page.locator("[name=password]").fill(PASSWORD)
    page.keyboard.press("Enter")
    button(page, "Log out").click()
    expect(button(page, "Log out")).to_have_count(0)
    page.evaluate("document.body.id = 'left'; history.back()")
    expect(page.locator("body:not(#left) footer, body:not(#left) main").first).to_be_visible()
    expect(button(page, "Log out")).to_have_count(0)


def test_back_after_logging_out_shows_nothing_private(visit, site_store, tmp_path):
    users.set_password(site_store.data_dir, "Ana", PASSWORD)
    log_in_and_out_and_go_back(visit("/login"))
    with Hub(tmp_path / "server") as hub:
        accounts.add_user(hub.database, "Ana", PASSWORD)
        log_in_and_out_and_go_back(visit(f"{hub.url}/login"))

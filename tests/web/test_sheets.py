"""An audit's sheets in Chromium, by keyboard and on a phone, with a hurried reviewer's slips."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from exine.runtime.store.audit.audits import draw_audit, get_audit
from exine.runtime.store.review.gallery import tiles_of
from exine.runtime.web.pages import figures
from support.browser import IN_A_BROWSER, PHONE, fits_the_screen, serious_faults
from support.dirty_drum import DirtyDrum

pytestmark = IN_A_BROWSER

A_LOOK_MS = 1100


@pytest.fixture
def drum(site_store):
    return DirtyDrum(site_store, lambda _: (np.full((16, 16, 3), 200, np.uint8),))


@pytest.fixture
def step(site_store, drum):
    draw_audit(site_store, "W", size=20, sheets=2, seed=0)
    drum.answer_step()
    return drum.step


def unlabelled(store, step):
    return {it.id for it in tiles_of(store, step.grain_ids) if it.person_label is None}


def test_by_keyboard_no_press_confirms_what_was_not_seen_or_saved(visit, site_store, drum, step):
    page = visit("/audit?drum=W", viewport={"width": 1280, "height": 1000})
    page.wait_for_timeout(A_LOOK_MS)
    at = next(place for place, it in enumerate(step.grain_ids) if it in step.sheet.grains)
    for key in ["ArrowRight"] * (at + 1) + ["Space"]:
        page.keyboard.press(key)
    page.route("**/audit/sheet?*", lambda route: route.abort(), times=1)
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("may not have been saved")
    expect(page.locator("#tapped")).to_contain_text("1 of")
    # The next page gets a second Enter as soon as it can take one.
    page.add_init_script(
        "addEventListener('load', () => document.body.dispatchEvent("
        "new KeyboardEvent('keydown', {key: 'Enter', bubbles: true})))"
    )
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text(re.compile("new sheet|Look at these"))
    assert (drum.step.sheet.number, unlabelled(site_store, step)) == (1, {step.grain_ids[at]})
    page.get_by_role("button", name="Do sheet 1 again").click()
    expect(page.locator(".lead")).to_contain_text("Sheet 1 of 2")
    assert unlabelled(site_store, step) == set(step.sheet.grains)


def test_on_a_phone_every_tile_must_be_seen_and_a_lost_picture_is_no_answer(
    visit, site_store, drum, step
):
    page, (tapped, lost, *_) = visit("about:blank", **PHONE), step.sheet.grains
    page.route(f"**/grain/{lost}/planes*", lambda route: route.abort())
    page.goto("/audit?drum=W")
    assert fits_the_screen(page)
    assert not serious_faults(page)
    page.wait_for_timeout(A_LOOK_MS)
    confirm = page.locator("#confirm")
    confirm.tap()
    expect(page.locator("#toast")).to_contain_text("Look at these too")
    page.locator(f"#grain-{tapped}").tap()
    for tile in page.locator("#sheet figure").all()[::6]:
        tile.evaluate("it => (it.scrollIntoView(), new Promise((done) => setTimeout(done, 60)))")
    confirm.tap()
    expect(page.locator(".lead")).to_contain_text("Sheet 2 of 2")
    assert unlabelled(site_store, step) == {tapped, lost}


def test_from_the_minutes_to_the_answers_and_more_questions(visit, site_store, drum, monkeypatch):
    # The page's draw is not seeded, and its days come out on either side of the usual limit.
    monkeypatch.setattr(figures, "_WIDE_HALF_WIDTH", 0.2)
    page = visit("/audit?drum=W", **PHONE)
    page.get_by_label("Candidates").fill("20")
    page.get_by_label("Sheets").fill("2")
    expect(page.locator("#minutes, #field-minutes")).to_have_text(["2", "9"])
    page.get_by_role("button", name="Draw", exact=True).click()
    expect(page.locator("#counts")).to_contain_text("About 2 min left")
    drum.answer_all()
    audit = get_audit(site_store, "W")
    page.reload()
    assert fits_the_screen(page)
    assert not serious_faults(page)
    page.get_by_role("button", name="More questions").first.click()
    page.on("dialog", lambda dialog: dialog.accept())
    expect(page.locator("#tiles")).to_be_visible()
    page.get_by_role("button", name="Cancel the draw").click()
    page.get_by_role("link", name="See the answers").click()
    birches = sum(drum.truth[it] == "Betula" for it in audit.drawn)
    expect(page.locator('#tiles [data-person="Betula"]')).to_have_count(birches)

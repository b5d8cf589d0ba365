"""A slide's file in the pages, from the watched folder to its hours."""

import re
import threading
import time
from contextlib import contextmanager
from functools import partial

import pytest
from PIL import Image
from playwright.sync_api import expect

from exine.core.errors import InputError
from exine.runtime.scan_files.stored import stored_file_scan
from exine.runtime.station.config import read_config
from exine.runtime.station.scan.from_files.in_background import scan_source
from exine.runtime.store.database import Store
from exine.runtime.web.pages.file_scans.orders import OrderBook
from exine.runtime.web.pages.file_scans.reader import FileSetup
from exine.runtime.web.pages.routes import slide_files
from support.browser import IN_A_BROWSER, PHONE, fits_the_screen, serious_faults
from support.pages import SCRIPT, serving
from support.tape_files import DrawnTape, PerfectModel, counts, hourly, log_slide, write_pyramid

TAPE = DrawnTape(hours=2, seen_mm=1.0)
CHOOSE, PLACE, COMMAND = (f"/slide/file{it}?name=W1-0" for it in ("", "/place", "/command"))


class CountingModel(PerfectModel):
    fields = 0

    def detect(self, picture, um_per_px):
        self.fields += 1
        return super().detect(picture, um_per_px)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "data", create=True) as store:
        store.slide = log_slide(store, TAPE.hours)
        store.inbox = store.data_dir / "inbox"
        store.inbox.mkdir()
        yield store


@contextmanager
def pages(store, scan=None, quiet_s=0.0):
    """Of a station without a microscope."""
    files = FileSetup(scan or partial(scan_source, model=PerfectModel()), None, 0.05, quiet_s)
    with serving(store.data_dir, lambda: read_config(store.data_dir / "none.toml"), files) as web:
        yield web


@pytest.fixture
def web(store):
    with pages(store) as web:
        yield web


def write_tape(path, tape=TAPE):
    return write_pyramid(path, tape.picture(), tape.um_per_px)


def until(is_so):
    deadline_s = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline_s
        time.sleep(0.05)


def step(store):
    order = OrderBook(store.data_dir).of(store.slide.id)
    return order and order.step


def is_read(store):
    stored = stored_file_scan(store, store.slide)
    return stored and stored.row.finished and not step(store)


def true_edges(web):
    version = re.search(r'name="version" value="(\w*)"', web.page("/slide", name="W1-0"))[1]
    x_px, y_px = TAPE.given.corner_px
    return {"corner_x": x_px, "corner_y": y_px, "turn": 0, "version": version}


def test_a_named_file_is_read_unattended_and_flagged_until_confirmed(store, web):
    write_tape(store.data_dir / "copy.tif").rename(store.inbox / "w1-0.TIF")
    until(lambda: is_read(store))
    assert all("edges-unchecked" in row["flags"] for row in hourly(store))
    assert "W1-0" in web.text("/")
    assert "read: confirm its edges" in web.text("/")
    assert "Nobody has checked where the tape lies" in web.text("/slide", name="W1-0")
    web.submit(PLACE, **true_edges(web))
    assert counts(store) == TAPE.truth()
    assert not any("edges-unchecked" in row["flags"] for row in hourly(store))
    assert "confirm its edges" not in web.text("/")
    assert "Tick the box" in web.refusal(CHOOSE, file="w1-0.TIF")


def test_a_file_is_not_read_while_it_is_copied_or_its_edges_are_in_doubt(store):
    whole = write_pyramid(store.data_dir / "part.tif", TAPE.picture()[:, :900], 2).read_bytes()
    copy = store.inbox / "W1-0.tif"
    copy.write_bytes(whole[:5000])
    with pages(store, quiet_s=3600) as web:
        until(lambda: step(store))
        time.sleep(0.3)
        assert "until it has stopped changing" in web.page("/slide/file/status", name="W1-0")
    with pages(store) as web:
        until(lambda: step(store) == "stopped")
        assert "cut short" in web.text("/slide", name="W1-0")
        copy.write_bytes(whole)
        until(lambda: step(store) == "placing")
        assert "shorter than the deposit" in web.text("/slide", name="W1-0")
    assert stored_file_scan(store, store.slide) is None


def test_a_scale_that_the_reading_refused_can_be_insisted_on(store):
    (store.inbox / "photos/00").mkdir(parents=True)
    Image.fromarray(TAPE.picture()[:200, 400:600]).save(store.inbox / "photos/00/a.png")

    def scan(store, slide, source, *rest):
        if source.has_typed_scale:
            raise InputError("The sizes do not fit.")
        return scan_source(store, slide, source, *rest, PerfectModel())

    with pages(store, scan) as web:
        web.submit(CHOOSE, file="photos", um_per_px=2)
        until(lambda: step(store) == "stopped")
        assert "The scale is right" in web.text("/slide", name="W1-0")
        web.submit(CHOOSE, file="photos", um_per_px=2, insist="on")
        until(lambda: is_read(store))


def test_a_reading_that_the_end_of_the_process_cut_off_resumes_by_itself(store):
    write_tape(store.inbox / "monday.tif")
    is_cut, model = threading.Event(), CountingModel()

    def cut_off(*arguments):
        *scan, on_progress = arguments

        def show(done, total):
            while done == 8:  # Until the pages end, which makes `on_progress` raise.
                is_cut.set()
                on_progress(done, total)
                time.sleep(0.01)
            on_progress(done, total)

        return scan_source(*scan, show, PerfectModel())

    with pages(store, cut_off) as web:
        web.submit(CHOOSE, file="monday.tif")
        until(lambda: step(store) == "placing")
        edges = true_edges(web)
        assert "Load the page again" in web.refusal(PLACE, **edges | {"version": "old"})
        web.submit(PLACE, **edges | {"corner_x": 90_000})
        until(lambda: step(store) == "stopped")
        assert "lies outside" in web.text("/slide", name="W1-0")
        web.submit(PLACE, **edges)
        assert is_cut.wait(60)
        until(lambda: "8 of" in web.page("/slide/file/status", name="W1-0"))
        total = web.get("/slide/file/status?name=W1-0").json()["total"]
    assert step(store) == "reading"
    with pages(store, partial(scan_source, model=model)):
        until(lambda: is_read(store))
    assert 0 < model.fields <= total - 8
    assert counts(store) == TAPE.truth()


def test_files_stay_within_the_watched_folder_and_the_limit(store, web, monkeypatch):
    outside = write_tape(store.data_dir / "outside.tif")
    (store.inbox / "link.tif").symlink_to(outside)
    for name in ("../outside.tif", str(outside), "link.tif", ".."):
        assert "There is no slide file" in web.refusal(CHOOSE, file=name)

    def upload(name, data=b"picture"):
        return web.post("/slide/file/upload", params={"file": name}, data=data, headers=SCRIPT)

    for name in (
        "../up.tif",
        ".hidden.tif",
        "notes.txt",
        "link.tif",
        "a\0.tif",
        "a" * 300 + ".tif",
    ):
        assert upload(name).status_code == 400, name
    assert upload("broken.tif").status_code == 200
    assert "there already" in upload("broken.tif").text
    assert "Cannot read" in web.refusal(CHOOSE, file="broken.tif")
    monkeypatch.setattr(slide_files, "MAX_UPLOAD_BYTES", 1000)
    assert upload("large.tif", iter([b"x" * 600] * 2)).status_code == 413
    assert sorted(it.name for it in store.inbox.iterdir()) == ["broken.tif", "link.tif"]


def test_a_station_without_a_microscope_shows_no_stage_controls(web):
    for page in (web.page("/"), web.page("/drum", name="W1"), web.page("/slide", name="W1-0")):
        assert not re.search('/station/command|"/holder|Not running|notice bad', page)
    assert "has no file yet" in web.text("/")


class TestInABrowser:
    pytestmark = IN_A_BROWSER

    def test_from_the_upload_to_the_review(self, store, visit, tmp_path):
        tape = TAPE.but(is_reversed=True)
        page = visit("/", **PHONE)
        page.get_by_role("link", name="W1-0").click()
        page.get_by_label("Or upload one").set_input_files(write_tape(tmp_path / "scan.tif", tape))
        picture = page.get_by_role("application")
        expect(picture.locator("polygon[points]")).to_be_visible()
        assert fits_the_screen(page)
        assert not serious_faults(page)
        assert len(picture.locator("text").all()) == tape.hours + 1

        def value(label):
            return float(page.get_by_label(label).input_value())

        picture.scroll_into_view_if_needed()
        start_px, box = value("Corner x"), picture.bounding_box()
        x, y = box["x"] + 100, box["y"] + box["height"] / 2
        dragged_px = 30 * 1.1 * tape.size_px[0] / box["width"]
        touch = partial(page.context.new_cdp_session(page).send, "Input.dispatchTouchEvent")
        touch({"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
        touch({"type": "touchMove", "touchPoints": [{"x": x + 30, "y": y}]})
        touch({"type": "touchEnd", "touchPoints": []})
        expect(page.get_by_label("Corner x")).not_to_have_value(f"{start_px:g}")
        assert value("Corner x") == pytest.approx(start_px + dragged_px, abs=2)
        page.mouse.move(x + 30, y)
        page.mouse.down()
        page.mouse.move(x, y)
        page.mouse.up()
        assert value("Corner x") == pytest.approx(start_px, abs=1)
        picture.press("ArrowRight")
        assert value("Corner x") > start_px + 1
        picture.press("ArrowLeft")
        slant_deg = value("Turn, degrees")
        picture.press("Shift+Period")
        assert value("Turn, degrees") == pytest.approx(slant_deg + 1)
        picture.press("Shift+Comma")
        page.get_by_label("Time runs").select_option("reversed")
        assert value("Corner x") == pytest.approx(tape.given.corner_px[0], abs=30)

        page.get_by_role("button", name="Confirm and read").click()
        expect(page.locator(".state.good")).to_have_text("scanned")
        assert counts(store) == pytest.approx(tape.truth(), abs=1)
        assert not any("edges-unchecked" in row["flags"] for row in hourly(store))
        page.locator("main").get_by_role("link", name="Review").click()
        expect(page.locator("[data-id]").first).to_be_visible()

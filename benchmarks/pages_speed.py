"""`exine web` serves the store of [reports](#reports) on loopback. 22 pages are each asked for
three times, straight after a label has made the newest week stale, and each page's median is taken.
Meanwhile `exine run` scans the virtual microscope at its real pace, as it has just done alone.
"""

import re
import subprocess
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from statistics import median

import requests

from exine.runtime.station.config import VIRTUAL_STATION
from exine.runtime.station.control.status import read_state
from exine.runtime.store import sites
from exine.runtime.store.database import Store
from exine.runtime.store.drums import drums, mounting
from exine.runtime.web.pages.precompute import precompute
from filled_store import SITE, START, TAXA, fill
from filled_store import TEN_YEARS_OF_WEEKS as WEEKS
from measuring import Cost, growth_row, limit_row, running, served, time_row

ROUNDS, FIELDS_TIMED, BETWEEN_PAGES_S = 3, 60, 0.4
LONGEST_SCAN_S = 900
DRUM, LAST_START = f"W{WEEKS - 1}", START + timedelta(weeks=WEEKS - 1)
WEEK = f"start={LAST_START.timestamp()}&end={LAST_START.timestamp() + 7 * 86400}"
PAGES = {
    "Station": "/?",
    "Drums": "/drums?",
    "A drum": f"/drum?name={DRUM}",
    "Its labels": f"/drum/labels?name={DRUM}",
    "Holder": f"/holder?drum={DRUM}",
    "A slide": f"/slide?name={DRUM}-3",
    "Count by eye": f"/slide/count?name={DRUM}-3",
    "Review, 50 of a week": f"/review?{WEEK}&size=50&show=all",
    "Review, 500 of a week": f"/review?{WEEK}&size=500&show=all",
    "Review the rejects of a week": f"/review?{WEEK}&label=not-pollen",
    "The rejects by likeness": f"/review?{WEEK}&label=not-pollen&order=likeness",
    "Audit": f"/audit?drum={DRUM}",
    "Whole field": f"/field?scan={7 * WEEKS}&number=50&drum={DRUM}",
    "Teach": "/teach?",
    "History": "/history?",
    "Curve, a week by the hour": "/reports?step=1h",
    "Curve, ten years by the day": "/reports?step=day&first=2016-01-04",
    "Daily rhythm, three months": "/reports/rhythm?",
    "Calendar, ten years": "/reports/calendar?",
    "Levels": "/reports/levels?",
    "Bulletin": "/reports/bulletin?",
    "Season, with nine before it": "/reports/season?year=2025&taxon=Betula",
}
RELABELLING = "Relabel 500 grains"
COLD = "Ten years' calendar, as the first request on a cold cache"
EXPORT = "Download a year by the hour, as CSV"


class Pages:
    def __init__(self, url):
        self.url, self.session, self.times_s = url, requests.Session(), defaultdict(list)

    def time(self, title, path, form=None):
        start_s = time.perf_counter()
        response = self.session.request("POST" if form else "GET", self.url + path, data=form)
        self.times_s[title].append(time.perf_counter() - start_s)
        response.raise_for_status()
        return response.text

    def median_s(self, title):
        return median(self.times_s[title])

    def use(self):
        """Each page comes straight after a label, which makes the week's figures stale."""
        for turn in range(ROUNDS):
            gallery = self.session.get(f"{self.url}{PAGES['Review, 500 of a week']}&site={SITE}")
            ids = re.findall(r'data-id="(\d+)"', gallery.text)
            assert len(ids) == 500
            form = {"grains": " ".join(ids), "label": TAXA[turn % len(TAXA)]}
            self.time(RELABELLING, "/grains/label", form)
            for title, path in PAGES.items():
                self.time("Label one grain", "/grains/label", form | {"grains": ids[0]})
                text = self.time(title, f"{path}&site={SITE}")
                for picture in re.findall(r'<img src="(/grain/[^"]+)', text)[:120]:
                    self.time("A grain's picture", picture)
                time.sleep(BETWEEN_PAGES_S)

    def watch(self, stop):
        """As an open station page does."""
        with requests.Session() as session:
            while not stop.is_set():
                for part in ("holder", *("state", "picture") * 3):
                    session.get(f"{self.url}/station/{part}")
                    stop.wait(part == "picture")


def scan_s(folder, meanwhile=lambda: None):
    """From the tenth field of a new slide in slot 1, which always holds the same tape."""
    with Store(folder) as store:
        if len(sites.list_sites(store)) == 1:
            sites.add_site(store, "scanner", "UTC")
        start = START + timedelta(days=len(drums.list_drums(store, "scanner")))
        drum = drums.add_drum(store, "scanner", start, start + timedelta(days=1))
        [slide] = mounting.cut_drum(store, drum.name, first_slot=1)

    def reached_s(fields):
        give_up_s = time.monotonic() + LONGEST_SCAN_S
        while (state := read_state(folder)).slide != slide.name or (
            state.fields_done or 0
        ) < fields:
            assert state.phase != "fault", state.detail
            assert time.monotonic() < give_up_s, state.detail
            time.sleep(0.1)
        return time.monotonic()

    start_s = reached_s(10)
    with ThreadPoolExecutor(1) as user:
        using = user.submit(meanwhile)
        seconds = reached_s(10 + FIELDS_TIMED) - start_s
        using.result()
    return seconds


def rows(bench):
    folder, config = bench.scratch, bench.scratch / "station.toml"
    fill(folder)
    config.write_text(VIRTUAL_STATION.read_text().replace("forward = true", "forward = false"))
    where, stop = ("--data-dir", folder, "--config", config), threading.Event()
    with ExitStack() as stack:
        pages = Pages(stack.enter_context(served("web", *where)))
        pages.time(COLD, f"/reports/calendar?site={SITE}")
        with Store(folder) as store:
            precompute(store)
        pages.time(EXPORT, f"/export?site={SITE}&step=1h&first=2025-01-01&last=2025-12-31")
        stack.enter_context(running("run", "--no-metrics", *where, stderr=subprocess.DEVNULL))
        alone_s, watcher = scan_s(folder), threading.Thread(target=pages.watch, args=[stop])
        watcher.start()
        stack.callback(lambda: (stop.set(), watcher.join()))
        beside_s = scan_s(folder, pages.use)
    slowest = max(PAGES, key=pages.median_s)
    yield time_row("The median page", median(map(pages.median_s, PAGES)))
    yield time_row(f"The slowest page: {slowest}", pages.median_s(slowest))
    for title in (RELABELLING, "Label one grain", "A grain's picture"):
        yield time_row(title, pages.median_s(title))
    few, many = (Cost(pages.median_s(f"Review, {size} of a week")) for size in (50, 500))
    yield growth_row("A gallery of 500 grains", many, "50 grains", few)
    yield from (time_row(title, pages.median_s(title)) for title in (COLD, EXPORT))
    yield limit_row(f"Scan {FIELDS_TIMED} fields beside the pages", beside_s, "Alone", alone_s)

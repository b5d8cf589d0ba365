"""The station's pages on loopback, and a client that posts as their scripts do."""

import html
import re
import threading
from contextlib import contextmanager

import numpy as np
import requests

from exine.core.findings import Candidate, FieldResult
from exine.core.geometry import Rect
from exine.core.systemd import Notifier
from exine.runtime.station.scan.from_files.in_background import scan_source
from exine.runtime.store.scans import scans
from exine.runtime.web.kit.serving import Listening
from exine.runtime.web.pages.app import web_service
from exine.runtime.web.pages.file_scans.reader import FileSetup
from support.drawn_crops import crop

SCRIPT = {"Accept": "application/json"}
FIELDS = [Rect(x_mm, 1, x_mm + 2, 3) for x_mm in range(0, 48, 2)]
# So coarse that a picture shows a whole field, with a margin of 0.2 mm.
SETTINGS = '{"optics": {"width_px": 240, "height_px": 240, "um_per_px": 10, "mirrored": true}}'
DRAWN = {"Betula": ("grain", 20), "Poaceae": ("grain", 48), "not-pollen": ("bubble", 28)}


class Client(requests.Session):
    def __init__(self, url):
        super().__init__()
        self.url = url

    def request(self, method, path, **options):
        return super().request(method, self.url + path, **options)

    def page(self, path, **query):
        response = self.get(path, params=query)
        assert response.status_code == 200, response.text
        return response.text

    def text(self, path, **query):
        """As a person reads it."""
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.page(path, **query))).split())

    def tiles(self, path="/review", **query):
        return [int(each) for each in re.findall(r'data-id="(\d+)"', self.page(path, **query))]

    def submit(self, path, /, **fields):
        response = self.post(path, data=fields, headers=SCRIPT)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, path, /, **fields):
        response = self.post(path, data=fields, headers=SCRIPT)
        assert 400 <= response.status_code < 500, response.text
        return response.json()["detail"]

    def label(self, ids, label):
        return self.submit("/grains/label", grains=" ".join(map(str, ids)), label=label)


@contextmanager
def running(service):
    thread = threading.Thread(target=service.run)
    thread.start()
    try:
        with Client(service.url) as client:
            yield client
    finally:
        service.should_exit = True
        thread.join()


@contextmanager
def serving(data_dir, count_slots=lambda: 2, files=None, **listening):
    opened = web_service(
        data_dir,
        count_slots,
        Listening(0, **listening),
        Notifier({}),
        files or FileSetup(scan_source),
    )
    with opened as service, running(service) as client:
        yield client


def links(page):
    return [html.unescape(each) for each in re.findall(r'(?:href|src)="([^"]*)"', page)]


def scan_drawn(store, slide, kinds, label="unidentified"):
    """One object of each of `kinds` along the slide. Field 0 is kept whole. Returns their ids."""
    scan_id = scans.start_scan(
        store,
        slide.id,
        pattern="sweeps",
        fields=FIELDS,
        plan_json="{}",
        settings_json=SETTINGS,
        model_identity="first",
        taxa=(),
    )
    found = [[] for _ in FIELDS]
    for number, kind in enumerate(kinds):
        x_mm, (shape, size_um) = 48 * (number + 0.5) / len(kinds), DRAWN[kind]
        planes, owner = (crop(shape, size_um + number % 3, number),) * 3, int(x_mm // 2)
        score = 0.5 + number * 7 % 10 / 20
        place = owner, x_mm, 2.0, 0, size_um, size_um
        found[owner].append(Candidate(*place, label, score, np.ones(4), planes, 1, 0.5, 4))
    for index, own in enumerate(found):
        whole = None if index else np.full((240, 240, 3), 200, np.uint8)
        scans.record_field(store, scan_id, FieldResult(index, 0, 0, None, tuple(own), whole))
    scans.finish_scan(store, scan_id)
    return [each.id for each in scans.scan_candidates(store, scan_id)]

"""A small, quick virtual station, with a detector that is told the truth."""

from contextlib import contextmanager
from datetime import datetime, timedelta, timezone

import numpy as np

from exine.core.geometry import Rect
from exine.core.labels import UNIDENTIFIED
from exine.runtime.pollen.interface import Classification, Detections
from exine.runtime.station.config import VIRTUAL_STATION, StationConfig, read_config
from exine.runtime.station.instrument import open_instrument
from exine.runtime.station.scan.slide_scan import SlideScan
from exine.runtime.store import sites
from exine.runtime.store.database import Store
from exine.runtime.store.drums import drums, mounting
from exine.runtime.store.scans import scans

START = datetime(2026, 4, 6, tzinfo=timezone.utc)
# The odd last row lies outside every sharpness tile, and carries the oracle's note.
SMALL_CAMERA = {"width_px": 320, "height_px": 257, "um_per_px": 1.0}
BARE_TAPE = {f"{kind}_per_mm2": 0 for kind in ("bubbles", "fibres", "spores", "dust")}


def merged(base, changes):
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        base[key] = merged(base[key], value) if both_tables else value
    return base


def small_config(*changes, slide=None, **tables):
    values = read_config(VIRTUAL_STATION).model_dump()
    small = {"camera": SMALL_CAMERA, "virtual": {"camera": SMALL_CAMERA, "slide": slide or {}}}
    for change in (small, {"scan": {"share": 0.01}}, *changes, tables):
        merged(values, change)
    return StationConfig.model_validate(values)


class Oracle:
    """Sees exactly the grains that were under the objective and nearly within the stack.

    In fog of 3 um or more it sees none.
    """

    identity = embedding_network = "oracle"
    taxa = ()
    sight_um = 12

    def __init__(self, instrument):
        self._virtual, self._optics = instrument.virtual, instrument.config.virtual.camera.optics
        self._heights_um, self._fogged = {}, set()
        camera, retrieve = instrument.camera, instrument.camera.retrieve

        def retrieve_with_note():
            picture = retrieve()
            true_mm = self._virtual.mechanics.true_mm(camera.exposed_s)
            x_mm, y_mm, z_mm = np.subtract(true_mm, self._virtual.slot_origins_mm[0])
            # A stack only rises, so a step down or aside begins a new one.
            last = self._heights_um.get(len(self._heights_um), [])
            if not last or z_mm * 1000 < last[-1] or np.hypot(*(self._at - (x_mm, y_mm))) > 0.01:
                last = self._heights_um[len(self._heights_um) + 1] = []
            last.append(z_mm * 1000)
            if self._virtual.mechanics.faults.blur_um(camera.exposed_s) >= 3:
                self._fogged.add(len(self._heights_um))
            self._at = np.array([x_mm, y_mm])
            note = np.array([x_mm, y_mm, len(self._heights_um)])
            picture[-1, :8] = note.view(np.uint8).reshape(8, 3)
            return picture

        camera.retrieve = retrieve_with_note

    def detect(self, picture, um_per_px):
        if picture.shape[:2] != (self._optics.height_px, self._optics.width_px):
            return Detections(np.empty((0, 4)), np.empty(0))
        *centre_mm, stack = picture[-1, :8].reshape(-1).view(np.float64).tolist()
        heights_um, slide = self._heights_um[int(stack)], self._virtual.slides[0]
        grains = [
            grain
            for grain in (slide.grains_in(Rect(*centre_mm, *centre_mm).grown(0.3)) if slide else ())
            if heights_um[0] - self.sight_um < grain.z_um < heights_um[-1] + self.sight_um
            if int(stack) not in self._fogged
        ]
        points_mm = np.array([(grain.x_mm, grain.y_mm) for grain in grains]).reshape(-1, 2)
        centres_px = self._optics.to_picture_px(points_mm, tuple(centre_mm))
        radii_px = np.array([grain.size_um for grain in grains]).reshape(-1, 1) / 2 / um_per_px
        size_px = np.array(picture.shape[1::-1])
        boxes = np.hstack([centres_px - radii_px, centres_px + radii_px]).clip(0, [*size_px] * 2)
        boxes = boxes[((centres_px > 0) & (centres_px < size_px)).all(axis=1)]
        return Detections(boxes, np.ones(len(boxes)))

    def classify(self, pictures, candidates, um_per_px):
        return [Classification(UNIDENTIFIED, 1.0, np.zeros(2, np.float32)) for _ in pictures]

    def is_one_grain(self, pictures, groups, um_per_px):
        return [False] * len(pictures)


class Bench:
    def __init__(self, instrument, store):
        self.instrument, self.store, self.virtual = instrument, store, instrument.virtual
        self.model = Oracle(instrument)
        [self.slide] = scans.loaded_slides(store)

    def prepare(self, **options):
        self.scan = SlideScan(self.instrument, self.store, self.slide, self.model, **options)
        return self.scan

    def run(self, on_progress=lambda done, total: None, **options):
        scan = self.prepare(**options)
        with self.instrument.in_motion():
            scan.run(on_progress)
        return self

    @property
    def fields(self):
        return scans.recorded_fields(self.store, scans.latest_scan(self.store, self.slide.id).id)

    @property
    def unreadable(self):
        return {row.index: row.unreadable_because for row in self.fields if row.unreadable_because}

    @property
    def counted(self):
        read = {row.index for row in self.fields if not row.unreadable_because}
        found = scans.scan_candidates(self.store, scans.latest_scan(self.store, self.slide.id).id)
        return [each for each in found if each.owner_field in read]

    @property
    def planted(self):
        read = [
            self.scan.plan.fields[row.index] for row in self.fields if not row.unreadable_because
        ]
        return [grain for field in read for grain in self.virtual.slides[0].grains_in(field)]


@contextmanager
def open_bench(data_dir, config, *, hours=2.0, is_reversed=False):
    with Store(data_dir) as store, open_instrument(config) as instrument:
        if not sites.list_sites(store):
            sites.add_site(store, "roof", "UTC")
            stop = START + timedelta(hours=hours)
            drums.add_drum(store, "roof", START, stop, name="W1", flows_l_min=[10], accept_odd=True)
            mounting.add_slide(store, "W1", 0, is_reversed=is_reversed, slot=1)
        yield Bench(instrument, store)

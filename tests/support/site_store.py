"""Builds small stations in a real store."""

from collections import defaultdict
from datetime import datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from exine.core.findings import Candidate, FieldResult
from exine.core.geometry import Rect
from exine.runtime.reports.counts import count_intervals
from exine.runtime.store.database import DATABASE_NAME, Store
from exine.runtime.store.drums.drums import add_drum
from exine.runtime.store.drums.mounting import cut_drum
from exine.runtime.store.journal import Signature
from exine.runtime.store.scans import scans
from exine.runtime.store.sites import add_site

BY = Signature("a test", "tester")
at = datetime.fromisoformat


def sweeps(count=4, height_mm=0.45, width_mm=4.8, x0_mm=0.0, x1_mm=48.0):
    edges = np.linspace(x0_mm, x1_mm, round((x1_mm - x0_mm) / width_mm) + 1).tolist()
    return [
        Rect(edges[column], 1 + 3 * sweep, edges[column + 1], 1 + 3 * sweep + height_mm)
        for sweep in range(count)
        for column in range(len(edges) - 1)
    ]


def bands():
    return [Rect(1.775 + 4 * band, 0, 2.225 + 4 * band, 14) for band in range(12)]


def candidate(owner, x_mm, y_mm, label="Betula", crops=()):
    return Candidate(owner, x_mm, y_mm, 0, 25, 25, label, 0.9, np.ones(4), crops, 0, 0.5, 2)


def begin(store, slide, fields, pattern="sweeps", taxa=("Betula",), **more):
    return scans.start_scan(
        store,
        slide.id,
        pattern=pattern,
        fields=fields,
        plan_json="{}",
        settings_json="{}",
        model_identity="model",
        taxa=taxa,
        **more,
    )


def scan(
    store, slide, grains=(), fields=None, *, unreadable=(), crowded=(), stop_after=None, **options
):
    """A grain is an x, or an x and a label. It lies in the first field that holds its x."""
    fields = fields or sweeps()
    scan_id = begin(store, slide, fields, **options)
    found = defaultdict(list)
    for grain in grains:
        x_mm, label = grain if isinstance(grain, tuple) else (grain, "Betula")
        owner = next(i for i, field in enumerate(fields) if field.x0_mm <= x_mm < field.x1_mm)
        found[owner].append(candidate(owner, x_mm, fields[owner].centre_mm[1], label))
    for index in range(len(fields))[:stop_after]:
        fault = "a bubble" if index in unreadable else None
        result = FieldResult(index, 0, None, fault, tuple(found[index]), None, index in crowded)
        scans.record_field(store, scan_id, result)
    if stop_after is None:
        scans.finish_scan(store, scan_id)
    return scan_id


@cache
def _empty_database():
    """The migrations take longer than most tests, so they run once in each process."""
    with TemporaryDirectory() as folder:
        Store(folder).close()
        return Path(folder, DATABASE_NAME).read_bytes()


class SiteStore(Store):
    """A store with one site, `roof`."""

    def __init__(self, data_dir, zone="UTC", day_start_hour=0):
        if not (database := Path(data_dir, DATABASE_NAME)).exists():
            database.parent.mkdir(parents=True, exist_ok=True)
            database.write_bytes(_empty_database())
        super().__init__(data_dir)
        add_site(self, "roof", zone, day_start_hour=day_start_hour)

    def slides(self, start="2026-04-06 00:00", stop="2026-04-07 00:00", **options):
        options.setdefault("flows_l_min", [10])
        return cut_drum(self, add_drum(self, "roof", at(start), at(stop), **options).name)

    def rows(self, step="1h", taxon="total", **period):
        return count_intervals(self, "roof", step, taxa=[taxon], **period)

    def found(self, step="1h", taxon="total"):
        """The counts that are not zero, by the start of their interval."""
        rows = self.rows(step, taxon)
        return {row.start.isoformat(" ", "minutes"): row.count for row in rows if row.count}

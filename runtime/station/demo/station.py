"""Scans one day of virtual tape from drum log to concentrations, and says what was planted."""

import hashlib
import threading
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

from sqlalchemy import select

from exine.core.coco import read_coco
from exine.firmware_bridge.virtual.photo_slide import PhotoSlide
from exine.firmware_bridge.virtual.slide import Particle, VirtualSlide
from exine.runtime.counts.tape import TAPE_MM_PER_H
from exine.runtime.inference.device import Device
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.pollen.preprocessing import check_scale
from exine.runtime.pollen.reading import read_picture
from exine.runtime.reports.counts import count_intervals
from exine.runtime.station.config import VIRTUAL_STATION, StationConfig, read_config
from exine.runtime.station.instrument import open_instrument
from exine.runtime.station.scan.plan import ScanPlan, plan_areas
from exine.runtime.station.scan.recorder import OnProgress
from exine.runtime.station.scan.slide_scan import SlideScan
from exine.runtime.store import sites, tables
from exine.runtime.store.database import Store
from exine.runtime.store.drums import drums, mounting, slides
from exine.runtime.store.scans import scans

_START = datetime(2026, 4, 6, tzinfo=timezone.utc)
_FLOW_L_MIN = 10.0
_SHARE_PER_SWEEP = 0.0125


@dataclass(frozen=True)
class Specimen:
    folder: Path
    um_per_px: float


@dataclass(frozen=True)
class DemoHour:
    start: datetime
    planted: int
    """The grains that truly lie in the examined area."""
    counted: int
    area_mm2: float
    grains_per_m3: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class DemoResult:
    site: str
    scan_id: int
    hours: list[DemoHour]
    """Those in which something was examined."""
    planted: list[Particle]


def demo_config(seed: int, device: Device = "auto", sweeps: int = 2) -> StationConfig:
    """Two sweeps are a quarter of what a real scan reads, to finish within a minute."""
    values = read_config(VIRTUAL_STATION).model_dump()
    values["scan"] |= {"share": sweeps * _SHARE_PER_SWEEP, "seed": seed}
    values["virtual"]["slide"]["seed"] = seed
    values["analysis"]["device"] = device
    return StationConfig.model_validate(values)


def site_name(seed: int) -> str:
    return f"demo-{seed}"


def run_demo(
    data_dir: Path,
    config: StationConfig,
    model: GrainModel,
    *,
    specimen: Specimen | None = None,
    on_progress: OnProgress = lambda done, total: None,
    cancel: threading.Event | None = None,
) -> DemoResult:
    """Resumes if this same slide was begun in `data_dir`."""
    assert config.virtual
    seed = config.virtual.slide.seed
    name, photos = site_name(seed), None
    if specimen:
        check_scale(specimen.um_per_px)
        photos = PhotoSlide(read_coco(specimen.folder), specimen.um_per_px, read_picture, seed)
        name += f"-{_fingerprint(specimen)}"
    with open_instrument(config, cancel) as instrument, Store(data_dir) as store:
        assert instrument.virtual
        slide, plan = log_slide(store, name), None
        if photos:
            instrument.virtual.slides[0] = photos
            # Like random fields, a photograph stands for the whole hour in which it lies.
            spots = config.scan.model_copy(update={"pattern": "random"})
            plan = plan_areas(spots, photos.areas, config.camera.optics.window_mm, slide.id)
        scan = SlideScan(instrument, store, slide, model, plan=plan)
        if not scan.is_finished:
            with instrument.in_motion():
                scan.run(on_progress)
        truth, finished = instrument.virtual.slides[0], scans.latest_scan(store, slide.id)
        assert truth
        assert finished
        planted = _planted(store, finished.id, scan.plan, truth)
        site = slide.site.name
        return DemoResult(site, finished.id, _hours(store, site, planted), planted)


def _fingerprint(specimen: Specimen) -> str:
    annotations = (specimen.folder / "annotations.json").read_bytes()
    return hashlib.sha256(annotations + repr(specimen.um_per_px).encode()).hexdigest()[:8]


def log_slide(store: Store, name: str) -> slides.Slide:
    """The demo's slide, which is logged at the first call. It may have been renamed since."""
    site = demo_site(store, name) or sites.add_site(store, name, "UTC")
    if not (slide := first_slide(store, site)):
        logged = (it for it in drums.list_drums(store, site.name) if it.stop_s is not None)
        stop = _START + timedelta(days=1)
        drum = next(logged, None) or drums.add_drum(
            store, site.name, _START, stop, name=name, flows_l_min=[_FLOW_L_MIN]
        )
        slide = mounting.cut_drum(store, drum.name)[0]
    # Not stored, so that no real slide is ever put out of its slot.
    return replace(slide, slot=1)


def demo_site(store: Store, name: str) -> sites.Site | None:
    """The site that has this name, or was added under it."""
    added = select(tables.journal.c.site_id).filter_by(action="add", subject=f"site {name}")
    with store.reading() as connection:
        site_id = connection.scalar(added)
    return next((it for it in sites.list_sites(store) if it.id == site_id or it.name == name), None)


def first_slide(store: Store, site: sites.Site) -> slides.Slide | None:
    return min(slides.list_slides(store, site=site.name), key=lambda it: it.id, default=None)


def _planted(store: Store, scan_id: int, plan: ScanPlan, truth: VirtualSlide) -> list[Particle]:
    read = (row for row in scans.recorded_fields(store, scan_id) if not row.unreadable_because)
    return [grain for row in read for grain in truth.grains_in(plan.fields[row.index])]


def _hours(store: Store, site: str, planted: list[Particle]) -> list[DemoHour]:
    by_hour = Counter(_START + timedelta(hours=each.x_mm // TAPE_MM_PER_H) for each in planted)
    return [
        DemoHour(
            each.start,
            by_hour[each.start],
            each.count,
            each.area_mm2,
            each.grains_per_m3,
            each.low,
            each.high,
        )
        for each in count_intervals(store, site, "1h", taxa=["total"])
        if each.count is not None and each.area_mm2
    ]

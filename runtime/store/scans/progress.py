"""How far drums and slides have come. Each query stays small however many years are stored."""

import json
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, exists, func, select

from exine.core.labels import NOT_POLLEN
from exine.core.optics import Optics
from exine.runtime.counts.tape import TURN_S, Span
from exine.runtime.store.audit.answers import AuditAnswersCache
from exine.runtime.store.audit.draw import FieldId
from exine.runtime.store.counts.slide_evidence import HAS_UNCHECKED_EDGES, ScannedArea, scanned_area
from exine.runtime.store.database import Store
from exine.runtime.store.drums.drums import Drum, drums_where
from exine.runtime.store.drums.slides import Slide, slides_where
from exine.runtime.store.scans.rescans import scan_in_force
from exine.runtime.store.sites import IS_REAL_SITE, Site
from exine.runtime.store.tables import (
    IS_GRAIN,
    LABEL,
    audit_scans,
    candidates,
    drums,
    fields,
    manual_counts,
    samples,
    scans,
    sites,
    slides,
)

_IS_SCANNED = exists().where(scans.c.slide_id == slides.c.id, scans.c.finished)
_IS_BY_EYE = exists().where(manual_counts.c.slide_id == slides.c.id, manual_counts.c.is_in_force)
_SLIDES_TO_CHOOSE_FROM = 60
_RECENT_SCANS = 200


@dataclass(frozen=True)
class SlideProgress:
    slide: Slide
    is_begun: bool
    is_scanned: bool
    is_counted_by_eye: bool


class SlideMap(NamedTuple):
    area: ScannedArea
    grains: list[Any]
    """Each one's id, label, x_mm and y_mm."""


def latest_site(store: Store) -> Site | None:
    """The site of the drum that was logged last, or else the first site."""
    of_drum = select(drums.c.site_id).order_by(drums.c.id.desc()).limit(1).scalar_subquery()
    query = select(sites).where(IS_REAL_SITE).order_by((sites.c.id == of_drum).desc(), sites.c.id)
    with store.reading() as connection:
        row = connection.execute(query).first()
    return None if row is None else Site(*row)


def latest_scanned(store: Store, site: Site) -> Span | None:
    """The time of the last drum or sample that has a scan."""
    start_s = func.coalesce(drums.c.start_s, samples.c.start_s)
    query = (
        select(start_s, func.coalesce(drums.c.stop_s, samples.c.end_s))
        .select_from(slides.outerjoin(drums).outerjoin(samples))
        .where(func.coalesce(drums.c.site_id, samples.c.site_id) == site.id)
        .where(exists().where(scans.c.slide_id == slides.c.id))
    )
    with store.reading() as connection:
        row = connection.execute(query.order_by(start_s.desc()).limit(1)).first()
    return None if row is None else Span(row[0], min(row[1], row[0] + TURN_S))


def drums_with_an_audit(store: Store, among: list[Drum]) -> dict[int, bool]:
    """By the drum's id, whether an audit corrects its figures yet."""
    query = select(slides.c.drum_id, func.max(scans.c.id)).group_by(slides.c.drum_id)
    query = query.select_from(audit_scans.join(scans).join(slides))
    with store.reading() as connection:
        rows = connection.execute(query.where(slides.c.drum_id.in_([it.id for it in among]))).all()
        answers = AuditAnswersCache(connection)
        return {drum_id: answers.in_force(scan_id) is not None for drum_id, scan_id in rows}


def recent_drums(store: Store, site: Site, count: int, skip: int = 0) -> list[Drum]:
    """One page of a site's drums, the newest first."""
    ids = select(drums.c.id).where(drums.c.site_id == site.id).order_by(drums.c.start_s.desc())
    with store.reading() as connection:
        return drums_where(connection, drums.c.id.in_(ids.limit(count).offset(skip)))[::-1]


def slides_of_drums(store: Store, of: list[Drum]) -> list[SlideProgress]:
    return _progress(store, slides.c.drum_id.in_([drum.id for drum in of]))


def slides_in_holder(store: Store) -> list[SlideProgress]:
    found = _progress(store, slides.c.slot.is_not(None))
    return sorted(found, key=lambda it: it.slide.slot or 0)


def slides_to_load(store: Store) -> list[SlideProgress]:
    """The slides in the holder, and the newest of the others, with or without a scan."""
    newest = select(slides.c.id).order_by(slides.c.id.desc()).limit(_SLIDES_TO_CHOOSE_FROM)
    unscanned = newest.where(~_IS_SCANNED)
    is_offered = slides.c.id.in_(newest) | slides.c.id.in_(unscanned) | slides.c.slot.is_not(None)
    return _progress(store, is_offered)


def unread_slides(store: Store) -> list[Slide]:
    """Those that hold a deposit, and have neither a scan nor a count by eye."""
    has_scan = exists().where(scans.c.slide_id == slides.c.id)
    with store.reading() as connection:
        found = slides_where(connection, ~has_scan, ~_IS_BY_EYE)
    return [slide for slide in found if slide.deposit.area_mm2]


def with_unchecked_edges(store: Store) -> list[int]:
    """The ids of the recently scanned slides whose figures rest on a proposed placement."""
    recent = select(scans.c.id).order_by(scans.c.id.desc()).limit(_RECENT_SCANS)
    query = select(slides.c.id).join_from(slides, scans).where(scans.c.id.in_(recent))
    with store.reading() as connection:
        is_in_force = scans.c.id == scan_in_force()
        return list(connection.scalars(query.where(HAS_UNCHECKED_EDGES, is_in_force)))


def recent_samples(store: Store, site: Site, count: int) -> list[SlideProgress]:
    timed = select(slides.c.id).join(samples).where(samples.c.site_id == site.id).correlate(None)
    newest = slides.c.id.in_(timed.order_by(slides.c.id.desc()).limit(count))
    return _progress(store, newest)[::-1]


def slide_progress(store: Store, slide: Slide) -> SlideProgress:
    return _progress(store, slides.c.id == slide.id)[0]


def slide_map(store: Store, slide: Slide, *, newest: bool) -> SlideMap | None:
    """The scanned area and the grains' places, from the scan in force or from the newest."""
    with store.reading() as connection:
        area = scanned_area(connection, slide, newest=newest)
        if area is None:
            return None
        query = select(*candidates.c["id", "x_mm", "y_mm"], LABEL.label("label"))
        query = query.where(candidates.c.scan_id == area.scan.id, IS_GRAIN)
        labels = connection.scalars(query.with_only_columns(LABEL).distinct())
        pollen = [it for it in labels if store.taxa.pollen_label(it) != NOT_POLLEN]
        grains = connection.execute(query.where(LABEL.in_(pollen), ~candidates.c.replaced))
        return SlideMap(area, list(grains))


def kept_fields(store: Store, slide: Slide) -> list[FieldId]:
    """The slide's fields whose whole picture was kept."""
    query = select(*fields.c["scan_id", "number"]).select_from(fields.join(scans).join(slides))
    query = query.where(slides.c.id == slide.id, scans.c.id == scan_in_force())
    is_whole = fields.c.picture_path.is_not(None) & fields.c.unreadable_because.is_(None)
    with store.reading() as connection:
        return sorted(starmap(FieldId, connection.execute(query.where(is_whole))))


def field_file(store: Store, scan_id: int, number: int) -> tuple[Optics, bytes | None]:
    """How a kept field's picture lies on the slide, and its JPEG unless that is gone."""
    query = select(fields.c.picture_path, scans.c.settings_json).join_from(fields, scans)
    with store.reading() as connection:
        path, settings = connection.execute(
            query.where(fields.c.scan_id == scan_id, fields.c.number == number)
        ).one()
    optics = Optics(**json.loads(settings)["optics"])
    try:
        return optics, (store.data_dir / path).read_bytes()
    except FileNotFoundError:
        return optics, None


def _progress(store: Store, which: ColumnElement[bool]) -> list[SlideProgress]:
    states = select(slides.c.id, scan_in_force().is_not(None), _IS_SCANNED, _IS_BY_EYE)
    with store.reading() as connection:
        found = slides_where(connection, which)
        rows = connection.execute(states.where(slides.c.id.in_([slide.id for slide in found])))
        by_id = {slide_id: state for slide_id, *state in rows}
    return [SlideProgress(slide, *map(bool, by_id[slide.id])) for slide in found]

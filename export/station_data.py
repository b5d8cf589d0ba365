"""Labelled crops and annotated fields from a station's scans and people's reviews of them."""

from collections.abc import Collection
from functools import cache, partial

import numpy as np
from sqlalchemy import select

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN
from exine.export.datasets import AnnotatedField
from exine.runtime.pollen.labelled_crops import LabelledCrop
from exine.runtime.station.scan.plan import ScanPlan
from exine.runtime.station.scan.slide_scan import ScanConditions
from exine.runtime.store import tables
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import get_slide
from exine.runtime.store.review import teachings
from exine.runtime.store.scans.pictures import read_field_picture, sharpest_crop
from exine.runtime.store.scans.rescans import scan_in_force, scan_progress
from exine.runtime.store.scans.scans import scan_candidates
from exine.runtime.store.typed_taxa import typed_label


def reference_labels(store: Store, slide_name: str, taxon: str) -> dict[int, str]:
    """Every grain on a slide of one taxon, by id. A person's label overrides the slide's."""
    with store.reading() as connection:
        taxon = typed_label(connection, taxon)
    progress = scan_progress(store, get_slide(store, slide_name).id)
    if progress is None:
        raise InputError(f"Slide {slide_name} has not been scanned.")
    # A grain that a person added has no crop.
    proposed = set(teachings.proposed_candidates(store, progress.scan_id))
    labelled = {
        each.id: store.taxa.label(each.label) if each.is_reviewed else taxon
        for each in scan_candidates(store, progress.scan_id)
        if each.id in proposed and (each.is_reviewed or each.label != NOT_POLLEN)
    }
    if not labelled:
        raise InputError(f"The scan of slide {slide_name} found no pollen to learn from.")
    return labelled


def reviewed_crops(store: Store, without_slides: Collection[str] = ()) -> list[LabelledCrop]:
    """The grains that people labelled, as far as their pictures are kept."""
    is_kept = cache(lambda path: (store.data_dir / path).exists())
    rows = [row for row in reversed(teachings.reviews(store)) if is_kept(row.path)]
    if not rows:
        raise InputError(f"Nobody has labelled a grain whose picture is kept in {store.data_dir}.")
    left_out = {
        grain_id
        for scan_id, slide in _scans_in_force(store)
        if slide in without_slides
        for grain_id in teachings.proposed_candidates(store, scan_id)
    }
    return [
        LabelledCrop(store.taxa.label(row.person_label), partial(sharpest_crop, store, row.id))
        for row in rows
        if row.id not in left_out
    ]


def presumed_debris(store: Store) -> list[LabelledCrop]:
    """Rejects that nobody reviewed, which show teaching what the station's tape mostly holds."""
    return [
        LabelledCrop(NOT_POLLEN, partial(sharpest_crop, store, grain_id))
        for grain_id in teachings.unreviewed_rejects(store)
    ]


def reviewed_fields(store: Store) -> list[AnnotatedField]:
    """The kept pictures in which people labelled something, and everything that counts."""
    scans = _scans_in_force(store)
    return [field for scan_id, slide in scans for field in _fields_of_scan(store, scan_id, slide)]


def _scans_in_force(store: Store) -> list[tuple[int, str]]:
    """The id of each slide's current scan, with the slide's name."""
    scan_id = tables.scans.c.id
    query = select(scan_id, tables.slides.c.name).join_from(
        tables.scans, tables.slides, scan_id == scan_in_force()
    )
    with store.reading() as connection:
        return [(row.id, row.name) for row in connection.execute(query.order_by(scan_id))]


def _fields_of_scan(store: Store, scan_id: int, slide: str) -> list[AnnotatedField]:
    seen = [
        each
        for each in scan_candidates(store, scan_id)
        if each.is_reviewed or each.label != NOT_POLLEN
    ]
    if not any(each.is_reviewed for each in seen):
        return []
    scans, columns = tables.scans.c, tables.fields.c
    stored = select(scans.plan_json, scans.settings_json).where(scans.id == scan_id)
    kept = select(columns.number).where(
        columns.scan_id == scan_id,
        columns.picture_path.is_not(None),
        columns.unreadable_because.is_(None),
    )
    with store.reading() as connection:
        plan_json, settings_json = connection.execute(stored).one()
        numbers = connection.scalars(kept).all()
    plan = ScanPlan.model_validate_json(plan_json)
    optics = ScanConditions.model_validate_json(settings_json).optics
    places_mm = np.array([(each.x_mm, each.y_mm) for each in seen])
    halves_px = np.array([(each.width_um, each.height_um) for each in seen]) / optics.um_per_px / 2
    fields = []
    for number in numbers:
        # Beyond the field's own area a grain may have no record, so the picture is cut to that.
        own = plan.fields[number]
        x0, y0, x1, y1 = own
        corners_mm = np.array([(x0, y0), (x0, y1), (x1, y0), (x1, y1)])
        inner_px = np.sort(optics.to_picture_px(corners_mm, own.centre_mm), axis=0)[1:3]
        low, high = inner_px.clip(0, (optics.width_px, optics.height_px)).round().astype(int)
        centres = optics.to_picture_px(places_mm, own.centre_mm) - low
        boxes = np.hstack([centres - halves_px, centres + halves_px])
        is_shown = (boxes[:, 2:] > 0).all(axis=1) & (boxes[:, :2] < high - low).all(axis=1)
        shown = np.flatnonzero(is_shown)
        if len(shown) and (high > low).all() and all(seen[index].is_reviewed for index in shown):
            grains = [index for index in shown if seen[index].label != NOT_POLLEN]
            window = slice(low[1], high[1]), slice(low[0], high[0])
            name, read = f"{slide}_{number}", partial(_field_part, store, scan_id, number, *window)
            labels = tuple(seen[index].label for index in grains)
            field = AnnotatedField(name, slide, read, optics.um_per_px, boxes[grains], labels)
            fields.append(field)
    return fields


def _field_part(store: Store, scan_id: int, number: int, rows: slice, columns: slice) -> Picture:
    picture = read_field_picture(store, scan_id, number)
    if picture is None:
        raise InputError(f"The picture of field {number} of scan {scan_id} is no longer kept.")
    return picture[rows, columns]

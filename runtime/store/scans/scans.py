"""What the scanner writes, and what it reads back to resume."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap

import numpy as np
from sqlalchemy import insert, select, update

from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.runtime.store import journal, tables
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide, get_slide, loaded_slides, slide_by_id
from exine.runtime.store.scans.recording import RECT_TYPE, record_field, withdraw_fields
from exine.runtime.store.scans.rescans import carry_labels_over
from exine.runtime.store.tables import LABEL, candidates, scans

__all__ = [
    "CandidateRow",
    "FieldRow",
    "ScanRow",
    "Slide",
    "finish_scan",
    "get_slide",
    "is_scanned",
    "latest_scan",
    "loaded_slides",
    "record_field",
    "recorded_fields",
    "scan_candidates",
    "start_scan",
    "withdraw_fields",
]

PATTERNS = ("sweeps", "bands", "random", "whole")


@dataclass(frozen=True)
class ScanRow:
    id: int
    plan_json: str
    settings_json: str
    model_identity: str
    finished: bool


@dataclass(frozen=True)
class FieldRow:
    index: int
    stack_z_um: float
    tape_z_um: float | None
    unreadable_because: str | None
    is_crowded: bool = False
    read_share: float = 1.0
    lit_share: float = 1.0


@dataclass(frozen=True)
class CandidateRow:
    id: int
    seen_in_field: int
    owner_field: int
    x_mm: float
    y_mm: float
    z_um: float
    width_um: float
    height_um: float
    label: str
    """A person's label if there is one, otherwise the model's."""
    score: float
    model_label: str
    is_reviewed: bool


def start_scan(
    store: Store,
    slide_id: int,
    *,
    pattern: str,
    fields: Sequence[Rect],
    plan_json: str,
    settings_json: str,
    model_identity: str,
    taxa: Sequence[str],
    embedding_network: str = "",
    is_simulated: bool = False,
) -> int:
    """Adds a scan and returns its id. `fields[i]` is the area that field i owns; none overlap."""
    if pattern not in PATTERNS:
        raise InputError(f"{pattern!r} is not a pattern. Choose from {', '.join(PATTERNS)}.")
    rects = np.array(fields, RECT_TYPE).reshape(-1, 4)
    if not (len(rects) and np.isfinite(rects).all() and (rects[:, 2:] > rects[:, :2]).all()):
        raise InputError("A scan needs fields, each with a width and a height.")
    with store.writing() as connection:
        scan = insert(scans).values(
            slide_id=slide_by_id(connection, slide_id).id,
            finished=False,
            is_simulated=is_simulated,
            started_s=int(time.time()),
            pattern=pattern,
            model_identity=model_identity,
            embedding_network=embedding_network,
            taxa=list(taxa),
            field_rects=rects.tobytes(),
            settings_json=settings_json,
            plan_json=plan_json,
        )
        return journal.inserted_id(connection, scan)


def latest_scan(store: Store, slide_id: int) -> ScanRow | None:
    columns = scans.c["id", "plan_json", "settings_json", "model_identity", "finished"]
    query = select(*columns).where(scans.c.slide_id == slide_id).order_by(scans.c.id.desc())
    with store.reading() as connection:
        row = connection.execute(query.limit(1)).first()
    return None if row is None else ScanRow(*row)


def is_scanned(store: Store, slide_id: int) -> bool:
    """Whether the slide's latest scan is finished."""
    query = select(scans.c.finished).where(scans.c.slide_id == slide_id).order_by(scans.c.id.desc())
    with store.reading() as connection:
        return bool(connection.scalar(query.limit(1)))


def finish_scan(store: Store, scan_id: int) -> None:
    with store.writing() as connection:
        query = select(scans.c.slide_id, scans.c.finished).where(scans.c.id == scan_id)
        scan = connection.execute(query).first()
        if scan is None:
            raise InputError(f"There is no scan {scan_id}.")
        if scan.finished:
            return
        connection.execute(update(scans).where(scans.c.id == scan_id).values(finished=True))
        slide = slide_by_id(connection, scan.slide_id)
        by = journal.Signature(who="scanner")
        journal.log(connection, slide.site.id, by, "scan", f"slide {slide.name}", {"id": scan_id})
        carry_labels_over(connection, slide, scan_id)


def recorded_fields(store: Store, scan_id: int) -> list[FieldRow]:
    columns = tables.fields.c[
        "number",
        "stack_z_um",
        "tape_z_um",
        "unreadable_because",
        "is_crowded",
        "read_share",
        "lit_share",
    ]
    query = select(*columns).where(tables.fields.c.scan_id == scan_id).order_by(columns.number)
    with store.reading() as connection:
        return [FieldRow(*row) for row in connection.execute(query)]


def scan_candidates(store: Store, scan_id: int) -> list[CandidateRow]:
    query = select(
        *candidates.c["id", "seen_in_field", "owner_field"],
        *candidates.c["x_mm", "y_mm", "z_um", "width_um", "height_um"],
        LABEL,
        *candidates.c["score", "model_label"],
        candidates.c.person_label.is_not(None),
    ).where(candidates.c.scan_id == scan_id, ~candidates.c.replaced)
    with store.reading() as connection:
        return list(starmap(CandidateRow, connection.execute(query.order_by(candidates.c.id))))

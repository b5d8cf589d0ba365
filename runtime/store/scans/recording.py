"""Stores one field, wholly or not at all."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from sqlalchemy import Connection, Integer, bindparam, func, insert, select, update

from exine.core.errors import InputError
from exine.core.findings import Candidate, FieldResult
from exine.runtime.store.database import Store
from exine.runtime.store.scans import pictures
from exine.runtime.store.tables import appearances, candidates, fields, scans

RECT_TYPE = np.dtype("<f8")
_MEASURES = ("x_mm", "y_mm", "z_um", "width_um", "height_um", "score")

# Built once: building a statement costs more than running it.
_PLAN_BYTES = select(func.length(scans.c.field_rects)).where(scans.c.id == bindparam("scan"))
_EARLIER_VISIT = select(fields.c.visit, fields.c.unreadable_because).where(
    fields.c.scan_id == bindparam("scan"), fields.c.number == bindparam("field")
)
_PUT_FIELD = insert(fields).prefix_with("OR REPLACE")
_ADD_CANDIDATE = insert(candidates)
_ADD_APPEARANCE = insert(appearances)


def record_field(store: Store, scan_id: int, result: FieldResult) -> None:
    """Stores a field. A retry replaces an unreadable one; one that was read is refused."""
    strips = [pictures.encode(candidate.crops) for candidate in result.candidates]
    whole = None if result.fused is None else pictures.encode([result.fused])
    with store.writing() as connection:
        _check_against_plan(connection, scan_id, result)
        visit = _begin_visit(connection, scan_id, int(result.index))
        # A file that a kill left behind has this same name, and no row refers to it.
        stem = f"pictures/{scan_id}/{result.index}-{visit}"
        if whole is not None:
            pictures.write_durably(store, f"{stem}.jpg", whole)
        if any(strips):
            pictures.write_durably(store, f"{stem}.crops", b"".join(strips))
        field = {
            "scan_id": scan_id,
            "number": int(result.index),
            "visit": visit,
            "stack_z_um": float(result.stack_z_um),
            "tape_z_um": None if result.tape_z_um is None else float(result.tape_z_um),
            "unreadable_because": result.unreadable_because,
            "is_crowded": result.is_crowded,
            "read_share": float(result.read_share),
            "lit_share": float(result.lit_share),
            "picture_path": None if whole is None else f"{stem}.jpg",
        }
        connection.execute(_PUT_FIELD, field)
        offset = 0
        for candidate, strip in zip(result.candidates, strips, strict=True):
            row = {"scan_id": scan_id, "seen_in_field": int(result.index), **_facts(candidate)}
            candidate_id = connection.execute(_ADD_CANDIDATE, row).lastrowid
            place = {"path": f"{stem}.crops", "offset_bytes": offset, "size_bytes": len(strip)}
            row = {"candidate_id": candidate_id, **place, **_appearance(candidate)}
            connection.execute(_ADD_APPEARANCE, row)
            offset += len(strip)


def withdraw_fields(
    store: Store, scan_id: int, indices: Collection[int], because: str, *, misplaced: bool = False
) -> None:
    """Makes recorded fields unreadable, and retires their candidates.

    What they recorded for a neighbour stays, unless they may have been `misplaced`.
    """
    rows = [{"scan": scan_id, "field": int(index)} for index in indices]
    scan, field = bindparam("scan", type_=Integer), bindparam("field", type_=Integer)
    visit = (fields.c.scan_id == scan) & (fields.c.number == field)
    in_field = candidates.c.seen_in_field if misplaced else candidates.c.owner_field
    theirs = (candidates.c.scan_id == scan) & (in_field == field)
    if rows:
        with store.writing() as connection:
            connection.execute(update(fields).where(visit).values(unreadable_because=because), rows)
            connection.execute(update(candidates).where(theirs).values(replaced=True), rows)


def _check_against_plan(connection: Connection, scan_id: int, result: FieldResult) -> None:
    plan_bytes = connection.scalar(_PLAN_BYTES, {"scan": scan_id})
    if plan_bytes is None:
        raise InputError(f"There is no scan {scan_id}.")
    field_count = plan_bytes // (4 * RECT_TYPE.itemsize)
    for index in (result.index, *(candidate.owner_field for candidate in result.candidates)):
        if not 0 <= index < field_count:
            raise InputError(f"Scan {scan_id} has {field_count} fields, and no field {index}.")


def _begin_visit(connection: Connection, scan_id: int, index: int) -> int:
    earlier = connection.execute(_EARLIER_VISIT, {"scan": scan_id, "field": index}).first()
    if earlier is None:
        return 1
    if earlier.unreadable_because is None:
        raise InputError(f"Field {index} of scan {scan_id} is already recorded.")
    seen_then = (candidates.c.scan_id == scan_id) & (candidates.c.seen_in_field == index)
    connection.execute(update(candidates).where(seen_then).values(replaced=True))
    return int(earlier.visit) + 1


def _facts(candidate: Candidate) -> dict[str, Any]:
    # SQLite would store numpy's scalars as blobs.
    measures = {name: float(getattr(candidate, name)) for name in _MEASURES}
    if not all(map(math.isfinite, measures.values())):
        raise InputError(f"A candidate's place, size and score must be numbers: {measures}.")
    owner = int(candidate.owner_field)
    return {
        "owner_field": owner,
        "model_label": str(candidate.label),
        "replaced": False,
        **measures,
    }


def _appearance(candidate: Candidate) -> dict[str, Any]:
    return {
        "crop_count": len(candidate.crops),
        "sharpest_crop": int(candidate.sharpest_crop),
        "crop_um_per_px": float(candidate.crop_um_per_px),
        "crop_spacing_um": float(candidate.crop_spacing_um),
        "embedding": np.asarray(candidate.embedding, pictures.EMBEDDING_TYPE).tobytes(),
    }

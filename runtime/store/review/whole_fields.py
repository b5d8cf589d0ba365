"""The fields whose whole picture was kept, in which a person looks for missed grains.

`pictures.read_field_picture` gives the picture. Places are in the slide's millimetres.
"""

import math
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, delete, insert, select

from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.core.labels import NOT_POLLEN
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide, slide_by_id
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.review.decisions import write_labels
from exine.runtime.store.scans.recording import RECT_TYPE
from exine.runtime.store.scans.rescans import scan_in_force
from exine.runtime.store.tables import (
    LABEL,
    added_grains,
    candidates,
    field_checks,
    fields,
    scans,
    slides,
)

USUAL_GRAIN_UM = 25.0
_GRAIN_SIZES_UM = (2, 300)
_RING_GAP_UM = 3
_NEIGHBOURS_WITHIN_MM = 0.15


@dataclass(frozen=True)
class Mark:
    id: int
    x_mm: float
    y_mm: float
    width_um: float
    height_um: float
    label: str
    is_reviewed: bool
    is_added: bool
    """Whether a person added the grain. It then has no crops and no embedding."""

    @property
    def ring_radius_um(self) -> float:
        """The ring that is drawn around the mark. A place inside it means this mark."""
        return max(self.width_um, self.height_um) / 2 + _RING_GAP_UM


@dataclass(frozen=True)
class WholeField:
    slide: Slide
    scan_id: int
    number: int
    owned: Rect
    """A grain belongs to the field if its centre lies here. The picture shows more."""
    z_um: float
    is_checked: bool
    marks: list[Mark]
    """The field's candidates, the rejected ones too: those were found, and are not missed."""
    neighbours: list[Mark]
    """Other fields' candidates near the frame, which may reach into it."""

    def mark_at(self, x_mm: float, y_mm: float) -> Mark | None:
        """The mark whose ring holds a place. Of several, the one that holds it most centrally."""

        def radii_away(mark: Mark) -> float:
            return 1000 * math.hypot(x_mm - mark.x_mm, y_mm - mark.y_mm) / mark.ring_radius_um

        nearest = min(self.marks + self.neighbours, key=radii_away, default=None)
        return nearest if nearest and radii_away(nearest) <= 1 else None


def get_whole_field(store: Store, scan_id: int, number: int) -> WholeField:
    with store.reading() as connection:
        return _whole_field(connection, scan_id, number)


def add_grain(
    store: Store,
    scan_id: int,
    number: int,
    x_mm: float,
    y_mm: float,
    label: str,
    *,
    size_um: float = USUAL_GRAIN_UM,
    by: Signature = UNEXPLAINED,
) -> int:
    """Adds a missed grain and returns its id. A candidate at that place gets the label instead.

    To take it away, undo the label or give it back to the model.
    """
    if not _GRAIN_SIZES_UM[0] <= size_um <= _GRAIN_SIZES_UM[1]:
        raise InputError("A grain measures {} to {} um.".format(*_GRAIN_SIZES_UM))
    with store.writing() as connection:
        field = _whole_field(connection, scan_id, number)
        mark = field.mark_at(x_mm, y_mm)
        if mark is None and not field.owned.holds(x_mm, y_mm):
            x0_mm, y0_mm, x1_mm, y1_mm = field.owned
            raise InputError(
                f"That centre is outside the area of field {number}: x from {x0_mm:.4f} to "
                f"{x1_mm:.4f} mm, and y from {y0_mm:.4f} to {y1_mm:.4f} mm."
            )
        if mark:
            grain_id = mark.id
        else:
            row = insert(candidates).values(
                {"scan_id": scan_id, "seen_in_field": number, "owner_field": number}
                | {"x_mm": float(x_mm), "y_mm": float(y_mm), "z_um": field.z_um}
                | {"width_um": float(size_um), "height_um": float(size_um)}
                | {"model_label": NOT_POLLEN, "score": 0.0, "replaced": False}
            )
            grain_id = journal.inserted_id(connection, row)
            connection.execute(insert(added_grains).values(candidate_id=grain_id))
        write_labels(connection, [grain_id], label, by)
    return grain_id


def check_field(
    store: Store, scan_id: int, number: int, *, checked: bool = True, by: Signature = UNEXPLAINED
) -> None:
    """Says that every grain in the field now has a mark, or takes that back."""
    with store.writing() as connection:
        field = _whole_field(connection, scan_id, number)
        if field.is_checked == checked:
            return
        key = {"scan_id": scan_id, "number": number}
        change = (
            insert(field_checks).values(key) if checked else delete(field_checks).filter_by(**key)
        )
        connection.execute(change)
        action, subject = "check" if checked else "uncheck", f"field of slide {field.slide.name}"
        journal.log(connection, field.slide.site.id, by, action, subject, key)


def _whole_field(connection: Connection, scan_id: int, number: int) -> WholeField:
    query = (
        select(fields, *scans.c["slide_id", "field_rects"], field_checks.c.number.label("checked"))
        .select_from(fields.join(scans).join(slides).outerjoin(field_checks))
        .where(fields.c.scan_id == scan_id, fields.c.number == number)
        .where(scans.c.id >= scan_in_force())
    )
    row = connection.execute(query).first() if max(abs(scan_id), abs(number)) < 2**63 else None
    if row is None or row.picture_path is None or row.unreadable_because is not None:
        raise InputError(f"Field {number} of scan {scan_id} is no whole field that still counts.")
    is_added = added_grains.c.candidate_id.is_not(None)
    marks = (
        select(*candidates.c["id", "x_mm", "y_mm", "width_um", "height_um"], LABEL)
        .add_columns(candidates.c.person_label.is_not(None), is_added)
        .select_from(candidates.outerjoin(added_grains))
        .where(candidates.c.scan_id == scan_id)
        .where(~candidates.c.replaced, ~is_added | (LABEL != NOT_POLLEN))
    )
    owned = Rect(*np.frombuffer(row.field_rects, RECT_TYPE).reshape(-1, 4)[number].tolist())
    own = marks.where(candidates.c.owner_field == number)
    reach_mm = _NEIGHBOURS_WITHIN_MM
    near = marks.where(
        candidates.c.owner_field != number,
        candidates.c.x_mm.between(owned.x0_mm - reach_mm, owned.x1_mm + reach_mm),
        candidates.c.y_mm.between(owned.y0_mm - reach_mm, owned.y1_mm + reach_mm),
    )
    return WholeField(
        slide_by_id(connection, row.slide_id),
        scan_id,
        number,
        owned,
        row.stack_z_um if row.tape_z_um is None else row.tape_z_um,
        row.checked is not None,
        [Mark(*mark) for mark in connection.execute(own)],
        [Mark(*mark) for mark in connection.execute(near)],
    )

"""A slide that is scanned more than once: which scan counts, and what becomes of reviews."""

from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Row, ScalarSelect, bindparam, func, insert, select, update

from exine.core.arrays import Boxes
from exine.core.boxes import box_sizes, iou, one_to_one
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.tables import candidates, label_decisions, scans, slides

_SAME_GRAIN_IOU = 0.3
_RELABEL = (
    update(candidates)
    .where(candidates.c.id == bindparam("candidate_id"))
    .values(person_label=bindparam("label"))
)


class Progress(NamedTuple):
    scan_id: int
    finished: bool


def scan_in_force() -> ScalarSelect[int]:
    """For a query on slides: the newest finished scan, or the newest while none is finished."""
    own = scans.alias()
    query = select(own.c.id).where(own.c.slide_id == slides.c.id).correlate(slides)
    return query.order_by(own.c.finished.desc(), own.c.id.desc()).limit(1).scalar_subquery()


IN_FORCE_FOR_SLIDE = scans.c.id == (
    select(scan_in_force()).where(slides.c.id == bindparam("slide")).scalar_subquery()
)
_PROGRESS = select(scans.c.id, scans.c.finished).where(IN_FORCE_FOR_SLIDE)


def scan_progress(store: Store, slide_id: int) -> Progress | None:
    """The id of a slide's scan in force, and whether it is finished."""
    with store.reading() as connection:
        row = connection.execute(_PROGRESS, {"slide": slide_id}).first()
    return None if row is None else Progress(*row)


def carry_labels_over(connection: Connection, slide: Slide, scan_id: int) -> None:
    """Gives people's labels from earlier scans to the candidates that lie in the same places."""
    decisions = _newest_decisions(connection, slide, scan_id)
    if not decisions:
        return
    query = select(candidates).where(candidates.c.scan_id == scan_id, ~candidates.c.replaced)
    new = list(connection.execute(query))
    boxes = _boxes_um(new)
    labels: dict[int, Row[Any]] = {}
    for earlier_scan in sorted({decision.scan_id for decision in decisions}):
        old = [decision for decision in decisions if decision.scan_id == earlier_scan]
        for old_index, new_index in _pairs(_boxes_um(old), boxes):
            if new[new_index].person_label is None:
                labels[new[new_index].id] = old[old_index]
    rows = [
        {"candidate_id": grain_id, "journal_id": it.journal_id, "label": it.person_label}
        for grain_id, it in labels.items()
    ]
    if rows:
        connection.execute(insert(label_decisions), rows)
        connection.execute(_RELABEL, rows)


def _pairs(old: Boxes, new: Boxes) -> list[tuple[int, int]]:
    """Pairs old boxes with new, the most alike first. Only boxes that meet in x are compared."""
    order = new[:, 0].argsort()
    lefts_um, widest_um = new[order, 0], box_sizes(new).max(initial=0)
    matches = []
    for old_index, box in enumerate(old):
        near = order[slice(*lefts_um.searchsorted([box[0] - widest_um, box[2]]))]
        overlap = iou(box[None], new[near])[0]
        alike = np.flatnonzero(overlap >= _SAME_GRAIN_IOU)
        matches += [(-overlap[at], (old_index, int(near[at]))) for at in alike]
    return one_to_one(pair for _, pair in sorted(matches))


def _newest_decisions(connection: Connection, slide: Slide, scan_id: int) -> list[Row[Any]]:
    """Earlier scans' labelled grains. Undone labels are included, so no older copy returns."""
    query = (
        select(candidates, func.max(label_decisions.c.journal_id).label("journal_id"))
        .select_from(scans.join(candidates).join(label_decisions))
        .where(scans.c.slide_id == slide.id, scans.c.id < scan_id)
        .group_by(candidates.c.id)
    )
    return list(connection.execute(query))


def _boxes_um(rows: list[Row[Any]]) -> Boxes:
    centres_um = 1000 * np.array([(row.x_mm, row.y_mm) for row in rows]).reshape(-1, 2)
    halves_um = np.array([(row.width_um, row.height_um) for row in rows]).reshape(-1, 2) / 2
    return np.hstack([centres_um - halves_um, centres_um + halves_um])

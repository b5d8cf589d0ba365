"""Chooses the candidates and the whole fields of an audit from a drum's scans."""

from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from exine.core.arrays import Floats
from exine.runtime.counts.audit_design import Design, crowding, design
from exine.runtime.counts.evidence import READ
from exine.runtime.store.counts.slide_evidence import CandidateColumns, ScannedArea
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.tables import added_grains, candidates, fields


class FieldId(NamedTuple):
    scan_id: int
    number: int


def draw_candidates(
    connection: Connection,
    scanned: list[tuple[Slide, ScannedArea]],
    size: int,
    random: np.random.Generator,
) -> tuple[list[Any], Design]:
    """The candidates that have no person's label, and their strata."""
    rows: list[Any] = []
    hours: list[int] = []
    hours_mm2: list[float] = []
    columns = candidates.c["id", "scan_id", "x_mm", "model_label", "score", "person_label"]
    query = select(*columns, candidates.c.owner_field).outerjoin_from(candidates, added_grains)
    query = query.where(~candidates.c.replaced, added_grains.c.candidate_id.is_(None))
    for slide, area in scanned:
        found = connection.execute(query.where(candidates.c.scan_id == area.scan.id))
        own = [row for row in found if area.is_read[row.owner_field]]
        edges_mm = _hour_edges_mm(slide)
        x_mm = np.array([row.x_mm for row in own])
        hours += (len(hours_mm2) + edges_mm[1:-1].searchsorted(x_mm, "right")).tolist()
        read_mm2 = area.evidence(CandidateColumns.of([]), known_taxa=None).areas_mm2(edges_mm)[
            :, READ
        ]
        hours_mm2 += read_mm2.clip(1e-3).tolist()
        rows += own
    labels, hour = np.array([row.model_label for row in rows], str), np.array(hours, np.intp)
    crowds = crowding(labels, hour, np.array(hours_mm2)[hour])
    is_open = np.array([row.person_label is None for row in rows], bool)
    rows = [row for row in rows if row.person_label is None]
    scores = np.array([row.score for row in rows])
    return rows, design(labels[is_open], scores, crowds[is_open], hour[is_open], size, random)


def _hour_edges_mm(slide: Slide) -> Floats:
    assert slide.piece is not None
    clock, deposit = slide.site.clock, slide.deposit
    first_day, last_day = map(clock.day_of, slide.span)
    edges_mm = slide.piece.x_mm(clock.edges_s(first_day, last_day, 1))
    inner_mm = edges_mm[(edges_mm > deposit.x0_mm) & (edges_mm < deposit.x1_mm)]
    return np.sort(np.append(inner_mm, [deposit.x0_mm, deposit.x1_mm]))


def draw_fields(
    connection: Connection,
    scanned: list[tuple[Slide, ScannedArea]],
    count: int,
    random: np.random.Generator,
) -> list[FieldId]:
    query = select(*fields.c["scan_id", "number"]).where(
        fields.c.scan_id.in_([area.scan.id for _, area in scanned]),
        fields.c.picture_path.is_not(None),
        fields.c.unreadable_because.is_(None),
    )
    kept = sorted(FieldId(*row) for row in connection.execute(query))
    return [kept[index] for index in sorted(random.permutation(len(kept))[:count])]

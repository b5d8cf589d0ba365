"""Chooses the candidates and the whole fields of an audit from a drum's scans, and stores them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, insert, select

from exine.core.arrays import Floats
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.counts.audit_design import Design, crowding, design
from exine.runtime.counts.audit_likeness import likeness_groups
from exine.runtime.counts.evidence import READ
from exine.runtime.store.audit.answers import MEMBER, AuditSheet
from exine.runtime.store.counts.slide_evidence import CandidateColumns, ScannedArea
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.review.embeddings import commonest_network, read_embeddings
from exine.runtime.store.tables import added_grains, audit_sheets, candidates, fields


class FieldId(NamedTuple):
    scan_id: int
    number: int


def draw_candidates(
    store: Store,
    connection: Connection,
    scanned: list[tuple[Slide, ScannedArea]],
    size: int,
    sheets: int,
    random: np.random.Generator,
) -> tuple[list[Any], NDArray[np.str_], Design]:
    """The candidates that have no person's label, their labels in the draw, and their strata."""
    rows: list[Any] = []
    hours: list[int] = []
    hours_mm2: list[float] = []
    columns = candidates.c["id", "scan_id", "x_mm", "y_mm", "model_label", "score", "person_label"]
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
    labels = _with_likeness_groups(store, rows, labels[is_open], size, random)
    plan = design(labels, scores, crowds[is_open], hour[is_open], size, random, sheets)
    return rows, labels, plan


def _with_likeness_groups(
    store: Store,
    rows: list[Any],
    labels: NDArray[np.str_],
    size: int,
    random: np.random.Generator,
) -> NDArray[np.str_]:
    place_of = {rows[place].id: place for place in np.flatnonzero(labels == UNIDENTIFIED)}
    unnamed = list(place_of)
    ids, embeddings, sizes_um = read_embeddings(store, unnamed, commonest_network(store, unnamed))
    places = [place_of[grain_id] for grain_id in ids.tolist()]
    if not places:
        return labels
    answers = size * len(places) / np.sum(labels != NOT_POLLEN)
    features = np.column_stack([embeddings, np.log(sizes_um.clip(1))])
    groups = likeness_groups(features, answers, random)
    if groups is not None:
        labels = labels.astype(np.result_type(labels, groups))
        labels[places] = groups
    return labels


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


def as_members(ids: NDArray[np.int64], plan: Design) -> NDArray[np.void]:
    members = np.zeros(len(ids), MEMBER)
    members["id"], members["stratum"], members["turn"] = ids, plan.strata, -1
    members["turn"][plan.asked] = np.arange(len(plan.asked))
    return members


def journal_details(plan: Design, labels: NDArray[np.str_]) -> dict[str, object]:
    # Strata are numbered in the order of their labels, so their counts tell which has which.
    of_strata = labels[np.unique(plan.strata, return_index=True)[1]]
    counts = {"candidates": len(labels), "drawn": len(plan.drawn), "sheets": len(plan.sheets)}
    return {**counts, "strata": dict(Counter(of_strata.tolist()))}


def store_sheets(
    connection: Connection,
    audit_id: int,
    plan: Design,
    ids: NDArray[np.int64],
    labels: NDArray[np.str_],
    earlier: Sequence[AuditSheet] = (),
) -> None:
    """The plan's first sheets may be `earlier` ones, which keep what was found on them."""
    sheets = list(earlier)
    for tiles in plan.sheets[len(earlier) :]:
        sheets.append(
            AuditSheet(len(sheets), str(labels[tiles[0]]), ids[tiles].tolist(), None, 0, 0)
        )
    for sheet in sheets:
        connection.execute(insert(audit_sheets).values(audit_id=audit_id, **sheet._asdict()))

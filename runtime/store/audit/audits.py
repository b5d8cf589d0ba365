"""Draws a drum's audit, and says how far it has got. Answer with `decisions.label_grains`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sqlalchemy import Connection, delete, func, insert, select

from exine.core.errors import InputError
from exine.runtime.store import journal
from exine.runtime.store.audit.answers import AuditAnswers
from exine.runtime.store.audit.draw import (
    FieldId,
    as_members,
    draw_candidates,
    draw_fields,
    journal_details,
    store_sheets,
)
from exine.runtime.store.counts.slide_evidence import ScannedArea, scanned_area
from exine.runtime.store.database import Store
from exine.runtime.store.drums.drums import Drum, drum_by_name
from exine.runtime.store.drums.slides import Slide, slides_where
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.scans import pictures
from exine.runtime.store.scans.rescans import scan_in_force
from exine.runtime.store.tables import audit_scans, audit_sheets, drums, slides

CANDIDATES, SHEETS, WHOLE_FIELDS = 300, 30, 100
SIZES, MOST_SHEETS = range(20, 20_001), 500


@dataclass(frozen=True)
class Audit:
    id: int
    drum: str
    candidates: int
    """How many candidates had no label at the draw."""
    drawn: list[int]
    """The ids of the candidates to ask about, in random order, and then those on sheets."""
    unanswered: list[int]
    sheets: int
    open_sheets: int
    fields: list[FieldId]
    """The whole fields in which to look for missed grains."""
    unchecked: list[FieldId]
    is_in_force: bool
    """Every drawn candidate has a label, so the figures are corrected."""
    covers_misses: bool
    """Every drawn field is checked, so they are corrected for missed grains too."""
    slides_left_out: list[str]
    """Scanned, or scanned again, after the draw. A new draw takes them in."""
    slides_purged: list[str]
    """Left out of every draw, since the pictures that remain of them are no random sample."""


def get_audit(store: Store, drum: str) -> Audit | None:
    """The drum's newest audit, if it has one."""
    with store.reading() as connection:
        return _newest(store, connection, drum_by_name(connection, drum))


def drawn_audit(store: Store, drum: str) -> Audit:
    with store.reading() as connection:
        found = drum_by_name(connection, drum)
        return audit_of(store, connection, found, current_answers(connection, found, None))


def draw_audit(
    store: Store,
    drum: str,
    *,
    size: int = CANDIDATES,
    sheets: int = SHEETS,
    whole_fields: int = WHOLE_FIELDS,
    seed: int | None = None,
    by: Signature = UNEXPLAINED,
) -> Audit:
    """Draws a new audit, or returns the last while that awaits answers and holds every slide."""
    if size not in SIZES or not 0 <= sheets <= MOST_SHEETS or whole_fields < 0 or (seed or 0) < 0:
        raise InputError(
            f"Draw {SIZES[0]} to {SIZES[-1]} candidates, and 0 to {MOST_SHEETS} sheets. "
            "Fields and seed cannot be negative."
        )
    # Choosing takes seconds on a large drum, and a scan must be able to write meanwhile.
    with store.reading() as connection:
        found = drum_by_name(connection, drum)
        last = _newest(store, connection, found)
        if last and not last.is_in_force and not last.slides_left_out:
            return last
        scanned = _scanned(connection, found)
        if not scanned:
            raise InputError(f"Drum {found.name} has no finished scan to audit.")
        scanned = [
            it for it in scanned if pictures.has_all_pictures(store, connection, it[1].scan.id)
        ]
        if not scanned:
            raise InputError(
                f"Pictures of every slide of drum {found.name} were purged or are missing, so no "
                "fair sample can be shown. Scan its slides again to audit it."
            )
        random = np.random.default_rng(seed)
        rows, labels, plan = draw_candidates(store, connection, scanned, size, sheets, random)
        chosen = draw_fields(connection, scanned, whole_fields, random)
        if not len(plan.asked) and not chosen:
            raise InputError(f"Drum {found.name} has no candidate or whole field left to audit.")
        ids = np.array([row.id for row in rows], np.int64)
        centres_mm = np.array([(row.x_mm, row.y_mm) for row in rows], "<f8")
        members = as_members(ids, plan)
        details = journal_details(plan, labels) | {"fields": len(chosen)}
        scan_of = np.array([row.scan_id for row in rows])
    with store.writing() as connection:
        newest = _newest(store, connection, found)
        if newest and (last is None or newest.id != last.id):
            return newest
        if not all(pictures.has_all_pictures(store, connection, it.scan.id) for _, it in scanned):
            raise InputError(f"Pictures of drum {found.name} were purged just now. Draw again.")
        audit_id = journal.log(
            connection, found.site.id, by, "audit", f"drum {found.name}", details
        )
        for _, area in scanned:
            areas_mm2 = area.field_areas_mm2
            part = insert(audit_scans).values(
                audit_id=audit_id,
                scan_id=area.scan.id,
                members=members[scan_of == area.scan.id].tobytes(),
                centres_mm=centres_mm[scan_of == area.scan.id].tobytes(),
                read_mm2=area.read_mm2,
                fields=[[at, float(areas_mm2[at])] for scan, at in chosen if scan == area.scan.id],
            )
            connection.execute(part)
        store_sheets(connection, audit_id, plan, ids, labels)
        return audit_of(store, connection, found, AuditAnswers(connection, audit_id))


def cancel_audit(
    store: Store, drum: str, *, audit_id: int | None = None, by: Signature = UNEXPLAINED
) -> None:
    """Drops a draw that awaits answers. Its labels stay, and an earlier audit goes on holding."""
    with store.writing() as connection:
        found = drum_by_name(connection, drum)
        answers = current_answers(connection, found, audit_id)
        # Dropping the results that one dislikes would bias those that are kept.
        if answers.is_answered:
            raise InputError(f"The audit of {found.name} is finished. Draw again to replace it.")
        for table in (audit_sheets, audit_scans):
            connection.execute(delete(table).where(table.c.audit_id == answers.id))
        details = {"audit_id": answers.id}
        journal.log(connection, found.site.id, by, "cancel", f"audit of {found.name}", details)


def newest_answers(connection: Connection, drum: Drum) -> AuditAnswers | None:
    of_drum = select(scan_in_force()).where(slides.c.drum_id == drum.id)
    query = select(func.max(audit_scans.c.audit_id)).where(audit_scans.c.scan_id.in_(of_drum))
    audit_id = connection.scalar(query)
    return None if audit_id is None else AuditAnswers(connection, audit_id)


def current_answers(connection: Connection, drum: Drum, audit_id: int | None) -> AuditAnswers:
    """The drum's newest audit. A page that was left open gives the id of the one that it shows."""
    answers = newest_answers(connection, drum)
    if audit_id is not None and (answers is None or answers.id != audit_id):
        raise InputError("That draw was cancelled or replaced meanwhile. Load the page again.")
    if answers is None:
        raise InputError(
            f"Drum {drum.name} has no audit.", command_hint="Begin with `exine audit draw`."
        )
    return answers


def save_audit_pictures(store: Store, drum: str, folder: Path) -> int:
    """Saves the open questions as pictures, under names that hide the model's labels."""
    audit = drawn_audit(store, drum)
    folder.mkdir(parents=True, exist_ok=True)
    saved = 0
    for grain_id in audit.unanswered:
        if crops := pictures.read_appearance(store, grain_id).crops:
            (folder / f"grain-{grain_id}.jpg").write_bytes(pictures.encode(crops))
            saved += 1
    for scan_id, number in audit.unchecked:
        if (picture := pictures.read_field_picture(store, scan_id, number)) is not None:
            (folder / f"field-{scan_id}-{number}.jpg").write_bytes(pictures.encode([picture]))
            saved += 1
    return saved


def _scanned(connection: Connection, drum: Drum) -> list[tuple[Slide, ScannedArea]]:
    mounted = slides_where(connection, drums.c.id == drum.id)
    areas = ((slide, scanned_area(connection, slide)) for slide in mounted)
    return [(slide, area) for slide, area in areas if area and area.scan.finished]


def _newest(store: Store, connection: Connection, drum: Drum) -> Audit | None:
    answers = newest_answers(connection, drum)
    return None if answers is None else audit_of(store, connection, drum, answers)


def audit_of(store: Store, connection: Connection, drum: Drum, answers: AuditAnswers) -> Audit:
    can_be_drawn = {
        slide.name: pictures.has_all_pictures(store, connection, area.scan.id)
        for slide, area in _scanned(connection, drum)
        if area.scan.id not in answers.scan_ids
    }
    return Audit(
        id=answers.id,
        drum=drum.name,
        candidates=len(answers.members),
        drawn=answers.drawn,
        unanswered=answers.unanswered,
        sheets=len(answers.sheets),
        open_sheets=len(answers.open_sheets),
        fields=[FieldId(*each) for each in answers.fields_mm2],
        unchecked=[FieldId(*each) for each in answers.unchecked],
        is_in_force=answers.is_answered,
        covers_misses=answers.covers_misses,
        slides_left_out=[name for name, can in can_be_drawn.items() if can],
        slides_purged=[name for name, can in can_be_drawn.items() if not can],
    )

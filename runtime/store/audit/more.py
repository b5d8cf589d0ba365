"""Adds questions about one day to a finished audit."""

from datetime import date

import numpy as np
from sqlalchemy import insert, select

from exine.core.errors import InputError
from exine.runtime.counts.audit_design import MORE_OF_A_DAY, Design, more_of_a_day
from exine.runtime.store import journal
from exine.runtime.store.audit.answers import MEMBER
from exine.runtime.store.audit.audits import current_answers
from exine.runtime.store.audit.draw import as_members, journal_details, store_sheets
from exine.runtime.store.database import Store
from exine.runtime.store.drums.drums import drum_by_name
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.scans import pictures
from exine.runtime.store.tables import audit_scans, candidates


def ask_more(
    store: Store,
    drum: str,
    day: date,
    *,
    audit_id: int | None = None,
    seed: int | None = None,
    by: Signature = UNEXPLAINED,
) -> None:
    """Draws a new audit that holds all of the last. That one stays in force meanwhile."""
    with store.writing() as connection:
        found = drum_by_name(connection, drum)
        last = current_answers(connection, found, audit_id)
        if not last.is_answered:
            raise InputError(f"Answer the open questions of {found.name} first, or cancel them.")
        if not all(pictures.has_all_pictures(store, connection, it) for it in last.scan_ids):
            raise InputError(
                f"Pictures of drum {found.name} were purged or are missing, so no fair sample can "
                "be added."
            )
        is_day = np.array([found.site.clock.day_of(it) == day for it in last.day_starts_s])
        is_of_day, ids = is_day[last.member_days], last.members["id"]
        if not np.any(is_of_day & (last.members["turn"] < 0)):
            raise InputError(f"The audit of {found.name} has nothing left to ask about {day}.")
        strata = last.members["stratum"].astype(np.intp)
        labels = np.array(last.model_labels(strata.max() + 1))[strata]
        of_scans = select(*candidates.c["id", "score"]).where(candidates.c.scan_id.in_(last.parts))
        score_of = {row.id: row.score for row in connection.execute(of_scans)}
        scores = np.array([score_of[grain_id] for grain_id in ids.tolist()])
        on_sheets = [last.places_of(sheet.grains) for sheet in last.sheets]
        earlier = Design(strata, last.places_of(last.singles), on_sheets)
        random = np.random.default_rng(seed)
        plan = more_of_a_day(earlier, labels, scores, is_of_day, *MORE_OF_A_DAY, random)
        details = {"more_of": day.isoformat()} | journal_details(plan, labels)
        new_id = journal.log(connection, found.site.id, by, "audit", f"drum {found.name}", details)
        sizes = [len(part.members) // MEMBER.itemsize for part in last.parts.values()]
        by_scan = np.split(as_members(ids, plan), np.cumsum(sizes)[:-1])
        for part, members in zip(last.parts.values(), by_scan, strict=True):
            row = {name: getattr(part, name) for name in audit_scans.c.keys()}  # noqa: SIM118
            row |= {"audit_id": new_id, "members": members.tobytes()}
            connection.execute(insert(audit_scans), row)
        store_sheets(connection, new_id, plan, ids, labels, last.sheets)

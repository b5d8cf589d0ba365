"""People's decisions. Each is kept for good, and a later one overrides an earlier one."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, insert, select, update

from exine.core.errors import InputError
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import slide_by_id
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.scans.rescans import scan_in_force
from exine.runtime.store.sites import site_by_name
from exine.runtime.store.tables import (
    candidates,
    label_decisions,
    scans,
    slides,
    withdrawals,
)
from exine.runtime.store.typed_taxa import typed_label

MAX_GRAINS_AT_ONCE = 20_000


def label_grains(
    store: Store, grain_ids: Sequence[int], label: str | None, *, by: Signature = UNEXPLAINED
) -> str | None:
    """Sets a taxon, `unidentified` or `not-pollen`; None hands the grains back to the model.

    Returns the label as it is stored: by its name in the taxon list.
    """
    wanted = sorted(set(map(int, grain_ids)))
    if not 0 < len(wanted) <= MAX_GRAINS_AT_ONCE:
        raise InputError(f"Label from 1 to {MAX_GRAINS_AT_ONCE} grains at a time.")
    with store.writing() as connection:
        return write_labels(connection, wanted, label, by)


def write_labels(
    connection: Connection,
    grain_ids: list[int],
    label: str | None,
    by: Signature,
    batch: dict[str, int] | None = None,
) -> str | None:
    """Calls that are given the same `batch`, at first empty, are undone together."""
    label = None if label is None else typed_label(connection, label, may_be_short=True)
    batch = {} if batch is None else batch
    for slide_id, ids in _by_slide(connection, grain_ids).items():
        slide = slide_by_id(connection, slide_id)
        details: dict[str, object] = {"label": label, "grains": ids, **batch}
        if by.browser_id:
            details["browser_id"] = by.browser_id
        entry = journal.log(connection, slide.site.id, by, "label", f"slide {slide.name}", details)
        batch.setdefault("part_of", entry)
        record_labels(connection, entry, ids, label)
    return label


def record_labels(
    connection: Connection, journal_id: int, grain_ids: list[int], label: str | None
) -> None:
    """Keeps the decisions of one entry of the journal, and puts them in force."""
    rows = [{"journal_id": journal_id, "candidate_id": each, "label": label} for each in grain_ids]
    connection.execute(insert(label_decisions), rows)
    labelled = update(candidates).where(candidates.c.id.in_(grain_ids))
    connection.execute(labelled.values(person_label=label))


def withdraw_hours(
    store: Store, site: str, start: datetime, end: datetime, *, by: Signature
) -> None:
    """Withdraws clock time, not tape: the hours stay put if the drum's times are corrected."""
    _decide_hours(store, site, start, end, by, withdrawn=True)


def restore_hours(
    store: Store, site: str, start: datetime, end: datetime, *, by: Signature
) -> None:
    _decide_hours(store, site, start, end, by, withdrawn=False)


def _decide_hours(
    store: Store, site: str, start: datetime, end: datetime, by: Signature, *, withdrawn: bool
) -> None:
    by.require_reason()
    with store.writing() as connection:
        place = site_by_name(connection, site)
        span = {"start_s": place.clock.seconds(start), "end_s": place.clock.seconds(end)}
        if span["end_s"] <= span["start_s"]:
            raise InputError("The hours must end after they start.")
        overlapping = select(withdrawals.c.id).where(
            withdrawals.c.site_id == place.id,
            withdrawals.c.withdrawn,
            withdrawals.c.start_s < span["end_s"],
            withdrawals.c.end_s > span["start_s"],
        )
        if not withdrawn and connection.scalar(overlapping) is None:
            raise InputError(f"None of those hours was withdrawn at {place.name}.")
        action = "withdraw" if withdrawn else "restore"
        entry = journal.log(connection, place.id, by, action, "hours", span)
        row = {"journal_id": entry, "site_id": place.id, "withdrawn": withdrawn, **span}
        connection.execute(insert(withdrawals), row)


def _by_slide(connection: Connection, grain_ids: list[int]) -> dict[int, list[int]]:
    storable = [grain_id for grain_id in grain_ids if 0 < grain_id < 2**63]
    is_superseded = candidates.c.replaced | (scans.c.id < scan_in_force())
    query = select(candidates.c.id, slides.c.id, is_superseded).where(candidates.c.id.in_(storable))
    rows = connection.execute(query.select_from(candidates.join(scans).join(slides))).all()
    if unknown := set(grain_ids) - {row[0] for row in rows}:
        raise InputError(
            f"There is no grain {min(unknown)}.", command_hint="See `exine grain list`."
        )
    grouped: dict[int, list[int]] = {}
    for grain_id, slide_id, superseded in rows:
        if superseded:
            raise InputError(
                f"Grain {grain_id} was superseded by a newer scan, and counts nowhere."
            )
        grouped.setdefault(slide_id, []).append(grain_id)
    return grouped

"""Takes back a person's labels, newest first. The undoing is itself a decision that is kept."""

from collections import defaultdict
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

from exine.core.errors import InputError
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.review.decisions import record_labels
from exine.runtime.store.tables import candidates, label_decisions
from exine.runtime.store.tables import journal as entries


class Undone(NamedTuple):
    label: str | None
    """The label that was taken back, or a sheet's labels with commas between them."""
    restored: dict[int, str | None]
    """For each grain, the person's label that it has again, or None for the model's."""


def undo_labels(store: Store, *, by: Signature = UNEXPLAINED) -> Undone:
    """Undoes this person's last `label_grains` or `add_grain`; called again, the one before.

    A browser undoes only what was decided in it.
    A grain that somebody has labelled otherwise since is left as it is.
    """
    with store.writing() as connection:
        batch = _last_batch(connection, by)
        labels = dict.fromkeys(entry.details["label"] for entry in reversed(batch))
        undone = Undone(", ".join(filter(None, labels)) or None, {})
        for entry in batch:
            restored = _earlier_labels(connection, entry.id)
            details = {"undoes": entry.id, "grains": list(restored)}
            entry_id = journal.log(connection, entry.site_id, by, "undo", entry.subject, details)
            by_label = defaultdict(list)
            for grain_id, label in restored.items():
                by_label[label].append(grain_id)
            for label, ids in by_label.items():
                record_labels(connection, entry_id, ids, label)
            undone.restored.update(restored)
    return undone


def _last_batch(connection: Connection, by: Signature) -> list[Row[Any]]:
    """The entries of a person's last labelling: one a slide, all but the first with `part_of`."""
    who = by.name
    query = select(entries).where(entries.c.who == who, entries.c.action.in_(["label", "undo"]))
    undone, batch = set(), []
    with connection.execute(query.order_by(entries.c.id.desc())) as newest_first:
        for entry in newest_first:
            if entry.action == "undo":
                undone.add(entry.details["undoes"])
            elif entry.id not in undone and by.browser_id in ("", entry.details.get("browser_id")):
                batch.append(entry)
                if "part_of" not in entry.details:
                    return batch
    raise InputError(f"{'This browser' if by.browser_id else who} has no label left to undo.")


def _earlier_labels(connection: Connection, entry_id: int) -> dict[int, str | None]:
    """The labels that an entry's grains had before it, including a rescan's copies of them."""
    own, earlier = label_decisions, label_decisions.alias()
    before = select(earlier.c.label).where(
        earlier.c.candidate_id == own.c.candidate_id, earlier.c.id < own.c.id
    )
    query = (
        select(own.c.candidate_id, before.order_by(earlier.c.id.desc()).limit(1).scalar_subquery())
        .select_from(own.join(candidates))
        .where(own.c.journal_id == entry_id, candidates.c.person_label.is_(own.c.label))
    )
    return dict(connection.execute(query).all())

"""The labels that suggestions are made from, and the storing of those that a person confirms."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import func, select

from exine.core.errors import InputError
from exine.core.labels import UNIDENTIFIED
from exine.runtime.store.database import Store
from exine.runtime.store.journal import Signature
from exine.runtime.store.review.decisions import write_labels
from exine.runtime.store.review.embeddings import is_embedded_by
from exine.runtime.store.review.gallery import SHUFFLED
from exine.runtime.store.tables import candidates, label_decisions
from exine.runtime.store.typed_taxa import typed_label

MOST_CONFIRMED_AT_ONCE = 500
_RECENT_DECISIONS = 20_000


def named_examples(store: Store, most: int, network: str) -> dict[int, str]:
    """People's recent labels of that network's grains: each label in turn, up to `most`."""
    recent = select(label_decisions.c.candidate_id).order_by(label_decisions.c.id.desc())
    label = candidates.c.person_label
    turn = func.row_number().over(partition_by=label, order_by=SHUFFLED)
    query = select(candidates.c.id, label).where(
        candidates.c.id.in_(recent.limit(_RECENT_DECISIONS)),
        # Unidentified grains are of any taxon, and so are no example of anything.
        label != UNIDENTIFIED,
        ~candidates.c.replaced,
        is_embedded_by(network),
    )
    with store.reading() as connection:
        rows = connection.execute(query.order_by(turn).limit(most)).all()
        names = {}
        for stored in {row.person_label for row in rows}:
            with suppress(InputError):  # A name that is not listed could not be confirmed.
                names[stored] = typed_label(connection, stored)
    return {grain_id: names[stored] for grain_id, stored in rows if stored in names}


def confirm_suggestions(store: Store, labels: Mapping[int, str], *, by: Signature) -> int:
    """Stores a sheet's labels as one decision, which one undo takes back. Returns their number.

    A grain that a person has labelled since the sheet was shown keeps that label.
    """
    if len(labels) > MOST_CONFIRMED_AT_ONCE:
        raise InputError(f"Confirm at most {MOST_CONFIRMED_AT_ONCE} grains at a time.")
    by = replace(by, why="Confirmed on a sheet of suggestions")
    decided = select(candidates.c.id).where(
        candidates.c.id.in_(labels), candidates.c.person_label.is_not(None)
    )
    by_label = defaultdict(list)
    batch: dict[str, int] = {}
    with store.writing() as connection:
        still_open = sorted(labels.keys() - set(connection.scalars(decided)))
        for grain_id in still_open:
            by_label[labels[grain_id]].append(grain_id)
        for label, grain_ids in by_label.items():
            write_labels(connection, grain_ids, label, by, batch)
    return len(still_open)

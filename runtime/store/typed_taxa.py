"""Looks up the names that people type, and lists the stored names that the taxon list lacks."""

from sqlalchemy import Connection, select

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, TOTAL, TOTAL_SPORES
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.names import clean_name
from exine.runtime.store.tables import (
    candidates,
    imported_series,
    manual_counts,
    scans,
)
from exine.runtime.taxa.spelling import spelling_key

_SHORTEST_BEGINNING = 3


def typed_label(connection: Connection, name: str, *, may_be_short: bool = False) -> str:
    """A listed taxon, one that a model was taught, `unidentified` or `not-pollen`.

    With `may_be_short`, a beginning will do if only one listed taxon has it.
    """
    name, taxa = clean_name(name), taxa_of(connection)
    label = taxa.find(name)
    if label is None:
        taught = {spelling_key(each): each for each in _taught(connection)}
        label = taught.get(spelling_key(name))
    if label is None and may_be_short and len(name) >= _SHORTEST_BEGINNING:
        begun = taxa.completions(name)
        label = begun[0] if len(begun) == 1 else None
    label = label or taxa.resolve(name)
    if label in (TOTAL, TOTAL_SPORES):
        kind = "pollen" if label == TOTAL else "spores"
        raise InputError(
            f"{name!r} names the sum of all {kind}, and cannot be a label. "
            f"What has no better name is {taxa.label(label)!r}."
        )
    return label


def typed_taxon(connection: Connection, name: str) -> str:
    """`typed_label`, for something that is counted."""
    if (label := typed_label(connection, name)) == NOT_POLLEN:
        raise InputError(f"Give only pollen and spores, not {name!r}.")
    return label


def stored_names(connection: Connection) -> set[str]:
    """Every name that a label, a model, a count by eye or an import has, as it is stored."""
    imported = connection.scalars(select(imported_series.c.taxon).distinct())
    return counted_names(connection) | set(filter(taxa_of(connection).may_be_taxon, imported))


def counted_names(connection: Connection) -> set[str]:
    """The names under which a person or a model has counted. An old import's may be anything."""
    labelled = select(candidates.c.person_label).where(candidates.c.person_label.is_not(None))
    names = _taught(connection) | set(connection.scalars(labelled.distinct()))
    return set(filter(None, names.union(*connection.scalars(select(manual_counts.c.counts)))))


def _taught(connection: Connection) -> set[str]:
    return set().union(*connection.scalars(select(scans.c.taxa).distinct()))

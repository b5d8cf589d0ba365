"""The names that people give to sites, drums, slides and taxa."""

import difflib
import unicodedata

from sqlalchemy import Connection, Table, select

from exine.core.errors import InputError

_MAX_LENGTH = 100


def clean_name(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if not 0 < len(name) <= _MAX_LENGTH or not name.isprintable():
        raise InputError(f"A name needs 1 to {_MAX_LENGTH} printable characters: {name[:120]!r}.")
    return name


def name_key(name: str) -> str:
    """Equal for names that a station takes for the same. SQLite folds only ASCII's case."""
    return clean_name(name).encode().lower().decode()


def free_name(connection: Connection, table: Table, name: str, own_id: int | None = None) -> str:
    name = clean_name(name)
    if connection.scalar(select(table.c.id).where(table.c.name == name)) not in (None, own_id):
        raise InputError(f"There is already a {_kind(table)} named {name!r}.")
    return name


def id_of(connection: Connection, table: Table, name: str) -> int:
    name = clean_name(name)
    found = connection.scalar(select(table.c.id).where(table.c.name == name))
    if found is not None:
        return int(found)
    message = f"There is no {_kind(table)} named {name!r}."
    if close := difflib.get_close_matches(name, connection.scalars(select(table.c.name)).all(), 1):
        raise InputError(f"{message} Did you mean {close[0]!r}?")
    raise InputError(message, command_hint=f"See `exine {_kind(table)} list`.")


def _kind(table: Table) -> str:
    return table.name.removesuffix("s")

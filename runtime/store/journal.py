"""Who changed what, when and why. An entry is written in the transaction of its change."""

import getpass
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, Table, insert, select, update

from exine.core.errors import InputError
from exine.runtime.store.database import Store
from exine.runtime.store.tables import journal

_MAX_TEXT = 2000


@dataclass(frozen=True)
class Signature:
    """Who makes a change, and why. Every function that changes the store takes one as `by`."""

    why: str = ""
    who: str | None = None
    """The user who runs the program, unless given."""
    browser_id: str = ""
    """Tells apart browsers that sign with one name, so that each undoes its own labels."""

    @property
    def name(self) -> str:
        return checked_text(self.who or _login_name())

    def require_reason(self) -> None:
        if not self.why.strip():
            raise InputError("Say why: the reason is kept with the change.")


UNEXPLAINED = Signature()


@dataclass(frozen=True)
class JournalEntry:
    id: int
    at_s: int
    who: str
    why: str
    action: str
    subject: str
    details: dict[str, Any]


def checked_text(text: str) -> str:
    if len(text) > _MAX_TEXT:
        raise InputError(f"A note may have at most {_MAX_TEXT} characters.")
    return " ".join(text.encode(errors="replace").decode().split())


def log(
    connection: Connection,
    site_id: int,
    by: Signature,
    action: str,
    subject: str,
    details: Mapping[str, Any],
) -> int:
    entry = insert(journal).values(
        site_id=site_id,
        at_s=int(time.time()),
        who=by.name,
        why=checked_text(by.why),
        action=action,
        subject=subject,
        details=dict(details),
    )
    return inserted_id(connection, entry)


def inserted_id(connection: Connection, statement: Any) -> int:
    return int(connection.execute(statement).lastrowid)


def apply_changes(
    connection: Connection, table: Table, row_id: int, values: Mapping[str, Any]
) -> dict[str, Any]:
    """Sets the values that are not None. Returns [old, new] for each that differed."""
    old: Row[Any] = connection.execute(select(table).where(table.c.id == row_id)).one()
    new = {key: value for key, value in values.items() if value not in (None, getattr(old, key))}
    if new:
        connection.execute(update(table).where(table.c.id == row_id).values(new))
    return {key: [getattr(old, key), value] for key, value in new.items()}


def log_correction(
    connection: Connection, site_id: int, by: Signature, subject: str, changes: Mapping[str, Any]
) -> None:
    by.require_reason()
    if not changes:
        raise InputError(f"That would change nothing about {subject}.")
    log(connection, site_id, by, "correct", subject, changes)


def history(
    store: Store, site_id: int, *, last: int | None = None, before: int | None = None
) -> list[JournalEntry]:
    """A site's entries, oldest first: all, or the `last` few whose ids are below `before`."""
    columns = (column for column in journal.c if column.name != "site_id")
    query = select(*columns).where(journal.c.site_id == site_id).order_by(journal.c.id.desc())
    if before is not None:
        query = query.where(journal.c.id < before)
    with store.reading() as connection:
        return [JournalEntry(*row) for row in connection.execute(query.limit(last))][::-1]


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"

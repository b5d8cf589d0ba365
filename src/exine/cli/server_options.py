"""What the server's commands share."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from exine.runtime.store.engine import Database

DatabaseUrl = Annotated[
    str | None,
    typer.Option(envvar="EXINE_DATABASE_URL", help="PostgreSQL, in place of the SQLite file."),
]


def opened(data_dir: Path, database_url: str | None, *, create: bool = False) -> "Database":
    """Few commands make a new one, so that a mistyped folder is noticed."""
    from exine.runtime.network.server.database import open_database

    return open_database(data_dir, database_url, create=create)


def time_text(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None

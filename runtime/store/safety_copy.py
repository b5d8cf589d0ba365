"""Copies a database before it is migrated. The caller holds the lock that keeps writers out."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection

from exine.core.files import flush, give_to_owner_of

COPIES_FOLDER = "before-upgrade"

# Other programs may have tables in the same schema.
_OWN_POSTGRES_TABLES = """
    SELECT other.tablename
    FROM pg_tables AS own JOIN pg_tables AS other USING (schemaname, tableowner)
    WHERE schemaname = current_schema() AND own.tablename = 'alembic_version'
    AND NOT starts_with(other.tablename, 'before_upgrade_')
"""


def copy_sqlite_file(database: Path, version: str) -> None:
    """Writes `before-upgrade/NAME-VERSION.sqlite` beside the database, whole or not at all."""
    folder = database.with_name(COPIES_FOLDER)
    copy = folder / f"{database.stem}-{version}.sqlite"
    draft = copy.with_name(f".{copy.name}")
    folder.mkdir(exist_ok=True)
    give_to_owner_of(database.parent, folder)
    try:
        draft.unlink(missing_ok=True)  # A kill may have left one.
        draft.touch(database.stat().st_mode & 0o666)  # A server's holds the hashes of passwords.
        with closing(sqlite3.connect(database)) as live, closing(sqlite3.connect(draft)) as target:
            target.execute("PRAGMA journal_mode = OFF")
            live.backup(target)
        give_to_owner_of(folder, draft)
        flush(draft)
        draft.replace(copy)
    finally:
        draft.unlink(missing_ok=True)
    flush(folder)
    flush(database.parent)


def copy_postgres_tables(connection: Connection, version: str) -> None:
    """Copies each table's rows to `before_upgrade_VERSION_NAME`, in the migration's transaction.

    Unlike pg_dump, this needs no other program, no disk and no right that a migration lacks.
    """
    quoted = connection.dialect.identifier_preparer.quote
    for name in connection.exec_driver_sql(_OWN_POSTGRES_TABLES).scalars().all():
        copy = quoted(f"before_upgrade_{version}_{name}")
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {copy}")
        connection.exec_driver_sql(f"CREATE TABLE {copy} AS TABLE {quoted(name)}")

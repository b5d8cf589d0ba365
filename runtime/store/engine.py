"""Transactions and migrations, on SQLite or PostgreSQL."""

import fcntl
import os
import pkgutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, inspect

from exine.core.errors import ExineError
from exine.runtime.store.safety_copy import copy_postgres_tables, copy_sqlite_file
from exine.runtime.taxa.files import read_taxa
from exine.runtime.taxa.taxon_list import TaxonList

_BUSY_TIMEOUT_S = 30
_ALEMBIC_IN_USE = threading.Lock()  # Its context is global.
_BEGIN_READING = {
    "sqlite": "BEGIN",
    "postgresql": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY",
}
# One writer at a time on both, so that the same code is right on both. The key spells "exine".
_BEGIN_WRITING = {
    "sqlite": "BEGIN IMMEDIATE",
    "postgresql": "SELECT pg_advisory_xact_lock(435811610213)",
}

Opened = TypeVar("Opened", bound="Database")


class StoreError(ExineError):
    """The database cannot be read or written. The transaction changed nothing."""


class Database:
    """A station's or a server's database, which is migrated when it is opened.

    It owns the pool of connections, and hands them out as transactions. Any thread may use it, and
    other processes may have the same database open.
    """

    def __init__(self, url: URL, migrations: str, data_dir: Path) -> None:
        """`migrations` names the package that holds Alembic's `env.py` and `versions`."""
        self.data_dir = data_dir
        self._backend = url.get_backend_name()
        self._file = file = Path(str(url.database)) if self._backend == "sqlite" else None
        self._name = file or url.set(query={}).render_as_string(hide_password=True)
        self._engine = _sqlite_engine(url) if file else create_engine(url, pool_pre_ping=True)
        self._engine.update_execution_options(data_dir=data_dir)
        try:
            with _locked(file.parent) if file else nullcontext():
                self._bring_up_to_date(migrations)
        except BaseException:
            self.close()
            raise

    def __enter__(self: Opened) -> Opened:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def taxa(self) -> TaxonList:
        return read_taxa(self.data_dir)

    def close(self) -> None:
        self._engine.dispose()

    def reading(self) -> AbstractContextManager[Connection]:
        """One consistent view, which holds up no writer."""
        return self._connection(_BEGIN_READING[self._backend])

    def writing(self) -> AbstractContextManager[Connection]:
        """All or nothing, and on the disk at the end. What it reads stays true until then."""
        return self._connection(_BEGIN_WRITING[self._backend])

    @contextmanager
    def _connection(self, *first_statements: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                for statement in first_statements:
                    connection.exec_driver_sql(statement).close()
                yield connection
        except exc.DatabaseError as error:
            raise StoreError(f"Cannot use the database {self._name}: {error.orig}.") from error

    def _bring_up_to_date(self, migrations: str) -> None:
        newest = newest_version(migrations)
        with self.reading() as connection:
            if self._stored_version(connection, newest) == newest:
                return
        if self._file:
            with self._connection("PRAGMA journal_mode = WAL"):
                pass
        # SQLite alters a table by building it anew, which enforced foreign keys would refuse.
        before = ["PRAGMA foreign_keys = OFF"] if self._file else []
        with (
            _ALEMBIC_IN_USE,
            self._connection(*before, _BEGIN_WRITING[self._backend]) as connection,
        ):
            # Another service may have migrated it while this one waited for the lock.
            if (version := self._stored_version(connection, newest)) != newest:
                if version:
                    self._copy(connection, version)
                self._migrate(connection, migrations)
        self._engine.dispose()  # New connections enforce foreign keys again.

    def _stored_version(self, connection: Connection, newest: str) -> str:
        """Empty for a new database. One that is newer than `newest` is refused."""
        if not inspect(connection).has_table("alembic_version"):
            return ""
        version = str(connection.exec_driver_sql("SELECT * FROM alembic_version").scalar_one())
        if version > newest:
            raise StoreError(
                f"{self._name} was written by a newer exine (database version {version}; "
                f"this one knows {newest}). Upgrade exine."
            )
        return version

    def _copy(self, connection: Connection, version: str) -> None:
        try:
            if self._file:
                copy_sqlite_file(self._file, version)
            else:
                copy_postgres_tables(connection, version)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"Cannot copy the database {self._name} before upgrading it, so it is unchanged: "
                f"{error}. Its folder must be writable, with room for a second copy."
            ) from error

    def _migrate(self, connection: Connection, migrations: str) -> None:
        """Runs all migrations that are due in one transaction, so a kill leaves none half done."""
        from alembic import command, config  # Slow to import, and seldom needed.

        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", ":".join(migrations.rsplit(".", 1)))
        command.upgrade(settings, "head")
        if self._file and (row := connection.exec_driver_sql("PRAGMA foreign_key_check").first()):
            raise StoreError(
                f"Cannot upgrade the database {self._name}, so it is unchanged: a row of "
                f"{row.table} would refer to a missing row of {row.parent}."
            )


def taxa_of(connection: Connection) -> TaxonList:
    """The taxon list of the data folder to which the connection belongs."""
    return read_taxa(connection.get_execution_options()["data_dir"])


def newest_version(migrations: str) -> str:
    """The highest number among the package's migrations, which are named like `v0002_topic`."""
    modules = pkgutil.iter_modules(import_module(f"{migrations}.versions").__path__)
    return max(module.name[1:5] for module in modules)


def _sqlite_engine(url: URL) -> Engine:
    engine = create_engine(url, connect_args={"timeout": _BUSY_TIMEOUT_S}, max_overflow=-1)
    event.listen(engine, "connect", _configure)
    return engine


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # The driver would begin too late, and not at all for DDL.
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Makes services that start together wait for a migration, however long it takes."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)

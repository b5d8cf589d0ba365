"""Opens a data folder."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import URL, Connection

from exine.core.errors import InputError
from exine.runtime.store.engine import Database, StoreError
from exine.runtime.store.triggers import has_current_triggers, install_triggers

__all__ = ["DATABASE_NAME", "Store", "StoreError", "transaction"]

DATABASE_NAME = "exine.sqlite"


class Store(Database):
    """A data folder: the station's SQLite database and the pictures beside it.

    It owns the connections. Any thread may call `reading` or `writing` for a transaction of its
    own. The queries are this package's functions, which take the store as their first argument.
    """

    def __init__(self, data_dir: Path | str, *, create: bool = True) -> None:
        self.data_dir = Path(data_dir).expanduser().absolute()
        self.path = self.data_dir / DATABASE_NAME
        if not create and not self.path.is_file():
            raise InputError(
                f"There is no exine database in {self.data_dir}.",
                command_hint="Check --data-dir, or begin with `exine site add`.",
            )
        self.data_dir.mkdir(parents=True, exist_ok=True)
        url = URL.create("sqlite", database=str(self.path))
        super().__init__(url, "exine.runtime.store.migrations", self.data_dir)

    def _bring_up_to_date(self, migrations: str) -> None:
        super()._bring_up_to_date(migrations)
        with self.reading() as connection:
            is_current = has_current_triggers(connection)
        if not is_current:
            with self.writing() as connection:
                install_triggers(connection)


class _StoreInTransaction(Store):
    def __init__(self, store: Store, connection: Connection) -> None:
        self.data_dir, self.path, self._joined = store.data_dir, store.path, connection

    def reading(self) -> AbstractContextManager[Connection]:
        return nullcontext(self._joined)

    def writing(self) -> AbstractContextManager[Connection]:
        return nullcontext(self._joined)


@contextmanager
def transaction(store: Store) -> Iterator[Store]:
    """Yields a store whose changes are all committed together, or not at all."""
    with store.writing() as connection:
        yield _StoreInTransaction(store, connection)

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from exine.core.errors import InputError
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.engine import newest_version
from exine.runtime.store.sites import add_site, list_sites
from exine.runtime.store.tables import metadata


def test_the_migrations_build_the_tables_as_defined(site_store):
    def definitions(connection):
        rows = connection.exec_driver_sql(
            "SELECT name, sql FROM sqlite_master WHERE type != 'trigger'"
        )
        return {
            # A migration may add a column on another's line, and quote the name of a table.
            name: {part.strip() for part in re.split("[,()]", sql.replace('"', ""))} - {""}
            for name, sql in rows
            if sql and name != "alembic_version"
        }

    engine = create_engine("sqlite://")
    with site_store.reading() as migrated, engine.begin() as defined:
        context = MigrationContext.configure(migrated)
        assert context.get_current_revision() == newest_version("exine.runtime.store.migrations")
        assert compare_metadata(context, metadata) == []
        metadata.create_all(defined)
        assert definitions(migrated) == definitions(defined)
    engine.dispose()


def test_commits_are_durable_and_keys_are_enforced(site_store):
    names = ("journal_mode", "synchronous", "foreign_keys")
    with Store(site_store.data_dir) as store, store.reading() as connection:
        values = [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in names]
    assert values == ["wal", 2, 1]


@pytest.mark.parametrize("statement", ["DELETE FROM journal", "UPDATE journal SET who = 'else'"])
def test_the_journal_is_append_only(site_store, statement):
    with pytest.raises(StoreError, match="append-only"), site_store.writing() as connection:
        connection.exec_driver_sql(statement)


def test_a_newer_database_is_refused(site_store):
    with closing(sqlite3.connect(site_store.path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9000'")
    with pytest.raises(StoreError, match="newer exine"):
        Store(site_store.data_dir)


def test_a_damaged_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "exine.sqlite").write_text("not a database" * 99)
    with pytest.raises(StoreError, match=r"exine\.sqlite"):
        Store(tmp_path)
    assert (tmp_path / "exine.sqlite").read_text() == "not a database" * 99


def test_reading_creates_no_folder(tmp_path):
    with pytest.raises(InputError, match="no exine database"):
        Store(tmp_path / "typo", create=False)
    assert not (tmp_path / "typo").exists()


def test_services_may_start_together_in_an_oddly_named_folder(tmp_path):
    folder = tmp_path / "Blüte 50% ?#"

    def start(number):
        with Store(folder) as store:
            add_site(store, f"site {number}", "UTC")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, range(4)))
    with Store(folder) as store:
        assert len(list_sites(store)) == 4

"""A migration copies the database first, and happens wholly and once."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from exine.runtime.network.server.database import open_database
from exine.runtime.network.server.migrations import versions as server_versions
from exine.runtime.store import triggers
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.migrations import versions as station_versions
from exine.runtime.store.outbox import read_link
from support.network import POSTGRES
from support.released import rows_in

# Opens a station's folder or a server's URL, and is killed when the named function has run.
OPEN = """
import os, pathlib, sys
from exine.runtime.network.server.database import open_database
from exine.runtime.store.database import Store

def kill_on_return(frame, event, _):
    if event == "return" and frame.f_code.co_name in sys.argv[2:]:
        os.kill(os.getpid(), 9)

if sys.argv[2:]:
    sys.setprofile(kill_on_return)
open_database(pathlib.Path(), sys.argv[1]) if "://" in sys.argv[1] else Store(sys.argv[1])
"""


def start_opening(place, *killed_after):
    return subprocess.Popen([sys.executable, "-c", OPEN, str(place), *killed_after])


def add_to_last_migration(monkeypatch, change):
    """`change(op)` runs as a further migration would."""
    run_migrations = MigrationContext.run_migrations

    def run_more(context, **options):
        run_migrations(context, **options)
        change(Operations(context))

    monkeypatch.setattr(MigrationContext, "run_migrations", run_more)


@pytest.mark.parametrize("package", [station_versions, server_versions])
def test_migrations_are_numbered_in_turn_and_leave_triggers_alone(package):
    paths = sorted(Path(package.__file__).parent.glob("v*.py"))
    for number, path in enumerate(paths, 1):
        text = path.read_text()
        assert path.name.startswith(f"v{number:04}_")
        assert f'\nrevision = "{number:04}"' in text
        if number > 1:
            assert f'down_revision = "{number - 1:04}"' in text
            assert "CREATE TRIGGER" not in text
            assert "import queue_triggers" not in text


def test_both_files_are_copied_first_and_only_once(released):
    for file, opened in [
        (released.data_dir / "exine.sqlite", Store),
        (released.server_dir / "exine-server.sqlite", open_database),
    ]:
        with closing(sqlite3.connect(file)) as service:  # Its last change is only in the log.
            service.executescript("UPDATE sites SET day_start_hour = 3")
            before = rows_in(file)
            for _ in range(2):
                opened(file.parent).close()
        [copy] = (file.parent / "before-upgrade").iterdir()
        assert (copy.name, rows_in(copy)) == (f"{file.stem}-0001.sqlite", before)
        assert copy.stat().st_mode == file.stat().st_mode


def test_a_new_database_is_not_copied(site_store):
    assert not (site_store.data_dir / "before-upgrade").exists()


def test_nothing_is_migrated_without_a_copy(released):
    before = rows_in(released.data_dir / "exine.sqlite")
    (released.data_dir / "before-upgrade").write_text("in the way")
    with pytest.raises(StoreError, match=r"Cannot copy .* unchanged"):
        Store(released.data_dir)
    assert rows_in(released.data_dir / "exine.sqlite") == before


def test_kills_change_nothing_and_then_services_start_together(released):
    file = released.data_dir / "exine.sqlite"
    before = rows_in(file)
    for function in ("flush", "run_migrations"):  # With the copy as a draft; before the commit.
        assert start_opening(released.data_dir, function).wait() == -signal.SIGKILL
        assert rows_in(file) == before
    services = [start_opening(released.data_dir) for _ in range(3)]
    assert [service.wait() for service in services] == [0, 0, 0]
    [copy] = (released.data_dir / "before-upgrade").iterdir()
    assert rows_in(copy) == before
    assert rows_in(file)["candidates"]


@pytest.mark.skipif(not POSTGRES, reason="needs EXINE_TEST_POSTGRES")
def test_postgres_keeps_a_copy_of_each_table_through_a_kill_and_a_crowd(released):
    before = rows_in(released.server_dir / "exine-server.sqlite")
    with released.in_postgres() as url:
        assert start_opening(url, "run_migrations").wait() == -signal.SIGKILL
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: open_database(Path(), url).close(), range(3)))
        with open_database(Path(), url) as database, database.reading() as connection:
            names = sa.inspect(connection).get_table_names()
            copies = {
                name: connection.exec_driver_sql(f"SELECT * FROM {name}").mappings().all()
                for name in names
                if name.startswith("before_upgrade_")
            }
    assert {name: (len(rows), set(rows[0])) for name, rows in copies.items()} == {
        f"before_upgrade_0001_{name}": (len(rows), set(rows[0])) for name, rows in before.items()
    }


def test_a_migration_may_rebuild_tables_and_rewrite_decisions(released, monkeypatch):
    def change(op):
        for table in ("scans", "journal"):
            with op.batch_alter_table(table, recreate="always") as batch:
                batch.add_column(sa.Column("more", sa.Integer))
        op.execute("UPDATE label_decisions SET label = 'Poaceae' WHERE label = 'Gramineae'")

    add_to_last_migration(monkeypatch, change)
    with Store(released.data_dir) as store:
        with store.reading() as connection:
            assert triggers.has_current_triggers(connection)
            assert connection.exec_driver_sql("PRAGMA foreign_keys").scalar() == 1
            assert read_link(connection).needs_everything
        rows = rows_in(store.path)
    assert rows["derived_weeks"] == []
    assert "Gramineae" not in {row["label"] for row in rows["label_decisions"]}


def test_a_migration_that_breaks_a_reference_is_undone(released, monkeypatch):
    before = rows_in(released.data_dir / "exine.sqlite")
    add_to_last_migration(monkeypatch, lambda op: op.execute("DELETE FROM drums"))
    with pytest.raises(StoreError, match="missing row of drums"):
        Store(released.data_dir)
    assert rows_in(released.data_dir / "exine.sqlite") == before


def test_changed_triggers_need_no_migration(site_store, monkeypatch):
    monkeypatch.setattr(triggers, "APPEND_ONLY", ("drums",))
    site_store.slides()
    with (
        Store(site_store.data_dir) as store,
        pytest.raises(StoreError, match="drums is append-only"),
        store.writing() as connection,
    ):
        connection.exec_driver_sql("UPDATE drums SET name = 'other'")

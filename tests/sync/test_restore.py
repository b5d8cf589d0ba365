"""Backups, rebuilt servers and clones."""

import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import insert, select

from exine.runtime.network.server import accounts, tables
from exine.runtime.network.server.history import settle_held_days
from exine.runtime.network.server.visibility import Keep
from exine.runtime.network.sync.client import DivergedError
from exine.runtime.network.sync.state import sync_state
from exine.runtime.store.database import DATABASE_NAME, Store
from exine.runtime.store.outbox import note_restored
from exine.runtime.store.review.decisions import label_grains
from support.network import grain_ids, scan, sync


@pytest.fixture
def copy(hub, site_store, slides, tmp_path):
    """The station's disk as it was after its first sync."""
    hub.connect(site_store)
    sync(site_store)
    folder = tmp_path / "copy"
    folder.mkdir()
    (folder / "sync.json").write_bytes((site_store.data_dir / "sync.json").read_bytes())
    source, target = (sqlite3.connect(path) for path in (site_store.path, folder / DATABASE_NAME))
    with closing(source), closing(target):
        source.backup(target)
    with Store(folder) as store:
        yield store


def reject(store, slide):
    label_grains(store, grain_ids(store, slide), "debris")
    sync(store)


def test_a_clone_is_noticed_and_the_original_goes_on(hub, site_store, slides, copy):
    reject(site_store, slides[0])
    with pytest.raises(DivergedError, match="clone"):
        reject(copy, slides[1])
    assert hub.site()["station"]["clone_seen"]
    assert "Two machines use the token" in hub.get("/").text
    reject(site_store, slides[2])
    assert hub.totals() == [0, 2, 0]
    accounts.renew_station_token(hub.database, "lab")
    assert hub.site()["station"]["clone_seen"] is None


@pytest.mark.parametrize(("keep", "total"), [(Keep.SERVER, 0), (Keep.STATION, 1)])
def test_a_restored_station_erases_nothing(hub, site_store, slides, copy, keep, total):
    scan(site_store, site_store.slides("2026-04-09 00:00", "2026-04-10 00:00")[0], [5] * 4)
    reject(site_store, slides[0])
    note_restored(copy)
    reject(copy, slides[1])
    assert hub.totals() == [0, 0, 3, 4]
    assert hub.site()["station"]["clone_seen"] is None
    assert sync_state(copy).held_days == hub.site()["held_days"] == 1
    held = next(it for it in hub.json("revisions", site="roof") if it["state"] == "held")
    assert hub.totals(revision=held["revision"]) == [1]
    assert settle_held_days(hub.database, "roof", keep, None, None) == 1
    sync(copy)
    assert (hub.totals(), sync_state(copy).held_days) == ([total, 0, 3, 4], 0)


def test_a_restored_station_catches_up_by_redoing_its_work(hub, site_store, slides, copy):
    later = "2026-04-09 00:00", "2026-04-10 00:00"
    scan(site_store, site_store.slides(*later)[0], [5], stop_after=2)
    reject(site_store, slides[0])
    note_restored(copy)
    (slide,) = type(site_store).slides(copy, *later)
    sync(copy)
    assert sync_state(copy).held_days == 2
    scan(copy, slide, [5, 40])
    reject(copy, slides[0])
    assert sync_state(copy).held_days == 0
    hub.assert_equals(copy)


def test_a_restore_after_the_server_was_rebuilt(hub, site_store, slides, copy):
    hub.rebuild()
    hub.connect(site_store)
    reject(site_store, slides[0])
    hub.connect(copy)
    with pytest.raises(DivergedError):
        sync(copy)
    note_restored(copy)
    sync(copy)
    assert (hub.totals(), hub.site()["held_days"]) == ([0, 2, 3], 1)


@pytest.mark.parametrize("has_backup", [True, False])
def test_a_server_that_lost_its_history_catches_up(hub, site_store, slides, copy, has_backup):
    kept = (
        tables.metadata.sorted_tables
        if has_backup
        else [tables.users, tables.stations, tables.sites]
    )
    with hub.database.reading() as connection:
        backup = {table: connection.execute(select(table)).mappings().all() for table in kept}
    reject(site_store, slides[0])
    with hub.database.writing() as connection:
        for table in reversed(tables.metadata.sorted_tables):
            connection.execute(table.delete())
        for table, rows in backup.items():
            connection.execute(insert(table), rows)
    assert sync(site_store) == 3
    hub.assert_equals(site_store)


def test_a_site_that_is_handed_over_keeps_its_past(hub, site_store, slides, copy):
    reject(site_store, slides[0])
    token = accounts.add_station(hub.database, "second", [])
    accounts.change_site(hub.database, "roof", station="second")
    hub.connect(copy, token=token)
    sync(copy)
    reject(site_store, slides[2])
    assert (hub.totals(), hub.site()["held_days"]) == ([0, 2, 3], 1)

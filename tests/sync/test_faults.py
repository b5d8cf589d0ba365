"""A fault that passes ends with the figures of an undisturbed run, each stored once."""

import gzip
import json
import socket
import threading
import time
from contextlib import suppress

import pytest

from exine.core.systemd import Notifier
from exine.runtime.network.server import accounts
from exine.runtime.network.sync import service
from exine.runtime.network.sync.client import SyncError, UnavailableError
from exine.runtime.network.sync.records import day_records
from exine.runtime.network.sync.state import sync_state
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.sites import correct_site
from support.network import grain_ids, sync
from support.site_store import BY


def assert_undisturbed(hub, site_store, revisions=3):
    hub.assert_equals(site_store, steps=["1h", "day"])
    assert len(hub.json("revisions", site="roof")) == revisions
    assert hub.site()["station"]["clone_seen"] is None
    state = sync_state(site_store)
    assert (state.queued_days, state.last_error) == (0, None)


FAULTS = {
    "500": lambda _: (500, {}, b"Oops"),
    "429": lambda _: (429, {"Retry-After": "soon"}, b""),
    "hang-up": lambda _: None,
    "lost reply": lambda deliver: deliver() and None,
    "half a reply": lambda deliver: (200, {"Content-Length": 999}, deliver()[2]),
    "a hotel's login page": lambda _: (200, {}, b"<html>"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_link(hub, site_store, slides, relay, fault):
    relay.on_batch = FAULTS[fault]
    with pytest.raises(UnavailableError):
        sync(site_store)
    state = sync_state(site_store)
    assert (state.queued_days, state.last_success_s) == (3, None)
    assert relay.url in state.last_error
    relay.mend()
    sync(site_store)
    assert_undisturbed(hub, site_store)


def test_a_change_that_is_undone_after_a_lost_reply(hub, site_store, slides, relay):
    sync(site_store)
    label_grains(site_store, grain_ids(site_store, slides[0]), "debris")
    relay.on_batch = FAULTS["lost reply"]
    with pytest.raises(UnavailableError):
        sync(site_store)
    label_grains(site_store, grain_ids(site_store, slides[0]), None)
    relay.mend()
    sync(site_store)
    assert_undisturbed(hub, site_store, revisions=5)


def test_requests_come_twice_and_out_of_order(hub, site_store, slides, relay):
    seen, late = [], []
    relay.on_batch = late.append
    with pytest.raises(UnavailableError):
        sync(site_store)
    relay.on_hello = relay.on_batch = lambda it: seen.append(it) or (it() and it())
    for label in ("Alnus", "debris"):
        label_grains(site_store, grain_ids(site_store, slides[0]), label)
        sync(site_store)
    assert [deliver()[0] for deliver in late] == [412] * 4
    assert [deliver()[0] for deliver in reversed(seen)] == [200, 409, 200, 409]
    assert_undisturbed(hub, site_store, revisions=4)


def test_a_delayed_batch_overtakes_its_successor(hub, site_store, slides, relay):
    late = []
    relay.on_batch = late.append
    with pytest.raises(UnavailableError):
        sync(site_store)
    label_grains(site_store, grain_ids(site_store, slides[0]), "debris")
    relay.on_batch = lambda deliver: late[0]() and deliver()
    sync(site_store)
    assert_undisturbed(hub, site_store, revisions=4)


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": "42"},
        {"Retry-After": "Thu, 01 Jan 1981 00:00:42 GMT", "Date": "Thu, 01 Jan 1981 00:00:00 GMT"},
    ],
)
def test_retry_after_is_honoured_whatever_the_clock(hub, site_store, slides, relay, headers):
    pauses_s = []
    relay.on_batch = lambda _: relay.mend() or (429, headers, b"")
    assert service.sync_once(site_store, pauses_s.append) == 3
    assert [42 <= pause_s <= 43 for pause_s in pauses_s] == [True]


def test_the_clock_does_not_order_revisions(hub, site_store, slides, relay, monkeypatch):
    sync(site_store)
    monkeypatch.setattr(time, "time", lambda: 5.0)
    label_grains(site_store, grain_ids(site_store, slides[2]), "debris")
    sync(site_store)
    assert hub.totals() == [1, 2, 0]


def test_thirty_days_without_a_server(hub, site_store, slides, monkeypatch, caplog):
    monkeypatch.setattr(service, "LONGEST_PAUSE_S", 24 * 3600)  # For fewer, equal attempts.
    pauses_s = []

    class FastForward(Notifier):
        def idle(self, stop, duration_s):
            pauses_s.append(duration_s)
            if len(pauses_s) == 20:
                site_store.slides("2026-04-09 00:00", "2026-04-16 00:00")
            if sync_state(site_store).last_error is None:
                stop.set()
            elif sum(pauses_s) > 30 * 24 * 3600:
                hub.connect(site_store)

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hub.connect(site_store, url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        service.watch(site_store, 300, threading.Event(), FastForward({}))
    assert pauses_s[0] <= 1 < pauses_s[2] < pauses_s[4]
    assert_undisturbed(hub, site_store, revisions=10)
    (warning,) = (each.message for each in caplog.records if each.levelname == "WARNING")
    assert "Connection refused" in warning


def test_one_rejected_record_does_not_block_the_rest(hub, site_store, slides, relay):
    def spoil(deliver):
        batch = json.loads(gzip.decompress(deliver.body))
        batch["records"][1]["steps"]["day"]["series"]["total"][0][4] = -1
        return 200, {}, hub.post("batches", json=batch).content

    relay.on_batch = spoil
    assert (sync(site_store), hub.totals()) == (2, [1, "no-sample", 3])
    state = sync_state(site_store)
    assert (state.queued_days, state.refused_days) == (1, 1)
    assert state.last_error.startswith("2026-04-07 at roof was refused: steps.day.series.total")
    relay.mend()
    assert sync(site_store) == 1
    assert_undisturbed(hub, site_store)


def test_a_figure_that_is_no_number_blocks_only_its_day(
    hub, site_store, slides, relay, monkeypatch
):
    def spoilt(*arguments, **options):
        records = day_records(*arguments, **options)
        rows = records[1]["steps"]["day"]["series"]["total"]
        rows[0] = (*rows[0][:4], float("nan"), *rows[0][5:])
        return records

    monkeypatch.setattr("exine.runtime.network.sync.sender.day_records", spoilt)
    assert (sync(site_store), hub.totals()) == (2, [1, "no-sample", 3])
    assert sync_state(site_store).refused_days == 1


@pytest.mark.parametrize("answer", [(413, {}, b""), None], ids=["a proxy's limit", "a slow link"])
def test_only_small_batches_get_through(hub, site_store, slides, relay, answer):
    def one_day_only(deliver):
        is_small = len(json.loads(gzip.decompress(deliver.body))["records"]) == 1
        return deliver() if is_small else answer

    relay.on_batch = one_day_only
    for _ in range(3):
        with suppress(UnavailableError):
            sync(site_store)
    assert_undisturbed(hub, site_store)


def test_a_server_whose_database_fails_stores_no_part_of_a_batch(hub, site_store, slides, relay):
    def rename(old, new):
        with hub.database.writing() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    rename("blocks", "gone")
    try:
        with pytest.raises(UnavailableError, match="503: The server cannot use its database"):
            sync(site_store)
    finally:
        rename("gone", "blocks")
    sync(site_store)
    assert_undisturbed(hub, site_store)


def test_a_renamed_site_waits_until_the_server_knows_it(hub, site_store, slides, relay):
    sync(site_store)
    correct_site(site_store, "roof", new_name="Tower", by=BY)
    assert sync(site_store) == 0
    assert "may not write site Tower" in sync_state(site_store).last_error
    accounts.change_site(hub.database, "roof", new_name="tower")
    assert sync(site_store) == 3
    hub.assert_equals(site_store, "Tower", steps=["day"])


def test_the_token_does_not_follow_a_redirect(hub, site_store, slides, relay):
    relay.on_hello = lambda _: (307, {"Location": f"{hub.url}/api/v1/sync/hello"}, b"")
    with pytest.raises(SyncError, match="has moved to"):
        sync(site_store)
    assert hub.site()["station"]["last_contact"] is None

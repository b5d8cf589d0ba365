"""Stations and servers of different versions, and a new version of the method."""

import json
from datetime import date

import pytest
from pydantic_core import from_json, to_json

from exine.runtime.counts import method, timeline
from exine.runtime.counts.statuses import Basis, Flag, Status
from exine.runtime.network.server import accounts
from exine.runtime.network.sync import versions
from exine.runtime.network.sync.client import ServerTooOldError
from exine.runtime.network.sync.records import day_records
from exine.runtime.network.sync.state import sync_state
from exine.runtime.reports.curves import load_curves
from exine.runtime.store.database import Store
from exine.runtime.store.sites import list_sites
from support.network import BACKENDS, scan, sync
from support.relay import Relay
from support.released import assert_holds, assert_serves, recorded

EXCHANGES = recorded("sync")["exchanges"]
FIRST_BATCH = EXCHANGES[1]["sent"]
RELEASED_WORDS = """counted incomplete withdrawn trap-off twice-exposed unreadable taxon-unknown
    too-coarse not-scanned outside-plan no-sample under-10-percent flow-assumed odd-flow incident
    simulated misses-unchecked manual other-edges imported automatic audited reviewed"""


def raise_the_format(monkeypatch, convert=lambda block: block):
    monkeypatch.setitem(versions._CONVERSIONS, versions.FORMAT + 1, convert)
    monkeypatch.setattr(versions, "FORMAT", versions.FORMAT + 1)


def replay_the_released_station(hub):
    for exchange in EXCHANGES:
        response = hub.post(exchange["name"], json=exchange["sent"])
        assert response.status_code == 200, response.text
        answer, then = response.json(), exchange["answer"]
        for each in (answer, then):
            each.get("sites", []).sort()
        assert_holds(answer, then)


@pytest.fixture
def empty_server(hub):
    accounts.change_site(hub.database, "field", new_name="Mühle")
    return hub


def test_a_released_station_syncs_with_todays_server(empty_server):
    replay_the_released_station(empty_server)
    for path, then in recorded("facts")["server"]["api"].items():
        if path.startswith("counts"):
            assert_serves(empty_server, path, then)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_upgraded_station_and_server_go_on_where_they_were(released, backend):
    with released.serving(backend) as hub, Store(released.data_dir) as store:
        assert hub.totals(**{"from": "2026-04-15", "to": "2026-04-15"}) == ["not-scanned"]
        assert sync(store)
        state = sync_state(store)
        assert (state.queued_days, state.held_days, state.last_error) == (0, 0, None)
        assert hub.totals(**{"from": "2026-04-15", "to": "2026-04-15"}) == [7]
        hub.assert_equals(store, "roof", date(2026, 4, 6), date(2026, 4, 15), steps=["2h", "day"])
        hub.assert_equals(store, "Mühle", steps=["day"])


def test_a_new_method_version_reaches_the_cache_and_the_server(hub, site_store, monkeypatch):
    for start, flows_l_min in (("2026-04-06", [10]), ("2026-04-07", [])):
        [slide] = site_store.slides(f"{start} 00:00", f"{start} 23:59", flows_l_min=flows_l_min)
        scan(site_store, slide, [5] * 20)
    hub.connect(site_store)
    sync(site_store)

    def cached_and_served():
        served = [row["grains_per_m3"] for row in hub.counts(taxon="total")]
        return load_curves(
            site_store, "roof", "day", taxa=["total"]
        ).values.ravel().tolist(), served

    _, (measured, assumed) = before = cached_and_served()
    # The correction: a drum without a flow reading draws half as much air as was thought.
    monkeypatch.setattr(timeline, "NOMINAL_FLOW_L_MIN", 5.0)
    assert (sync(site_store), cached_and_served()) == (0, before)
    old_version = method.METHOD_VERSION
    monkeypatch.setattr(method, "METHOD_VERSION", old_version + 1)
    assert sync(site_store) == 2
    assert cached_and_served() == (pytest.approx([measured, 2 * assumed]),) * 2
    assert [(it["day"], it["method_version"]) for it in hub.json("revisions", site="roof")] == [
        ("2026-04-07", old_version + 1),
        ("2026-04-07", old_version),
        ("2026-04-06", old_version),
    ]
    assert sync(site_store) == 0


def test_a_station_says_that_the_server_is_too_old_and_loses_nothing(hub, site_store, monkeypatch):
    scan(site_store, site_store.slides()[0], [5])
    of_release = recorded("sync")["refusal_of_a_newer_format"]["answer"]
    of_today = hub.post("hello", json={"format": versions.FORMAT + 1}).json()
    with Relay(hub.url) as relay:
        hub.connect(site_store, url=relay.url)
        sync(site_store)
        refusals = [(1, of_release), (versions.FORMAT, of_today)]
        raise_the_format(monkeypatch)
        for its_format, refusal in refusals:
            relay.on_hello = lambda _, refusal=refusal: (400, {}, json.dumps(refusal).encode())
            with pytest.raises(ServerTooOldError, match=f"it reads sync format {its_format},"):
                sync(site_store)
        state = sync_state(site_store)
        assert (state.queued_days, "too old" in state.last_error) == (1, True)
        relay.mend()
        assert (sync(site_store), hub.totals()) == (1, [1])


def test_old_blocks_are_converted_once_whether_sent_or_stored(empty_server, monkeypatch):
    def flag_every_row(block):
        for rows in block["series"].values():
            for row in rows:
                next(value for value in row if isinstance(value, list)).append("incident")
        return block

    def added_flags():
        return {row["flags"].count("incident") for row in empty_server.counts(site="Mühle")[:3]}

    assert empty_server.post("batches", json=FIRST_BATCH).status_code == 200
    assert added_flags() == {0}
    raise_the_format(monkeypatch, flag_every_row)
    assert added_flags() == {1}
    malformed = [None, {}, {"steps": []}, {"steps": {"day": {"series": {"total": 1}}}}]
    again = {"id": "0" * 32, "after": FIRST_BATCH["id"], "number": 2}
    again["records"] = [*malformed, *FIRST_BATCH["records"]]
    refusals = empty_server.post("batches", json=FIRST_BATCH | again).json()["refusals"]
    assert list(map(bool, refusals)) == [True] * 4 + [False] * len(FIRST_BATCH["records"])
    assert added_flags() == {1}


def test_what_a_released_server_cannot_read_needs_a_new_format(site_store):
    scan(site_store, site_store.slides()[0], [5])
    with site_store.reading() as connection:
        site, days = list_sites(site_store)[0], [date(2026, 4, 6)]
        [record] = from_json(to_json(day_records(connection, site, days, with_simulated=False)))
    words = {member.value for kind in (Status, Flag, Basis) for member in kind}

    def shape(record):
        block = record["steps"]["day"]
        # Format 2 adds the taxa's relatives, and `models`.
        fixed_series = set(block["series"]) - set(record["taxa"]) - set(site_store.taxa)
        return {*record, "models"}, set(block), fixed_series, len(block["series"]["total"][0])

    remedy = "Raise the format's version in runtime/network/sync/versions.py, and note it here"
    new_words = {1: RELEASED_WORDS, 2: "edges-unchecked lower-bound"}
    assert max(new_words) == versions.FORMAT, remedy
    assert shape(record) == shape(FIRST_BATCH["records"][0]), remedy
    assert words == set(" ".join(new_words.values()).split()), remedy

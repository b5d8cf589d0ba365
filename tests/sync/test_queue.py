from datetime import date

import pytest
from sqlalchemy import delete, update

from exine.core.findings import FieldResult
from exine.runtime.network.sync.state import sync_state, unsynced_slides
from exine.runtime.store import outbox, tables, triggers
from exine.runtime.store.drums.drums import correct_drum
from exine.runtime.store.drums.samples import add_sample
from exine.runtime.store.review.decisions import label_grains, withdraw_hours
from exine.runtime.store.scans.scans import finish_scan, record_field
from exine.runtime.store.sites import correct_site
from support.network import grain_ids, scan, sync
from support.site_store import BY, at


def take_queue(store):
    with store.writing() as connection:
        days = sorted(each.day.day for each in outbox.waiting_days(connection))
        connection.execute(delete(tables.changed_spans))
    return days


def test_no_table_can_be_forgotten(site_store):
    assert {*triggers.AFFECTED, *triggers.WITHOUT_FIGURES, "sites"} == set(tables.metadata.tables)
    with site_store.reading() as connection:
        stored = set(connection.exec_driver_sql("SELECT sql FROM sqlite_master").scalars())
    assert {sql for table in triggers.AFFECTED for sql in triggers.queue_triggers(table)} <= stored


def test_only_the_affected_days_are_queued(site_store, slides):
    assert take_queue(site_store) == [6, 7, 8]
    label_grains(site_store, grain_ids(site_store, slides[1]), "Alnus")
    assert take_queue(site_store) == [7]
    rescan = scan(site_store, slides[2], unreadable=[0], stop_after=1)
    take_queue(site_store)
    record_field(site_store, rescan, FieldResult(0, 0, None, None, ()))
    record_field(site_store, rescan, FieldResult(1, 0, None, None, ()))
    assert take_queue(site_store) == [8]
    finish_scan(site_store, rescan)
    assert take_queue(site_store) == [8]
    times = {"start": at("2026-04-20 00:00"), "stop": at("2026-04-22 00:00")}
    correct_drum(site_store, slides[0].drum, by=BY, **times)
    assert take_queue(site_store) == [6, 7, 8, 20, 21]


def test_a_sample_is_withdrawn_on_both_of_its_days(site_store):
    times = at("2026-04-06 22:00"), at("2026-04-07 00:05")
    add_sample(site_store, "roof", *times, air_m3=1, width_mm=10, height_mm=8)
    take_queue(site_store)
    withdraw_hours(site_store, "roof", at("2026-04-07 00:00"), at("2026-04-07 01:00"), by=BY)
    assert take_queue(site_store) == [6, 7]


def test_the_queue_shares_the_transaction_of_any_code(site_store, slides):
    take_queue(site_store)
    relabel = update(tables.candidates).values(model_label="Olea")

    def fail_halfway():
        with site_store.writing() as connection:
            connection.execute(relabel)
            raise KeyError

    with pytest.raises(KeyError):
        fail_halfway()
    assert take_queue(site_store) == []
    with site_store.writing() as connection:
        connection.execute(relabel)
    assert take_queue(site_store) == [6, 7, 8]


def test_a_change_while_a_batch_is_under_way_is_not_lost(hub, site_store, slides, relay):
    def label_meanwhile(deliver):
        label_grains(site_store, grain_ids(site_store, slides[1]), "debris")
        return deliver()

    relay.on_batch = label_meanwhile
    sync(site_store)
    assert (hub.totals(), unsynced_slides(site_store)) == ([1, 2, 3], {slides[1].id})
    relay.mend()
    assert (sync(site_store), hub.totals(), unsynced_slides(site_store)) == (1, [1, 0, 3], set())


def test_a_station_without_a_server_waits_for_nothing(site_store, slides):
    assert (sync_state(site_store).is_connected, unsynced_slides(site_store)) == (False, set())


def test_days_that_a_new_zone_empties_vanish(hub, site_store, slides):
    hub.connect(site_store)
    for zone in ("Pacific/Kiritimati", "Pacific/Pago_Pago"):
        correct_site(site_store, "roof", timezone=zone, by=BY)
        sync(site_store)
        hub.assert_equals(site_store, "roof", date(2026, 4, 4), date(2026, 4, 11))
    assert hub.totals(**{"from": "2026-04-09", "to": "2026-04-09"}) == ["no-sample"]


def test_a_site_without_drums_has_its_own_clock(hub, site_store):
    correct_site(site_store, "roof", timezone="Asia/Tokyo", day_start_hour=6, by=BY)
    hub.connect(site_store)
    assert sync(site_store) == 0
    hub.assert_equals(site_store, "roof", date(2026, 4, 4), date(2026, 4, 4))


def test_simulated_counts_stay_at_home_unless_asked_for(hub, site_store, slides):
    with site_store.writing() as connection:
        of_one = update(tables.scans).filter_by(slide_id=slides[1].id)
        connection.execute(of_one.values(is_simulated=True))
    hub.connect(site_store)
    sync(site_store)
    assert hub.totals() == [1, "not-scanned", 3]
    hub.connect(site_store, send_simulated=True)
    sync(site_store)
    assert hub.counts(taxon="total")[1]["flags"] == ["simulated"]
    hub.assert_equals(site_store)

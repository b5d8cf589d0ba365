import multiprocessing
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import Engine, event

from exine.core.errors import InputError
from exine.core.findings import FieldResult
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.journal import history
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.teachings import review_counts
from exine.runtime.store.scans import scans
from exine.runtime.store.scans.pictures import read_appearance, read_field_picture
from exine.runtime.store.tables import appearances, candidates, fields
from support.site_store import BY, begin, candidate, scan, sweeps

CROPS = tuple(np.full((48, 40, 3), (200, 40 * plane, 90), np.uint8) for plane in range(5))


@pytest.fixture
def slide(site_store):
    return site_store.slides()[0]


def total(site_store, taxon="total"):
    return site_store.rows("day", taxon)[0].count


def field(index, *candidates, **options):
    return FieldResult(index, 5.0, None, candidates=candidates, **options)


def test_what_was_recorded_is_read_back(site_store, slide):
    assert scans.latest_scan(site_store, slide.id) is None
    scan_id = begin(site_store, slide, sweeps())
    first = replace(
        candidate(np.int64(3), np.float32(15), 1.2, crops=CROPS[:1]), score=np.float32(0.5)
    )
    second = replace(candidate(4, 20, 1.2, crops=CROPS), embedding=np.array([0.25, -3]))
    scans.record_field(site_store, scan_id, field(np.int64(3), first, second, fused=CROPS[2]))
    scans.record_field(site_store, scan_id, field(0, unreadable_because="dark"))
    assert scans.latest_scan(site_store, slide.id) == scans.ScanRow(
        scan_id, "{}", "{}", "model", False
    )
    assert scans.recorded_fields(site_store, scan_id) == [
        scans.FieldRow(0, 5, None, "dark"),
        scans.FieldRow(3, 5, None, None),
    ]
    rows = scans.scan_candidates(site_store, scan_id)
    assert [(row.seen_in_field, row.owner_field, row.x_mm, row.score) for row in rows] == [
        (3, 3, 15, 0.5),
        (3, 4, 20, 0.9),
    ]
    seen = read_appearance(site_store, rows[1].id)
    assert np.abs(np.array(seen.crops, int) - CROPS).mean() < 3
    assert seen.embedding.tolist() == [0.25, -3]
    assert np.abs(read_field_picture(site_store, scan_id, 3).astype(int) - CROPS[2]).mean() < 3
    assert read_field_picture(site_store, scan_id, 0) is None


def test_a_picture_that_is_cut_short_is_named_and_costs_no_count(site_store, slide):
    scan_id = begin(site_store, slide, sweeps())
    scans.record_field(site_store, scan_id, field(0, candidate(0, 1, 1.2, crops=CROPS)))
    (path,) = site_store.data_dir.rglob("*.crops")
    for size in (path.stat().st_size - 30, 0):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(StoreError, match=path.name):
            read_appearance(site_store, scans.scan_candidates(site_store, scan_id)[0].id)
    assert total(site_store) == 1


def test_a_grain_counts_only_while_its_owner_is_read(site_store, slide):
    scan_id = begin(site_store, slide, sweeps())
    scans.record_field(site_store, scan_id, field(0, candidate(1, 4.81, 1.2)))
    assert total(site_store) == 0
    scans.record_field(
        site_store, scan_id, field(1, candidate(0, 4.7, 1.2), unreadable_because="blur")
    )
    assert site_store.found() == {"2026-04-06 02:00+00:00": 1}
    scans.record_field(site_store, scan_id, field(1, candidate(1, 7, 1.2)))
    assert site_store.found() == {"2026-04-06 02:00+00:00": 1, "2026-04-06 03:00+00:00": 1}
    assert len(scans.scan_candidates(site_store, scan_id)) == 2
    with pytest.raises(InputError, match="already recorded"):
        scans.record_field(site_store, scan_id, field(1, candidate(1, 7, 1.2)))


@pytest.mark.parametrize("bad", [candidate(40, 1, 1.2), candidate(0, np.nan, 1.2)])
def test_a_field_is_stored_wholly_or_not_at_all(site_store, slide, bad):
    scan_id = begin(site_store, slide, sweeps())
    with pytest.raises(InputError):
        scans.record_field(site_store, scan_id, field(0, candidate(0, 1, 1.2), bad))
    assert (
        scans.recorded_fields(site_store, scan_id)
        == scans.scan_candidates(site_store, scan_id)
        == []
    )


def test_threads_may_record_in_any_order(site_store, slide):
    scan_id = begin(site_store, slide, fields := sweeps())
    results = [field(i, candidate(i, *rect.centre_mm)) for i, rect in enumerate(fields)]
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda result: scans.record_field(site_store, scan_id, result), results[::-1])
        )
    assert total(site_store) == 40


def record_the_rest(data_dir, scan_id, fields, started=None):
    with Store(data_dir) as store:
        for index in range(len(scans.recorded_fields(store, scan_id)), len(fields)):
            grain = candidate(index, *fields[index].centre_mm, crops=CROPS)
            scans.record_field(store, scan_id, field(index, grain, grain))
            if started:
                started.value = True


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_kills_lose_and_double_nothing(site_store, slide):
    scan_id = begin(site_store, slide, fields := sweeps(width_mm=0.96))
    site_store.close()
    processes = multiprocessing.get_context("fork")
    for delay_s in np.random.default_rng(0).uniform(0, 0.004, 12):
        started = processes.RawValue("b", False)
        arguments = site_store.data_dir, scan_id, fields, started
        scanner = processes.Process(target=record_the_rest, args=arguments)
        scanner.start()
        while scanner.is_alive() and not started.value:
            time.sleep(0.001)
        time.sleep(delay_s)
        scanner.kill()
        scanner.join()
    record_the_rest(site_store.data_dir, scan_id, fields)
    assert total(site_store) == 400
    rows = scans.scan_candidates(site_store, scan_id)
    assert {len(read_appearance(site_store, row.id).crops) for row in rows} == {5}


def test_a_newer_scan_supersedes_a_finished_one_only_when_it_is_finished(site_store, slide):
    scan(site_store, slide, [1], stop_after=5)
    scan(site_store, slide, [1] * 2, stop_after=1)
    assert total(site_store) == 2
    scan(site_store, slide, [1] * 3)
    newest = scan(site_store, slide, [1] * 4, stop_after=40)
    assert total(site_store) == 3
    scans.finish_scan(site_store, newest)
    assert total(site_store) == 4


def test_every_figure_follows_a_label_and_its_undoing(site_store, slide):
    scan_id = scan(site_store, slide, [1, 2, (3, "not-pollen")], taxa=["Alnus", "Betula"])
    first, second, rejected = (row.id for row in scans.scan_candidates(site_store, scan_id))
    label_grains(site_store, [first, rejected], " alnus ", by=BY)
    label_grains(site_store, [second], "Debris", by=BY)
    assert [total(site_store, taxon) for taxon in ("total", "Alnus", "Betula")] == [2, 2, 0]
    label_grains(site_store, [second, rejected], None, by=BY)
    assert [total(site_store, taxon) for taxon in ("total", "Alnus", "Betula")] == [2, 1, 1]
    entries = [entry for entry in history(site_store, slide.site.id) if entry.action == "label"]
    assert [entry.details["label"] for entry in entries] == ["Alnus", "not-pollen", None]
    assert {(entry.who, entry.why) for entry in entries} == {("tester", "a test")}


def test_a_person_s_taxon_has_a_value_once_every_grain_is_named(site_store, slide):
    scan_id = scan(site_store, slide, [(1, "unidentified"), (2, "unidentified")], taxa=[])
    first, second = (row.id for row in scans.scan_candidates(site_store, scan_id))
    label_grains(site_store, [first], "Olea")
    (row,) = site_store.rows("day", "Olea")
    assert (row.status, row.count, row.grains_per_m3) == ("taxon-unknown", 1, None)
    label_grains(site_store, [second], "Pinus")
    assert site_store.rows("day", "Olea")[0].status == "counted"


def test_grains_reviewed_but_left_unidentified_make_no_taxon_a_zero(site_store, slide):
    scan_id = scan(site_store, slide, [(1, "unidentified"), (2, "unidentified")], taxa=["Alnus"])
    first, second = (row.id for row in scans.scan_candidates(site_store, scan_id))

    def statuses():
        return [site_store.rows("day", taxon)[0].status for taxon in ("Alnus", "Olea", "Pinus")]

    label_grains(site_store, [first, second], "unidentified")
    assert statuses() == ["counted", "taxon-unknown", "taxon-unknown"]
    label_grains(site_store, [first], "Olea")
    assert statuses() == ["counted", "counted", "taxon-unknown"]
    label_grains(site_store, [second], "Olea")
    assert statuses() == ["counted"] * 3


def test_a_new_scan_does_not_overrule_a_person(site_store, slide):
    old = scans.scan_candidates(site_store, scan(site_store, slide, [1, 2, 3]))
    label_grains(site_store, [old[0].id, old[1].id], "not-pollen")
    new = scans.scan_candidates(site_store, scan(site_store, slide, [1.003, 2.003, 3.003, 4]))
    assert total(site_store) == 2
    with pytest.raises(InputError, match="superseded"):
        label_grains(site_store, [old[2].id], "Olea")
    label_grains(site_store, [new[1].id], None)
    scan(site_store, slide, [])
    scan(site_store, slide, [1, 2, 3, 4])
    assert site_store.found() == {"2026-04-06 01:00+00:00": 2, "2026-04-06 02:00+00:00": 1}


def test_reports_and_pages_use_the_indexes_that_skip_the_debris(site_store, slide):
    scan_id = begin(site_store, slide, sweeps())
    found = candidate(3, 15, 1.2, crops=CROPS), candidate(3, 15.1, 1.2, crops=())
    scans.record_field(site_store, scan_id, field(3, *found))
    label_grains(site_store, [1, 2], "Betula")
    plans = []

    def explain(connection, cursor, statement, values, *_):
        if statement.startswith("SELECT"):
            plans.extend(cursor.execute(f"EXPLAIN QUERY PLAN {statement}", values))

    event.listen(Engine, "before_cursor_execute", explain)
    try:
        total(site_store)
        assert review_counts(site_store) == {"Betula": 1}
    finally:
        event.remove(Engine, "before_cursor_execute", explain)
    indexes = [it for table in (fields, candidates, appearances) for it in table.indexes]
    partial = {it.name for it in indexes if it.dialect_options["sqlite"]["where"] is not None}
    assert partial <= set(re.findall(r"INDEX (\w+)", str(plans)))

import errno
import os
import subprocess
from contextlib import closing, suppress

import numpy as np
import pytest

from exine.core.findings import FieldResult
from exine.runtime.network.sync import service as sync
from exine.runtime.network.sync.settings import SyncSettings
from exine.runtime.station.service.purging import Purger
from exine.runtime.store.audit import audits
from exine.runtime.store.database import StoreError
from exine.runtime.store.drums import mounting
from exine.runtime.store.review import decisions
from exine.runtime.store.scans import pictures, scans
from support.service import Listener, Microscope, Station, until
from support.site_store import begin, candidate, sweeps

CROP = np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8)
FIELDS = sweeps(1, 1.8, 1.2)


@pytest.fixture
def small_disk(tmp_path):
    mounting = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", tmp_path]
    if subprocess.run(mounting, capture_output=True, check=False).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(path):
    with suppress(OSError), path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_a_disk_that_fills_at_a_stroke_pauses_the_scan(small_disk):
    station = Station(small_disk)
    microscope, litter = Microscope(station), small_disk / "litter"
    station.switch_lamp = lambda is_on: None
    microscope.at_frame[70] = lambda: fill(litter)
    with closing(microscope.virtual), Listener() as listener:
        listener.listen_to(station)
        with station.running(microscope):
            until(lambda: listener.heard("scanning is paused"))
            assert station.wait_for("paused").free_bytes < 1e6
            litter.unlink()
            until(lambda: listener.heard("finished"))
        counted, planted = station.counted_and_planted(microscope, "S1")
    assert counted == planted
    assert len(listener.heard("Over: The disk has under")) == 1


def test_nothing_moves_below_the_floor(station, microscope):
    with station.running(microscope, min_free_gb=1e9):
        until(lambda: station.state.waiting)
        assert "waits for room" in station.send("start")
        assert (station.state.phase, [*station.faults()]) == ("paused", ["disk"])
    assert microscope.frames == 0


def test_a_failed_write_is_tried_again(station, microscope, monkeypatch):
    def fail(*_):
        monkeypatch.undo()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    microscope.at_frame[60] = lambda: monkeypatch.setattr(pictures, "write_durably", fail)
    with station.running(microscope, first_retry_s=60):
        assert "No space" in until(station.faults)["store"]
        station.send("start")
        station.wait_until_finished()
    counted, planted = station.counted_and_planted(microscope, "S1")
    assert counted == planted


@pytest.fixture
def three_days(site_store):
    """Three drums of one slide, with one grain and its picture in each of 40 fields."""
    for day in (6, 7, 8):
        [slide] = site_store.slides(f"2026-04-0{day} 00:00", f"2026-04-0{day + 1} 00:00")
        scan_id = begin(site_store, slide, FIELDS)
        for index, field in enumerate(FIELDS):
            grain = candidate(index, *field.centre_mm, crops=(CROP,))
            scans.record_field(site_store, scan_id, FieldResult(index, 0, None, None, (grain,)))
        scans.finish_scan(site_store, scan_id)
    return site_store


def with_pictures(store):
    def has_picture(grain_id):
        with suppress(StoreError):
            return pictures.read_appearance(store, grain_id)

    return set(filter(has_picture, range(1, 121)))


def test_the_oldest_pictures_go_first_and_no_more_than_needed(three_days):
    purger, before = Purger(), three_days.rows()
    all_bytes = purger.keep_within(three_days, 1e9, 0)
    assert purger.keep_within(three_days, all_bytes - 1, 0) == all_bytes * 2 / 3
    assert with_pictures(three_days) == set(range(41, 121))
    assert three_days.rows() == before
    with pytest.raises(StoreError, match="purged"):
        pictures.read_appearance(three_days, 1)


def test_what_is_reviewed_audited_or_loaded_is_never_purged(three_days):
    decisions.label_grains(three_days, [5], "Alnus")
    drawn = audits.draw_audit(three_days, "roof-2026-04-07", size=20, whole_fields=0).drawn
    mounting.load_slide(three_days, "roof-2026-04-08-0", 1)
    Purger().keep_within(three_days, 1e9, float("inf"))
    assert with_pictures(three_days) == {5, *drawn, *range(81, 121)}
    assert 0 < len(drawn) < 40


def test_what_is_unsynced_is_never_purged(three_days):
    sync.connect(three_days, SyncSettings(url="http://127.0.0.1", token="t" * 30))
    Purger().keep_within(three_days, 1, float("inf"))
    assert len(with_pictures(three_days)) == 120


def test_a_picture_that_is_cut_short_changes_no_count(three_days):
    before, path = three_days.rows(), three_days.data_dir / "pictures/1/0-1.crops"
    for size in (path.stat().st_size // 2, 0):
        os.truncate(path, size)
        with pytest.raises(StoreError, match="damaged"):
            pictures.read_appearance(three_days, 1)
    assert three_days.rows() == before

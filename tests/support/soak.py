"""Kills and faults at random, in any number: a few in the tests, and all in benchmarks/soak.py."""

import gc
import itertools
import os
import random
import threading
import time
from collections import Counter
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from exine.core.systemd import Notifier
from exine.firmware_bridge.virtual.drawn_slide import DrawnSlide
from exine.runtime.network.sync import service as sync
from exine.runtime.store.drums import drums, mounting
from exine.runtime.store.review import decisions
from exine.runtime.store.scans import pictures, scans
from support.bench import START
from support.service import PROCESSES, Listener, Microscope, Station, until

TAXA = "Alnus", "Betula", "Corylus", "not-pollen", "Poaceae"


def review(station, grain_ids, saved):
    with station.store() as store:
        for turn in itertools.count(saved.value + 1):
            decisions.label_grains(store, grain_ids, TAXA[turn % len(TAXA)])
            saved.value = turn


def send(station, begun):
    with station.store() as store:
        begun.value = 1
        sync.watch(store, 0, threading.Event(), Notifier({}))


class Killings:
    """A station with a server. A new slide is loaded whenever the last is finished."""

    def __init__(self, folder, hub, seed, hours):
        self.station, self.hub, self._hours = Station(folder, hours=hours), hub, hours
        self.microscope, self._random = Microscope(self.station), random.Random(seed)
        self.kills, self.totals = Counter(), []
        self._saved = PROCESSES.RawValue("i", 0)
        self.finish()
        with self.station.store() as store:
            self._grain_ids = [grain.id for grain in scans.scan_candidates(store, 1)]
            decisions.label_grains(store, self._grain_ids, TAXA[0])
            hub.connect(store, send_simulated=True)

    def kill_scanning(self):
        """At any time from its start, or soon after it has stored one more field."""
        station, stored = self.station, self.station.fields_stored()
        if self._is_scanned():
            self._add_total()
            station.load(len(self.totals) + 1, 1, self._hours)
        process = station.start_process()
        until(lambda: station.state.pid == process.pid)
        if self._random.random() < 0.7:
            until(lambda: station.fields_stored() > stored or self._is_scanned())
        self._kill(process, "scanning", 0.3)

    def kill_reviewing(self):
        before = self._saved.value
        process = PROCESSES.Process(
            target=review, args=[self.station, self._grain_ids, self._saved]
        )
        process.start()
        until(lambda: self._saved.value > before)
        self._kill(process, "reviewing", 0.03)
        with self.station.store() as store:
            [label] = {grain.label for grain in scans.scan_candidates(store, 1)}
        self._saved.value += label != TAXA[self._saved.value % len(TAXA)]
        assert label == TAXA[self._saved.value % len(TAXA)], "A saved review was lost."

    def kill_syncing(self):
        begun = PROCESSES.RawValue("i", 0)
        process = PROCESSES.Process(target=send, args=[self.station, begun])
        process.start()
        until(lambda: begun.value)
        self._kill(process, "syncing", 0.6)

    def finish(self):
        with self.station.running(self.microscope):
            self.station.wait_until_finished()

    def check(self):
        """Returns the grains counted and planted, slide by slide. The server must agree."""
        self.finish()
        self._add_total()
        self.microscope.virtual.close()
        with self.station.store() as store:
            with store.reading() as connection:
                assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
                grain_ids = connection.exec_driver_sql("SELECT id FROM candidates").scalars().all()
            assert all(pictures.read_appearance(store, each).crops for each in grain_ids)
            sync.sync_once(store)
            self.hub.assert_equals(store)
        return self.totals

    def _kill(self, process, doing, within_s):
        time.sleep(self._random.uniform(0, within_s))
        assert process.is_alive()
        process.kill()
        process.join()
        self.kills[doing] += 1

    def _is_scanned(self):
        return self.station.scalar("SELECT count(*) FROM scans WHERE finished") > len(self.totals)

    def _add_total(self):
        self.totals.append(
            self.station.counted_and_planted(self.microscope, f"S{len(self.totals) + 1}")
        )


def season(folder, weeks, seed, days=7):
    """One service, two faults a drum. Yields each drum's faults, totals and resources."""
    station = Station(folder, 0, scan='pattern = "random"\nshare = 0.00009', slots=days)
    microscope, chance = Microscope(station), random.Random(seed)
    virtual = microscope.virtual
    with closing(virtual), Listener() as listener:
        listener.listen_to(station)
        with station.running(microscope, picture_budget_gb=0.001):
            for week in range(weeks):
                virtual.slides[:] = [
                    DrawnSlide(tape.recipe.model_copy(update={"seed": week * days + day}))
                    for day, tape in enumerate(virtual.slides)
                ]
                faults = chance.choices(sorted(microscope.faults), k=2)
                mending = []
                for name, frame in zip(faults, chance.sample(range(1, 60 * days), 2), strict=True):
                    cause = _causing(microscope.faults[name], mending, chance.uniform(0.1, 1))
                    microscope.at_frame[microscope.frames + frame] = cause
                names = _load_drum(station, week, days)
                until(lambda names=names: listener.heard(f"Scanned: {', '.join(names)}."), 600)
                for timer in mending:
                    timer.join()
                assert not microscope.at_frame
                yield (
                    faults,
                    [station.counted_and_planted(microscope, name) for name in names],
                    _resources(),
                )


def _causing(fault, mending, lasts_s):
    def cause():
        fault[0]()
        mending.append(threading.Timer(lasts_s, fault[1]))
        mending[-1].start()

    return cause


def _load_drum(station, week, days):
    start, name = START + timedelta(weeks=week), f"W{week}"
    with station.store() as store:
        stop = start + timedelta(days=days)
        drums.add_drum(store, "roof", start, stop, name=name, flows_l_min=[10], accept_odd=True)
        return [slide.name for slide in mounting.cut_drum(store, name, first_slot=1)]


def _resources():
    """The least of several looks, which leaves out what a chore has open just then."""
    gc.collect()
    looks = []
    for _ in range(5):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        counts = (len([*Path("/proc/self", kind).iterdir()]) for kind in ("task", "fd"))
        looks.append((pages * os.sysconf("SC_PAGE_SIZE") / 1e6, *counts))
        time.sleep(0.07)
    return [min(values) for values in zip(*looks, strict=True)]

"""Scans during which the instrument fails, and sound ones that must raise no alarm.

    python benchmarks/blind_scans.py [--moments 50] [--sound 100] [--photos FOLDER] [--journal FILE]

It needs the dev extra. The detector is told the truth, so each wrong hour is the scanner's.
Ctrl-C prints the faults' table as far as it has come.
"""

import argparse
import json
import logging
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from exine.core.errors import DeviceError
from exine.runtime.pollen.model import load_model
from exine.runtime.station.demo.station import Specimen, demo_config, run_demo
from exine.runtime.store.database import Store
from exine.runtime.store.scans import scans
from virtual_runs import least_field_s

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.bench import open_bench, small_config
from support.faults import (
    DENSE,
    NEARLY_EMPTY,
    Outcome,
    creeping_fog,
    fail_at,
    folded,
    outcome,
    two_sweeps,
)

SLIDES = {"dense": DENSE, "96 % empty": NEARLY_EMPTY}
DIRTY = {"dust_per_mm2": 400, "spores_per_mm2": 60}
SOUND_SLIDES = [DENSE, {}, NEARLY_EMPTY, DIRTY]
# Of the usual depth, in half as many planes, to save time.
QUICK = {"scan": {"planes": 11, "plane_spacing_um": 4}}
# What the alert should say, for each fault.
CAUSES = {
    "x stalls": "x motor",
    "y stalls": "y motor",
    "z stalls": "z motor",
    "fog": "blurred",
    "lost steps": "not where it was",
    "slip": "not where it was",
    "objective": "scale is wrong",
    "creeping fog": "blurred",
    "fold": "not seen",
    "sunken tape": "not seen",
}


class Homings(logging.Handler):
    count = 0

    def emit(self, record):
        self.count += 1


def trial(name, slide, hours, rng):
    x_mm, sign, changes = rng.uniform(0, 2 * hours), rng.choice([-1, 1]), {}
    fault = {"kind": name.replace(" ", "-")}
    if name.endswith("stalls"):
        fault = {"kind": "stall", "axis": name[0]}
    elif name in ("lost steps", "slip"):
        size_um = sign * np.exp(rng.uniform(np.log(20), np.log(1000)))
        fault |= {"axis": "xy"[rng.integers(2)], "size_um": size_um}
    elif name == "objective":
        fault, changes = None, {"virtual": {"camera": {"um_per_px": 2.0**sign}}}
    elif name == "creeping fog":
        fault, changes = None, creeping_fog(rng.uniform(5, 20), rng.uniform(5, 30))
    elif name in ("fold", "sunken tape"):
        fold_um = rng.uniform(60, 700) if name == "fold" else -rng.uniform(60, 500)
        from_mm = rng.uniform(1, 2 * hours - 2)
        fault, changes = None, folded(fold_um, from_mm, from_mm + 2)
    slide = {**slide, "seed": int(rng.integers(10**6))}
    with two_sweeps(slide, QUICK, changes, hours=hours) as (bench, plan):
        if fault:
            fail_at(bench, x_mm, rng.integers(2), **fault)
        return outcome(bench, plan)


class Journal:
    """One line of JSON for each finished scan, so that a stopped run can go on."""

    def __init__(self, path):
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self._done = {tuple(key): found for key, found in map(json.loads, lines)}

    def result(self, key, scan):
        if key not in self._done:
            self._done[key] = scan()
            print(line := json.dumps([key, self._done[key]]), file=sys.stderr)
            if self._path:
                with self._path.open("a") as file:
                    print(line, file=file)
        return self._done[key]


def fault_rows(journal, names, seeds, hours):
    outcomes = defaultdict(list)
    with suppress(KeyboardInterrupt):
        for seed, name, title in product(seeds, names, SLIDES):
            rng = np.random.default_rng([list(CAUSES).index(name), seed])
            scan = partial(trial, name, SLIDES[title], hours, rng)
            found = Outcome(*journal.result((name, title, hours, seed), scan))
            assert found.alert or not found.missing_fields
            outcomes[name, title].append(found)
    print("| Fault | Slide | Scans | All hours right | Stopped or left out, with an alert", end="")
    print(" | Cause named | With a wrong hour |\n" + "|---" * 7 + "|")
    for (name, title), found in outcomes.items():
        wrong = sum(each.wrong_hours > 0 for each in found)
        alerts = [each.alert for each in found if each.alert and not each.wrong_hours]
        right, named = len(found) - wrong - len(alerts), sum(CAUSES[name] in it for it in alerts)
        print(f"| {name} | {title} | {len(found)} | {right} | {len(alerts)} | {named} | {wrong} |")


def sound_slides(journal, seeds, hours, homings):
    def scan(seed):
        slide, before = {**SOUND_SLIDES[seed % len(SOUND_SLIDES)], "seed": seed}, homings.count
        with two_sweeps(slide, QUICK, hours=hours) as (bench, plan):
            return *outcome(bench, plan), homings.count - before

    tally = Counter()
    for seed in seeds:
        wrong_hours, _, alert, homed = journal.result(("sound", hours, seed), partial(scan, seed))
        tally.update(wrong=wrong_hours, alarms=bool(alert), homings=homed)
    print(f"{len(seeds)} sound drawn slides: {dict(tally)}", flush=True)


def photographs(folder, homings):
    before = homings.count
    with TemporaryDirectory() as data_dir:
        try:
            specimen = Specimen(folder, 0.21)
            result = run_demo(Path(data_dir), demo_config(0), load_model(), specimen=specimen)
        except DeviceError as error:
            print(f"Photographs: {error}")
            return
        with Store(data_dir) as store:
            fields = scans.recorded_fields(store, result.scan_id)
    unreadable = sum(bool(row.unreadable_because) for row in fields)
    homed = homings.count - before
    print(f"Photographs: {len(fields)} fields, {unreadable} unreadable, {homed} homings")


def pace(title, slide, homings):
    """A whole slide on the simulated clock, from the end of homing to the end of its searches."""
    config, before = small_config(slide=slide, scan={"share": 0.1}), homings.count
    with TemporaryDirectory() as folder, open_bench(folder, config, hours=24) as bench:
        scan, now_s = bench.prepare(), bench.instrument.clock.now_s
        with bench.instrument.in_motion():
            began_s = now_s()
            scan.run()
            taken_s = now_s() - began_s
        unreadable = len(bench.unreadable)
    least_s = len(scan.plan.fields) * least_field_s(config)
    ratio, homed = taken_s / least_s, homings.count - before
    print(f"| {title} | {taken_s / 60:.1f} min | {ratio:.3f} | {unreadable} | {homed} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moments", type=int, default=50)
    parser.add_argument("--faults", nargs="+", choices=CAUSES, default=list(CAUSES))
    parser.add_argument("--sound", type=int, default=100)
    parser.add_argument("--hours", type=int, default=3)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--journal", type=Path, help="a file of results, to stop and go on")
    parser.add_argument("--pace", action="store_true", help="also time three whole slides")
    options = parser.parse_args()
    cv2.setNumThreads(1)  # On pictures this small, more threads only spin.
    logging.getLogger("exine.runtime.station.scan").addHandler(homings := Homings())
    journal, first = Journal(options.journal), options.first_seed
    sound_slides(journal, range(first, first + options.sound), options.hours, homings)
    if options.photos:
        photographs(options.photos, homings)
    if options.moments:
        fault_rows(journal, options.faults, range(first, first + options.moments), options.hours)
    if options.pace:
        for title, slide in {"Ordinary": {}, "Dirty": DIRTY, "96 % empty": NEARLY_EMPTY}.items():
            pace(title, slide, homings)

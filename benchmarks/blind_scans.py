"""Scans during which the instrument fails, and sound ones that must raise no alarm.

    python benchmarks/blind_scans.py [--moments 50] [--sound 100] [--hours 3] [--photos FOLDER]

It needs the dev extra. The detector is told the truth, so each wrong hour is the scanner's.
Ctrl-C prints the faults' table as far as it has come.
"""

import argparse
import logging
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from exine.core.errors import DeviceError
from exine.runtime.pollen.model import load_model
from exine.runtime.station.demo.station import Specimen, demo_config, run_demo
from exine.runtime.store.database import Store
from exine.runtime.store.scans import scans

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.faults import DENSE, NEARLY_EMPTY, creeping_fog, fail_at, outcome, two_sweeps

SLIDES = {"dense": DENSE, "96 % empty": NEARLY_EMPTY}
SOUND_SLIDES = [DENSE, {}, NEARLY_EMPTY, {"dust_per_mm2": 400, "spores_per_mm2": 60}]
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
    x_mm, sign, changes, fold = rng.uniform(0, 2 * hours), rng.choice([-1, 1]), {}, None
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
        fold_um = rng.uniform(60, 450) if name == "fold" else -400
        from_mm = rng.uniform(1, 2 * hours - 2)
        fault, fold = None, {"fold_um": fold_um, "from_mm": from_mm, "to_mm": from_mm + 2}
    slide = {**slide, "seed": int(rng.integers(10**6))}
    with two_sweeps(slide, QUICK, changes, hours=hours, fold=fold) as (bench, plan):
        if fault:
            fail_at(bench, x_mm, rng.integers(2), **fault)
        return outcome(bench, plan)


def fault_rows(names, moments, hours):
    outcomes = defaultdict(list)
    with suppress(KeyboardInterrupt):
        for moment, name, title in product(range(moments), names, SLIDES):
            rng = np.random.default_rng([list(CAUSES).index(name), moment])
            found = trial(name, SLIDES[title], hours, rng)
            assert found.alert or not found.missing_fields
            outcomes[name, title].append(found)
            print(moment, name, title, found, file=sys.stderr)
    print("| Fault | Slide | Scans | All hours right | Stopped or left out, with an alert", end="")
    print(" | Cause named | With a wrong hour |\n" + "|---" * 7 + "|")
    for (name, title), found in outcomes.items():
        wrong = sum(each.wrong_hours > 0 for each in found)
        alerts = [each.alert for each in found if each.alert and not each.wrong_hours]
        right, named = len(found) - wrong - len(alerts), sum(CAUSES[name] in it for it in alerts)
        print(f"| {name} | {title} | {len(found)} | {right} | {len(alerts)} | {named} | {wrong} |")


def sound_slides(count, hours, homings):
    tally = Counter()
    for seed in range(count):
        slide, before = {**SOUND_SLIDES[seed % len(SOUND_SLIDES)], "seed": seed}, homings.count
        with two_sweeps(slide, QUICK, hours=hours) as (bench, plan):
            wrong_hours, _, alert = outcome(bench, plan)
        tally.update(wrong=wrong_hours, alarms=bool(alert), homings=homings.count - before)
        if alert:
            print(f"Seed {seed}: {alert}", file=sys.stderr)
    print(f"{count} sound drawn slides: {dict(tally)}", flush=True)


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moments", type=int, default=50)
    parser.add_argument("--faults", nargs="+", choices=CAUSES, default=list(CAUSES))
    parser.add_argument("--sound", type=int, default=100)
    parser.add_argument("--hours", type=int, default=3)
    parser.add_argument("--photos", type=Path)
    options = parser.parse_args()
    logging.getLogger("exine.runtime.station.scan").addHandler(homings := Homings())
    sound_slides(options.sound, options.hours, homings)
    if options.photos:
        photographs(options.photos, homings)
    if options.moments:
        fault_rows(options.faults, options.moments, options.hours)

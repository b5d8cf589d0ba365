"""Scans during which the virtual microscope fails, judged hour by hour against the truth."""

from collections import Counter
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from exine.core.errors import DeviceError
from exine.core.geometry import Rect
from exine.firmware_bridge.virtual.faults import VirtualFault
from exine.runtime.reports.counts import count_intervals
from exine.runtime.station.scan.plan import plan_areas
from support.bench import BARE_TAPE, START, open_bench, small_config

DENSE = {"grains_per_mm2": 60, "rhythm": 0}
NEARLY_EMPTY = {**BARE_TAPE, "grains_per_mm2": 1.1, "rhythm": 0, "coverslip_dust_per_mm2": 20}
# The stage's own error may carry a grain that near to a border across it.
_BORDER_MM = 0.004


class Outcome(NamedTuple):
    wrong_hours: int
    missing_fields: int
    alert: str | None
    """The error that stopped the scan, or what it says of its unreadable fields."""


@contextmanager
def two_sweeps(slide, *changes, hours=3):
    """A bench, and a plan that moves both x and y."""
    config = small_config(*changes, slide=slide)
    lanes = [Rect(0, y_mm, 2 * hours, y_mm + 0.17) for y_mm in (3, 4.75)]
    plan = plan_areas(config.scan, lanes, config.camera.optics.window_mm, 1)
    half = len(plan.fields) // 2
    plan = plan.model_copy(update={"fields": plan.fields[:half] + plan.fields[half:][::-1]})
    with TemporaryDirectory() as folder, open_bench(folder, config, hours=hours) as bench:
        yield bench, plan


def fail_at(bench, x_mm, sweep, **fault):
    """Begins the fault when the camera first sees that place of the first or the second sweep."""
    virtual, retrieve, begun = bench.virtual, bench.instrument.camera.retrieve, []

    def watching():
        if begun:
            return retrieve()
        at_s = virtual.camera.exposed_s
        x, y, _ = np.subtract(virtual.mechanics.true_mm(at_s), virtual.slot_origins_mm[0])
        if y > 4 and x <= x_mm if sweep else x >= x_mm:
            begun.append(virtual.faults.begin(VirtualFault(**fault), at_s))
        return retrieve()

    bench.instrument.camera.retrieve = watching
    return begun


def folded(fold_um, from_mm, to_mm):
    tape = {"fold_um": fold_um, "fold_from_mm": from_mm, "fold_to_mm": to_mm}
    return {"virtual": {"slide": {"tape": tape}}}


def creeping_fog(from_s, over_s):
    """Blurs add as squares, and these reach 4 um."""
    moments_s = np.linspace(from_s, from_s + over_s, 16).tolist()
    faults = [{"kind": "fog", "size_um": 1, "after_s": at_s} for at_s in moments_s]
    return {"virtual": {"faults": faults}}


def outcome(bench, plan):
    alert = None
    try:
        bench.run(plan=plan)
    except DeviceError as error:
        alert = str(error)
    read = [plan.fields[row.index] for row in bench.fields if not row.unreadable_because]
    if bench.unreadable and not alert:
        alert = bench.scan.unseen_tape_warning()
    truth = bench.virtual.slides[0]
    near = {grain for field in read for grain in truth.grains_in(field.grown(_BORDER_MM))}
    least, most = Counter(), Counter()
    for grain in near:
        corners = Rect(grain.x_mm, grain.y_mm, grain.x_mm, grain.y_mm).grown(_BORDER_MM)
        hours = {
            x_mm // 2 if any(field.holds(x_mm, y_mm) for field in read) else None
            for x_mm in (corners.x0_mm, corners.x1_mm)
            for y_mm in (corners.y0_mm, corners.y1_mm)
        }
        most.update(hours)
        least.update(hours if len(hours) == 1 else ())
    counts = {
        (each.start - START).total_seconds() // 3600: each.count
        for each in count_intervals(bench.store, "roof", "1h")
        if each.count is not None
    }
    wrong = sum(not least[hour] <= count <= most[hour] for hour, count in counts.items())
    return Outcome(wrong, len(plan.fields) - len(read), alert)

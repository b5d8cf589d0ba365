"""Counts through the serial driver against the truth: python benchmarks/virtual_scans.py DATA"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from exine.core.boxes import iou, pair_best_first
from exine.core.labels import NOT_POLLEN
from exine.runtime.counts.tape import TAPE_MM_PER_H
from exine.runtime.pollen.model import load_model
from exine.runtime.station.demo.station import Specimen, demo_config, run_demo
from exine.runtime.store.database import Store
from exine.runtime.store.scans import scans
from virtual_runs import config_of

# No speck on the tape helps the focus, and the coverslip is dusty.
NEARLY_EMPTY = {
    "grains_per_mm2": 1.1,
    "coverslip_dust_per_mm2": 20,
    **{f"{kind}_per_mm2": 0 for kind in ("bubbles", "fibres", "spores", "dust")},
}


def squares_mm(places):
    x, y, side_um = np.array(places).reshape(-1, 3).T
    return np.column_stack([x, y, x, y]) + np.outer(side_um / 2000, (-1, -1, 1, 1))


def score(config, specimen=None):
    with tempfile.TemporaryDirectory() as folder:
        result = run_demo(Path(folder), config, load_model(), specimen=specimen)
        with Store(folder) as store:
            fields = scans.recorded_fields(store, result.scan_id)
            found = scans.scan_candidates(store, result.scan_id)
    read = {row.index for row in fields if not row.unreadable_because}
    found = [each for each in found if each.label != NOT_POLLEN and each.owner_field in read]
    assert len(found) == sum(hour.counted for hour in result.hours)
    planted = result.planted
    counted_mm = squares_mm([(g.x_mm, g.y_mm, (g.width_um + g.height_um) / 2) for g in found])
    planted_mm = squares_mm([(g.x_mm, g.y_mm, g.size_um) for g in planted])
    pairs = pair_best_first(iou(counted_mm, planted_mm), 0.5)
    late = 0
    for counted_x_mm, true_x_mm in ((found[i].x_mm, planted[j].x_mm) for i, j in pairs):
        if counted_x_mm // TAPE_MM_PER_H != true_x_mm // TAPE_MM_PER_H:
            late += 1
            print(f"In the wrong hour: {true_x_mm:.4f} mm as {counted_x_mm:.4f}", file=sys.stderr)
    empty = len(read) - len({each.owner_field for each in found})
    return len(fields), empty, len(fields) - len(read), len(planted), len(found), len(pairs), late


def print_row(title, scores):
    fields, empty, unreadable, planted, counted, paired, late = np.sum(scores, axis=0)
    print(
        f"| {title} | {fields} | {empty / fields:.0%} | {unreadable} | {planted} | {counted} "
        f"| {paired / planted:.3f} | {paired / counted:.3f} | {late} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| Slides | Fields | Empty | Unreadable | Planted | Counted | Recall | Precision", end="")
    print(" | In the wrong hour |\n" + "|---" * 9 + "|")
    photographs = Specimen(Path(sys.argv[1], "pollen/fields/test"), 0.21)
    print_row("Real photographs", [score(demo_config(0), photographs)])
    print_row("Drawn, 10 seeds", [score(config_of(seed, share=0.01)) for seed in range(100, 110)])
    sparse = [config_of(seed, share=0.025, slide=NEARLY_EMPTY) for seed in range(200, 203)]
    print_row("Drawn, nearly empty, 3 seeds", [score(config) for config in sparse])

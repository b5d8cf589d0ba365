"""`step` runs in real time: its move, settling, exposure and serial exchange just exceed two
frames, so each plane takes three. Reading and storing a field is all that a scan computes, here on
the stacks of [count](#count). The scan of 2,000 fields is fast-forwarded, and the simulator's time
and memory are in it.
"""

from functools import partial
from itertools import count

import numpy as np

from exine.core.findings import FieldResult
from exine.runtime.pollen.analysis import StackAnalyser
from exine.runtime.pollen.model import load_model
from exine.runtime.station.config import VIRTUAL_STATION
from exine.runtime.station.demo.station import log_slide
from exine.runtime.station.scan.deduplication import GrainDeduplicator
from exine.runtime.station.scan.field_analysis import FieldAnalyser
from exine.runtime.station.scan.plan import ScanSettings, plan_scan
from exine.runtime.store.database import Store
from exine.runtime.store.drums.mounting import load_slide
from exine.runtime.store.scans import scans
from measuring import (
    Cost,
    growth_row,
    in_new_process,
    interleaved_s,
    limit_row,
    own_peak_mb,
    run_exine,
)
from simulated_stacks import HEIGHTS_UM, stack_pairs
from virtual_runs import LEAST, LEAST_FIELD_S, config_of, field_times_s


def field_cost(store, planes, build):
    slide, analyser, turns = log_slide(store, "roof"), StackAnalyser(load_model()), count()
    fields = plan_scan(ScanSettings(), slide.deposit, build.optics.window_mm, slide.id).fields
    facts = {"plan_json": "{}", "settings_json": "{}", "model_identity": "any", "taxa": ()}
    scan_id = scans.start_scan(store, slide.id, pattern="sweeps", fields=fields, **facts)
    tally = GrainDeduplicator(fields, ScanSettings().overlap_um)

    def read_and_store():
        # A new reader, since the same grains in the next field would be taken for dust.
        index, reader = next(turns), FieldAnalyser(analyser, build.optics)
        stack = reader.new_stack()
        for plane in planes:
            stack.add(plane)
        seen = reader.analyse(stack, HEIGHTS_UM, fields[index].centre_mm, keep_picture=False)
        claimed = tally.claim(index, seen.candidates)
        scans.record_field(store, scan_id, FieldResult(index, 0, 0, None, claimed))

    return Cost(*interleaved_s(read_and_store, rounds=5))


def scan_cost(config):
    return Cost(field_times_s(config)[-1], own_peak_mb())


def plan_cost(folder, pattern):
    with Store(folder) as store:
        load_slide(store, log_slide(store, "roof").name, 1)
    config = folder / "station.toml"
    config.write_text(VIRTUAL_STATION.read_text().replace('"sweeps"', f'"{pattern}"'))
    return run_exine("scan", "--dry-run", "--config", config, "--data-dir", folder)


def rows(bench):
    step_s = np.median(np.diff(field_times_s(config_of(fast_forward=False, stack="step"), 15)))
    yield limit_row("A field by `step`", step_s, LEAST, LEAST_FIELD_S)
    with Store(bench.scratch) as store:
        pairs = stack_pairs(bench.data, partial(field_cost, store))
        for name, large, smaller, small in pairs:
            yield growth_row(f"Read and store a field of {name}", large, smaller, small)
    short, long = (in_new_process(scan_cost, config_of(share=share)) for share in (0.01, 0.125))
    yield growth_row("A scan of 2,000 fields", long, "200 fields", short)
    tenth, whole = (plan_cost(bench.scratch / name, name) for name in ("sweeps", "whole"))
    yield growth_row("Plan the whole deposit, by command", whole, "10 % of it", tenth)

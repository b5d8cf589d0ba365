"""`step` runs in real time: its move, settling, exposure and serial exchange just exceed two
frames, so each plane takes three. Reading and storing a field is all that a scan computes, here on
the stacks of [count](#count). The scan of 2,000 fields is fast-forwarded, and the simulator's time
and memory are in it.
"""

from functools import partial

from exine.runtime.station.config import VIRTUAL_STATION
from exine.runtime.station.demo.station import log_slide
from exine.runtime.store.database import Store
from exine.runtime.store.drums.mounting import load_slide
from measuring import (
    Cost,
    growth_row,
    in_new_process,
    interleaved_s,
    limit_row,
    own_peak_mb,
    run_exine,
)
from simulated_stacks import stack_pairs
from stored_fields import FieldReader
from virtual_runs import LEAST, config_of, field_times_s, least_field_s, steady_field_s


def field_cost(store, planes, build):
    return Cost(*interleaved_s(partial(FieldReader(store, build).read, planes), rounds=5))


def scan_cost(config):
    return Cost(field_times_s(config)[-1], own_peak_mb())


def plan_cost(folder, pattern):
    with Store(folder) as store:
        load_slide(store, log_slide(store, "roof").name, 1)
    config = folder / "station.toml"
    config.write_text(VIRTUAL_STATION.read_text().replace('"sweeps"', f'"{pattern}"'))
    return run_exine("scan", "--dry-run", "--config", config, "--data-dir", folder)


def rows(bench):
    stepping = config_of(fast_forward=False, stack="step")
    step_s = steady_field_s(stepping, 25)
    yield limit_row("A field by `step`", step_s, LEAST, least_field_s(stepping))
    with Store(bench.scratch) as store:
        pairs = stack_pairs(bench.data, partial(field_cost, store))
        for name, large, smaller, small in pairs:
            yield growth_row(f"Read and store a field of {name}", large, smaller, small)
    short, long = (in_new_process(scan_cost, config_of(share=share)) for share in (0.01, 0.125))
    yield growth_row("A scan of 2,000 fields", long, "200 fields", short)
    tenth, whole = (plan_cost(bench.scratch / name, name) for name in ("sweeps", "whole"))
    yield growth_row("Plan the whole deposit, by command", whole, "10 % of it", tenth)

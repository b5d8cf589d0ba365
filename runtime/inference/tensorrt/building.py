"""Builds a bundle's engines ahead of the first scan, and times them."""

import time
from pathlib import Path
from typing import Any

from exine.runtime.inference.bundle import read_bundle
from exine.runtime.inference.tensorrt.network import TensorRtNetwork

TIMED_RUNS = 5


def build_engines(folder: Path, *, again: bool = False) -> list[dict[str, Any]]:
    """One record for each graph. The time is for the usual shape, and includes the copies."""
    bundle = read_bundle(folder, task=None)
    records = []
    for name, file in bundle.float_graph_files.items():
        network = TensorRtNetwork(file.path, bundle.graph(name), rebuild=again)
        facts, started = network.facts, time.perf_counter()
        for _ in range(TIMED_RUNS):
            network.run(facts.probe)
        records.append(
            {
                "graph": name,
                "precision": facts.precision,
                "built": facts.was_built,
                "error_percent": round(100 * facts.error, 2),
                "ms_per_run": round(1000 * (time.perf_counter() - started) / TIMED_RUNS, 2),
                "platform": facts.platform,
                "file": str(facts.file),
            }
        )
    return records

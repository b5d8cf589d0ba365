"""Checks the GPU thread, streams and buffers on any CUDA GPU. Exits non-zero on a wrong answer.

    python benchmarks/gpu_check.py [BUNDLE...]

The first check needs only pycuda: its "engine" is a copy on the device. Where TensorRT is
installed too, each bundle's graphs (the shipped ones by default) are compared with ONNX Runtime.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from tabulate import tabulate

from exine.core.errors import ExineError
from exine.runtime.inference.bundle import read_bundle
from exine.runtime.inference.device import uses_gpu
from exine.runtime.pollen.model import SHIPPED
from exine.runtime.station.setup.checks.gpu import check_copies, check_graph


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", nargs="*", type=Path, default=[SHIPPED])
    parser.add_argument("--rounds", type=int, default=10)
    given = parser.parse_args(arguments)
    rows = [check_copies(given.rounds)]
    if uses_gpu("auto"):
        for bundle in map(partial(read_bundle, task=None), given.bundles):
            rows += [check_graph(bundle, name, given.rounds) for name in bundle.float_graph_files]
    else:
        print("TensorRT is not installed, so no graph was checked.", file=sys.stderr)
    print(tabulate(rows, "keys", "github", floatfmt=".3g"))
    return 0 if all(row["passed"] for row in rows) else 1


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except ExineError as error:
        sys.exit(f"Error: {error}")

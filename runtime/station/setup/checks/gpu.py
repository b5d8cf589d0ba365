"""Checks the answers of the GPU thread, its buffers and the engines, and times them."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from exine.core.errors import DeviceError
from exine.runtime.inference.bundle import Bundle, read_bundle
from exine.runtime.inference.manifest import ShapeRange
from exine.runtime.inference.network import Tensors
from exine.runtime.inference.onnx_runtime import OnnxRuntimeNetwork
from exine.runtime.inference.tensorrt.network import RUN_DEADLINE_S
from exine.runtime.inference.tensorrt.probe import GREATEST_ERROR, disagreement, probe_input
from exine.runtime.inference.tensorrt.session import Session
from exine.runtime.inference.tensorrt.thread import gpu_thread
from exine.runtime.pollen.model import SHIPPED, model_in_use
from exine.runtime.station.setup.checks.report import CheckReport

Row = dict[str, Any]

CALLERS = 4
_ROUNDS = 10
ROWS = ShapeRange(least=(1, 4096), usual=(256, 4096), greatest=(1024, 4096))


class CopyingEngine:
    """Has the methods of a TensorRT engine and of its execution context."""

    num_io_tensors = 2

    def __init__(self, cuda: Any) -> None:
        self._cuda, self._addresses = cuda, dict[str, int]()
        self.stream: Any = None

    def create_execution_context(self) -> "CopyingEngine":
        return self

    def get_tensor_name(self, index: int) -> str:
        return ("in", "out")[index]

    def get_tensor_dtype(self, name: str) -> type[np.float32]:
        return np.float32

    def get_tensor_shape(self, name: str) -> Sequence[int]:
        return self._shape

    def set_input_shape(self, name: str, shape: Sequence[int]) -> bool:
        self._shape = shape
        return True

    def set_tensor_address(self, name: str, memory: int) -> bool:
        self._addresses[name] = memory
        return memory % 256 == 0

    def execute_async_v3(self, stream_handle: int) -> bool:
        size = 4 * int(np.prod(self._shape))
        self._cuda.memcpy_dtod_async(
            self._addresses["out"], self._addresses["in"], size, self.stream
        )
        return bool(stream_handle == self.stream.handle)


def compare(
    name: str,
    run: Callable[[Tensors], Tensors],
    cases: Sequence[tuple[Tensors, Tensors]],
    greatest_error: float,
    rounds: int,
) -> Row:
    """Calls from several threads, and looks at the answers only when all have come."""
    started = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as callers:
        answers = list(callers.map(run, [inputs for inputs, _ in cases] * rounds))
    each_ms = 1000 * (time.perf_counter() - started) / len(answers)
    error = max(map(disagreement, answers, [wanted for _, wanted in cases] * rounds))
    return {"check": name, "ms a call": each_ms, "error": error, "passed": error <= greatest_error}


def check_copies(rounds: int) -> Row:
    def open_session(gpu: Any) -> None:
        engine = CopyingEngine(gpu.cuda)
        gpu.owned["copies"] = session = Session(gpu.cuda, engine, {"in": ROWS}, np.dtype)
        engine.stream = session.stream

    def run(inputs: Tensors) -> Tensors:
        outputs: Tensors = gpu_thread().call(
            lambda gpu: gpu.owned["copies"].run(inputs), RUN_DEADLINE_S
        )
        return outputs

    gpu_thread().call(open_session, RUN_DEADLINE_S)
    shapes = [ROWS.greatest, ROWS.least, ROWS.usual, ROWS.usual]
    arrays = [probe_input(shape, np.float32, seed) for seed, shape in enumerate(shapes)]
    return compare("copies", run, [({"in": each}, {"out": each}) for each in arrays], 0, rounds)


def check_graph(bundle: Bundle, name: str, rounds: int) -> Row:
    reference, cases = OnnxRuntimeNetwork(bundle.graph_files[name].path), []
    for seed, extent in enumerate(["greatest", "usual", "usual"]):
        inputs = {
            given: probe_input(getattr(shapes, extent), reference.input_types[given], seed)
            for given, shapes in bundle.graph(name).inputs.items()
        }
        cases.append((inputs, reference.run(inputs)))
    run = bundle.network(name, device="gpu").run
    return compare(f"{bundle.folder.name}/{name}", run, cases, GREATEST_ERROR, rounds)


def check_gpu(data_dir: Path, report: CheckReport) -> None:
    """Runs every check on the model in use, for the report's file."""
    with report.trying("gpu"):
        bundle = read_bundle(model_in_use(data_dir) or SHIPPED, task=None)
        rows = report.evidence["gpu"] = [check_copies(_ROUNDS)]
        rows.extend(check_graph(bundle, name, _ROUNDS) for name in bundle.float_graph_files)
        if wrong := [row["check"] for row in rows if not row["passed"]]:
            raise DeviceError(f"The GPU gives wrong answers for {', '.join(wrong)}.")
        report.add("gpu", ", ".join(f"{x['check']} takes {x['ms a call']:.1f} ms" for x in rows))

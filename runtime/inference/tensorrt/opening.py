"""Finds or builds an engine that gives the right answers. Runs on the GPU thread."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from exine.core.errors import DeviceError
from exine.runtime.inference.manifest import Graph
from exine.runtime.inference.network import Tensors
from exine.runtime.inference.onnx_runtime import OnnxRuntimeNetwork
from exine.runtime.inference.tensorrt.cache import EngineCache, read_checksummed, write_checksummed
from exine.runtime.inference.tensorrt.compiler import Compiler, Precision
from exine.runtime.inference.tensorrt.probe import GREATEST_ERROR, disagreement, probe_input
from exine.runtime.inference.tensorrt.session import Session
from exine.runtime.inference.tensorrt.thread import Gpu, vendor_module

OLDEST_MAJOR_VERSION = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EngineInfo:
    platform: str
    precision: Precision
    file: Path
    was_built: bool
    error: float
    """The difference from ONNX Runtime, as a share of an output's peak."""
    probe: Tensors
    """The inputs on which that was measured."""


def _compiler(gpu: Gpu) -> Compiler:
    if Compiler not in gpu.owned:
        trt = vendor_module("tensorrt")
        if int(trt.__version__.split(".")[0]) < OLDEST_MAJOR_VERSION:
            raise DeviceError(
                f"TensorRT {trt.__version__} is too old: exine needs {OLDEST_MAJOR_VERSION} or "
                "later, which comes with JetPack 6.1."
            )
        gpu.owned[Compiler] = Compiler(trt)
    compiler: Compiler = gpu.owned[Compiler]
    return compiler


def _platform(gpu: Gpu, trt_version: str) -> str:
    """Every Orin is named "Orin", so the size of its GPU and memory tell the modules apart."""
    device = gpu.device
    major, minor = device.compute_capability()
    processors = device.get_attribute(gpu.cuda.device_attribute.MULTIPROCESSOR_COUNT)
    return (
        f"TensorRT {trt_version}, CUDA driver {gpu.cuda.get_driver_version()}, {device.name()} "
        f"(capability {major}.{minor}, {processors} SMs, {device.total_memory() / 2**30:.0f} GiB)"
    )


class EngineOpener:
    """Loads or builds the engine of one graph, and checks it against ONNX Runtime."""

    def __init__(self, gpu: Gpu, path: Path, graph: Graph) -> None:
        self._cuda, self._path, self._graph = gpu.cuda, path, graph
        self._compiler = _compiler(gpu)
        self._platform = _platform(gpu, self._compiler.trt.__version__)
        self._cache = EngineCache(self._platform)
        reference = OnnxRuntimeNetwork(path)
        self._probe = {
            name: probe_input(shapes.usual, reference.input_types[name])
            for name, shapes in graph.inputs.items()
        }
        self._expected = reference.run(self._probe)

    def cached(self) -> tuple[Session, EngineInfo] | None:
        for precision in get_args(Precision):
            if engine := read_checksummed(self._cache.engine(self._graph, precision)):
                try:
                    return self._checked(engine, precision, was_built=False)
                except DeviceError as error:
                    log.warning("The stored engine of %s is unusable. %s", self._path, str(error))
        return None

    def built(self) -> tuple[Session, EngineInfo]:
        self._cache.check_writable()
        log.warning("Building the GPU engine of %s. This can take several minutes.", self._path)
        try:
            return self._build("fp16")
        except DeviceError as error:
            log.warning("Half precision failed, so full precision is tried. %s", str(error))
        return self._build("fp32")

    def _build(self, precision: Precision) -> tuple[Session, EngineInfo]:
        graph, timings = self._path.read_bytes(), read_checksummed(self._cache.timings)
        engine, timings = self._compiler.compile(graph, self._graph.inputs, precision, timings)
        write_checksummed(self._cache.timings, timings)
        session, facts = self._checked(engine, precision, was_built=True)
        for stale in get_args(Precision):
            self._cache.engine(self._graph, stale).unlink(missing_ok=True)
        write_checksummed(facts.file, engine)
        return session, facts

    def _checked(
        self, engine: bytes, precision: Precision, *, was_built: bool
    ) -> tuple[Session, EngineInfo]:
        loaded = self._compiler.load(engine)
        session = Session(self._cuda, loaded, self._graph.inputs, self._compiler.trt.nptype)
        error = disagreement(session.run(self._probe), self._expected)
        if error > GREATEST_ERROR:
            raise DeviceError(f"The {precision} engine differs from ONNX Runtime by {error:.0%}.")
        file = self._cache.engine(self._graph, precision)
        return session, EngineInfo(self._platform, precision, file, was_built, error, self._probe)

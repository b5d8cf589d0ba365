"""Turns an ONNX graph into a serialised engine, with the same calls on TensorRT 10 and 11."""

import warnings
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16

from exine.core.errors import DeviceError
from exine.runtime.inference.manifest import ShapeRange

Precision = Literal["fp16", "fp32"]

WORKSPACE_BYTES = 1 << 30
"""TensorRT would otherwise take all the memory, which a Jetson's GPU shares with the rest."""

_GREATEST_HALF = 65504.0
"""By default the converter clips weights at 10,000."""


class Compiled(NamedTuple):
    engine: bytes
    timings: bytes


def in_half_precision(graph: bytes) -> bytes:
    """TensorRT 11 takes precision from the graph alone. Inputs and outputs keep their types."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        halved = convert_float_to_float16(
            onnx.load_from_string(graph), keep_io_types=True, max_finite_val=_GREATEST_HALF
        )
    return bytes(halved.SerializeToString())


class Compiler:
    """Builds and loads engines. It must outlive them: they keep a bare pointer to its logger."""

    def __init__(self, trt: Any) -> None:
        errors: list[str] = []

        class Logger(trt.ILogger):  # type: ignore[misc]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(trt.ILogger.Severity.ERROR):
                    errors[:] = [*errors[-4:], message.strip()]

        self.trt, self._errors, self._logger = trt, errors, Logger()
        self._runtime: Any = None

    def compile(
        self, graph: bytes, inputs: Mapping[str, ShapeRange], precision: Precision, timings: bytes
    ) -> Compiled:
        """`timings` are an earlier build's, or empty. They spare measuring a layer again."""
        trt = self.trt
        self._errors.clear()
        builder = trt.Builder(self._logger)
        # The flag's bit differs between 10 and 11.
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self._logger)
        typed_graph = in_half_precision(graph) if precision == "fp16" else graph
        if not parser.parse(typed_graph):
            reasons = [parser.get_error(index).desc() for index in range(parser.num_errors)]
            raise DeviceError(f"TensorRT cannot read the graph: {'; '.join(reasons[:3])}")
        profile = builder.create_optimization_profile()
        for name, shapes in inputs.items():
            profile.set_shape(name, shapes.least, shapes.usual, shapes.greatest)
        config = builder.create_builder_config()
        config.add_optimization_profile(profile)
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
        for known in (timings, b""):
            cache = config.create_timing_cache(known)
            if cache is not None and config.set_timing_cache(cache, False):
                break
        engine = builder.build_serialized_network(network, config)
        if engine is None:
            raise DeviceError(f"TensorRT cannot build the graph: {'; '.join(self._errors)}")
        return Compiled(bytes(engine), b"" if cache is None else bytes(cache.serialize()))

    def load(self, engine: bytes) -> Any:
        self._errors.clear()
        if self._runtime is None:
            self._runtime = self.trt.Runtime(self._logger)
        loaded = self._runtime.deserialize_cuda_engine(engine)
        if loaded is None:
            raise DeviceError(f"TensorRT cannot load the engine: {'; '.join(self._errors)}")
        return loaded

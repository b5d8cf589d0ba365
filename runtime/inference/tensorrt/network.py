"""Runs a graph on the GPU, through TensorRT."""

import weakref
from pathlib import Path

from exine.core.errors import DeviceError
from exine.runtime.inference.manifest import Graph
from exine.runtime.inference.network import Tensors
from exine.runtime.inference.tensorrt.opening import EngineInfo, EngineOpener
from exine.runtime.inference.tensorrt.session import Session
from exine.runtime.inference.tensorrt.thread import Gpu, gpu_thread

BUILD_DEADLINE_S = 3600.0
RUN_DEADLINE_S = 60.0


class TensorRtNetwork:
    """A handle on an engine that the GPU thread owns. Any thread may call it."""

    def __init__(self, path: Path, graph: Graph, *, rebuild: bool = False) -> None:
        key = self._key = object()

        def open_engine(gpu: Gpu) -> EngineInfo:
            opener = EngineOpener(gpu, path, graph)
            gpu.owned[key], facts = (None if rebuild else opener.cached()) or opener.built()
            return facts

        try:
            self._thread = gpu_thread()
            weakref.finalize(self, self._thread.release, key)
            self.facts = self._thread.call(open_engine, BUILD_DEADLINE_S)
        except DeviceError as error:
            raise DeviceError(
                f"{path} cannot run on the GPU. {error}\nTo use the slower CPU, "
                'set device = "cpu" in the station\'s [analysis] table.',
                command_hint="Without a station, pass --device cpu.",
            ) from None

    def run(self, inputs: Tensors) -> Tensors:
        def run_engine(gpu: Gpu) -> Tensors:
            session: Session = gpu.owned[self._key]
            return session.run(inputs)

        return self._thread.call(run_engine, RUN_DEADLINE_S)

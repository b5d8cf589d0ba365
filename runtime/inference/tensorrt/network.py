"""A network on the GPU, which any thread may call."""

import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from exine.core.errors import DeviceError
from exine.runtime.inference.manifest import Graph
from exine.runtime.inference.tensorrt.opening import EngineFacts, EngineOpener
from exine.runtime.inference.tensorrt.session import Session
from exine.runtime.inference.tensorrt.thread import Gpu, gpu_thread

BUILD_DEADLINE_S = 3600.0
RUN_DEADLINE_S = 60.0


class TensorRtNetwork:
    def __init__(self, path: Path, graph: Graph, *, rebuild: bool = False) -> None:
        key = self._key = object()

        def open_engine(gpu: Gpu) -> EngineFacts:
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

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        def run_engine(gpu: Gpu) -> dict[str, NDArray[Any]]:
            session: Session = gpu.owned[self._key]
            return session.run(inputs)

        return self._thread.call(run_engine, RUN_DEADLINE_S)

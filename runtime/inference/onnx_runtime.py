"""A network on the CPU, through ONNX Runtime."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exine.core.errors import InputError


class OnnxRuntimeNetwork:
    """Owns one graph's session. `run` works on the caller's thread and `threads` - 1 others."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        # Here, so that `exine check` can report a version that aborts as it is imported.
        import onnxruntime

        if threads < 1:
            raise InputError(f"The number of threads must be at least 1, not {threads}.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # A spinning worker would take its core from the thread that drives the camera.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._path = path
        try:
            # From bytes, so that the graph cannot refer to files that no hash covers.
            self._session = onnxruntime.InferenceSession(
                path.read_bytes(), options, providers=["CPUExecutionProvider"]
            )
        except OSError:
            raise
        except Exception as error:  # Its errors share no narrower base class.
            raise InputError(f"{path} is not a self-contained ONNX graph: {error}") from error
        self._output_names = [output.name for output in self._session.get_outputs()]

    @property
    def input_shapes(self) -> dict[str, list[int | None]]:
        """Each input's shape, in which None stands for a dimension of any size."""
        return {
            given.name: [size if isinstance(size, int) else None for size in given.shape]
            for given in self._session.get_inputs()
        }

    @property
    def input_types(self) -> dict[str, str]:
        """Each input's element type, by numpy's name for it."""
        return {
            given.name: given.type.replace("(float)", "(float32)").removeprefix("tensor(")[:-1]
            for given in self._session.get_inputs()
        }

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        feed = {name: np.ascontiguousarray(array) for name, array in inputs.items()}
        try:
            outputs = self._session.run(None, feed)
        except Exception as error:
            raise InputError(f"{self._path} cannot be run: {error}") from error
        return dict(zip(self._output_names, outputs, strict=True))

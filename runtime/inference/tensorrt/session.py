"""Runs a loaded TensorRT engine."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from exine.core.errors import DeviceError, InputError
from exine.runtime.inference.manifest import ShapeRange


class Buffer:
    """Pinned host memory and device memory, both large enough for a tensor's greatest shape."""

    def __init__(self, cuda: Any, greatest: Sequence[int], dtype: DTypeLike) -> None:
        self._pinned: NDArray[Any] = cuda.pagelocked_empty(math.prod(greatest), dtype)
        self.dtype = self._pinned.dtype
        # An allocation of its own has the 256-byte alignment that TensorRT asks for.
        self.on_device = cuda.mem_alloc(self._pinned.nbytes)

    def on_host(self, shape: Sequence[int]) -> NDArray[Any]:
        return self._pinned[: math.prod(shape)].reshape(shape)


class Session:
    """Owns one engine's execution context, stream and buffers. Only the GPU thread calls it."""

    def __init__(
        self,
        cuda: Any,
        engine: Any,
        inputs: Mapping[str, ShapeRange],
        numpy_type: Callable[[Any], DTypeLike],
    ) -> None:
        self._cuda, self._inputs = cuda, inputs
        self._context = engine.create_execution_context()
        if self._context is None:
            raise DeviceError("The GPU has too little free memory for the engine.")
        # On the default stream, TensorRT would add synchronisations of its own.
        self.stream = cuda.Stream()
        # A stream's own synchronise spins, and would take a core from the camera.
        self._finished = cuda.Event(cuda.event_flags.BLOCKING_SYNC)
        self._set_shapes({name: shapes.greatest for name, shapes in inputs.items()})
        self._buffers: dict[str, Buffer] = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            greatest = tuple(self._context.get_tensor_shape(name))
            if min(greatest, default=1) < 1:
                raise InputError(f"The size of '{name}' depends on the data. Export without NMS.")
            buffer = Buffer(cuda, greatest, numpy_type(engine.get_tensor_dtype(name)))
            if not self._context.set_tensor_address(name, int(buffer.on_device)):
                raise DeviceError(f"TensorRT refused the buffer for '{name}'.")
            self._buffers[name] = buffer

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        self._check(inputs)
        self._set_shapes({name: array.shape for name, array in inputs.items()})
        pinned = {
            name: buffer.on_host(tuple(self._context.get_tensor_shape(name)))
            for name, buffer in self._buffers.items()
        }
        output_names = [name for name in pinned if name not in inputs]
        cuda, stream = self._cuda, self.stream
        try:
            for name, array in inputs.items():
                np.copyto(pinned[name], array)
                cuda.memcpy_htod_async(self._buffers[name].on_device, pinned[name], stream)
            if not self._context.execute_async_v3(stream.handle):
                raise DeviceError("TensorRT could not start the engine.")
            for name in output_names:
                cuda.memcpy_dtoh_async(pinned[name], self._buffers[name].on_device, stream)
        finally:
            # Even after a failure: a queued copy must not meet the next call's data.
            self._finished.record(stream)
            self._finished.synchronize()
        return {name: pinned[name].copy() for name in output_names}

    def _check(self, inputs: Mapping[str, NDArray[Any]]) -> None:
        """A missing input would silently keep the last call's data."""
        if inputs.keys() != self._inputs.keys():
            raise InputError(f"The graph takes {sorted(self._inputs)}, not {sorted(inputs)}.")
        for name, array in inputs.items():
            least, greatest = self._inputs[name].least, self._inputs[name].greatest
            dtype = self._buffers[name].dtype
            fits = array.ndim == len(least) and all(
                low <= size <= high
                for low, size, high in zip(least, array.shape, greatest, strict=True)
            )
            if not fits or array.dtype != dtype:
                raise InputError(
                    f"'{name}' must be {dtype} with a shape from {least} to {greatest}, "
                    f"not {array.dtype} {array.shape}."
                )

    def _set_shapes(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        for name, shape in shapes.items():
            if not self._context.set_input_shape(name, shape):
                raise DeviceError(f"TensorRT refused the shape {shape} for '{name}'.")

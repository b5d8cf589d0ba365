"""Writes the ONNX nodes of a quantised graph, which pass their maps on as bytes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, helper

from exine.core.arrays import Floats
from exine.export.training.rounding import IntegerLayer

EXTENSIONS = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""

_PACKED_PX = 4
_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


class Coding(NamedTuple):
    """A map's values are `(bytes - zero) * steps`, with a step for each channel."""

    steps: Floats
    zero: int

    @property
    def scale_and_zero(self) -> tuple[np.float32, np.uint8]:
        """As ONNX takes them. It allows one scale a map, so the weights hold the steps."""
        return np.float32(1), np.uint8(self.zero)


class ByteNodeWriter:
    """Gathers the nodes and their constants. Maps are called by their names in the float graph."""

    def __init__(self, codings: Mapping[str, Coding]) -> None:
        self._codings = codings
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, NDArray[Any]] = {}

    def convolve(self, node: NodeProto, layer: IntegerLayer) -> None:
        source, target = node.input[0], node.output[0]
        inputs = [_bytes_of(source), *self._layer_inputs(layer, source, target)]
        self._append("QLinearConv", inputs, _bytes_of(target))
        self.nodes[-1].attribute.extend(node.attribute)

    def convolve_pictures(self, pictures: str, node: NodeProto, layer: IntegerLayer) -> None:
        """The first layer, which reads the graph's input as it is.

        ONNX Runtime's fast kernel needs channels in fours, and without it this layer takes a
        third of the time. Four pixels are 12 channels, and give two pixels of the same output.
        """
        source, target = node.input[0], node.output[0]
        self._regroup(pictures, 3 * _PACKED_PX, "packed")
        inputs = ["packed", *self._layer_inputs(_for_packed_pixels(layer), source, target)]
        self._append("QLinearConv", inputs, "pairs", strides=(2, 1), pads=(1, 1, 0, 0))
        self._append("Transpose", ["pairs"], "pairs/last", perm=_CHANNELS_LAST)
        self._regroup("pairs/last", len(layer.weights), _bytes_of(target))

    def add(self, node: NodeProto) -> None:
        [target] = node.output
        inputs: list[Any] = []
        for term in node.input:
            inputs += [self._in_steps_of(term, target), *self._codings[term].scale_and_zero]
        inputs += self._codings[target].scale_and_zero
        self._append("QLinearAdd", inputs, _bytes_of(target), domain=EXTENSIONS)

    def resize(self, node: NodeProto) -> None:
        """It only repeats bytes, so its input and output must have one coding."""
        source, *parameters = node.input
        self._append("Resize", [_bytes_of(source), *parameters], _bytes_of(node.output[0]))
        self.nodes[-1].attribute.extend(node.attribute)

    def decode(self, name: str) -> None:
        """Gives a map back as floats, under its own name."""
        coding, in_steps = self._codings[name], f"{name}/steps"
        self._append("DequantizeLinear", [_bytes_of(name), *coding.scale_and_zero], in_steps)
        self._append("Mul", [in_steps, coding.steps.astype(np.float32).reshape(1, -1, 1, 1)], name)

    def _in_steps_of(self, source: str, target: str) -> str:
        """Rescales each channel of a sum's term to the sum's step. Returns the bytes' name."""
        factors = (self._codings[source].steps / self._codings[target].steps).astype(np.float32)
        if (factors == 1).all():
            return _bytes_of(source)
        count, output = len(factors), f"{target}/from/{source}"
        layer = IntegerLayer(np.ones((count, 1, 1, 1), np.int8), factors, np.zeros(count, np.int32))
        inputs = [_bytes_of(source), *self._layer_inputs(layer, source, source)]
        self._append("QLinearConv", inputs, output, group=count)
        return output

    def _layer_inputs(self, layer: IntegerLayer, source: str, target: str) -> list[Any]:
        """What QLinearConv takes after the bytes that it reads."""
        read, written = (self._codings[name].scale_and_zero for name in (source, target))
        return [*read, layer.weights, layer.factors, np.int8(0), *written, layer.biases]

    def _regroup(self, source: str, channels: int, target: str) -> None:
        """From channels last to channels first, with another number of them."""
        self._append("Reshape", [source, np.array([0, 0, -1, channels])], f"{target}/last")
        self._append("Transpose", [f"{target}/last"], target, perm=_CHANNELS_FIRST)

    def _append(self, kind: str, inputs: Sequence[Any], output: str, **attributes: Any) -> None:
        """Each input is a tensor's name, or else a constant."""
        names = []
        for place, given in enumerate(inputs):
            if isinstance(given, str):
                names.append(given)
            else:
                names.append(f"{output}/{place}")
                self.constants[names[-1]] = np.asarray(given)
        self.nodes.append(helper.make_node(kind, names, [output], output, **attributes))


def _bytes_of(name: str) -> str:
    return f"{name}/bytes"


def _for_packed_pixels(layer: IntegerLayer) -> IntegerLayer:
    """Spreads 3 x 3 filters at stride 2 over a pack of pixels and the pack to its left."""
    rows = layer.weights.transpose(_CHANNELS_LAST)
    spread = [
        np.pad(rows, ((0, 0), (0, 0), (left, 2 * _PACKED_PX - 3 - left), (0, 0)))
        for left in (_PACKED_PX - 1, _PACKED_PX + 1)
    ]
    weights = np.concatenate(spread).reshape(-1, 3, 2, 3 * _PACKED_PX).transpose(_CHANNELS_FIRST)
    return IntegerLayer(weights, np.tile(layer.factors, 2), np.tile(layer.biases, 2))

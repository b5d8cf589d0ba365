"""Makes the copy of a graph that a CPU runs: the same network, with convolutions on bytes.

Each channel of a map gets its own step, which the weights before and after it absorb. With one
step a map, as ONNX Runtime's quantiser gives, the pollen filter accepts more debris.
"""

import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from exine.core.arrays import Floats
from exine.export.training.rounding import GREATEST_WEIGHT, InputMoments, rounded
from exine.runtime.inference.bundle import INT8, GraphFile
from exine.runtime.inference.network import Tensors

_HEADROOM = 1.05
_LEAST_SHARE_OF_USUAL_STEP = 0.25
"""A channel that the samples hardly stir may be stirred by real pictures."""

_FLOAT_LAYER = "/head/"
"""The detector's last layer, whose boxes would be several percent out in 256 steps."""

_PACKED_PX = 4
_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
_EXTENSIONS = "com.microsoft"


class _Coding(NamedTuple):
    """A map's values are `(bytes - zero) * steps`, with a step for each channel."""

    steps: Floats
    zero: int


def quantise(graph: GraphFile, samples: Iterable[Tensors]) -> GraphFile:
    """Writes the copy beside the graph. `samples` are batches of usual inputs."""
    model = _simplified(graph.path)
    stored = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    trunk, others = _split(model.graph)
    codings, moments = _observed(model, trunk, stored, samples)
    writer = _Writer(codings, stored)
    pictures = model.graph.input[0].name
    others = writer.read_bytes(pictures, others)
    for node in trunk:
        if node.op_type == "Conv":
            writer.convolve(node, moments[node.name], pictures if node is trunk[0] else None)
        else:
            writer.join(node)
    for name in sorted({name for node in others for name in node.input} & codings.keys()):
        writer.decode(name)
    nodes = [*writer.nodes, *others]
    used = {name for node in nodes for name in node.input}
    constants = [numpy_helper.from_array(stored[name], name) for name in stored if name in used]
    copy = helper.make_graph(nodes, "int8", model.graph.input, model.graph.output, constants)
    opsets = [each for each in model.opset_import if each.domain in ("", _EXTENSIONS)]
    path = graph.path.with_stem(graph.path.stem + INT8)
    onnx.save(helper.make_model(copy, opset_imports=opsets, ir_version=model.ir_version), path)
    return GraphFile(path, graph.inputs)


def _simplified(path: Path) -> onnx.ModelProto:
    """The graph with each batch normalisation folded into its convolution."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(Path(scratch, path.name))
        onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


def _split(graph: onnx.GraphProto) -> tuple[list[NodeProto], list[NodeProto]]:
    """The convolutions with the nodes between them, and the rest. Each ReLU is left out:
    its convolution gives its output, and bytes that start at zero do its work.
    """
    trunk: dict[str, NodeProto] = {}
    others = []
    for node in graph.node:
        is_layer = node.op_type == "Conv" and not node.name.startswith(_FLOAT_LAYER)
        if node.op_type == "Relu" and node.input[0] in trunk:
            trunk[node.output[0]] = trunk.pop(node.input[0])
            trunk[node.output[0]].output[0] = node.output[0]
        elif is_layer or (node.op_type in ("Add", "Resize") and node.input[0] in trunk):
            trunk[node.output[0]] = NodeProto.FromString(node.SerializeToString())
        else:
            others.append(node)
    return list(trunk.values()), others


def _observed(
    model: onnx.ModelProto, trunk: Sequence[NodeProto], stored: Tensors, samples: Iterable[Tensors]
) -> tuple[dict[str, _Coding], dict[str, InputMoments]]:
    """Runs the samples, for the coding of each map and the moments of each layer's inputs."""
    layers = [node for node in trunk if node.op_type == "Conv"]
    moments = {
        layer.name: InputMoments(
            helper.get_node_attr_value(layer, "group"), stored[layer.input[1]].shape[2]
        )
        for layer in layers
    }
    names = [trunk[0].input[0], *(node.output[0] for node in trunk)]
    probed = onnx.ModelProto.FromString(model.SerializeToString())
    probed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = onnxruntime.InferenceSession(
        probed.SerializeToString(), None, ["CPUExecutionProvider"]
    )
    rng = np.random.default_rng(0)
    extremes: dict[str, list[Floats]] = defaultdict(list)
    for batch in samples:
        maps = dict(zip(names, session.run(names, batch), strict=True))
        for layer in layers:
            moments[layer.name].add(maps[layer.input[0]], rng)
        for name in names[1:]:
            extremes[name] += [maps[name].min(axis=(0, 2, 3)), maps[name].max(axis=(0, 2, 3))]
    return _codings(trunk, extremes), moments


def _codings(trunk: Sequence[NodeProto], extremes: dict[str, list[Floats]]) -> dict[str, _Coding]:
    codings = {}
    for name, values in extremes.items():
        zero = 128 if np.min(values) < 0 else 0
        steps = _HEADROOM * np.abs(values).max(axis=0).astype(float) / (255 - zero)
        least = _LEAST_SHARE_OF_USUAL_STEP * np.median(steps) + 1e-6
        codings[name] = _Coding(np.maximum(steps, least), zero)
    for before, node in itertools.pairwise(trunk):
        if node.op_type == "Add":
            steps = np.max([codings[name].steps for name in (*node.input, *node.output)], axis=0)
            # A block's last layer feeds only this sum, so it can write in the sum's steps.
            for name in [*node.output, *before.output][: 1 + (before.op_type == "Conv")]:
                codings[name] = codings[name]._replace(steps=steps)
    return codings


class _Writer:
    """Writes the nodes that work on bytes, and adds their constants to `stored`."""

    def __init__(self, codings: dict[str, _Coding], stored: dict[str, NDArray[Any]]) -> None:
        self._codings, self._stored = codings, stored
        self.nodes: list[NodeProto] = []

    def read_bytes(self, pictures: str, nodes: Sequence[NodeProto]) -> list[NodeProto]:
        """Takes the pictures' own bytes for the first map. Returns the nodes still needed."""
        scaling, others = {}, []
        for node in nodes:
            if node.input and node.input[0] == pictures:
                scaling[node.op_type], pictures = (
                    self._stored.get(node.input[-1], 0),
                    node.output[0],
                )
            else:
                others.append(node)
        self._codings[pictures] = _Coding(np.ones(3) / scaling["Div"], int(scaling["Sub"]))
        return others

    def convolve(self, layer: NodeProto, moments: InputMoments, pictures: str | None) -> None:
        """`pictures` names the graph's input, if this layer reads it."""
        (source, *parameters), [target] = layer.input, layer.output
        weights, biases = (self._stored[name].astype(float) for name in parameters)
        integers = _in_integers(
            weights, biases, moments, self._codings[source].steps, self._codings[target].steps
        )
        if not pictures:
            self._convolve(_coded(source), source, *integers, target, _coded(target))
            self.nodes[-1].attribute.extend(layer.attribute)
            return
        # ONNX Runtime's fast kernel needs channels in fours, and without it this layer takes a
        # third of the time. Four pixels are 12 channels, and give two pixels of the same output.
        weights, factors, biases = integers
        self._regroup(pictures, 3 * _PACKED_PX, "packed")
        twice = _packed(weights), np.tile(factors, 2), np.tile(biases, 2)
        self._convolve("packed", source, *twice, target, "pairs", strides=(2, 1), pads=(1, 1, 0, 0))
        self._add("Transpose", ["pairs"], "pairs/last", perm=_CHANNELS_LAST)
        self._regroup("pairs/last", len(weights), _coded(target))

    def join(self, node: NodeProto) -> None:
        """An Add or a Resize."""
        [target] = node.output
        if node.op_type == "Add":
            terms = [(self._in_steps_of(name, target), *self._unit(name)) for name in node.input]
            inputs = [*itertools.chain(*terms), *self._unit(target)]
            self._add("QLinearAdd", inputs, _coded(target), domain=_EXTENSIONS)
        else:
            self._add("Resize", [_coded(node.input[0]), *node.input[1:]], _coded(target))
            self.nodes[-1].attribute.extend(node.attribute)

    def decode(self, name: str) -> None:
        steps = self._codings[name].steps.astype(np.float32).reshape(1, -1, 1, 1)
        self._add("DequantizeLinear", [_coded(name), *self._unit(name)], f"{name}/steps")
        self._add("Mul", [f"{name}/steps", steps], name)

    def _in_steps_of(self, source: str, target: str) -> str:
        factors = (self._codings[source].steps / self._codings[target].steps).astype(np.float32)
        if (factors == 1).all():
            return _coded(source)
        count, output = len(factors), f"{target}/from/{source}"
        layer = np.ones((count, 1, 1, 1), np.int8), factors, np.zeros(count, np.int32)
        self._convolve(_coded(source), source, *layer, source, output, group=count)
        return output

    def _convolve(
        self,
        given: str,
        source: str,
        weights: NDArray[Any],
        factors: Floats,
        biases: NDArray[Any],
        target: str,
        output: str,
        **attributes: Any,
    ) -> None:
        inputs = [given, *self._unit(source), weights, factors, np.int8(0), *self._unit(target)]
        self._add("QLinearConv", [*inputs, biases], output, **attributes)

    def _regroup(self, source: str, channels: int, target: str) -> None:
        """From channels last to channels first, with another number of them."""
        self._add("Reshape", [source, np.array([0, 0, -1, channels])], f"{target}/last")
        self._add("Transpose", [f"{target}/last"], target, perm=_CHANNELS_FIRST)

    def _unit(self, name: str) -> tuple[np.float32, np.uint8]:
        return np.float32(1), np.uint8(self._codings[name].zero)

    def _add(self, kind: str, inputs: Sequence[Any], output: str, **attributes: Any) -> None:
        names = [it if isinstance(it, str) else f"{output}/{at}" for at, it in enumerate(inputs)]
        for name, given in zip(names, inputs, strict=True):
            if not isinstance(given, str):
                self._stored[name] = np.asarray(given)
        self.nodes.append(helper.make_node(kind, names, [output], output, **attributes))


def _coded(name: str) -> str:
    return f"{name}/bytes"


def _in_integers(
    weights: Floats, biases: Floats, moments: InputMoments, steps_in: Floats, steps_out: Floats
) -> tuple[NDArray[np.int8], NDArray[np.float32], NDArray[np.int32]]:
    """A layer's weights, the factors from its sums to its output's steps, and its biases."""
    groups = len(moments.mean)
    steps = np.repeat(steps_in, weights[0, 0].size).reshape(groups, 1, -1)
    exact = weights.reshape(groups, len(weights) // groups, -1) * steps
    least_units = 1e-6 * steps_out.reshape(groups, -1, 1)  # Else a bias could overflow.
    units = np.maximum(np.abs(exact).max(axis=2, keepdims=True) / GREATEST_WEIGHT, least_units)
    whole = rounded(exact / units, moments.covariance / steps / steps.swapaxes(1, 2))
    biases = biases + (((exact - whole * units) / steps) @ moments.mean).ravel()
    return (
        whole.reshape(weights.shape).astype(np.int8),
        (units.ravel() / steps_out).astype(np.float32),
        np.rint(biases / units.ravel()).astype(np.int32),
    )


def _packed(weights: NDArray[np.int8]) -> NDArray[np.int8]:
    """3 x 3 filters at stride 2, spread over a pack of pixels and the pack to its left."""
    rows = weights.transpose(_CHANNELS_LAST)
    spread = [
        np.pad(rows, ((0, 0), (0, 0), (left, 2 * _PACKED_PX - 3 - left), (0, 0)))
        for left in (_PACKED_PX - 1, _PACKED_PX + 1)
    ]
    return np.concatenate(spread).reshape(-1, 3, 2, 3 * _PACKED_PX).transpose(_CHANNELS_FIRST)

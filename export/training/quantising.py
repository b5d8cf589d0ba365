"""Makes the copy of a graph that a CPU runs: the same network, with convolutions on bytes.

Each channel of a map gets its own step, which the weights before and after it absorb. With one
step a map, as ONNX Runtime's quantiser gives, the pollen filter accepts more debris.
"""

import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import NodeProto, helper, numpy_helper

from exine.core.arrays import Floats
from exine.export.training.byte_nodes import EXTENSIONS, ByteNodeWriter, Coding
from exine.export.training.rounding import InputMoments, in_integers
from exine.runtime.inference.bundle import INT8, GraphFile
from exine.runtime.inference.network import Tensors
from exine.runtime.inference.onnx_runtime import OnnxRuntimeNetwork

_HEADROOM = 1.05
_LEAST_SHARE_OF_USUAL_STEP = 0.25
"""A channel that the samples hardly stir may be stirred by real pictures."""

_MOST_ERROR_SHARE = 0.25
"""Of an output's own spread. The shipped networks' copies err by 0.02 to 0.11 of it."""

_FLOAT_LAYER = "/head/"
"""The detector's last layer, whose boxes would be several percent out in 256 steps."""


def quantise(graph: GraphFile, samples: Iterable[Tensors]) -> GraphFile:
    """Writes the copy beside the graph. `samples` are batches of usual inputs."""
    model = _simplified(graph.path)
    stored = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    trunk, others = _split(model.graph)
    codings, moments = _observed(model, trunk, stored, samples)
    pictures = model.graph.input[0].name
    codings[trunk[0].input[0]], others = _without_scaling(pictures, others, stored)
    writer = ByteNodeWriter(codings)
    for node in trunk:
        if node.op_type == "Add":
            writer.add(node)
        elif node.op_type == "Resize":
            writer.resize(node)
        else:
            weights, biases = (stored[name].astype(float) for name in node.input[1:])
            steps_in, steps_out = codings[node.input[0]].steps, codings[node.output[0]].steps
            layer = in_integers(weights, biases, moments[node.name], steps_in, steps_out)
            if node is trunk[0]:
                writer.convolve_pictures(pictures, node, layer)
            else:
                writer.convolve(node, layer)
    for name in sorted(_inputs_of(others) & codings.keys()):
        writer.decode(name)
    path = graph.path.with_stem(graph.path.stem + INT8)
    onnx.save(_rebuilt(model, [*writer.nodes, *others], {**stored, **writer.constants}), path)
    return GraphFile(path, graph.inputs)


def agrees(graph: GraphFile, copy: GraphFile, samples: Sequence[Tensors]) -> bool:
    """Whether every output of the copy lies close to the graph's."""
    networks = [OnnxRuntimeNetwork(each.path) for each in (graph, copy)]
    exact, copied = ([network.run(batch) for batch in samples] for network in networks)
    for name in exact[0]:
        wanted, given = (np.hstack([it[name].ravel() for it in runs]) for runs in (exact, copied))
        if not np.sqrt(np.mean((given - wanted) ** 2)) <= _MOST_ERROR_SHARE * wanted.std():
            return False
    return True


def _inputs_of(nodes: Sequence[NodeProto]) -> set[str]:
    return {name for node in nodes for name in node.input}


def _rebuilt(
    model: onnx.ModelProto, nodes: Sequence[NodeProto], stored: Tensors
) -> onnx.ModelProto:
    """A model with the same inputs and outputs, and only the constants that these nodes read."""
    used = _inputs_of(nodes)
    constants = [numpy_helper.from_array(stored[name], name) for name in stored if name in used]
    copy = helper.make_graph(nodes, "int8", model.graph.input, model.graph.output, constants)
    opsets = [each for each in model.opset_import if each.domain in ("", EXTENSIONS)]
    return helper.make_model(copy, opset_imports=opsets, ir_version=model.ir_version)


def _simplified(path: Path) -> onnx.ModelProto:
    """The graph with each batch normalisation folded into its convolution."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(Path(scratch, path.name))
        onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


def _split(graph: onnx.GraphProto) -> tuple[list[NodeProto], list[NodeProto]]:
    """The trunk, which is the convolutions with the nodes between them, and the other nodes.

    Each ReLU is left out: its convolution gives its output, and bytes from zero up do its work.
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


def _without_scaling(
    pictures: str, nodes: Sequence[NodeProto], stored: Tensors
) -> tuple[Coding, list[NodeProto]]:
    """The coding that `from_bytes` gives the pictures' bytes, and the nodes besides its own."""
    operands, others, scaled = {}, [], pictures
    for node in nodes:
        if node.input and node.input[0] == scaled:
            scaled = node.output[0]
            if node.op_type in ("Sub", "Div"):
                operands[node.op_type] = stored[node.input[1]]
        else:
            others.append(node)
    return Coding(np.ones(3) / operands["Div"], int(operands["Sub"])), others


def _observed(
    model: onnx.ModelProto, trunk: Sequence[NodeProto], stored: Tensors, samples: Iterable[Tensors]
) -> tuple[dict[str, Coding], dict[str, InputMoments]]:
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


def _codings(trunk: Sequence[NodeProto], extremes: dict[str, list[Floats]]) -> dict[str, Coding]:
    """Steps that just hold each channel's extremes. A sum's steps also hold its terms."""
    codings = {}
    for name, values in extremes.items():
        zero = 128 if np.min(values) < 0 else 0
        steps = _HEADROOM * np.abs(values).max(axis=0).astype(float) / (255 - zero)
        least = _LEAST_SHARE_OF_USUAL_STEP * np.median(steps) + 1e-6
        codings[name] = Coding(np.maximum(steps, least), zero)
    for before, node in itertools.pairwise(trunk):
        if node.op_type == "Add":
            steps = np.max([codings[name].steps for name in (*node.input, *node.output)], axis=0)
            # A block's last layer feeds only this sum, so it can write in the sum's steps.
            is_last_layer = before.op_type == "Conv" and before.output[0] in node.input
            for name in [*node.output, *before.output] if is_last_layer else node.output:
                codings[name] = codings[name]._replace(steps=steps)
    return codings

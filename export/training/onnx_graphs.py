"""Writes a torch network as ONNX, checks it, and reads its weights back."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import nn

from exine.core.errors import ExineError, InputError
from exine.runtime.inference.bundle import GraphFile
from exine.runtime.inference.manifest import ShapeRange
from exine.runtime.inference.onnx_runtime import OnnxRuntimeNetwork

OPSET = 17
"""The newest opset that TensorRT 8.5 reads."""


def export_graph(
    network: nn.Module,
    inputs: Mapping[str, ShapeRange],
    output_names: Sequence[str],
    examples: Sequence[Sequence[NDArray[Any]]],
    path: Path,
) -> GraphFile:
    """Traces the first example, then compares ONNX Runtime with torch on all of them."""
    network.eval()
    free_axes = {
        name: {
            axis: f"axis_{axis}"
            for axis, (least, greatest) in enumerate(
                zip(shapes.least, shapes.greatest, strict=True)
            )
            if least != greatest
        }
        for name, shapes in inputs.items()
    }
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the other cannot write this opset.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            tuple(map(torch.from_numpy, examples[0])),
            path,
            input_names=list(inputs),
            output_names=list(output_names),
            dynamic_axes=free_axes,
            opset_version=OPSET,
            dynamo=False,
            # Unfolded weights keep their names, so that training can start from a bundle.
            do_constant_folding=False,
        )
    exported = OnnxRuntimeNetwork(path)
    for example in examples:
        outputs = exported.run(dict(zip(inputs, example, strict=True)))
        with torch.no_grad():
            wanted = network(*map(torch.from_numpy, example))
        for name, tensor in zip(output_names, wanted, strict=True):
            same_shape = outputs[name].shape == tensor.shape
            if not (
                same_shape and np.allclose(outputs[name], tensor.numpy(), rtol=2e-3, atol=2e-3)
            ):
                raise ExineError(f"The exported graph's '{name}' differs from torch's.")
    return GraphFile(path, inputs)


def load_graph_weights(network: nn.Module, path: Path) -> None:
    """Loads weights from a graph that `export_graph` wrote for the same kind of network."""
    graph = onnx.load(path, load_external_data=False).graph
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    # The exporter stores equal weights once.
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
    state = network.state_dict()
    for name, tensor in state.items():
        if name.endswith("num_batches_tracked"):
            continue
        if name not in stored or stored[name].shape != tensor.shape:
            raise InputError(f"Training cannot start from {path}: it is another kind of network.")
        state[name] = torch.from_numpy(stored[name].copy())
    network.load_state_dict(state)

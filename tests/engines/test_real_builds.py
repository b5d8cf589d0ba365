"""Builds real engines with TensorRT-RTX, which needs no GPU for that, but cannot run them."""

import importlib

import pytest

from exine.core.errors import DeviceError
from exine.runtime.glomeruli.settings import SHIPPED as SHIPPED_GLOMERULI
from exine.runtime.inference.bundle import read_bundle
from exine.runtime.inference.tensorrt.compiler import Compiler
from exine.runtime.pollen.model import SHIPPED
from support.gpu import scaling_graph, vendor_folder, write_graph
from support.paper import untrained_bundle

pytestmark = pytest.mark.filterwarnings("ignore:.*Timing cache operations are no-ops")


@pytest.fixture(scope="module")
def compiler():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(vendor_folder("rtx"))
        return Compiler(importlib.import_module("tensorrt_rtx_bindings"))


def assert_every_graph_builds(compiler, folder):
    graphs = read_bundle(folder, None).float_graph_files.values()
    assert graphs
    for path, inputs in graphs:
        graph = path.read_bytes()
        half = compiler.compile(graph, inputs, "fp16", b"")
        full = compiler.compile(graph, inputs, "fp32", half.timings)
        # The weights are in the engine, in two bytes each rather than four.
        assert 0.4 * len(graph) < len(half.engine) < len(full.engine) - 0.2 * len(graph)


def test_the_shipped_graphs_build(compiler):
    assert_every_graph_builds(compiler, SHIPPED)


@pytest.mark.train
@pytest.mark.parametrize("method", ["faster-rcnn", "retinanet"])
def test_the_papers_detectors_build(compiler, method, tmp_path):
    assert_every_graph_builds(compiler, untrained_bundle(method, tmp_path))


def test_the_shipped_glomerulus_model_builds(compiler):
    assert_every_graph_builds(compiler, SHIPPED_GLOMERULI)


def test_a_graph_that_cannot_be_parsed_gives_the_reason(compiler, tmp_path):
    text = "g (float[4] x) => (float[n] y) { y = Unique(x) }"
    path, graph = write_graph(tmp_path / "g.onnx", text, x=((4,), (4,)))
    with pytest.raises(DeviceError, match=r"cannot read the graph: \w+"):
        compiler.compile(path.read_bytes(), graph.inputs, "fp32", b"")


def test_a_build_that_fails_gives_the_logged_reason(compiler, tmp_path):
    path, graph = scaling_graph(tmp_path)
    with pytest.raises(DeviceError, match=r"cannot build the graph: .*profile"):
        compiler.compile(path.read_bytes(), {"x": graph.inputs["x"]}, "fp16", b"")

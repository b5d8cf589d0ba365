"""Choosing the device, and building, checking and keeping engines, on the stand-in GPU."""

import json
import sys

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from exine import GrainCounter
from exine.cli.main import app
from exine.core.errors import DeviceError, InputError
from exine.runtime.inference import device
from exine.runtime.inference.bundle import read_bundle
from exine.runtime.inference.network import open_network
from exine.runtime.inference.onnx_runtime import OnnxRuntimeNetwork
from exine.runtime.inference.tensorrt.probe import probe_input
from exine.runtime.pollen.model import SHIPPED
from exine.runtime.station.config import VIRTUAL_STATION
from support import cuda_stand_in as cuda
from support import tensorrt_stand_in as trt
from support.gpu import numbers, scaling_graph, write_graph


@pytest.fixture
def graph(tmp_path):
    return scaling_graph(tmp_path)


@pytest.fixture
def no_tensorrt(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)


def builds():
    return len(trt.state.timings_given)


def test_auto_takes_tensorrt_where_it_is_installed_and_cpu_does_not(gpu, graph):
    assert open_network(*graph).facts.precision == "fp16"
    assert isinstance(open_network(*graph, device="cpu"), OnnxRuntimeNetwork)


def test_auto_takes_the_cpu_without_tensorrt_and_says_so_on_a_jetson(
    no_tensorrt, graph, caplog, monkeypatch
):
    monkeypatch.setattr(device, "JETSON_RELEASE_FILE", graph[0])
    assert isinstance(open_network(*graph), OnnxRuntimeNetwork)
    assert "--system-site-packages" in caplog.text


@pytest.mark.parametrize(
    ("choice", "missing"),
    [("gpu", "tensorrt"), ("gpu", "pycuda.driver"), ("auto", "pycuda.driver")],
)
def test_a_missing_library_never_means_the_cpu(gpu, graph, monkeypatch, choice, missing):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, missing, None)
        with pytest.raises(DeviceError, match=f"{missing} cannot be imported"):
            open_network(*graph, device=choice)


def test_an_old_tensorrt_is_refused(gpu, graph, monkeypatch):
    monkeypatch.setattr(trt, "__version__", "8.6.2")
    with pytest.raises(DeviceError, match=r"JetPack 6\.1"):
        open_network(*graph)


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="cuda"):
        GrainCounter(0.5, device="cuda")


def test_an_engine_is_built_once_and_later_builds_get_its_timings(gpu, graph, tmp_path):
    assert [open_network(*graph).facts.was_built for _ in range(2)] == [True, False]
    open_network(*scaling_graph(tmp_path, factor=3.0))
    assert trt.state.timings_given == [b"", b"+"]


def test_other_shapes_versions_and_devices_get_engines_of_their_own(
    gpu, graph, tmp_path, monkeypatch
):
    open_network(*graph)
    open_network(*scaling_graph(tmp_path, greatest=(9, 5)))
    monkeypatch.setattr(trt, "__version__", "10.3.1")
    open_network(*graph)
    cuda.state.processors = 16
    open_network(*graph)
    assert builds() == len(list(gpu.glob("*/*.engine"))) == 4


@pytest.mark.parametrize("fault", ["cut short", "empty", "refused"])
def test_an_engine_that_does_not_load_is_rebuilt(gpu, graph, fault):
    file = open_network(*graph).facts.file
    if fault == "refused":
        trt.state.engine_format += 1
    else:
        file.write_bytes(file.read_bytes()[: -9 if fault == "cut short" else 0])
    assert [open_network(*graph).facts.was_built for _ in range(2)] == [True, False]


def test_a_graph_that_overflows_half_precision_gets_full_precision(gpu, tmp_path, caplog):
    graph = scaling_graph(tmp_path, factor=1e6)
    assert open_network(*graph).facts.precision == "fp32"
    assert "Half precision failed" in caplog.text
    assert open_network(*graph).run(numbers(1))["scaled"][0, 4] == 4e6
    assert builds() == 2


@pytest.mark.parametrize("factor", [1.1, np.nan])
def test_an_engine_with_wrong_answers_is_not_used_even_if_stored(gpu, graph, factor):
    open_network(*graph)
    trt.state.spoil = lambda output, is_half: output * factor
    with pytest.raises(DeviceError, match="differs from ONNX Runtime"):
        open_network(*graph)


def test_an_output_sized_by_the_data_is_refused(gpu, tmp_path):
    text = "g (float[4] x) => (float[1, n] y) { at = NonZero(x)  y = Cast<to = 1>(at) }"
    with pytest.raises(InputError, match="depends on the data"):
        open_network(*write_graph(tmp_path / "g.onnx", text, x=((4,), (4,))))


def test_a_cache_that_cannot_be_written_is_reported_before_the_build(gpu, graph):
    gpu.write_text("a file")
    with pytest.raises(InputError, match="EXINE_ENGINE_CACHE"):
        open_network(*graph)
    assert builds() == 0


def test_the_shipped_model_builds_in_half_precision_and_counts_as_on_the_cpu(gpu, tmp_path):
    def run(*arguments):
        return json.loads(CliRunner().invoke(app, [*map(str, arguments), "--json"]).stdout)

    records = run("model", "build", "--data-dir", tmp_path)
    graphs = read_bundle(SHIPPED, None).float_graph_files
    assert [(r["graph"], r["precision"], r["built"]) for r in records] == [
        (name, "fp16", True) for name in graphs
    ]
    picture = tmp_path / "field.png"
    cv2.imwrite(str(picture), probe_input((1, 300, 400, 3), np.uint8)[0, ..., ::-1])
    on_gpu, on_cpu = (
        run("count", picture, "--um-per-px", 0.5, "--device", choice)["fields"][0]["grains"]
        for choice in ("gpu", "cpu")
    )
    assert len(on_gpu) == len(on_cpu) > 0
    boxes = [sorted(grain["box"] for grain in grains) for grains in (on_gpu, on_cpu)]
    assert np.abs(np.sort(boxes[0], axis=0) - np.sort(boxes[1], axis=0)).max() < 1
    assert builds() == len(graphs)


def test_a_station_set_to_the_gpu_does_not_start_without_one(tmp_path, no_tensorrt):
    config = tmp_path / "station.toml"
    config.write_text(VIRTUAL_STATION.read_text() + '\n[analysis]\ndevice = "gpu"\n')
    done = CliRunner().invoke(app, ["scan", "--config", str(config), "--data-dir", str(tmp_path)])
    assert "cannot run on the GPU" in str(done.exception)


def test_the_demo_takes_the_device_that_the_error_advises(no_tensorrt):
    done = CliRunner().invoke(app, ["demo", "--device", "gpu"])
    assert "pass --device cpu" in done.exception.command_hint

"""The int8 copies that a CPU runs, beside the float graphs that they were made from."""

import numpy as np
import pytest

from exine.export.synthesis.crops import CropComposer
from exine.export.synthesis.material import gather_material
from exine.export.synthesis.tiles import TileComposer
from exine.export.training.quantising import agrees, quantise
from exine.export.training.rounding import GREATEST_WEIGHT, InputMoments, rounded
from exine.runtime.inference.bundle import INT8, GraphFile, read_bundle
from exine.runtime.inference.onnx_runtime import OnnxRuntimeNetwork
from exine.runtime.pollen.model import SHIPPED
from exine.runtime.pollen.preprocessing import WHITE, whitened

BUNDLE = read_bundle(SHIPPED, None)


@pytest.fixture(scope="module")
def material():
    return gather_material([], [], [], [], 40, np.random.default_rng(0))


def crops(material, name, seed):
    side_px = BUNDLE.graph(name).inputs["crops"].least[1]
    composer = CropComposer(material, np.random.default_rng(seed), side_px)
    made = [composer.crop() for _ in range(8)]
    sizes_um = np.array([[crop.size_um] for crop in made], np.float32)
    return {"crops": np.stack([crop.picture for crop in made]), "sizes_um": sizes_um}


def tile(material, seed):
    picture = TileComposer(material, np.random.default_rng(seed)).tile(128, 0.8).picture
    return {"picture": whitened(picture)[None, :, : 16 * (5 + seed % 4)]}


def both(name, copy, batches, axis=0):
    """Each output over all batches, from the float graph and then from its copy."""
    for network in OnnxRuntimeNetwork(BUNDLE.graph_files[name].path), copy:
        outputs = [network.run(batch) for batch in batches]
        yield {key: np.concatenate([it[key] for it in outputs], axis) for key in outputs[0]}


@pytest.mark.parametrize(("name", "log_odds"), [("judge", 0.3), ("describer", 0.6)])
def test_a_cpu_runs_a_crop_networks_copy_which_agrees_with_it(material, name, log_odds):
    batches = [crops(material, name, seed) for seed in range(4)]
    exact, copy = both(name, BUNDLE.network(name, device="cpu"), batches)
    assert 0 < np.median(np.abs(exact["log_odds"] - copy["log_odds"])) < log_odds
    errors, lengths = np.linalg.norm(
        [exact["embedding"] - copy["embedding"], exact["embedding"]], axis=2
    )
    assert np.median(errors / lengths) < 0.15


@pytest.mark.parametrize("is_shipped", [True, False])
def test_the_detectors_copy_gives_its_maps_at_any_width(material, tmp_path, is_shipped):
    network = BUNDLE.network("detector", device="cpu")
    if not is_shipped:
        source = BUNDLE.graph_files["detector"]
        (path := tmp_path / "detector.onnx").write_bytes(source.path.read_bytes())
        samples = [tile(material, seed) for seed in range(100, 124)]
        network = OnnxRuntimeNetwork(quantise(GraphFile(path, source.inputs), samples).path)
    exact, copy = both("detector", network, [tile(material, seed) for seed in range(8)], -1)
    is_centre = exact["scores"][0, 0] > 0.3
    assert is_centre.sum() > 20
    assert np.abs(exact["scores"] - copy["scores"])[0, 0, is_centre].mean() < 0.02
    assert np.abs(copy["reach"] / exact["reach"] - 1)[0, :, is_centre].mean() < 0.02


def test_a_copy_whose_ranges_are_too_narrow_is_noticed(material, tmp_path):
    source, tiles = BUNDLE.graph_files["detector"], [tile(material, seed) for seed in range(4)]
    assert agrees(source, BUNDLE.graph_files["detector" + INT8], tiles)
    (path := tmp_path / "detector.onnx").write_bytes(source.path.read_bytes())
    faint = {"picture": (WHITE + (tiles[0]["picture"] - float(WHITE)) / 20).astype(np.uint8)}
    assert not agrees(source, quantise(GraphFile(path, source.inputs), [faint]), tiles)


def test_engines_are_built_only_from_the_float_graphs():
    names = BUNDLE.float_graph_files.keys()
    assert names == {"detector", "judge", "describer"}
    assert BUNDLE.graph_files.keys() - names == {name + INT8 for name in names}


@pytest.mark.parametrize("seed", range(3))
def test_rounding_changes_a_layers_outputs_less_than_taking_the_nearest_integers(seed):
    rng = np.random.default_rng(seed)
    maps = rng.normal(size=(4, 1, 10, 10)) + 0.2 * rng.normal(size=(4, 24, 10, 10))
    moments = InputMoments(groups=2, side=1)
    moments.add(maps, rng)
    weights = rng.uniform(-GREATEST_WEIGHT, GREATEST_WEIGHT, (2, 30, 12))
    whole = rounded(weights, moments.covariance)
    assert np.abs(whole).max() <= GREATEST_WEIGHT
    ours, nearest = (
        np.square((each - weights) @ maps.swapaxes(0, 1).reshape(2, 12, -1)).mean()
        for each in (whole, weights.round())
    )
    assert ours < nearest / 2

from pathlib import Path
from urllib.error import URLError

import numpy as np
import pytest

from exine.runtime.glomeruli.annotations import read_annotated_slides
from support.kidney import BLUE, drawn, write_annotated_slide, write_slide

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.train

import torchvision  # noqa: E402

from exine.export.glomeruli import blocks, classifiers, cross_validation, stains  # noqa: E402
from exine.export.glomeruli.classifiers import Classifier, PaperRecipe  # noqa: E402
from exine.export.glomeruli.fitting import as_batch  # noqa: E402
from exine.export.glomeruli.sections import sections  # noqa: E402


def blue_share(block):
    return (np.abs(block.picture().astype(int) - BLUE).max(axis=2) < 50).mean()


@pytest.fixture
def section(tmp_path):
    write_annotated_slide(tmp_path / "a.tif", [(400, 400, 125), (900, 600, 80), (1250, 330, 45)])
    return sections(read_annotated_slides(tmp_path), 0.5)[0]


def test_method_1_cuts_whole_glomeruli_and_as_many_other_regions(section):
    regions = blocks.whole_regions(section, np.random.default_rng(0))
    assert [each.is_glomerulus for each in regions] == [True, False] * 2
    assert {each.picture().shape for each in regions} == {(227, 227, 3)}
    assert list(map(blue_share, regions)) == pytest.approx([np.pi / 4, 0] * 2, abs=0.03)


def test_method_2_splits_glomeruli_into_unresized_blocks(section):
    found = blocks.window_blocks([section], np.random.default_rng(0))
    assert [each.is_glomerulus for each in found] == [True] * (4 + 1) + [False] * 12
    assert {each.side_px for each in found} == {227}
    assert min(map(blue_share, found[:5])) > 0.8
    assert max(map(blue_share, found[5:])) < 0.01


def test_reinhard_gives_a_block_the_colours_of_a_reference():
    pictures = [drawn(8.0, glass=(level, 220, 230)) for level in range(130, 250, 4)]
    references = stains.representative(list(map(stains.lab_statistics, pictures)), 10)
    assert len({each.tobytes() for each in references}) == 10
    for reference in references:
        moved = stains.lab_statistics(stains.reinhard(pictures[15], reference))
        assert moved == pytest.approx(reference, abs=1.5)


def test_there_are_eight_orientations():
    picture, rng = np.arange(4).reshape(2, 2), np.random.default_rng(0)
    assert len({classifiers.oriented(picture, rng).tobytes() for _ in range(100)}) == 8


@pytest.mark.parametrize(("pretrained", "rate", "period"), [(True, 0.001, 8), (False, 0.01, 16)])
def test_the_papers_solver(pretrained, rate, period):
    solver = PaperRecipe(pretrained=pretrained).solver(torch.nn.Linear(1, 1), 100 * 32)
    assert solver.steps == 125 * period
    assert solver.optimiser.defaults["weight_decay"] == 0.004
    rates = [solver.rate_at(step) for step in (100, 100 * period - 1, 100 * period)]
    assert rates == pytest.approx([rate, rate, rate / 10])


def test_alexnet_from_scratch_starts_with_centred_units():
    pictures = np.random.default_rng(0).integers(0, 256, (2, 227, 227, 3), np.uint8)
    network, seen = Classifier(PaperRecipe(pretrained=False), list(pictures)), []
    last_convolution = network.body.features[10]
    last_convolution.register_forward_hook(lambda *call: seen.append(call[2].detach().clone()))
    network(as_batch(pictures, network))
    deviation, mean = torch.std_mean(seen[0].cpu(), (0, 2, 3))
    assert mean.numpy() == pytest.approx(0, abs=0.01)
    assert deviation.numpy() == pytest.approx(0.5, abs=0.01)


def test_pretrained_weights_are_loaded_or_their_absence_is_explained(cli, monkeypatch):
    published = torchvision.models.googlenet(init_weights=False).state_dict()
    weights = torchvision.models.WeightsEnum
    monkeypatch.setattr(weights, "get_state_dict", lambda *_, **__: published)
    network = Classifier(PaperRecipe("googlenet"), [drawn(8.0)])
    assert torch.equal(network.body.conv1.conv.weight, published["conv1.conv.weight"])
    assert network.loss([drawn(8.0)] * 2, [True, False]).isfinite()

    def offline(*_, **__):
        raise URLError("no network")

    monkeypatch.setattr(weights, "get_state_dict", offline)
    for name in "ab":
        write_annotated_slide(Path(f"in/{name}.tif"))
    refusal = cli.refusal("glomeruli cross-validate in --folds 2 --architecture googlenet")
    assert "--from-scratch" in refusal


def test_cross_validation_holds_out_each_slide_once(cli, monkeypatch):
    monkeypatch.setattr(cross_validation, "BATCH", 2)
    learnt, fitted = [], cross_validation._fitted
    monkeypatch.setattr(
        cross_validation, "_fitted", lambda some, *rest: learnt.append(some) or fitted(some, *rest)
    )
    for name, count in ("a", 3), ("b", 2), ("c", 1):
        write_annotated_slide(
            Path(f"in/{name}.tif"), [(300 * (n + 1), 400, 70) for n in range(count)]
        )
    line = "glomeruli cross-validate in --architecture googlenet --from-scratch --steps 1 --folds"
    result = cli.json(f"{line} 2")
    assert [fold["slides"] for fold in result["folds"]] == [["a.tif"], ["b.tif", "c.tif"]]
    assert [len({each.section for each in some}) for some in learnt] == [2, 1]
    assert result["true_positive"] + result["false_negative"] == 6
    assert result["true_negative"] + result["false_positive"] == 6
    assert "Lower --folds" in cli.refusal(f"{line} 4")


@pytest.mark.parametrize(
    ("option", "name"), [("", "alexnet"), ("--architecture mobilenet", "mobilenet")]
)
def test_method_2_trains_a_bundle_that_detect_runs(cli, monkeypatch, option, name):
    monkeypatch.setattr(classifiers, "BATCH", 2)
    write_annotated_slide(Path("in/a.tif"))
    line = "glomeruli train in --out model --from-scratch --steps 1"
    assert "needs --method" in cli.refusal(f"{line} --architecture alexnet")
    printed = cli(f"{line} --method sliding-window {option}")
    assert f"sliding window, {name}" in printed
    assert "Blocks: 3 of glomeruli, 8 others" in printed
    write_slide(Path("b.tif"), discs=[], tissue=(100, 100, 200, 200))
    [row] = cli.json("glomeruli detect b.tif --model model --out b.geojson")["slides"]
    assert row["tissue_mm2"] == pytest.approx(0.01, abs=0.005)

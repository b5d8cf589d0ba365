import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from exine.runtime.glomeruli.annotations import read_annotated_slides
from exine.runtime.glomeruli.detector import no_progress
from exine.runtime.glomeruli.segmenter import CELL_PX, slide_maps
from exine.runtime.glomeruli.settings import GRAPH
from exine.runtime.glomeruli.tiles import GRID_PX, HALO_PX
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.inference.bundle import read_bundle
from support.kidney import (
    BLUE,
    GLASS,
    TISSUE,
    annotate,
    disc,
    feature,
    write_annotated_slide,
    write_slide,
)

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.train

from exine.export.glomeruli import collage, crops, fitting, segmenter  # noqa: E402
from exine.export.glomeruli.sections import sections  # noqa: E402
from exine.export.training import loop  # noqa: E402


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(segmenter, "CROPS", 3)


@pytest.mark.usefixtures("small_batches")
def test_a_trained_model_finds_glomeruli_wherever_tile_borders_fall(cli):
    write_annotated_slide(Path("train/a.tif"))
    write_annotated_slide(Path("test/b.tif"), [(300, 700, 90), (800, 300, 70)], um_per_px=1.0)
    cli("glomeruli train train --out model --from-scratch --no-colour-augmentation --steps 150")
    [score] = cli.json("glomeruli eval test --model model --least-score 0.5")["scores"]
    assert score["f1"] == 1
    assert score["dice"] > 0.85
    assert sorted(path.name for path in Path().iterdir()) == ["model", "test", "train"]

    network = read_bundle(Path("model"), None).network(GRAPH, device="cpu")
    tissue = Tissue(read_annotated_slides(Path("test"))[0].slide)
    whole, tiled = (slide_maps(network, tissue, 2.0, no_progress, side) for side in (1024, 208))
    assert np.abs(whole.astype(int) - tiled).max() <= 1

    cli("glomeruli train test --out model --start-from model --steps 1")
    assert (
        cli.json("glomeruli eval test --model model --least-score 0.5")["scores"][0]["found"] == 2
    )


def test_no_cell_sees_past_the_halo():
    network, side = segmenter.Segmenter().eval(), 2 * HALO_PX + 3 * GRID_PX
    pictures = (255 * torch.rand(1, side, side, 3)).requires_grad_()
    tile = slice((HALO_PX + GRID_PX) // CELL_PX, (HALO_PX + 2 * GRID_PX) // CELL_PX)
    network.log_odds(pictures)[..., tile, tile].sum().backward()
    seen = torch.nonzero(pictures.grad[0].abs().sum(2))
    assert GRID_PX <= seen.min() < 3 * GRID_PX
    assert seen.max() < side - GRID_PX


def test_a_crops_maps_lie_on_its_glomeruli_and_keep_their_cores_apart(tmp_path, monkeypatch):
    write_annotated_slide(tmp_path / "a.tif", [(800, 500, 70)])
    monkeypatch.setattr(crops, "ON_GLOMERULUS", 1)
    monkeypatch.setattr(crops, "WITH_NEIGHBOUR", 1)
    monkeypatch.setattr(crops, "LOOSE_GLOMERULUS", 0.5)
    source = crops.CropSource(
        sections(read_annotated_slides(tmp_path), 3.0), 160, vary_colour=False
    )
    counts = []
    for seed in range(20):
        picture, (inside, core) = source.sample(np.random.default_rng(seed))
        is_blue = np.abs(picture[2::4, 2::4].astype(int) - BLUE).max(axis=2) < 50
        assert (is_blue & (inside > 0.5)).sum() / (is_blue | (inside > 0.5)).sum() > 0.8
        counts.append((ndimage.label(inside > 0.5)[1], ndimage.label(core > 0.5)[1]))
    assert counts.count((1, 2)) >= 8


@pytest.mark.parametrize("seed", range(8))
def test_a_loose_fragment_lies_on_glass_and_is_no_glomerulus(seed):
    tissue = collage.TissueCrop(np.full((160, 160, 3), TISSUE, np.uint8), [])
    picture, masks = collage.alone_on_glass(tissue, GLASS, np.random.default_rng(seed))
    assert not masks
    assert 0.03 < (picture != GLASS).any(axis=2).mean() < 0.6


@pytest.mark.usefixtures("small_batches")
def test_an_interrupted_run_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    slides, steps = read_annotated_slides(write_annotated_slide(tmp_path / "in/a.tif").parent), []
    recipe = segmenter.SegmenterRecipe(steps=4, pretrained=False)

    def progress(done, _total, _loss):
        steps.append(done)
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        segmenter.train_segmenter(slides, tmp_path / "model", recipe, progress)
    segmenter.train_segmenter(slides, tmp_path / "model", recipe, progress)
    assert steps == [1, 2, 3, 4]


def test_a_slow_machine_ends_the_whole_schedule_in_time(tmp_path, monkeypatch):
    network, seconds, rates = torch.nn.Linear(1, 1), itertools.count(), []
    solver, now = loop.adamw_cosine(network, 1000, 1.0), [0]
    monkeypatch.setattr(fitting.time, "monotonic", lambda: now[0])

    def batch_loss(_rng):
        now[0] = next(seconds)
        rates.append(solver.optimiser.param_groups[0]["lr"])
        return network(torch.ones(1)).square().sum().float()

    taken = fitting.train_within(100, network, batch_loss, solver, tmp_path / "c", print, 0)
    assert taken == len(rates) == 101
    assert rates[-1] < 0.01 * max(rates)


def test_slides_that_teach_nothing_or_the_wrong_thing_are_refused(cli):
    slide = write_slide(Path("in/a.tif"), size_um=(3000, 1100))
    annotate(slide)
    assert "nothing to learn" in cli.refusal("glomeruli train in --out model")
    annotate(slide, feature(disc(1200, 300, 40)))
    assert "on bare glass" in cli.refusal("glomeruli train in --out model")
    assert "no part of a model" in cli.refusal("glomeruli train in --out in")

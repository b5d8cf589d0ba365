import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from exine.runtime.glomeruli.annotations import read_annotated_slides
from exine.runtime.glomeruli.detector import no_progress
from exine.runtime.glomeruli.segmenter import CELL_PX, slide_maps
from exine.runtime.glomeruli.settings import GRAPH, SHIPPED, GlomerulusSettings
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

from exine.export.glomeruli import collage, crop_mixes, crops, fitting, segmenter  # noqa: E402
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
        sections(read_annotated_slides(tmp_path), 3.0), 160, lambda crop, _: crop.picture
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
    recipe = segmenter.SegmenterRecipe(steps=4)

    def progress(done, _total, _loss):
        steps.append(done)
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        segmenter.train_segmenter(slides, tmp_path / "model", recipe, progress)
    bundle = segmenter.train_segmenter(slides, tmp_path / "model", recipe, progress)
    assert steps == [1, 2, 3, 4]
    # So short a run must go on refusing what the shipped model refuses.
    limit = bundle.settings(GlomerulusSettings).least_familiar_share
    assert limit == segmenter.ANY_STAIN_SETTINGS.least_familiar_share


@pytest.mark.usefixtures("small_batches")
def test_a_slow_machine_teaches_the_shipped_model_just_as_a_quick_one(cli, monkeypatch):
    write_annotated_slide(Path("in/a.tif"))
    monkeypatch.setattr(segmenter, "LEAST_STEPS", 1)
    monkeypatch.setattr(segmenter, "STEPS_PER_OUTLINE", 1)
    card = cli("glomeruli train in --out quick")
    assert f"Started from: the model {read_bundle(SHIPPED, None).identity}" in card
    assert "Steps: 4" in card
    hours_s = itertools.count(0, 3600)
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: next(hours_s)))
    cli("glomeruli train in --out slow")
    assert read_bundle(Path("slow"), None).identity == read_bundle(Path("quick"), None).identity
    assert "stays as it is" in cli.refusal(f"glomeruli train in --out {SHIPPED}")


class TwoMapSegmenter(segmenter.Segmenter):
    """The network of version 0.1.0, which had no layer for what is familiar."""

    def familiar(self, coarse):
        return coarse[:, :1]

    def forward(self, pictures):
        return (self.log_odds(pictures)[:, :2].sigmoid(),)


@pytest.mark.usefixtures("small_batches")
def test_a_released_model_still_detects_and_can_be_taught(cli):
    write_annotated_slide(Path("in/a.tif"))
    network = TwoMapSegmenter()
    del network.familiar
    settings = segmenter.SETTINGS.model_copy(update={"least_familiar_share": None})
    fitting.pack(network, segmenter.SHAPES, "maps", settings, [], {}, Path("old"))
    [row] = cli.json("glomeruli detect in --model old --out out")["slides"]
    assert (row["error"], row["familiar_share"]) == (None, None)
    cli("glomeruli train in --out new --start-from old --steps 1")
    [row] = cli.json("glomeruli detect in --model new --out out --count-anyway")["slides"]
    assert row["familiar_share"] is not None


def test_the_shipped_recipe_makes_crops_of_every_part(tmp_path):
    write_annotated_slide(tmp_path / "a.tif")
    slides, rng = sections(read_annotated_slides(tmp_path), 2.0), np.random.default_rng(0)
    mix = crop_mixes.mix_for_any_stain(slides, 300, rng)
    assert sum(part.share for part in mix) == pytest.approx(1)
    inside = []
    for part in mix:
        pictures, maps = zip(*(part.source.sample(rng) for _ in range(12)), strict=True)
        assert {(each.shape, each.dtype.name) for each in pictures} == {((160, 160, 3), "uint8")}
        inside.append(bool(np.any(maps)))
    assert inside == [True, True, True, False]


def test_slides_that_teach_nothing_or_the_wrong_thing_are_refused(cli):
    slide = write_slide(Path("in/a.tif"), size_um=(3000, 1100))
    annotate(slide)
    assert "nothing to learn" in cli.refusal("glomeruli train in --out model")
    annotate(slide, feature(disc(1200, 300, 40)))
    assert "on bare glass" in cli.refusal("glomeruli train in --out model")
    assert "no part of a model" in cli.refusal("glomeruli train in --out in")

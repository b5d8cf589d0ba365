import numpy as np
import pytest

from exine.core.boxes import iou
from exine.core.errors import InputError, StoppedError
from exine.export.evaluation import pollen_in
from exine.export.recipe import Recipe
from exine.export.synthesis.crops import CropComposer
from exine.export.synthesis.material import gather_material
from exine.export.synthesis.scene import OWN_COLOUR, Scene
from exine.export.synthesis.tiles import TileComposer
from exine.runtime.inference.bundle import read_bundle, write_bundle
from exine.runtime.pollen.layouts import LAYOUTS
from exine.runtime.pollen.model import SHIPPED, load_model
from exine.runtime.pollen.settings import DetectorSettings, PollenSettings
from support.commands import InProcess
from support.drawn_crops import crop, field, save, save_coco

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.train

GRAINS = [("grain", 40, 40, 24), ("grain", 140, 100, 30)]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


def test_a_pasted_grain_lies_in_its_box():
    rng = np.random.default_rng(0)
    material = gather_material([], [], [], [], 40, rng)
    for sprite in material.virtual_grains * 5:
        scene = Scene(np.zeros((120, 120, 3), np.float32), rng.uniform(0.4, 1), rng)
        box = scene.paste(sprite, rng.uniform(50, 70, 2), 30, OWN_COLOUR)
        rows, columns = np.nonzero(scene.absorbance[..., 1] > 0.2)
        seen = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
        assert iou(seen, box[None]) > 0.78
    assert {CropComposer(material, rng).crop().is_pollen for _ in range(200)} == {True, False}


def test_perfect_maps_decode_to_the_boxes_that_made_them():
    from exine.export.training.detector import targets

    boxes = np.array([[10.0, 12, 31, 30], [29, 14, 47, 33], [50, 60, 121, 120]])
    wanted = targets(boxes, 128, np.array([0, 0, 128, 128]))
    x, y = np.meshgrid(*[np.arange(2, 128, 4)] * 2)
    reach = (wanted[..., 2:6] - np.dstack([x, y, x, y])) * (-1, -1, 1, 1)
    outputs = {"scores": wanted[None, None, ..., 0].copy(), "reach": reach.transpose(2, 0, 1)[None]}
    settings = DetectorSettings(output="centres", um_per_px=0.8, least_score=0.5)
    found = LAYOUTS["centres"].decode(outputs, settings).boxes
    assert (iou(boxes, found).max(axis=1) > 0.98).all()


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    from exine.export.training import loop

    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)

    def weights(name, stop_at=None):
        def progress(done, *_):
            if done == stop_at:
                raise StoppedError

        def loss(rng):
            return (network(torch.tensor(rng.random((4, 3)), dtype=torch.float32)) ** 2).sum()

        torch.manual_seed(0)
        network = torch.nn.Linear(3, 2)
        loop.train(network, loss, loop.adamw_cosine(network, 8, 0.1), tmp_path / name, progress)
        return network.weight

    with pytest.raises(StoppedError):
        weights("broken.pt", stop_at=3)
    assert torch.equal(weights("broken.pt"), weights("whole.pt"))


def test_a_checkpoint_of_another_network_is_refused(tmp_path):
    from exine.export.training import loop

    def train(inputs):
        network = torch.nn.Linear(inputs, 1)
        solver = loop.adamw_cosine(network, 1, 0.1)
        loop.train(
            network, lambda _: network.bias.sum(), solver, tmp_path / "a.pt", lambda *_: None
        )

    train(3)
    with pytest.raises(InputError, match=r"a\.pt is of another kind of network"):
        train(4)


def with_another_embedder(folder):
    """A bundle like those of earlier versions, with the pollen filter's graph standing in."""
    shipped = read_bundle(SHIPPED, None)
    graphs = shipped.float_graph_files | {"describer": shipped.graph_files["judge"]}
    return write_bundle(
        folder, "pollen", shipped.settings(PollenSettings), graphs, shipped.card
    ).folder


def test_train_export_and_count(tmp_path):
    fields = save_coco(tmp_path / "fields", {f"{slide}_1.png": field(GRAINS) for slide in "ab"})
    for seed in range(3):
        save(tmp_path / f"grains/Betula/{seed}.png", crop("grain", 25, seed))
    save(tmp_path / "grains/debris/0.png", crop("bubble", 25, 0))
    save(tmp_path / "dirt/0.png", field([("spore", 50, 50, 30)])[0])
    exine = InProcess(tmp_path / "data")
    line = (
        f"model train --fields {fields} --um-per-px 0.5 --grains {tmp_path}/grains --no-pollen "
        f"{tmp_path}/dirt --start-from {with_another_embedder(tmp_path / 'start')} "
        f"--drawn-debris 20 --detector-steps 1 --out {tmp_path}/run"
    )
    assert "On the 1 pictures held out" in exine(f"{line} --judge-steps 1")
    assert "another judge_steps" in exine.refusal(f"{line} --judge-steps 2")
    card = (tmp_path / "run/bundle/card.md").read_text()
    assert "Cretan Pollen Dataset" in card
    assert str(tmp_path) not in card
    untrained = f"model train --grains {tmp_path}/grains --judge-steps 0 --out {tmp_path}/other"
    assert "--start-from" in exine.refusal(untrained)
    picture, boxes = field(GRAINS)
    model = load_model(tmp_path / "run/bundle", device="cpu")
    assert read_bundle(tmp_path / "run/bundle", None).graph_files.keys() >= {"judge", "judge-int8"}
    assert model.identity != load_model(device="cpu").identity
    assert (iou(boxes, pollen_in(picture, 0.5, model).boxes).max(axis=1) > 0.7).all()


def test_a_run_that_an_earlier_version_finished_takes_another_threshold(tmp_path):
    before = read_bundle(with_another_embedder(tmp_path / "run/bundle"), None)
    (tmp_path / "run/recipe.json").write_text(Recipe().model_dump_json())
    InProcess(tmp_path / "data")(
        f"model export {tmp_path}/run --threshold 0.7 --out {tmp_path}/new"
    )
    after = read_bundle(tmp_path / "new", None)
    assert after.manifest.graphs == before.manifest.graphs
    assert after.manifest.settings == before.manifest.settings | {"pollen_threshold": 0.7}


def test_every_kind_of_tile_and_crop_can_be_composed():
    rng = np.random.default_rng(1)
    material = gather_material([], [], [], [], 40, rng)
    labels = {sprite.label for _, group in material.grains for sprite in group}
    assert labels >= {"saccate grain", "tetrad", "polyad", "crumpled grain"}
    tiles = [TileComposer(material, rng).tile(side_px, 0.8) for side_px in (128, 256) * 40]
    boxes = np.concatenate([tile.boxes for tile in tiles])
    assert (boxes[:, 2:] > boxes[:, :2]).all()
    assert (boxes[:, 2:] - boxes[:, :2]).max() * 0.8 > 120

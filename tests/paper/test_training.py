"""Each method from `exine model train` to a count and a scan."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import tomli
from typer.testing import CliRunner

from exine.cli.main import app
from exine.core.boxes import box_centres
from exine.core.errors import ExineError, InputError
from exine.core.geometry import Rect
from exine.export.paper import training
from exine.export.paper.recipe import PaperDetectorRecipe
from exine.runtime.inference.bundle import read_bundle
from exine.runtime.pollen.detector import detector_network
from exine.runtime.pollen.interface import Detections
from exine.runtime.pollen.model import PollenModel
from exine.runtime.station.scan.plan import plan_scan
from exine.runtime.store.scans import scans
from support.bench import open_bench, small_config
from support.paper import BRIEF_RECIPE, drawn_field, write_fields

WITHOUT_TORCH = (
    "import sys; sys.modules['torch'] = None; from exine.cli.main import main; sys.exit(main())"
)


def train(fields, run, *options):
    arguments = ["model", "train", "--fields", fields, "--um-per-px", 0.5, "--out", run, *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def count_without_torch(picture, bundle):
    arguments = ["count", picture, "--um-per-px", "0.5", "--model", bundle, "--json"]
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_TORCH, *arguments])
    return json.loads(printed)["fields"][0]["grains"]


class DarkestBoxOnly(PollenModel):
    """An untrained network proposes hundreds of boxes, and the station would study each.

    The one that is kept lies on a grain, since a box on bare glass would mislead the focus.
    """

    def detect(self, picture, um_per_px):
        boxes, scores = super().detect(picture, um_per_px)
        third_y, third_x = np.array(picture.shape[:2]) // 3
        middle = picture[third_y : 2 * third_y + 1, third_x : 2 * third_x + 1, 1]
        darkest_px = np.add(cv2.minMaxLoc(cv2.blur(middle, (15, 15)))[2], (third_x, third_y))
        away_px = np.abs(box_centres(boxes) - darkest_px).sum(axis=1)
        nearest = np.argsort(away_px)[:1]
        return Detections(boxes[nearest], scores[nearest])


def scan_one_field(bundle, data_dir):
    """The candidates that the station stored."""
    config = small_config(slide={"grains_per_mm2": 300}, scan={"share": 1, "planes": 11})
    plan = plan_scan(config.scan, Rect(2, 3, 2.15, 3.1), config.camera.optics.window_mm, 1)
    with open_bench(data_dir, config) as bench:
        bench.model = DarkestBoxOnly(bundle)
        bench.run(plan=plan)
        assert len(bench.fields) == len(plan.fields) == 1
        assert not bench.unreadable
        return scans.scan_candidates(bench.store, scans.latest_scan(bench.store, bench.slide.id).id)


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    return write_fields(tmp_path_factory.mktemp("paper") / "fields", [0, 1], columns=3, rows=2)


def test_hough_fits_counts_and_scans(fields, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "HOUGH_WINDOWS", 1)
    printed = train(fields, tmp_path / "run", "--method", "hough", "--hold-out", "slide1")
    assert "On the 1 pictures held out" in printed
    grains = count_without_torch(fields / "slide1-1.png", tmp_path / "run/bundle")
    found, truth = [grain["box"] for grain in grains], drawn_field(1, columns=3, rows=2).boxes
    assert len(found) == len(truth)
    assert np.abs(truth[:, None] - found).max(axis=2).min(axis=1).max() < 5
    assert scan_one_field(tmp_path / "run/bundle", tmp_path / "data")
    arguments = ["model", "export", tmp_path / "run", "--out", tmp_path / "b", "--threshold", 0.9]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    trained, exported = (PollenModel(tmp_path / name).settings for name in ("run/bundle", "b"))
    assert (exported.pollen_threshold, exported.detector.hough) == (0.9, trained.detector.hough)
    with pytest.raises(InputError, match="CPU only"):
        PollenModel(tmp_path / "run/bundle", device="gpu")
    with pytest.raises(InputError, match="begun with another fields"):
        train(fields, tmp_path / "run", "--method", "hough")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "hough", "--detector-steps", 5], "--detector-steps has no use with"),
        (["--type", "a"], "--type has no use without"),
        (["--method", "hough"], "holds other files"),
    ],
)
def test_mistakes_are_refused(fields, options, message):
    with pytest.raises(InputError, match=message):
        train(fields, fields, *options)


@pytest.fixture(scope="module", params=["faster-rcnn", "retinanet"])
def run(request, fields, tmp_path_factory):
    """After two steps all scores lie near where they began, so the threshold is put there."""
    pytest.importorskip("torchvision")
    folder, method = tmp_path_factory.mktemp("run"), request.param
    threshold = {"faster-rcnn": 0.3, "retinanet": 0.01}[method]
    (folder / "recipe.toml").write_text(f"{BRIEF_RECIPE}threshold = {threshold}")
    train(
        fields,
        folder / method,
        "--method",
        method,
        "--type",
        "A",
        "--recipe",
        folder / "recipe.toml",
    )
    return folder / method


@pytest.mark.train
def test_a_network_counts_without_torch_and_scans(run, fields, tmp_path):
    assert count_without_torch(fields / "slide0-1.png", run / "bundle")
    assert scan_one_field(run / "bundle", tmp_path)


@pytest.mark.train
def test_anchors_are_square_and_begin_at_32_px(run):
    boxes = read_bundle(run / "bundle", "pollen").arrays("anchors")["boxes"]
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    assert np.array_equal(widths, heights)
    assert (widths.min(), len(set(widths))) == (32, {"faster-rcnn": 4, "retinanet": 15}[run.name])


@pytest.mark.train
def test_a_resumed_run_ends_as_an_unbroken_one_and_other_weights_fail_the_export_check(
    run, tmp_path, monkeypatch
):
    import torch

    from exine.export.paper.graphs import check_against_torch
    from exine.export.paper.networks import fitted_network
    from exine.export.training import loop

    def interrupt(*_):
        raise KeyboardInterrupt

    drawn = [drawn_field(seed, columns=3, rows=2) for seed in (0, 1)]
    given = (
        run.name,
        drawn,
        PaperDetectorRecipe(**tomli.loads(BRIEF_RECIPE), type="A"),
        tmp_path / "part.pt",
    )
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        fitted_network(*given, interrupt)
    steps = []
    network = fitted_network(*given, lambda step, *_: steps.append(step))
    assert steps == [2]
    unbroken = loop.read_checkpoint(run / "checkpoint.pt")["network"]
    torch.testing.assert_close(dict(network.state_dict()), dict(unbroken), rtol=0, atol=1e-7)

    model = PollenModel(run / "bundle")
    exported = detector_network(model.bundle, model.settings.detector)
    with torch.no_grad():
        [*network.parameters()][-1] += 0.2
    with pytest.raises(ExineError, match="of torch's 50 best boxes"):
        check_against_torch(network, exported, training.sample_windows(drawn, 1)[0].picture)

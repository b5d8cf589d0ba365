"""Trains one of the paper's three methods on annotated fields, and writes its bundle."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from exine.core.errors import InputError
from exine.export.datasets import AnnotatedField
from exine.export.extra import needs_extra
from exine.export.paper.recipe import Method, PaperDetectorRecipe
from exine.export.paper.run_folder import begin_or_resume
from exine.export.paper.tuning import Progress, best_hough, best_threshold
from exine.export.paper.windows import Field, cut_window
from exine.runtime.inference.bundle import Bundle, check_replaceable, write_bundle
from exine.runtime.pollen.detector import Detector, detector_network
from exine.runtime.pollen.paper import shapes
from exine.runtime.pollen.settings import TASK, DetectorSettings, HoughSettings, PollenSettings

HOUGH_WINDOWS = 32
THRESHOLD_WINDOWS = 10


def scaled_fields(fields: Sequence[AnnotatedField], recipe: PaperDetectorRecipe) -> list[Field]:
    return [
        Field(each.read(), each.boxes).zoomed(each.um_per_px / recipe.um_per_px) for each in fields
    ]


def train_paper_method(
    method: Method,
    fields: Sequence[Field],
    recipe: PaperDetectorRecipe,
    run: Path,
    progress: Progress,
) -> Bundle:
    """Writes `run`/bundle. `fields` are at the recipe's scale. The same call resumes."""
    grains = sum(len(each.boxes) for each in fields)
    if not grains:
        raise InputError("The training pictures have no boxed pollen grain.")
    begin_or_resume(run, method, fields, recipe)
    check_replaceable(run / "bundle")
    card = (
        f"# {method}\n\nAfter Gallardo-Caballero et al. (2019), from {len(fields)} pictures with "
        f"{grains} grains. It counts total pollen and names no taxon.\n"
    )
    if method != "hough":
        card += f"\nRecipe: `{recipe.model_dump_json()}`\n"
        return _network_bundle(method, fields, recipe, run, card, progress)
    unfitted = _settings(method, recipe).detector
    circles = best_hough(sample_windows(fields, HOUGH_WINDOWS), unfitted, progress)
    return write_bundle(run / "bundle", TASK, _settings(method, recipe, hough=circles), {}, card)


def sample_windows(fields: Sequence[Field], count: int) -> list[Field]:
    rng = np.random.default_rng(0)
    return [cut_window(fields, (shapes.WIDTH_PX, shapes.HEIGHT_PX), rng) for _ in range(count)]


def _settings(
    method: Method,
    recipe: PaperDetectorRecipe,
    threshold: float = 0.5,
    hough: HoughSettings | None = None,
) -> PollenSettings:
    detector = DetectorSettings(
        output=method,
        um_per_px=recipe.um_per_px,
        least_score=threshold,
        max_iou=shapes.BOX_MAX_IOU,
        hough=hough,
    )
    return PollenSettings(detector=detector, pollen_threshold=threshold)


def _network_bundle(
    method: Method,
    fields: Sequence[Field],
    recipe: PaperDetectorRecipe,
    run: Path,
    card: str,
    progress: Progress,
) -> Bundle:
    with needs_extra("train"):
        from exine.export.paper import graphs
        from exine.export.paper.networks import fitted_network

    network = fitted_network(method, fields, recipe, run / "checkpoint.pt", progress)
    windows = sample_windows(fields, THRESHOLD_WINDOWS)
    with tempfile.TemporaryDirectory(dir=run) as scratch:
        files = graphs.export_graphs(network, windows[0].picture, Path(scratch))
        arrays = {"anchors": graphs.anchors(network)}
        settings = _settings(method, recipe)
        draft = write_bundle(Path(scratch, "draft"), TASK, settings, files, card, arrays)
        exported = detector_network(draft, settings.detector, device="cpu")
        graphs.check_against_torch(network, exported, windows[0].picture)
        threshold = recipe.threshold
        if threshold == "fit":
            detector = Detector(exported, shapes.PICTURE_INPUTS, settings.detector)
            threshold = best_threshold(detector, windows, recipe.um_per_px)
        settings = _settings(method, recipe, threshold)
        return write_bundle(run / "bundle", TASK, settings, files, card, arrays)

"""Turns a finished run into a bundle."""

import json
import logging
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exine.core.errors import InputError
from exine.core.settings import validated
from exine.export.recipe import Recipe, read_recipe
from exine.export.synthesis.crops import CropComposer
from exine.export.synthesis.material import Material
from exine.export.synthesis.tiles import TileComposer
from exine.export.training import detector, embedder, pollen_filter
from exine.export.training.loop import read_checkpoint
from exine.export.training.onnx_graphs import export_graph
from exine.export.training.quantising import agrees, quantise
from exine.runtime.inference.bundle import (
    CARD,
    INT8,
    MANIFEST,
    Bundle,
    GraphFile,
    check_replaceable,
    read_bundle,
    write_bundle,
)
from exine.runtime.pollen.preprocessing import CROP_PX, WHITE, resized, whitened
from exine.runtime.pollen.settings import TASK, DetectorSettings, PollenSettings

SETTINGS = PollenSettings(
    detector=DetectorSettings(output="centres", um_per_px=detector.UM_PER_PX, least_score=0.12),
    pollen_threshold=0.88,
    detector_weight=1.75,
)
STEPS_TO_TELL_CLUMPS = 15_000
"""With fewer steps, a pollen filter still takes many clumps for one compound grain."""

SAMPLES_FILE = "samples.npz"
_SAMPLE_BATCHES, _SAMPLE_TILE_PX, _SAMPLE_CROPS = 64, 256, 8
_CHECKED_BATCHES = 8


_PARTS: dict[str, Any] = {
    "detector": (detector.DetectorNetwork, detector.INPUTS, detector.OUTPUTS),
    "judge": (pollen_filter.PollenFilterNetwork, pollen_filter.INPUTS, pollen_filter.OUTPUTS),
    "describer": (embedder.EmbedderNetwork, embedder.INPUTS, embedder.OUTPUTS),
}


def weights_path(run: Path, part: str) -> Path:
    return run / f"{part}.pt"


def _example_input(shape: Sequence[int], rng: np.random.Generator) -> NDArray[Any]:
    if len(shape) == 2:
        return rng.uniform(10, 100, shape).astype(np.float32)
    blobs = rng.integers(40, WHITE + 20, (shape[0], 12, 12, 3), dtype=np.uint8)
    return np.stack([resized(blob, shape[2], shape[1]) for blob in blobs])


def export_part(run: Path, part: str) -> GraphFile:
    kind, inputs, outputs = _PARTS[part]
    if not weights_path(run, part).exists():
        raise InputError(
            f"The run in {run} has no {part} yet. Repeat `exine model train` to finish it."
        )
    network = kind()
    try:
        network.load_state_dict(read_checkpoint(weights_path(run, part))["network"])
    except RuntimeError as error:
        raise InputError(
            f"{weights_path(run, part)} is another kind of network. Delete it, and repeat "
            "`exine model train`."
        ) from error
    rng = np.random.default_rng(0)
    examples = [
        [_example_input(getattr(shapes, size), rng) for shapes in inputs.values()]
        for size in ("usual", "least")
    ]
    return export_graph(network, inputs, outputs, examples, run / f"{part}.onnx")


def save_samples(run: Path, material: Material, recipe: Recipe) -> None:
    """Keeps batches of each network's usual inputs, from which its int8 copy gets its ranges."""
    rng, batches = np.random.default_rng(recipe.seed), range(_SAMPLE_BATCHES)
    tiles = [TileComposer(material, rng).tile(_SAMPLE_TILE_PX, detector.UM_PER_PX) for _ in batches]
    arrays: dict[str, Any] = {"detector/picture": [[whitened(tile.picture)] for tile in tiles]}
    for part, side_px in (("judge", CROP_PX), ("describer", embedder.CROP_PX)):
        composer = CropComposer(material, rng, side_px)
        crops = [[composer.crop() for _ in range(_SAMPLE_CROPS)] for _ in batches]
        arrays[f"{part}/crops"] = [[crop.picture for crop in batch] for batch in crops]
        sizes_um = [[[crop.size_um] for crop in batch] for batch in crops]
        arrays[f"{part}/sizes_um"] = np.array(sizes_um, np.float32)
    np.savez(partial := run / f"partial-{SAMPLES_FILE}", **arrays)
    partial.replace(run / SAMPLES_FILE)


def _quantised(run: Path, part: str, graph: GraphFile) -> GraphFile | None:
    """The graph's int8 copy, unless that would count otherwise."""
    if not (run / SAMPLES_FILE).exists():
        raise InputError(f"The run in {run} is not finished. Repeat `exine model train`.")
    with np.load(run / SAMPLES_FILE) as stored:
        batches = zip(*(stored[f"{part}/{name}"] for name in graph.inputs), strict=True)
    samples = [dict(zip(graph.inputs, batch, strict=True)) for batch in batches]
    copy = quantise(graph, samples)
    if agrees(graph, copy, samples[:_CHECKED_BATCHES]):
        return copy
    logging.getLogger(__name__).warning(
        "The %s loses too much in 8 bits, so a CPU will run the slower original.", part
    )
    return None


def _card(recipe: Recipe) -> str:
    """Bundles are passed on, so it gives no whole path, and keeps the credits of its start."""
    values = json.dumps(recipe.model_dump(), indent=2, default=lambda path: path.name)
    card = f"# Model card\n\nMade by `exine model train`.\n\n```json\n{values}\n```\n"
    if recipe.start_from and (recipe.start_from / CARD).exists():
        start = read_bundle(recipe.start_from, TASK).card
        card += "\n## The card of the model that it started from\n\n" + textwrap.indent(start, "> ")
    return card


def _tells_clumps(recipe: Recipe) -> bool:
    start = recipe.start_from
    if (
        start
        and (start / MANIFEST).exists()
        and read_bundle(start, TASK).settings(PollenSettings).joins_parts
    ):
        return True
    return recipe.judge_steps >= STEPS_TO_TELL_CLUMPS


def export_run(run: Path, out: Path, threshold: float | None = None) -> Bundle:
    """Each graph is checked against torch, and each int8 copy against its graph."""
    recipe = read_recipe(run)
    check_replaceable(out)
    changes: dict[str, float] = {"joins_parts": _tells_clumps(recipe)}
    if threshold is not None:
        changes["pollen_threshold"] = threshold
    settings = validated(PollenSettings, SETTINGS.model_dump() | changes, "The threshold")
    graphs = {part: export_part(run, part) for part in _PARTS}
    for part in _PARTS:
        if copy := _quantised(run, part, graphs[part]):
            graphs[part + INT8] = copy
    return write_bundle(out, TASK, settings, graphs, _card(recipe))

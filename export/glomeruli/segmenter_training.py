"""Trains the default model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from exine.export.glomeruli.crops import CropSource
from exine.export.glomeruli.fitting import (
    checkpoint_beside,
    data_facts,
    on_device,
    pack,
    train_within,
)
from exine.export.glomeruli.material import sections
from exine.export.glomeruli.segmenter import CROP_PX, SETTINGS, SHAPES, Segmenter, batch_loss
from exine.export.training.loop import Progress, adamw_cosine
from exine.export.training.onnx_graphs import load_graph_weights
from exine.runtime.glomeruli.annotations import Case
from exine.runtime.glomeruli.segmenter import OUTPUT
from exine.runtime.glomeruli.settings import GRAPH, TASK
from exine.runtime.inference.bundle import Bundle, check_replaceable, read_bundle

STEPS = 10_000
LIMIT_MIN = 25.0
PEAK_RATE, PEAK_RATE_FROM_SCRATCH = 3e-4, 1.5e-3
"""A higher rate undoes what the backbone has learnt, and finds fewer glomeruli in new cases."""


@dataclass(frozen=True)
class SegmenterRecipe:
    steps: int | None = None
    """Where they are not given, the default number is taken, in at most LIMIT_MIN."""
    pretrained: bool = True
    start_from: Path | None = None
    vary_colour: bool = True
    seed: int = 0


def train_segmenter(
    cases: Sequence[Case], out: Path, recipe: SegmenterRecipe, progress: Progress
) -> Bundle:
    check_replaceable(out)
    prepared = sections(cases, SETTINGS.um_per_px)
    source = CropSource(prepared, CROP_PX, vary_colour=recipe.vary_colour)
    torch.manual_seed(recipe.seed)
    network = Segmenter(pretrained=recipe.pretrained and not recipe.start_from)
    if recipe.start_from:
        load_graph_weights(network, read_bundle(recipe.start_from, TASK).graph_files[GRAPH].path)
    on_device(network)
    is_pretrained = recipe.pretrained or bool(recipe.start_from)
    rate = PEAK_RATE if is_pretrained else PEAK_RATE_FROM_SCRATCH
    solver = adamw_cosine(network, recipe.steps or STEPS, rate)
    checkpoint = checkpoint_beside(out, cases, recipe)
    taken = train_within(
        math.inf if recipe.steps else 60 * LIMIT_MIN,
        network,
        lambda rng: batch_loss(network, source, rng),
        solver,
        checkpoint,
        progress,
        recipe.seed,
    )
    facts = data_facts(cases) | {
        "Method": "segmenter",
        "Pretrained": is_pretrained,
        "Steps": f"{taken} of {solver.steps}",
        "Colour augmentation": recipe.vary_colour,
    }
    bundle = pack(network, SHAPES, OUTPUT, SETTINGS, facts, out)
    checkpoint.unlink(missing_ok=True)
    return bundle

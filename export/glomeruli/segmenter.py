"""Trains the default model: a fully convolutional network on MobileNetV4's first stages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from exine.export.glomeruli.crops import CropSource
from exine.export.glomeruli.fitting import (
    as_batch,
    checkpoint_beside,
    on_device,
    pack,
    train_within,
)
from exine.export.glomeruli.sections import sections
from exine.export.training.backbone import FullPrecisionConv, from_bytes, mobile_stages
from exine.export.training.loop import Progress, adamw_cosine
from exine.export.training.onnx_graphs import load_graph_weights
from exine.runtime.glomeruli.annotations import AnnotatedSlide
from exine.runtime.glomeruli.segmenter import OUTPUT
from exine.runtime.glomeruli.settings import GRAPH, TASK, GlomerulusSettings
from exine.runtime.glomeruli.tiles import GRID_PX, HALO_PX, TILE_PX
from exine.runtime.inference.bundle import Bundle, check_replaceable, read_bundle
from exine.runtime.inference.manifest import ShapeRange

SETTINGS = GlomerulusSettings(
    method="segmenter", um_per_px=2.0, least_diameter_um=80, least_score=0.75
)
SHAPES = ShapeRange(
    least=(1, GRID_PX, GRID_PX, 3),
    usual=(1, 1024, 1024, 3),
    greatest=(1, TILE_PX + 2 * HALO_PX, TILE_PX + 2 * HALO_PX, 3),
)
CROPS, CROP_PX = 12, 160
STEPS = 10_000
LIMIT_MIN = 25.0
PEAK_RATE, PEAK_RATE_FROM_SCRATCH = 3e-4, 1.5e-3
"""A higher rate undoes what the backbone has learnt, and finds fewer glomeruli on new slides."""


class Segmenter(nn.Module):
    """The network. It pools nothing globally, so a cell depends only on its surroundings."""

    def __init__(self, *, pretrained: bool = False) -> None:
        super().__init__()
        self.stages = mobile_stages(pretrained=pretrained)[:3]
        self.at_16 = nn.Sequential(Conv2dNormActivation(96, 96, 3), Conv2dNormActivation(96, 64, 3))
        self.at_8 = Conv2dNormActivation(64, 32, 3)
        self.at_4 = Conv2dNormActivation(32, 16, 1)
        self.head = FullPrecisionConv(16, 2, 3, padding=1)
        self.head.bias = nn.Parameter(torch.tensor([-2.5, -3.5]))

    def log_odds(self, pictures: Tensor) -> Tensor:
        fine = self.stages[0](from_bytes(pictures))
        middle = self.stages[1](fine)
        coarse = self.at_16(self.stages[2](middle))
        middle = self.at_8(middle + functional.interpolate(coarse, scale_factor=2.0))
        maps: Tensor = self.head(self.at_4(fine + functional.interpolate(middle, scale_factor=2.0)))
        return maps

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        return (self.log_odds(pictures).sigmoid(),)


def batch_loss(network: Segmenter, source: CropSource, rng: np.random.Generator) -> Tensor:
    samples = [source.sample(rng) for _ in range(CROPS)]
    pictures, wanted = (as_batch(each, network) for each in zip(*samples, strict=True))
    log_odds = network.log_odds(pictures)
    chances, over = log_odds.sigmoid(), (0, 2, 3)
    dice = (2 * (chances * wanted).sum(over) + 20) / ((chances + wanted).sum(over) + 20)
    return functional.binary_cross_entropy_with_logits(log_odds, wanted) + (1 - dice.mean()) / 2


@dataclass(frozen=True)
class SegmenterRecipe:
    steps: int | None = None
    """If no steps are given, the default number is taken, in at most LIMIT_MIN."""
    pretrained: bool = True
    start_from: Path | None = None
    vary_colour: bool = True
    seed: int = 0


def train_segmenter(
    slides: Sequence[AnnotatedSlide], out: Path, recipe: SegmenterRecipe, progress: Progress
) -> Bundle:
    check_replaceable(out)
    prepared = sections(slides, SETTINGS.um_per_px)
    source = CropSource(prepared, CROP_PX, vary_colour=recipe.vary_colour)
    torch.manual_seed(recipe.seed)
    network = Segmenter(pretrained=recipe.pretrained and not recipe.start_from)
    if recipe.start_from:
        load_graph_weights(network, read_bundle(recipe.start_from, TASK).graph_files[GRAPH].path)
    on_device(network)
    is_pretrained = recipe.pretrained or bool(recipe.start_from)
    rate = PEAK_RATE if is_pretrained else PEAK_RATE_FROM_SCRATCH
    solver = adamw_cosine(network, recipe.steps or STEPS, rate)
    checkpoint = checkpoint_beside(out, slides, recipe)
    taken = train_within(
        math.inf if recipe.steps else 60 * LIMIT_MIN,
        network,
        lambda rng: batch_loss(network, source, rng),
        solver,
        checkpoint,
        progress,
        recipe.seed,
    )
    facts = {
        "Method": "segmenter",
        "Pretrained": is_pretrained,
        "Steps": f"{taken} of {solver.steps}",
        "Colour augmentation": recipe.vary_colour,
    }
    bundle = pack(network, SHAPES, OUTPUT, SETTINGS, slides, facts, out)
    checkpoint.unlink(missing_ok=True)
    return bundle

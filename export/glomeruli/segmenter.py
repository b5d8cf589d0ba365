"""Trains the default model: a fully convolutional network on MobileNetV4's first stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from exine.core.errors import InputError
from exine.export.glomeruli.crop_mixes import MixPart, mix_for_any_stain, mix_for_own_stain
from exine.export.glomeruli.fitting import (
    as_batch,
    checkpoint_beside,
    on_device,
    pack,
)
from exine.export.glomeruli.sections import sections
from exine.export.training.backbone import (
    FullPrecisionConv,
    from_bytes,
    mobile_stages,
)
from exine.export.training.loop import Progress, adamw_cosine, train
from exine.export.training.onnx_graphs import load_graph_weights
from exine.runtime.glomeruli.annotations import AnnotatedSlide
from exine.runtime.glomeruli.segmenter import CELL_PX, OUTPUT
from exine.runtime.glomeruli.settings import GRAPH, SHIPPED, TASK, GlomerulusSettings
from exine.runtime.glomeruli.tiles import GRID_PX, HALO_PX, TILE_PX
from exine.runtime.inference.bundle import Bundle, check_replaceable, read_bundle
from exine.runtime.inference.manifest import ShapeRange

SETTINGS = GlomerulusSettings(
    method="segmenter",
    um_per_px=2.0,
    least_diameter_um=80,
    least_score=0.75,
    least_familiar_share=0.3,
)
ANY_STAIN_SETTINGS = SETTINGS.model_copy(update={"least_score": 0.8, "least_familiar_share": 0.22})
"""A model that has seen no real slide of the stain is tempted by more, and finds less familiar."""
SHAPES = ShapeRange(
    least=(1, GRID_PX, GRID_PX, 3),
    usual=(1, 1024, 1024, 3),
    greatest=(1, TILE_PX + 2 * HALO_PX, TILE_PX + 2 * HALO_PX, 3),
)
CROPS = 12
STEPS = 10_000
LEAST_STEPS, STEPS_PER_OUTLINE = 600, 10
"""A model that already knows glomeruli has little to learn from a few, and would overfit."""
PEAK_RATE, PEAK_RATE_FROM_SCRATCH = 3e-4, 1.5e-3
"""A higher rate undoes what the backbone has learnt, and finds fewer glomeruli on new slides."""
_STAINED_BELOW = 200
_STRANGE_WEIGHT, _KNOWING_WEIGHT = 3, 0.3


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
        self.familiar = FullPrecisionConv(64, 1, 1)

    def log_odds(self, pictures: Tensor) -> Tensor:
        fine = self.stages[0](from_bytes(pictures))
        middle = self.stages[1](fine)
        coarse = self.at_16(self.stages[2](middle))
        middle = self.at_8(middle + functional.interpolate(coarse, scale_factor=2.0))
        maps = self.head(self.at_4(fine + functional.interpolate(middle, scale_factor=2.0)))
        familiar = functional.interpolate(self.familiar(coarse), scale_factor=4.0)
        return torch.cat([maps, familiar], 1)

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        return (self.log_odds(pictures).sigmoid(),)


def batch_loss(network: Segmenter, mix: Sequence[MixPart], rng: np.random.Generator) -> Tensor:
    parts = [mix[i] for i in rng.choice(len(mix), CROPS, p=[each.share for each in mix])]
    samples = [each.source.sample(rng) for each in parts]
    pictures, wanted = (as_batch(each, network) for each in zip(*samples, strict=True))
    log_odds, familiar = torch.split(network.log_odds(pictures), 2, dim=1)
    chances, over = log_odds.sigmoid(), (0, 2, 3)
    dice = (2 * (chances * wanted).sum(over) + 20) / ((chances + wanted).sum(over) + 20)
    outlining = (
        functional.binary_cross_entropy_with_logits(log_odds, wanted) + (1 - dice.mean()) / 2
    )

    is_familiar = as_batch([each.is_familiar for each in parts], network).float().view(-1, 1, 1, 1)
    is_stained = pictures[:, None, ::CELL_PX, ::CELL_PX].amin(-1) < _STAINED_BELOW
    weights = is_stained * (is_familiar + _STRANGE_WEIGHT * (1 - is_familiar))
    knowing = functional.binary_cross_entropy_with_logits(
        familiar, is_familiar.expand_as(familiar), weights
    )
    return outlining + _KNOWING_WEIGHT * knowing


@dataclass(frozen=True)
class SegmenterRecipe:
    steps: int | None = None
    start_from: Path | None = SHIPPED
    """A model. Without one, training starts from ImageNet's weights if `pretrained`."""
    pretrained: bool = True
    vary_colour: bool = True
    any_stain: bool = False
    """Whether the slides are PAS, and are to stand for other stains, as for the shipped model."""
    seed: int = 0

    def steps_for(self, slides: Sequence[AnnotatedSlide]) -> int:
        outlines = sum(len(each.glomeruli) for each in slides)
        usual = min(LEAST_STEPS + STEPS_PER_OUTLINE * outlines, STEPS) if self.start_from else STEPS
        return self.steps or usual


def _network_from(start: Bundle) -> Segmenter:
    network = Segmenter()
    familiar = network.familiar
    if start.settings(GlomerulusSettings).least_familiar_share is None:
        del network.familiar  # An older model lacks this layer, which then starts afresh.
    load_graph_weights(network, start.graph_files[GRAPH].path)
    network.familiar = familiar
    return network


def train_segmenter(
    slides: Sequence[AnnotatedSlide], out: Path, recipe: SegmenterRecipe, progress: Progress
) -> Bundle:
    check_replaceable(out)
    if out.resolve() == SHIPPED.resolve() and not recipe.any_stain:
        raise InputError("The shipped model stays as it is. Name another folder.")
    prepared, steps = sections(slides, SETTINGS.um_per_px), recipe.steps_for(slides)
    torch.manual_seed(recipe.seed)
    start = read_bundle(recipe.start_from, TASK) if recipe.start_from else None
    network = _network_from(start) if start else Segmenter(pretrained=recipe.pretrained)
    on_device(network)
    crops, rng = CROPS * steps, np.random.default_rng(recipe.seed)
    if recipe.any_stain:
        mix = mix_for_any_stain(prepared, crops, rng)
    else:
        mix = mix_for_own_stain(prepared, crops, rng, vary_colour=recipe.vary_colour)
    rate = PEAK_RATE if start or recipe.pretrained else PEAK_RATE_FROM_SCRATCH
    solver = adamw_cosine(network, steps, rate)
    checkpoint = checkpoint_beside(out, slides, (recipe, steps))
    train(
        network,
        lambda rng: batch_loss(network, mix, rng),
        solver,
        checkpoint,
        progress,
        recipe.seed,
    )
    untrained = "ImageNet weights" if recipe.pretrained else "random weights"
    facts = {
        "Method": "segmenter",
        "Started from": f"the model {start.identity}" if start else untrained,
        "Steps": steps,
        "Seed": recipe.seed,
        "Colour augmentation": "any stain" if recipe.any_stain else recipe.vary_colour,
    }
    settings = ANY_STAIN_SETTINGS if recipe.any_stain else SETTINGS
    if steps < LEAST_STEPS:  # Too few to change what it finds familiar.
        limit = start.settings(GlomerulusSettings).least_familiar_share if start else None
        settings = settings.model_copy(update={"least_familiar_share": limit or 0.0})
    bundle = pack(network, SHAPES, OUTPUT, settings, slides, facts, out)
    checkpoint.unlink(missing_ok=True)
    return bundle

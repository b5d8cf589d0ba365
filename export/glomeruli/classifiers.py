"""Classifiers of glomerulus against other tissue, with the solver of Gallego et al. (2018)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.export.glomeruli.fitting import as_batch, on_device
from exine.export.training.backbone import mobile_network
from exine.export.training.loop import Solver

BATCH, MOMENTUM = 32, 0.9
"""The paper states neither."""
WEIGHT_DECAY = 0.004
RATE_DROP = 0.1
ORIENTATIONS = 8
_FIRST_DEVIATION = 0.5

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class PaperRecipe:
    architecture: Literal["alexnet", "googlenet", "mobilenet"] = "alexnet"
    """The last is not the paper's. It is far quicker, and its weights come from another host."""
    pretrained: bool = True
    steps: int | None = None
    """In place of the paper's epochs. The rate then drops at the same share of the run."""
    seed: int = 0

    def solver(self, network: nn.Module, pictures_per_epoch: int) -> Solver:
        # From scratch, the paper gives no number of epochs, but twice the period and the time.
        rate, epochs, period = (0.001, 10, 8) if self.pretrained else (0.01, 20, 16)
        steps = self.steps or math.ceil(epochs * pictures_per_epoch / BATCH)
        # The full rate on random weights switches most of AlexNet's units off for good.
        warm_steps = 1 if self.pretrained else min(100, steps / 5)

        def rate_at(step: int) -> float:
            drops = step * epochs // (steps * period)
            return rate * min(1, (step + 1) / warm_steps) * RATE_DROP**drops

        optimiser = torch.optim.SGD(
            network.parameters(), momentum=MOMENTUM, weight_decay=WEIGHT_DECAY, fused=True
        )
        return Solver(optimiser, steps, rate_at)


class _FullPrecisionLinear(nn.Linear):
    """Casting AlexNet's 55 million weights to bfloat16 takes longer than using them."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float())


class Classifier(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, recipe: PaperRecipe, pictures: Sequence[Picture]) -> None:
        """From scratch, its input is centred on the mean colour of the `pictures`."""
        super().__init__()
        torch.manual_seed(recipe.seed)
        self.body: nn.Module = _backbone(recipe)
        own_mean = np.mean([cv2.mean(each)[:3] for each in pictures], axis=0) / 255
        mean = torch.tensor(_IMAGENET_MEAN if recipe.pretrained else own_mean.tolist())
        self.register_buffer("mean", 255 * mean[:, None, None])
        self.register_buffer("deviation", 255 * torch.tensor(_IMAGENET_DEVIATION)[:, None, None])
        on_device(self)
        if recipe.architecture == "alexnet" and not recipe.pretrained:
            self._standardise_layers(pictures[:: math.ceil(len(pictures) / (2 * BATCH))])

    @torch.no_grad()
    def _standardise_layers(self, pictures: Sequence[Picture]) -> None:
        """Nothing normalises in AlexNet, so it learns slowly unless its units start centred."""
        signal = self._scaled(as_batch(pictures, self))
        for layer in self.body.get_submodule("features").children():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                deviation, mean = torch.std_mean(layer(signal), (0, 2, 3))
                gain = _FIRST_DEVIATION / deviation.clamp(min=0.01)
                layer.weight.mul_(gain[:, None, None, None])
                layer.bias.sub_(mean).mul_(gain)
            signal = layer(signal)
        signal = signal.flatten(1)
        for layer in list(self.body.get_submodule("classifier").eval().children())[:-1]:
            if isinstance(layer, nn.Linear):
                layer.bias.sub_(layer(signal).mean(0))
            signal = layer(signal)

    def _scaled(self, pictures: Tensor) -> Tensor:
        return (pictures.float().permute(0, 3, 1, 2) - self.mean) / self.deviation

    def logits(self, pictures: Tensor) -> Tensor:
        logits: Tensor = self.body(self._scaled(pictures))
        return logits

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        """The chance that each picture shows a glomerulus."""
        return (self.logits(pictures).softmax(1)[:, 1],)

    def loss(self, pictures: Sequence[Picture], is_glomerulus: Sequence[bool]) -> Tensor:
        logits = self.logits(as_batch(pictures, self))
        return functional.cross_entropy(logits.float(), as_batch(is_glomerulus, self).long())


def _backbone(recipe: PaperRecipe) -> Any:
    if recipe.architecture == "mobilenet":
        body = mobile_network(pretrained=recipe.pretrained, offline_option="--from-scratch")
        body.reset_classifier(2)
        return body
    is_alexnet = recipe.architecture == "alexnet"
    options = (
        {} if is_alexnet or recipe.pretrained else {"aux_logits": False, "init_weights": False}
    )
    try:
        body = torchvision.models.get_model(
            recipe.architecture, weights="IMAGENET1K_V1" if recipe.pretrained else None, **options
        )
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot get torchvision's pretrained {recipe.architecture}: {error}\n"
            "With --from-scratch, training needs no download."
        ) from error
    if not recipe.pretrained:
        # With torch's default, the signal fades from layer to layer.
        for layer in body.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    if is_alexnet:
        for layer in body.classifier:
            if isinstance(layer, nn.Linear):
                layer.__class__ = _FullPrecisionLinear
        body.classifier[-1] = nn.Linear(body.classifier[-1].in_features, 2)
    else:
        body.fc = nn.Linear(body.fc.in_features, 2)
    return body


def oriented(picture: Picture, rng: np.random.Generator) -> Picture:
    """One of four quarter turns, flipped or not."""
    turned = np.rot90(picture, int(rng.integers(4)))
    return turned[::-1] if rng.random() < 0.5 else turned

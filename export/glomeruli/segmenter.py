"""The default model: a fully convolutional network on the first stages of MobileNetV4."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from exine.export.glomeruli.crops import CropSource
from exine.export.glomeruli.fitting import as_batch
from exine.export.training.backbone import FullPrecisionConv, from_bytes, mobile_stages
from exine.runtime.glomeruli.settings import GlomerulusSettings
from exine.runtime.glomeruli.tiles import GRID_PX, HALO_PX, TILE_PX
from exine.runtime.inference.manifest import ShapeRange

SETTINGS = GlomerulusSettings(
    method="segmenter", um_per_px=2.0, least_diameter_um=80, least_score=0.75
)
CROPS, CROP_PX = 12, 160


def _tile(side_px: int) -> tuple[int, ...]:
    return 1, side_px, side_px, 3


SHAPES = ShapeRange(least=_tile(GRID_PX), usual=_tile(1024), greatest=_tile(TILE_PX + 2 * HALO_PX))


class Segmenter(nn.Module):
    """It pools nothing over the whole picture, so a cell depends only on its surroundings."""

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

"""The embedder: texture statistics from a frozen ImageNet network, whitened within taxa.

A small classifier on those statistics gives a second log odds of pollen. Being frozen, the network
cannot learn the marks that composed pictures leave, as the pollen filter can. It names
unseen taxa as well as MobileNetV3-Large does, and its plain convolutions quantise well.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from exine.core.arrays import Floats, Picture
from exine.export.synthesis.crops import TrainingCrop
from exine.export.training.backbone import from_bytes, mobile_stages
from exine.export.training.pollen_filter import pollen_loss, size_feature
from exine.runtime.inference.manifest import ShapeRange
from exine.runtime.pollen.crop_networks import Embedder

CROP_PX = 144
_CROP = (CROP_PX, CROP_PX, 3)
INPUTS = {
    "crops": ShapeRange(least=(1, *_CROP), usual=(3, *_CROP), greatest=(9, *_CROP)),
    "sizes_um": ShapeRange(least=(1, 1), usual=(3, 1), greatest=(9, 1)),
}
OUTPUTS = ("log_odds", "embedding")

FEATURES = 2 * (32 + 64 + 96 + 96)
SHRINKAGE = 1.5
_IMAGENET_MEAN, _IMAGENET_SPREAD = 115, 57.4
_STRIDES = (4, 8, 16, 16)


def _window(side: int) -> Tensor:
    """One row of weights that cover the grain and fade over its neighbours."""
    steps = (torch.arange(side) + 0.5) / side * 2 - 1
    weights = torch.exp(-(((steps[None] ** 2 + steps[:, None] ** 2) / 0.55) ** 2))
    return (weights / weights.sum()).view(1, -1)


class TextureClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.standardise = nn.Sequential(nn.BatchNorm1d(FEATURES), nn.Dropout(0.1))
        self.decide = nn.Sequential(
            nn.Linear(FEATURES + 1, 384), nn.ReLU(), nn.Dropout(0.3), nn.Linear(384, 1)
        )

    def forward(self, statistics: Tensor, sizes_um: Tensor) -> Tensor:
        features = torch.cat([self.standardise(statistics), 2 * size_feature(sizes_um)], dim=1)
        log_odds: Tensor = self.decide(features)
        return log_odds

    def loss(self, rows: Tensor) -> Tensor:
        """The loss on rows from `EmbedderNetwork.rows`."""
        return pollen_loss(self(rows[:, :-2], rows[:, -2:-1]), rows[:, -1])


class EmbedderNetwork(nn.Module):
    def __init__(self, *, pretrained: bool = False) -> None:
        super().__init__()
        fine, middle, coarse = mobile_stages(pretrained=pretrained)[:3]
        assert isinstance(coarse, nn.Sequential)
        self.stages = nn.ModuleList([fine, middle, coarse[:3], coarse[3:]])
        self.windows = nn.ParameterList([_window(CROP_PX // stride) for stride in _STRIDES])
        self.whiten = nn.Linear(FEATURES, FEATURES)
        self.opinion = TextureClassifier()
        self.to(memory_format=torch.channels_last)

    def statistics(self, crops: Tensor) -> Tensor:
        maps = from_bytes(crops, _IMAGENET_MEAN, _IMAGENET_SPREAD)
        found = []
        for stage, window in zip(self.stages, self.windows, strict=True):
            maps = stage(maps)
            # Scaled down, and around the mean first, so that half precision holds the squares.
            places = maps.permute(0, 2, 3, 1).flatten(1, 2) * 0.125
            mean = window @ places
            deviations = places - mean
            found += [mean, (window @ (deviations * deviations) + 1e-6).sqrt()]
        return 8 * torch.cat(found, dim=2)[:, 0]

    def forward(self, crops: Tensor, sizes_um: Tensor) -> tuple[Tensor, Tensor]:
        statistics = self.statistics(crops)
        return self.opinion(statistics, sizes_um), self.whiten(statistics)

    @torch.no_grad()
    def rows(self, crops: Sequence[TrainingCrop]) -> Tensor:
        """For each crop: its statistics, its size, and 1 for pollen."""
        self.eval()
        statistics = self.statistics(torch.from_numpy(np.stack([crop.picture for crop in crops])))
        facts = torch.tensor(
            [(crop.size_um, crop.is_pollen) for crop in crops], dtype=torch.float32
        )
        return torch.cat([statistics, facts], dim=1)

    @torch.no_grad()
    def fit(self, crops: Sequence[Picture], labels: Sequence[str]) -> None:
        """Fits the whitening, which shrinks the directions in which views of one taxon differ."""
        self.eval()
        views = (np.stack([view(crop) for view in Embedder.VIEWS]) for crop in crops)
        statistics = [self.statistics(torch.from_numpy(each)) for each in views]
        found: Floats = torch.cat(statistics).double().numpy()
        centre, scale = (
            found.mean(axis=0),
            found.std(axis=0) + 0.02 * found.std(axis=0).mean() + 1e-6,
        )
        within = found / scale
        for label in set(labels):
            members = np.repeat(labels, len(Embedder.VIEWS)) == label
            within[members] -= within[members].mean(axis=0)
        variances, directions = np.linalg.eigh(within.T @ within / len(within))
        matrix = (
            directions / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-6) / scale[:, None]
        )
        self.whiten.weight.copy_(torch.from_numpy(matrix.T))
        self.whiten.bias.copy_(torch.from_numpy(-centre @ matrix))

"""The pollen filter: from a crop and its true size, the log odds of pollen and an embedding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from exine.export.synthesis.crops import TrainingCrop
from exine.export.training.backbone import from_bytes, mobile_stages
from exine.runtime.inference.manifest import ShapeRange
from exine.runtime.pollen.preprocessing import CROP_PX

_CROP = (CROP_PX, CROP_PX, 3)
INPUTS = {
    "crops": ShapeRange(least=(1, *_CROP), usual=(8, *_CROP), greatest=(16, *_CROP)),
    "sizes_um": ShapeRange(least=(1, 1), usual=(8, 1), greatest=(16, 1)),
}
OUTPUTS = ("log_odds", "embedding")

BATCH = 48
FEATURES = 96 + 960
EMBEDDING = 256


def size_feature(sizes_um: Tensor) -> Tensor:
    return 2 * (sizes_um / 20).log()


def pollen_loss(log_odds: Tensor, is_pollen: Tensor) -> Tensor:
    """Cross-entropy with a little smoothing, since some composed crops could be either."""
    return functional.binary_cross_entropy_with_logits(
        log_odds[:, 0].float(), is_pollen * 0.996 + 0.002
    )


class PollenFilterNetwork(nn.Module):
    def __init__(self, *, pretrained: bool = False) -> None:
        super().__init__()
        self.stages = mobile_stages(pretrained=pretrained)
        self.embed = nn.Sequential(
            nn.Linear(FEATURES, EMBEDDING, bias=False), nn.BatchNorm1d(EMBEDDING)
        )
        self.from_size = nn.Linear(1, 128)
        self.from_looks = nn.Linear(FEATURES, 128)
        self.decide = nn.Linear(128, 1)

    def features(self, crops: Tensor) -> Tensor:
        middle = self.stages[2](self.stages[1](self.stages[0](from_bytes(crops))))
        last = self.stages[4](self.stages[3](middle))
        # The middle map's outer ring shows mostly the neighbours.
        return torch.cat([middle[:, :, 1:-1, 1:-1].mean((2, 3)), last.mean((2, 3))], dim=1)

    def forward(self, crops: Tensor, sizes_um: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(crops)
        hidden = functional.relu(self.from_looks(features) + self.from_size(size_feature(sizes_um)))
        return self.decide(hidden), self.embed(features)


class PollenFilterTrainer(nn.Module):
    """The pollen filter with a second task, used only in training: to name each crop's class.

    Naming many taxa and kinds of debris keeps the embedding rich enough to be taught others.
    """

    def __init__(self, judge: PollenFilterNetwork, labels: Sequence[str]) -> None:
        super().__init__()
        self.judge = judge
        self.numbers = {label: number for number, label in enumerate(labels)}
        self.prototypes = nn.Parameter(torch.randn(len(labels), EMBEDDING) * 0.05)
        self.batches_seen = nn.Buffer(torch.tensor(0))

    def loss(self, crops: Sequence[TrainingCrop]) -> Tensor:
        self.batches_seen.add_(1)
        pictures = torch.from_numpy(np.stack([crop.picture for crop in crops]))
        log_odds, embedding = self.judge(
            pictures, torch.tensor([[float(crop.size_um)] for crop in crops])
        )
        is_pollen = torch.tensor([float(crop.is_pollen) for crop in crops])
        likeness = functional.normalize(embedding) @ functional.normalize(self.prototypes).T
        numbers = torch.tensor([self.numbers.get(crop.label, -1) for crop in crops])
        naming = functional.cross_entropy(
            16 * likeness.float(), numbers, ignore_index=-1, reduction="sum"
        )
        return 2 * pollen_loss(log_odds, is_pollen) + 0.5 * naming / len(crops)

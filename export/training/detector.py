"""The small anchor-free detector: a map of grain centres, and each cell's reach to the box."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from exine.core.arrays import Boxes, Floats
from exine.core.boxes import box_sizes
from exine.export.synthesis.material import Material
from exine.export.synthesis.tiles import TileComposer
from exine.export.training.backbone import FullPrecisionConv, from_bytes, mobile_stages
from exine.runtime.inference.manifest import ShapeRange
from exine.runtime.pollen.layouts import CENTRE_STRIDE_PX
from exine.runtime.pollen.preprocessing import WHITE, whitened

UM_PER_PX = 0.8
INPUTS = {
    "picture": ShapeRange(least=(1, 32, 32, 3), usual=(1, 320, 400, 3), greatest=(1, 1024, 1024, 3))
}
OUTPUTS = ("scores", "reach")

BATCH_SHAPES = ((14, 128), (14, 128), (6, 192), (4, 256), (4, 256))
"""A batch's tiles and their side. Small tiles give variety, and large ones hold large grains."""

LEAST_SEEN_SHARE = 0.3
"""A grain of which the tile shows less is neither demanded nor forbidden."""


def _block(before: int, after: int, size: int, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(before, after, size, 1, dilation * (size // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class DetectorNetwork(nn.Module):
    def __init__(self, *, pretrained: bool = False) -> None:
        super().__init__()
        self.stages = mobile_stages(pretrained=pretrained)[:3]
        self.from_16 = _block(96, 64, 3)
        self.at_8 = nn.Sequential(_block(64, 64, 3), _block(64, 32, 1))
        self.at_4 = _block(32, 32, 3)
        self.head = FullPrecisionConv(32, 5, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, 0, 0]))

    def maps(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Log odds of a centre, and pixels to the left, top, right and bottom edge."""
        fine = self.stages[0](from_bytes(pictures))
        middle = self.stages[1](fine)
        coarse = self.from_16(self.stages[2](middle))
        middle = self.at_8(middle + functional.interpolate(coarse, scale_factor=2.0))
        maps = self.head(self.at_4(fine + functional.interpolate(middle, scale_factor=2.0)))
        return maps[:, :1], 16 * maps[:, 1:].clamp(max=4).exp()

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        log_odds, reach_px = self.maps(pictures)
        return log_odds.sigmoid(), reach_px


def targets(boxes: Boxes, side_px: int, seen: Floats) -> Floats:
    """Rows x columns x 7: each cell's wanted score, its weight, its box, and the box's weight."""
    cells = (np.arange(side_px // CENTRE_STRIDE_PX) + 0.5) * CENTRE_STRIDE_PX
    maps = np.zeros((len(cells), len(cells), 7), np.float32)
    maps[..., 1] = 1
    clipped = np.clip(boxes, np.tile(seen[:2], 2), np.tile(seen[2:], 2))
    shares = box_sizes(clipped).prod(axis=1) / box_sizes(boxes).prod(axis=1)
    for box, share in zip(clipped[shares > 0.04], shares[shares > 0.04], strict=True):
        centre, sigma = (box[:2] + box[2:]) / 2, np.maximum((box[2:] - box[:2]) / 8, 2.2)
        across, down = (np.exp(-(((cells - centre[i]) / sigma[i]) ** 2) / 2) for i in (0, 1))
        bell = np.outer(down / down.max(), across / across.max())
        if share < LEAST_SEEN_SHARE:
            maps[(bell > 0.05) & (maps[..., 0] < 0.3), 1] = 0
            continue
        own = (bell > maps[..., 0]) & (bell > 0.02)
        maps[own, 0] = bell[own]
        # Every grain weighs the same, whatever its size.
        maps[own, 1] = min(1, 5 / bell.sum()) ** 0.5
        maps[own, 2:6] = box
        maps[own, 6] = bell[own] ** 2 / (bell**2).sum()
    return maps


def _seen_part(boxes: Boxes, side_px: int, rng: np.random.Generator) -> NDArray[Any]:
    """The box of a tile that is not blanked, as a padded picture's or a single crop's edge is."""
    whole = boxes[(boxes.min(axis=1) > 0) & (boxes.max(axis=1) < side_px)]
    if len(whole) and rng.random() < 0.07:
        box = whole[rng.integers(len(whole))]
        margins = (box[2] - box[0]) * rng.uniform(0, 0.3) + rng.uniform(1, 3, 4)
        return np.asarray(np.clip(box + margins * (-1, -1, 1, 1), 0, side_px), int)
    return np.array([0, 0, *(side_px - rng.integers(0, 24, 2) * (rng.random(2) < 0.3))])


def batch_loss(network: DetectorNetwork, material: Material, rng: np.random.Generator) -> Tensor:
    count, side_px = BATCH_SHAPES[rng.integers(len(BATCH_SHAPES))]
    composer = TileComposer(material, rng)
    pictures = np.full((count, side_px, side_px, 3), WHITE, np.uint8)
    wanted = []
    for picture in pictures:
        tile = composer.tile(side_px, UM_PER_PX)
        x0, y0, x1, y1 = seen = _seen_part(tile.boxes, side_px, rng)
        picture[y0:y1, x0:x1] = whitened(tile.picture[y0:y1, x0:x1])
        wanted.append(targets(tile.boxes, side_px, seen))
    goal = torch.from_numpy(np.stack(wanted))
    log_odds, reach_px = network.maps(torch.from_numpy(pictures))

    log_odds, heat = log_odds[:, 0], (goal[..., 0] * 1.15).clamp(max=1)
    surprise = functional.binary_cross_entropy_with_logits(log_odds, heat, reduction="none")
    score_loss = (surprise * (log_odds.sigmoid() - heat).abs() ** 1.5 * goal[..., 1]).sum()
    tile_index, row, column = torch.nonzero(goal[..., 6] > 1e-4, as_tuple=True)
    cells = (torch.stack([column, row, column, row], dim=1) + 0.5) * CENTRE_STRIDE_PX
    boxes = cells + reach_px[tile_index, :, row, column] * torch.tensor([-1, -1, 1, 1])
    chosen = goal[tile_index, row, column]
    box_loss: Tensor = (generalized_box_iou_loss(boxes, chosen[:, 2:6]) * chosen[:, 6]).sum()
    return (score_loss + 4 * box_loss) / 32

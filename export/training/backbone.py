"""The pretrained MobileNetV4 that the networks start from."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from exine.core.errors import InputError
from exine.runtime.pollen.preprocessing import WHITE

PRETRAINED = "mobilenetv4_conv_small.e2400_r224_in1k"


class FullPrecisionConv(nn.Conv2d):
    """A convolution that stays in float32 under autocast."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float())


def timm_network(name: str, *, pretrained: bool, offline_option: str = "--start-from") -> Any:
    try:
        return timm.create_model(name, pretrained=pretrained)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot download the pretrained network timm/{name}: {error}\n"
            f"With {offline_option}, training needs no download."
        ) from error


def mobile_network(*, pretrained: bool, offline_option: str = "--start-from") -> Any:
    whole = timm_network(PRETRAINED, pretrained=pretrained, offline_option=offline_option)
    for layer in whole.modules():
        # In bfloat16, oneDNN trains these up to 70 times more slowly than in float32.
        is_depthwise = isinstance(layer, nn.Conv2d) and layer.groups > 1
        if is_depthwise and (layer.kernel_size, layer.stride) != ((3, 3), (1, 1)):
            layer.__class__ = FullPrecisionConv
    return whole


def mobile_stages(*, pretrained: bool) -> nn.ModuleList:
    """Five stages, with strides 4, 8, 16, 32 and 32, and 32, 64, 96, 128 and 960 channels."""
    whole = mobile_network(pretrained=pretrained)
    first = nn.Sequential(whole.conv_stem, whole.bn1, whole.blocks[0])
    return nn.ModuleList([first, *whole.blocks[1:]])


def freeze_filters(stages: nn.ModuleList, *, depthwise: bool) -> None:
    """Fixes the first stage and the depthwise filters, which cost half of a step on a CPU.

    In a network that already knows pollen they have little left to learn.
    """
    stages[0].requires_grad_(False)
    for layer in stages.modules():
        if depthwise and isinstance(layer, nn.Conv2d) and layer.groups > 1:
            layer.requires_grad_(False)


def from_bytes(pictures: Tensor, zero: int = WHITE, unit: float = 64) -> Tensor:
    """Pictures as floats, by default with the background at zero like a convolution's padding.

    The cast comes first because TensorRT wants it there.
    """
    return (pictures.float().permute(0, 3, 1, 2) - zero) / unit

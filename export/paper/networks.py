"""torchvision's Faster R-CNN and RetinaNet, set up and trained as in the paper."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet50
from torchvision.models.detection import FasterRCNN, RetinaNet
from torchvision.models.detection._utils import Matcher
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.retinanet import RetinaNetHead
from torchvision.ops import sigmoid_focal_loss
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from exine.core.errors import InputError
from exine.export.paper.recipe import Method, PaperDetectorRecipe
from exine.export.paper.windows import Field, training_window
from exine.export.training.loop import Progress, Solver, train
from exine.runtime.pollen.paper import shapes

PRETRAINED = "resnet50.tv_in1k"
PYRAMID_CHANNELS = 256
SMOOTH_L1_BETA = 0.11
_STAGES_FROM_LAST = ("layer4", "layer3", "layer2", "layer1", "conv1")
_AS_GIVEN = {"_skip_resize": True, "min_size": shapes.HEIGHT_PX, "max_size": shapes.WIDTH_PX}


class FixedBatchNorm(nn.BatchNorm2d):
    """Two pictures give no statistics. Unlike torchvision's frozen kind, this keeps bfloat16."""

    def train(self, mode: bool = True) -> "FixedBatchNorm":
        return super().train(False).requires_grad_(False)


class PaperHead(RetinaNetHead):  # type: ignore[misc]
    """The paper's smooth L1 loss, for which torchvision has no setting.

    Losses are shared among the whole batch's grains. Picture by picture, as torchvision has it,
    a window with only unboxed grains swamps the step.
    """

    def compute_loss(
        self,
        targets: list[dict[str, Tensor]],
        head_outputs: dict[str, Tensor],
        anchors: list[Tensor],
        matched_idxs: list[Tensor],
    ) -> dict[str, Tensor]:
        matched = torch.stack(matched_idxs)
        on_grain, decided = matched >= 0, matched != Matcher.BETWEEN_THRESHOLDS
        boxes = [each["boxes"][own[own >= 0]] for each, own in zip(targets, matched, strict=True)]
        coder = self.regression_head.box_coder
        wanted = coder.encode_single(torch.cat(boxes), torch.stack(anchors)[on_grain])
        log_odds = head_outputs["cls_logits"][..., 0][decided].float()
        deltas = head_outputs["bbox_regression"][on_grain].float()
        score_loss = sigmoid_focal_loss(log_odds, on_grain[decided].float(), 0.25, 2.0, "sum")
        box_loss = functional.smooth_l1_loss(deltas, wanted, beta=SMOOTH_L1_BETA, reduction="sum")
        return {"both": (score_loss + box_loss) / max(len(wanted), 1)}


def _in_float32(_layer: nn.Module, _inputs: object, outputs: Any) -> Any:
    """Anchors and boxes take the type of these outputs, and bfloat16 would move them by 2 px."""
    if isinstance(outputs, dict):
        return {name: maps.float() for name, maps in outputs.items()}
    return tuple([maps.float() for maps in levels] for levels in outputs)


def _pyramid(recipe: PaperDetectorRecipe, stages: Sequence[int], extra: nn.Module | None) -> Any:
    body = resnet50(norm_layer=FixedBatchNorm, zero_init_residual=True)
    if recipe.pretrained:
        try:
            body.load_state_dict(timm.create_model(PRETRAINED, pretrained=True).state_dict())
        except (OSError, RuntimeError) as error:
            raise InputError(f"Cannot download the network timm/{PRETRAINED}: {error}") from error
    for name, weights in body.named_parameters():
        weights.requires_grad_(name.startswith(_STAGES_FROM_LAST[: recipe.trainable_stages]))
    layers = {f"layer{stage}": str(index) for index, stage in enumerate(stages)}
    pyramid = BackboneWithFPN(body, layers, [128 << stage for stage in stages], PYRAMID_CHANNELS)
    # As an argument, None would ask for a pooled sixth level.
    pyramid.fpn.extra_blocks = extra
    pyramid.register_forward_hook(_in_float32)
    return pyramid


def _square_anchors(sizes_px: Sequence[tuple[int, ...]]) -> Any:
    return AnchorGenerator(tuple(sizes_px), ((1.0,),) * len(sizes_px))


def faster_rcnn(recipe: PaperDetectorRecipe) -> Any:
    """Pyramid levels 2 to 5, with one square anchor each, from 32 px."""
    network = FasterRCNN(
        _pyramid(recipe, (1, 2, 3, 4), None),
        num_classes=2,
        rpn_anchor_generator=_square_anchors([(32,), (64,), (128,), (256,)]),
        rpn_pre_nms_top_n_test=shapes.PROPOSALS,
        rpn_post_nms_top_n_test=shapes.PROPOSALS,
        rpn_nms_thresh=shapes.PROPOSAL_MAX_IOU,
        box_batch_size_per_image=recipe.regions_per_picture,
        box_nms_thresh=shapes.BOX_MAX_IOU,
        **_AS_GIVEN,
    )
    network.rpn.head.register_forward_hook(_in_float32)
    return network


def retinanet(recipe: PaperDetectorRecipe) -> Any:
    """Pyramid levels 3 to 7, with square anchors at three scales an octave."""
    sizes_px = [tuple(int(32 * 2 ** (level + k / 3)) for k in range(3)) for level in range(5)]
    return RetinaNet(
        _pyramid(recipe, (2, 3, 4), LastLevelP6P7(PYRAMID_CHANNELS, PYRAMID_CHANNELS)),
        num_classes=1,
        anchor_generator=_square_anchors(sizes_px),
        head=PaperHead(PYRAMID_CHANNELS, num_anchors=3, num_classes=1),
        nms_thresh=shapes.BOX_MAX_IOU,
        **_AS_GIVEN,
    )


def as_tensor(picture: Tensor) -> Tensor:
    """From uint8 height x width x 3, with or without a batch. TensorRT wants the cast first."""
    return picture.float().transpose(-1, -2).transpose(-2, -3) / 255


def batch_loss(
    network: Any, fields: Sequence[Field], recipe: PaperDetectorRecipe, rng: np.random.Generator
) -> Tensor:
    device = next(network.parameters()).device
    # Faster R-CNN keeps class 0 for the background.
    label = int(isinstance(network, FasterRCNN))
    windows = [training_window(fields, recipe, rng) for _ in range(recipe.pictures_per_step)]
    pictures = [as_tensor(torch.tensor(each.picture, device=device)) for each in windows]
    targets = [
        {
            "boxes": torch.tensor(each.boxes, dtype=torch.float32, device=device),
            "labels": torch.full((len(each.boxes),), label, device=device),
        }
        for each in windows
    ]
    return torch.stack([loss.float() for loss in network(pictures, targets).values()]).sum()


def fitted_network(
    method: Method,
    fields: Sequence[Field],
    recipe: PaperDetectorRecipe,
    checkpoint: Path,
    progress: Progress,
) -> Any:
    """Resumes from the checkpoint, and leaves the network on the CPU."""
    torch.manual_seed(0)
    make = faster_rcnn if method == "faster-rcnn" else retinanet
    network = make(
        recipe.model_copy(update={"pretrained": False}) if checkpoint.exists() else recipe
    )
    network.to("cuda" if torch.cuda.is_available() else "cpu", memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(
        [weights for weights in network.parameters() if weights.requires_grad],
        momentum=recipe.momentum,
        weight_decay=recipe.weight_decay,
        fused=True,
    )
    solver = Solver(optimiser, recipe.steps, recipe.rate_at)
    train(
        network, lambda rng: batch_loss(network, fields, recipe, rng), solver, checkpoint, progress
    )
    return network.cpu()

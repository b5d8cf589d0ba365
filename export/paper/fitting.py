"""Trains one of the paper's networks with its solver."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from exine.export.paper.networks import batch_loss, faster_rcnn, retinanet
from exine.export.paper.recipe import Method, PaperDetectorRecipe
from exine.export.paper.windows import Field
from exine.export.training.loop import Progress, Solver, train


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

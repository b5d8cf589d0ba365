"""Trains the classifier that Method II of Gallego et al. (2018) slides over the tissue."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from exine.core.errors import InputError
from exine.export.glomeruli import classifiers
from exine.export.glomeruli.blocks import window_blocks
from exine.export.glomeruli.classifiers import Classifier, PaperRecipe, oriented
from exine.export.glomeruli.fitting import checkpoint_beside, pack
from exine.export.glomeruli.sections import sections
from exine.export.glomeruli.stains import lab_statistics, reinhard, representative
from exine.export.training.loop import Progress, train
from exine.runtime.glomeruli.annotations import AnnotatedSlide
from exine.runtime.glomeruli.outlines import INFORMATIVE_DIAMETER_UM
from exine.runtime.glomeruli.settings import GlomerulusSettings
from exine.runtime.glomeruli.sliding_window import BATCH, OUTPUT, UM_PER_PX, WINDOW_PX
from exine.runtime.inference.bundle import Bundle, check_replaceable
from exine.runtime.inference.manifest import ShapeRange

SETTINGS = GlomerulusSettings(
    method="sliding-window",
    um_per_px=UM_PER_PX,
    least_diameter_um=INFORMATIVE_DIAMETER_UM,
    least_score=0.9,
)
_WINDOW = WINDOW_PX, WINDOW_PX, 3
SHAPES = ShapeRange(least=(1, *_WINDOW), usual=(BATCH, *_WINDOW), greatest=(BATCH, *_WINDOW))

REFERENCES = 10
COPIES_PER_EPOCH = 30
"""The paper's 5,000 glomerulus blocks became 150,000."""


def train_window(
    slides: Sequence[AnnotatedSlide],
    out: Path,
    recipe: PaperRecipe,
    progress: Progress,
    *,
    vary_colour: bool,
) -> Bundle:
    check_replaceable(out)
    blocks = window_blocks(sections(slides, UM_PER_PX), np.random.default_rng(recipe.seed))
    glomerulus_blocks = sum(each.is_glomerulus for each in blocks)
    if not 0 < glomerulus_blocks < len(blocks):
        raise InputError(
            f"The paper's method needs glomeruli, and other tissue, that are at least "
            f"{WINDOW_PX * UM_PER_PX:.0f} um across. These slides lack one of the two."
        )
    pictures = [each.picture() for each in blocks]
    network = Classifier(recipe, pictures)
    references = representative(list(map(lab_statistics, pictures)), REFERENCES)

    def batch_loss(rng: np.random.Generator) -> Tensor:
        chosen = rng.integers(len(blocks), size=classifiers.BATCH)
        # One choice more than there are references: the block's own colours.
        colours = rng.integers(len(references) + 1, size=len(chosen))
        batch = [
            reinhard(pictures[i], references[colour - 1]) if colour and vary_colour else pictures[i]
            for i, colour in zip(chosen, colours, strict=True)
        ]
        labels = [blocks[i].is_glomerulus for i in chosen]
        return network.loss([oriented(each, rng) for each in batch], labels)

    solver = recipe.solver(network, COPIES_PER_EPOCH * len(blocks))
    checkpoint = checkpoint_beside(out, slides, (recipe, vary_colour))
    train(network, batch_loss, solver, checkpoint, progress, recipe.seed)
    facts = {
        "Method": f"sliding window, {recipe.architecture}",
        "Pretrained": recipe.pretrained,
        "Blocks": f"{glomerulus_blocks} of glomeruli, {len(blocks) - glomerulus_blocks} others",
        "Steps": solver.steps,
        "Colour augmentation": vary_colour,
    }
    bundle = pack(network, SHAPES, OUTPUT, SETTINGS, slides, facts, out)
    checkpoint.unlink()
    return bundle

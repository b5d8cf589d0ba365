"""Method I of Gallego et al. (2018): is this region a glomerulus? Scored by cross-validation."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from exine.core.errors import InputError
from exine.export.glomeruli.blocks import SampleBlock, whole_regions
from exine.export.glomeruli.classifiers import (
    BATCH,
    ORIENTATIONS,
    Classifier,
    PaperRecipe,
    oriented,
)
from exine.export.glomeruli.fitting import as_batch
from exine.export.glomeruli.sections import sections
from exine.export.training.loop import Progress, train
from exine.runtime.glomeruli.annotations import AnnotatedSlide
from exine.runtime.glomeruli.sliding_window import UM_PER_PX


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix of regions as they were cut: their turned copies are only trained on."""

    true_positive: int
    false_negative: int
    false_positive: int
    true_negative: int

    @classmethod
    def of(cls, counts: Counter[tuple[bool, bool]]) -> "Confusion":
        """`counts` are keyed by (is a glomerulus, was predicted as one)."""
        return cls(
            counts[True, True], counts[True, False], counts[False, True], counts[False, False]
        )

    @property
    def f_score(self) -> float:
        hits = 2 * self.true_positive
        return hits / (hits + self.false_negative + self.false_positive)


@dataclass(frozen=True)
class CrossValidation:
    total: Confusion
    folds: list[tuple[list[str], Confusion]]
    """Each fold's matrix, with the names of the slides that it held out."""


def split_by_slide(sizes: Sequence[int], folds: int) -> list[list[int]]:
    """The slides of each fold. The largest slide goes first, and each into the smallest fold."""
    slides = sorted((i for i, size in enumerate(sizes) if size), key=lambda i: -sizes[i])
    if len(slides) < folds:
        raise InputError(
            f"{folds} folds need {folds} slides with a glomerulus of 100 um or more, and there are "
            f"{len(slides)}. Lower --folds."
        )
    groups: list[list[int]] = [[] for _ in range(folds)]
    for slide in slides:
        min(groups, key=lambda group: sum(sizes[i] for i in group)).append(slide)
    return [sorted(group) for group in groups]


def cross_validate(
    slides: Sequence[AnnotatedSlide],
    folds: int,
    recipe: PaperRecipe,
    progress_of: Callable[[str], Progress],
) -> CrossValidation:
    rng = np.random.default_rng(recipe.seed)
    regions = [whole_regions(each, rng) for each in sections(slides, UM_PER_PX)]
    results, total = [], Counter[tuple[bool, bool]]()
    for number, held in enumerate(split_by_slide(list(map(len, regions)), folds), 1):
        training = [block for i, some in enumerate(regions) if i not in held for block in some]
        network = _fitted(training, recipe, progress_of(f"Fold {number}/{folds}"))
        counts = _predictions(network, [block for i in held for block in regions[i]])
        results.append(([slides[i].slide.path.name for i in held], Confusion.of(counts)))
        total += counts
    return CrossValidation(Confusion.of(total), results)


def _fitted(blocks: Sequence[SampleBlock], recipe: PaperRecipe, progress: Progress) -> Classifier:
    pictures = [each.picture() for each in blocks]
    network = Classifier(recipe, pictures)

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        chosen = rng.integers(len(blocks), size=BATCH)
        turned = [oriented(pictures[i], rng) for i in chosen]
        return network.loss(turned, [blocks[i].is_glomerulus for i in chosen])

    solver = recipe.solver(network, ORIENTATIONS * len(blocks))
    with tempfile.TemporaryDirectory() as scratch:
        train(network, batch_loss, solver, Path(scratch, "fold.pt"), progress, recipe.seed)
    return network


@torch.no_grad()
def _predictions(network: Classifier, blocks: Sequence[SampleBlock]) -> Counter[tuple[bool, bool]]:
    predicted: list[bool] = []
    for start in range(0, len(blocks), BATCH):
        pictures = [each.picture() for each in blocks[start : start + BATCH]]
        predicted += (network(as_batch(pictures, network))[0] > 0.5).tolist()
    return Counter(zip((each.is_glomerulus for each in blocks), predicted, strict=True))

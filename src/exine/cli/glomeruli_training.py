"""`exine glomeruli train` and `cross-validate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from exine.cli.glomeruli_options import AnnotatedFolder, Classes, Scale
from exine.cli.model_training import step_log
from exine.cli.options import AsJson
from exine.cli.printing import print_json, print_table
from exine.core.errors import InputError
from exine.export.extra import needs_extra

GlomerulusMethod = Literal["segmenter", "sliding-window"]
Architecture = Literal["alexnet", "googlenet", "mobilenet"]
Pretrained = Annotated[
    bool,
    typer.Option("--pretrained/--from-scratch", help="Download ImageNet weights to start from."),
]
Steps = Annotated[int | None, typer.Option(min=1, help="In place of the method's own schedule.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31)]


def train(
    folder: AnnotatedFolder,
    out: Annotated[Path, typer.Option(help="The model's folder. The same command resumes a run.")],
    um_per_px: Scale = None,
    classes: Classes = None,
    method: Annotated[
        GlomerulusMethod, typer.Option(help="sliding-window is the paper's Method II.")
    ] = "segmenter",
    architecture: Annotated[
        Architecture | None, typer.Option(help="Of the sliding window, in place of AlexNet.")
    ] = None,
    pretrained: Annotated[
        bool | None,
        typer.Option(
            "--pretrained/--from-scratch",
            help="Start from ImageNet or random weights, and not from the shipped model.",
        ),
    ] = None,
    start_from: Annotated[
        Path | None, typer.Option(help="Start from this segmenter, and not from the shipped one.")
    ] = None,
    any_stain: Annotated[
        bool,
        typer.Option(
            "--any-stain", help="Make PAS slides stand for other stains, as for the shipped model."
        ),
    ] = False,
    colour_augmentation: Annotated[
        bool, typer.Option(help="Vary the stain, so that other laboratories' slides work.")
    ] = True,
    steps: Steps = None,
    seed: Seed = 0,
) -> None:
    """Teach the shipped model, or a new one, from slides in which every glomerulus is outlined."""
    with needs_extra("slides", "train"):
        from exine.export.glomeruli.classifiers import PaperRecipe
        from exine.export.glomeruli.segmenter import SegmenterRecipe, train_segmenter
        from exine.export.glomeruli.window_training import train_window
        from exine.runtime.glomeruli.annotations import read_annotated_slides
        from exine.runtime.glomeruli.settings import SHIPPED

    if start_from and (method != "segmenter" or pretrained is False):
        raise InputError("--start-from goes neither with --from-scratch nor with sliding-window.")
    if any_stain and (method != "segmenter" or not colour_augmentation):
        raise InputError("--any-stain needs the segmenter, with colour augmentation.")
    if architecture and method == "segmenter":
        raise InputError("--architecture needs --method sliding-window.")
    slides, progress = read_annotated_slides(folder, um_per_px, classes or ()), step_log("Training")
    if method == "segmenter":
        start = start_from or (SHIPPED if pretrained is None else None)
        recipe = SegmenterRecipe(
            steps, start, pretrained is not False, colour_augmentation, any_stain, seed
        )
        bundle = train_segmenter(slides, out, recipe, progress)
    else:
        paper = PaperRecipe(architecture or "alexnet", pretrained is not False, steps, seed)
        bundle = train_window(slides, out, paper, progress, vary_colour=colour_augmentation)
    print(f"{bundle.card}\nThe model is in {bundle.folder}.")


def cross_validate(
    folder: AnnotatedFolder,
    um_per_px: Scale = None,
    classes: Classes = None,
    architecture: Architecture = "alexnet",
    pretrained: Pretrained = True,
    folds: Annotated[int, typer.Option(min=2, help="A slide lies in one fold only.")] = 10,
    steps: Steps = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """The paper's Method I: tell whole glomeruli from other regions."""
    with needs_extra("slides", "train"):
        from exine.export.glomeruli import cross_validation
        from exine.export.glomeruli.classifiers import PaperRecipe
        from exine.runtime.glomeruli.annotations import read_annotated_slides

    slides = read_annotated_slides(folder, um_per_px, classes or ())
    recipe = PaperRecipe(architecture, pretrained, steps, seed)
    result = cross_validation.cross_validate(slides, folds, recipe, step_log)
    total = result.total
    if as_json:
        by_fold = [
            {"slides": names, "f_score": it.f_score, **vars(it)} for names, it in result.folds
        ]
        print_json({"f_score": total.f_score, **vars(total), "folds": by_fold})
        return
    by_name = ", ".join(f"{each.f_score:.3f}" for _, each in result.folds)
    print(f"F-score {total.f_score:.3f}. By fold: {by_name}.\n")
    matrix = (
        ("glomerulus", total.true_positive, total.false_negative),
        ("other", total.false_positive, total.true_negative),
    )
    headings = "is", "called glomerulus", "called other"
    print_table([dict(zip(headings, row, strict=True)) for row in matrix])

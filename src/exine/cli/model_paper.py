"""`exine model train --method`, for the paper's detectors."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from exine.core.errors import InputError

DetectorMethod = Literal["faster-rcnn", "retinanet", "hough"]
GrainType = Literal["A", "B"]
MethodChoice = Annotated[
    DetectorMethod | None,
    typer.Option(help="One of the paper's detectors, in place of exine's own."),
]
TypeChoice = Annotated[
    GrainType | None,
    typer.Option(
        "--type", case_sensitive=False, help="With --method: A learns blurred grains too."
    ),
]
RecipeFile = Annotated[
    Path | None, typer.Option("--recipe", help="With --method: TOML that changes its settings.")
]

_OWN_OPTIONS = {"method", "grain_type", "recipe_file"}
_SHARED_OPTIONS = {"out", "fields", "um_per_px", "hold_out"}


def refuse_unused_options(context: typer.Context, method: DetectorMethod | None) -> None:
    for option in context.command.params:
        name = option.name or ""
        source: Any = context.get_parameter_source(name)
        is_used = name in _SHARED_OPTIONS or (name in _OWN_OPTIONS) == bool(method)
        if source.name != "DEFAULT" and not is_used:
            raise InputError(
                f"{option.opts[0]} has no use {'with' if method else 'without'} --method. "
                "The paper's detectors take their settings from --recipe."
            )


def train_paper(
    method: DetectorMethod,
    grain_type: GrainType | None,
    recipe_file: Path | None,
    folders: list[Path],
    um_per_px: float | None,
    hold_out: list[str],
    out: Path,
    progress: Callable[[int, int, float], None],
) -> None:
    from exine.cli.model_scores import print_evaluation
    from exine.core.settings import read_settings
    from exine.export.datasets import read_fields, split_by_slide
    from exine.export.evaluation import evaluate
    from exine.export.paper.recipe import PaperDetectorRecipe
    from exine.export.paper.training import scaled_fields, train_paper_method
    from exine.runtime.pollen.model import load_model

    if not folders or um_per_px is None:
        raise InputError("--method needs --fields, and their scale with --um-per-px.")
    recipe = (
        read_settings(PaperDetectorRecipe, recipe_file) if recipe_file else PaperDetectorRecipe()
    )
    if grain_type:
        recipe = recipe.model_copy(update={"type": grain_type})
    fields = [each for folder in folders for each in read_fields(folder, um_per_px)]
    training, held_out = split_by_slide(fields, hold_out) if hold_out else (fields, [])
    bundle = train_paper_method(method, scaled_fields(training, recipe), recipe, out, progress)
    print(f"The model is in {bundle.folder}.")
    if held_out:
        print(f"On the {len(held_out)} pictures held out:\n")
        print_evaluation(evaluate(load_model(bundle.folder, device="cpu"), held_out))

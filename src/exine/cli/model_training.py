"""`exine model train` and `export`."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from exine.cli import model_paper
from exine.cli.options import AsJson
from exine.cli.printing import print_record
from exine.core.errors import InputError

_LOG_EVERY_S = 30


def step_log(title: str) -> Callable[[int, int, float], None]:
    """Returns a callback that prints a training's progress to standard error now and then."""
    last: list[tuple[float, int]] = []

    def show(done: int, total: int, loss: float) -> None:
        now = time.monotonic()
        if not last:
            last.append((now, done - 1))
        then, done_then = last[0]
        if now - then >= _LOG_EVERY_S or done == total:
            left_min = (total - done) * (now - then) / (done - done_then) / 60
            print(
                f"{title}: step {done}/{total}, loss {loss:.3f}, {left_min:.0f} min left",
                file=sys.stderr,
            )
            last[0] = now, done

    return show


def _resolved(paths: list[Path] | None) -> list[Path]:
    return [path.resolve() for path in paths or ()]


def train(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The run's folder. The same command resumes it.")],
    fields: Annotated[
        list[Path] | None, typer.Option(help="Pictures with COCO, YOLO or Pascal VOC boxes.")
    ] = None,
    um_per_px: Annotated[float | None, typer.Option(help="The scale of --fields.")] = None,
    grains: Annotated[
        list[Path] | None, typer.Option(help="Crops of grains, loose or in a folder per label.")
    ] = None,
    no_pollen: Annotated[list[Path] | None, typer.Option(help="Pictures without pollen.")] = None,
    station: Annotated[
        Path | None, typer.Option(help="A station's data folder, for what people reviewed.")
    ] = None,
    hold_out: Annotated[
        list[str] | None, typer.Option(help="Slides or pictures to validate on; * matches any.")
    ] = None,
    start_from: Annotated[
        Path | None, typer.Option(help="Go on from this bundle's weights, or from `shipped`.")
    ] = None,
    detector_steps: Annotated[int, typer.Option(min=0)] = 20_000,
    judge_steps: Annotated[int, typer.Option(min=0)] = 20_000,
    drawn_debris: Annotated[
        int, typer.Option(min=20, max=100_000, help="How many pieces to draw.")
    ] = 10_000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    method: model_paper.MethodChoice = None,
    grain_type: model_paper.TypeChoice = None,
    recipe_file: model_paper.RecipeFile = None,
) -> None:
    """Train a model, export it to OUT/bundle, and score it on the slides held out."""
    model_paper.refuse_unused_options(context, method)
    if method:
        given = fields or [], um_per_px, hold_out or [], out
        model_paper.train_paper(method, grain_type, recipe_file, *given, step_log(method))
        return
    from exine.cli.model_scores import print_evaluation
    from exine.export.evaluation import evaluate
    from exine.export.extra import needs_extra
    from exine.export.recipe import Recipe, check_run_folder
    from exine.export.sources import find_sources
    from exine.runtime.pollen.model import bundle_folder, load_model
    from exine.runtime.pollen.preprocessing import check_scale

    with needs_extra("train"):
        from exine.export.training.packing import export_run
        from exine.export.training.run import TrainingRun

    if um_per_px is not None:
        check_scale(um_per_px)
    recipe = Recipe(
        fields=_resolved(fields),
        um_per_px=um_per_px,
        station=station and station.resolve(),
        grains=_resolved(grains),
        no_pollen=_resolved(no_pollen),
        hold_out=hold_out or (),
        start_from=start_from and bundle_folder(start_from).resolve(),
        detector_steps=detector_steps,
        judge_steps=judge_steps,
        drawn_debris=drawn_debris,
        seed=seed,
    )
    check_run_folder(out, recipe)
    with ExitStack() as closing:
        sources = find_sources(recipe, closing)
        TrainingRun(out, recipe, sources).complete(step_log)
        bundle = export_run(out, out / "bundle")
        print(f"The model is in {bundle.folder}.")
        if sources.validation:
            print(f"On the {len(sources.validation)} pictures held out:\n")
            print_evaluation(evaluate(load_model(bundle.folder, device="cpu"), sources.validation))
        else:
            print("No field was held out, so nothing was measured. Run `exine model eval`.")


def export(
    source: Annotated[
        Path, typer.Argument(help="A training run, or a YOLO detector's .onnx file.")
    ],
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="The score from which a candidate is pollen.")
    ] = None,
    um_per_px: Annotated[float | None, typer.Option(help="YOLO: the scale at its input.")] = None,
    labels: Annotated[
        str, typer.Option(help="YOLO: its classes in order, with commas.")
    ] = "pollen",
    as_json: AsJson = False,
) -> None:
    """Write a model bundle."""
    from exine.export.earlier_runs import export_earlier_run, is_earlier_run
    from exine.export.paper.run_folder import RECORD_FILE, export_paper_run

    if (source / RECORD_FILE).exists():
        bundle = export_paper_run(source, out, threshold)
    elif is_earlier_run(source):
        bundle = export_earlier_run(source, out, threshold)
    elif source.is_dir():
        from exine.export.extra import needs_extra

        with needs_extra("train"):
            from exine.export.training.packing import export_run
        bundle = export_run(source, out, threshold)
    else:
        from exine.export.yolo import wrap_yolo

        if not source.exists():
            raise InputError(f"{source} does not exist.")
        if um_per_px is None:
            raise InputError("Give the scale that the detector was trained at, with --um-per-px.")
        bundle = wrap_yolo(
            source, um_per_px, [name.strip() for name in labels.split(",")], threshold, out
        )
    print_record({"bundle": str(bundle.folder), "identity": bundle.identity}, as_json)

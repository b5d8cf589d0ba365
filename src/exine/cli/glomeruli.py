"""`exine glomeruli`: detect and score glomeruli in whole-slide images."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from exine.cli import glomeruli_training
from exine.cli.glomeruli_options import (
    DEFAULT_THREADS,
    AnnotatedFolder,
    Classes,
    LeastDiameter,
    Model,
    Scale,
    Threads,
)
from exine.cli.options import AsJson, DeviceChoice
from exine.cli.printing import print_json, print_table
from exine.cli.progress import field_progress
from exine.core.errors import InputError
from exine.export.extra import needs_extra

if TYPE_CHECKING:
    from exine.runtime.glomeruli.scoring import Score

app = typer.Typer(
    help="Find glomeruli in whole-slide images. For research, not for diagnosis.",
    no_args_is_help=True,
)
app.command()(glomeruli_training.train)
app.command()(glomeruli_training.cross_validate)

_THRESHOLD_NAMES = "--least-score", "--vote-share"
_THRESHOLD_HELP = "An outline's least score or, for the paper's method, a pixel's share of votes."


@app.command()
def detect(
    slides: Annotated[Path, typer.Argument(help="A slide, or a folder of slides.")],
    out: Annotated[
        list[Path],
        typer.Option(help="A .geojson, .xml, .csv, .html, .jpg or .png file, or a folder for all."),
    ],
    model: Model = None,
    um_per_px: Scale = None,
    count_anyway: Annotated[
        bool, typer.Option("--count-anyway", help="Also report a slide on which the model is lost.")
    ] = False,
    least_score: Annotated[
        float | None, typer.Option(*_THRESHOLD_NAMES, help=_THRESHOLD_HELP)
    ] = None,
    least_diameter_um: LeastDiameter = None,
    threads: Threads = DEFAULT_THREADS,
    device: DeviceChoice = "auto",
    as_json: AsJson = False,
) -> None:
    """Outline and count the glomeruli. Into a folder, the same command resumes."""
    with needs_extra("slides"):
        from exine.runtime.glomeruli.batch import SlideBatch
        from exine.runtime.glomeruli.detector import GlomerulusDetector

    detector = GlomerulusDetector(
        model,
        threads=threads,
        device=device,
        least_score=least_score,
        least_diameter_um=least_diameter_um,
    )
    rows = []
    batch = SlideBatch(detector, um_per_px, partial(field_progress, unit="parts"), count_anyway)
    for row in batch.run(slides, out):
        rows.append(row)
        if slides.is_dir():
            print(row["error"] or f"{row['slide']}: {row['count']} glomeruli", file=sys.stderr)
        if row["warning"]:
            print(f"{row['slide']}: {row['warning']}", file=sys.stderr)
    if as_json:
        print_json({"slides": rows})
    else:
        unshown = "model", "least_score", "least_diameter_um", "warning", "error"
        marked = [row | {"count": "no count"} if row["count"] is None else row for row in rows]
        print_table([{key: row[key] for key in row if key not in unshown} for row in marked])
    if errors := [row["error"] for row in rows if row.get("error")]:
        raise InputError(f"{len(errors)} of {len(rows)} slides failed. The first: {errors[0]}")


@app.command("eval")
def evaluate(
    folder: AnnotatedFolder,
    model: Model = None,
    found: Annotated[
        Path | None, typer.Option(help="Score the outlines in this folder, and run no model.")
    ] = None,
    um_per_px: Scale = None,
    classes: Classes = None,
    least_scores: Annotated[
        list[float] | None,
        typer.Option(*_THRESHOLD_NAMES, min=0.01, max=1, help=f"{_THRESHOLD_HELP} A row for each."),
    ] = None,
    least_diameter_um: LeastDiameter = None,
    threads: Threads = DEFAULT_THREADS,
    device: DeviceChoice = "auto",
    as_json: AsJson = False,
) -> None:
    """Precision, recall and F1 by object, and Dice."""
    with needs_extra("slides"):
        from exine.runtime.glomeruli.annotations import read_annotated_slides
        from exine.runtime.glomeruli.detector import GlomerulusDetector
        from exine.runtime.glomeruli.scoring import score_files, score_model

    if not found:
        detector = GlomerulusDetector(
            model, threads=threads, device=device, least_diameter_um=least_diameter_um
        )
        slides = read_annotated_slides(folder, um_per_px, classes or ())
        thresholds = least_scores or [detector.settings.least_score]
        with field_progress("Scoring", "slides") as show:
            scores = score_model(detector, slides, thresholds, show)
        rows = list(map(_figures, thresholds, scores))
    elif not (model or least_scores or least_diameter_um):
        slides = read_annotated_slides(folder, um_per_px, classes or ())
        rows = [_figures(None, score_files(found, slides, classes or ()))]
    else:
        raise InputError("--found goes neither with --model nor with a threshold.")
    if as_json:
        print_json({"scores": rows})
    else:
        print_table([{key: _shown(value) for key, value in row.items()} for row in rows])


def _figures(least_score: float | None, score: "Score") -> dict[str, Any]:
    objects = score.objects
    return {
        "least_score": least_score,
        "found": objects.found,
        "missed": objects.missed,
        "false": objects.false,
        "precision": objects.precision.value,
        "recall": objects.recall.value,
        "f1": objects.f1,
        "dice": score.dice,
        "small_annotated": score.small_annotated,
        "small_unpaired": score.small_unpaired,
        "lost_slides": score.lost_slides,
    }


def _shown(value: float | None) -> object:
    return f"{value:.3f}" if isinstance(value, float) else value

"""Options that the `exine glomeruli` commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_THREADS = min(4, os.cpu_count() or 1)

AnnotatedFolder = Annotated[
    Path, typer.Argument(help="Slides, each with a GeoJSON or XML file of the same name.")
]
Model = Annotated[
    Path | None,
    typer.Option(help="What `exine glomeruli train` made, in place of the shipped model."),
]
Scale = Annotated[
    float | None,
    typer.Option(help="Micrometres per pixel at full resolution, in place of the files' own."),
]
Classes = Annotated[
    list[str] | None,
    typer.Option("--class", help="A class or layer that means a glomerulus. May be repeated."),
]
Threads = Annotated[int, typer.Option(min=1, max=256, help="Threads for the model.")]
LeastDiameter = Annotated[
    float | None, typer.Option(help="The smallest glomerulus to report, in place of the model's.")
]

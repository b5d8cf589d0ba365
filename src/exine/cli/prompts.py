"""Prompts and messages of the guided commands, `exine init` and `exine calibrate`."""

import math
import sys
from typing import Annotated

import typer

from exine.core.motion import Xyz

AssumeYes = Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing, even on a terminal.")]


def may_ask(assume_yes: bool) -> bool:
    return not assume_yes and sys.stdin.isatty()


def say(text: str) -> None:
    typer.echo(text, err=True)


def parse_position(text: str) -> Xyz:
    try:
        numbers = [float(number) for number in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) != 3 or not all(map(math.isfinite, numbers)):
        raise typer.BadParameter(f"{text!r} is not X,Y,Z in mm, such as -52,-20,-5.1")
    return Xyz(*numbers)

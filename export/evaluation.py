"""Runs a model over annotated fields, scores it, and draws its hits and errors."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.export.datasets import AnnotatedField
from exine.runtime.pollen.analysis import StackAnalyser
from exine.runtime.pollen.fusion import Stack
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.pollen.reading import picture_files
from exine.runtime.pollen.scoring import Evaluation, Labelled, Outcome, match, summarise

# The paper's colours.
FOUND, FALSE, MISSED = "#00b000", "#ff0000", "#0000ff"


def pollen_in(picture: Picture, um_per_px: float, model: GrainModel) -> Labelled:
    """The grains that `exine count` would report in one picture."""
    stack = Stack(um_per_px)
    stack.add(picture)
    grains = [each for each in StackAnalyser(model).analyse(stack) if each.is_pollen]
    boxes = np.reshape([grain.box for grain in grains], (-1, 4))
    return Labelled(boxes, [grain.label for grain in grains])


def lit_area_mm2(picture: Picture, um_per_px: float) -> float:
    """A picture's area without any black surround, which would flatter the false rate."""
    brightness = picture[::4, ::4].max(axis=2)
    lit_share = float((brightness >= 0.15 * np.percentile(brightness, 95)).mean())
    return float(lit_share * picture.shape[0] * picture.shape[1] * (um_per_px / 1000) ** 2)


def evaluate(
    model: GrainModel, fields: Sequence[AnnotatedField], drawings: Path | None = None
) -> Evaluation:
    outcomes: list[Outcome] = []
    area_mm2 = 0.0
    if drawings:
        drawings.mkdir(parents=True, exist_ok=True)
        if not all(re.match(r"\d{4,}-", path.name) for path in picture_files(drawings)):
            raise InputError(
                f"{drawings} holds other pictures, among which the drawings would be scored "
                "the next time. Draw into another folder."
            )
    for number, field in enumerate(fields, 1):
        picture = field.read()
        reported = pollen_in(picture, field.um_per_px, model)
        own = match(
            Labelled(field.boxes, field.labels), reported, picture.shape[1], picture.shape[0]
        )
        outcomes += own
        area_mm2 += lit_area_mm2(picture, field.um_per_px)
        if drawings:
            name = field.name.replace("/", "-")
            draw_outcomes(picture, own).save(drawings / f"{number:04}-{name}.jpg", quality=90)
    return summarise(outcomes, area_mm2)


def draw_outcomes(picture: Picture, outcomes: Sequence[Outcome]) -> Image.Image:
    image = Image.fromarray(picture)
    pen = ImageDraw.Draw(image)
    for each in outcomes:
        colour = FALSE if each.annotated is None else MISSED if each.reported is None else FOUND
        pen.rectangle(
            [float(edge) for edge in each.box], outline=colour, width=max(2, max(image.size) // 640)
        )
    return image

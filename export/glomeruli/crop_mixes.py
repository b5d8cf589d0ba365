"""What the segmenter's batches are made of: slides, drawn kidney, and what is strange to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exine.core.arrays import Picture
from exine.export.glomeruli.collage import TissueCrop
from exine.export.glomeruli.crops import CropSource
from exine.export.glomeruli.drawn_kidney import drawn_cortex
from exine.export.glomeruli.drawn_other_tissue import drawn_other_tissue
from exine.export.glomeruli.drawn_sections import Drawing, DrawnSection
from exine.export.glomeruli.dyes import dyed, oddly_dyed, pas_layers
from exine.export.glomeruli.sections import Section
from exine.export.glomeruli.stains import restained

CROP_PX = 160
RESTAINED = 0.5
REDYED = 0.75
_CROPS_PER_DRAWING = 100


class MixPart(NamedTuple):
    source: CropSource
    share: float
    is_familiar: bool
    """Whether the model should give a count on a slide that looks like these crops."""


def mix_for_own_stain(
    slides: Sequence[Section], crops: int, rng: np.random.Generator, *, vary_colour: bool
) -> list[MixPart]:
    colouring = _sometimes_restained if vary_colour else _as_scanned
    other = _drawn(drawn_other_tissue, 0.06 * crops, slides, rng)
    return [
        MixPart(CropSource(slides, CROP_PX, colouring), 0.94, True),
        MixPart(CropSource(other, CROP_PX, _dyed), 0.06, False),
    ]


def mix_for_any_stain(
    pas_slides: Sequence[Section], crops: int, rng: np.random.Generator
) -> list[MixPart]:
    cortex = _drawn(drawn_cortex, 0.45 * crops, pas_slides, rng)
    other = _drawn(drawn_other_tissue, 0.2 * crops, pas_slides, rng)
    return [
        MixPart(CropSource(pas_slides, CROP_PX, _redyed), 0.38, True),
        MixPart(CropSource(cortex, CROP_PX, _dyed), 0.45, True),
        MixPart(CropSource(cortex, CROP_PX, _oddly_dyed), 0.03, False),
        MixPart(CropSource(other, CROP_PX, _dyed), 0.14, False),
    ]


def _drawn(
    draw: Drawing, crops: float, like: Sequence[Section], rng: np.random.Generator
) -> list[DrawnSection]:
    count = 1 + min(int(crops / _CROPS_PER_DRAWING), 1000)
    return [DrawnSection(draw, rng, like[0].view.um_per_px) for _ in range(count)]


def _as_scanned(crop: TissueCrop, _rng: np.random.Generator) -> Picture:
    return crop.picture


def _sometimes_restained(crop: TissueCrop, rng: np.random.Generator) -> Picture:
    return restained(crop.picture, rng) if rng.random() < RESTAINED else crop.picture


def _redyed(crop: TissueCrop, rng: np.random.Generator) -> Picture:
    if rng.random() < REDYED:
        return dyed(pas_layers(crop.picture, crop.masks, rng), rng)
    return _sometimes_restained(crop, rng)


def _dyed(crop: TissueCrop, rng: np.random.Generator) -> Picture:
    return dyed(crop.picture, rng)


def _oddly_dyed(crop: TissueCrop, rng: np.random.Generator) -> Picture:
    return oddly_dyed(crop.picture, rng)

"""The paper's samples: whole glomeruli for Method I, and unresized blocks for Method II."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.export.glomeruli.sections import Section
from exine.runtime.glomeruli.outlines import INFORMATIVE_DIAMETER_UM
from exine.runtime.glomeruli.sliding_window import WINDOW_PX

OTHERS_PER_GLOMERULUS_BLOCK = 2.5
_TRIES = 50


@dataclass(frozen=True)
class SampleBlock:
    section: Section
    x: int
    y: int
    side_px: int
    is_glomerulus: bool

    def picture(self) -> Picture:
        picture = self.section.read(self.x, self.y, self.side_px, self.side_px)
        return cv2.resize(picture, (WINDOW_PX, WINDOW_PX), interpolation=cv2.INTER_AREA)


def whole_regions(section: Section, rng: np.random.Generator) -> list[SampleBlock]:
    """A square around each glomerulus of 100 um or more, and other tissue in the same sizes."""
    least_area_px2 = np.pi * (INFORMATIVE_DIAMETER_UM / section.view.um_per_px / 2) ** 2
    blocks = []
    for polygon in (each for each in section.glomeruli if each.area >= least_area_px2):
        x0, y0, x1, y1 = polygon.bounds
        side = round(max(x1 - x0, y1 - y0))
        x, y = round((x0 + x1 - side) / 2), round((y0 + y1 - side) / 2)
        blocks += [SampleBlock(section, x, y, side, True), *_other(section, side, rng)]
    return blocks


def window_blocks(sections: Sequence[Section], rng: np.random.Generator) -> list[SampleBlock]:
    """Each glomerulus's box is split into windows. What is too small for one is left out."""
    blocks = [
        SampleBlock(section, x, y, WINDOW_PX, True)
        for section in sections
        for x0, y0, x1, y1 in (each.bounds for each in section.glomeruli)
        for x, y in product(_starts(x0, x1), _starts(y0, y1))
    ]
    areas = np.array([each.area_mm2 for each in sections])
    wanted = round(OTHERS_PER_GLOMERULUS_BLOCK * len(blocks))
    chosen = rng.choice(len(sections), 2 * wanted, p=areas / areas.sum())
    others = (block for index in chosen for block in _other(sections[index], WINDOW_PX, rng))
    return blocks + list(islice(others, wanted))


def _starts(low: float, high: float) -> range:
    count = int((high - low) // WINDOW_PX)
    first = round((low + high - count * WINDOW_PX) / 2)
    return range(first, first + count * WINDOW_PX, WINDOW_PX)


def _other(section: Section, side_px: int, rng: np.random.Generator) -> Iterator[SampleBlock]:
    """A square on tissue that touches no glomerulus, if one can be found."""
    for _ in range(_TRIES if section.area_mm2 else 0):
        x, y = (round(each - side_px / 2) for each in section.tissue_place(rng))
        if not section.glomeruli_in(x, y, side_px):
            yield SampleBlock(section, x, y, side_px, False)
            return

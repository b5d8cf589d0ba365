"""Recognises the tiles that a scanner skipped, and only filled with one colour."""

import itertools
import math
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.runtime.pollen.legibility import Mask, patches
from exine.runtime.pollen.slide_files.damage import DamagedFileError
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide

_SAMPLES_A_SIDE, _SAMPLE_UM = 12, 40.0
_STEP_UM, _AROUND = 2.0, np.ones((3, 3), np.uint8)
_SAME_COLOUR_LEVELS = 12
_MOST_FLAT_OF_GRAINY = 0.7
"""JPEG flattens real glass in places: up to two thirds of a sample of an Aperio slide."""
_WIDEST_FLAT_GLASS_UM = 250.0
"""No square this wide is of one colour in mottled glass. That Aperio slide has one of 180 um."""
_LEAST_MOTTLED_SHARE, _LEAST_MOTTLED_SAMPLES = 0.25, 5
_BAND_STEPS = 64


class _Glass(NamedTuple):
    level: float
    is_grainy: bool
    """Whether the camera's noise is left in it, so that nothing scanned is of one colour."""
    is_mottled: bool
    """Whether at least some of that noise is left, as it is not in a drawing."""


class FillAwareReader:
    """Looks for fills in the green of a slide's middle plane. Any thread may call it."""

    def __init__(self, slide: WholeSlide) -> None:
        self._slide, self._plane = slide, slide.planes // 2
        self._step_px = max(1, round(_STEP_UM / slide.um_per_px))
        self._step_um = self._step_px * slide.um_per_px

    def read(self, x: int, y: int, width: int, height: int) -> tuple[list[Picture], Mask | None]:
        """A region's planes, and where all of them were scanned. None stands for everywhere."""
        slide = self._slide
        regions = [slide.read_plane(z, x, y, width, height) for z in range(slide.planes)]
        planes = [it.pixels for it in regions]
        masks = [*(it.is_scanned for it in regions), self._not_filled(planes[self._plane], x, y)]
        held = [it for it in masks if it is not None]
        return planes, np.logical_and.reduce(held) if held else None

    def _not_filled(self, pixels: Picture, x: int, y: int) -> Mask | None:
        green = self._green(pixels)
        is_filled = patches(_is_flat(green), self._step_um)
        if is_filled.any() and not self._glass.is_grainy:
            is_no_glass = np.abs(green - self._glass.level) > _SAME_COLOUR_LEVELS
            if self._glass.is_mottled and (is_filled & ~is_no_glass).any():
                with suppress(DamagedFileError):
                    is_no_glass |= self._is_widely_flat(x, y, *green.shape)
            is_filled &= is_no_glass
        if not is_filled.any():
            return None
        whole = cv2.dilate(is_filled.view(np.uint8), _AROUND)
        return np.asarray(cv2.resize(whole, pixels.shape[1::-1], interpolation=0) == 0)

    def _green(self, pixels: Picture) -> Picture:
        return np.ascontiguousarray(pixels[:: self._step_px, :: self._step_px, 1])

    def _is_widely_flat(self, x: int, y: int, rows: int, columns: int) -> Mask:
        """It looks beyond the field, into which only the end of a fill may reach."""
        side, step_px = round(_WIDEST_FLAT_GLASS_UM / self._step_um) | 1, self._step_px
        left, width = x - side * step_px, (columns + 2 * side) * step_px
        band_px = _BAND_STEPS * step_px
        bands = [
            self._green(self._slide.read_plane(self._plane, left, top, width, band_px).pixels)
            for top in range(y - side * step_px, y + (rows + side) * step_px, band_px)
        ]
        is_flat, square = _is_flat(np.vstack(bands)), np.ones((side, side), np.uint8)
        wide = cv2.morphologyEx(is_flat.view(np.uint8), cv2.MORPH_OPEN, square)
        return np.asarray(wide[side : side + rows, side : side + columns] > 0)

    @cached_property
    def _glass(self) -> _Glass:
        samples = self._samples()
        flat_shares = [_is_flat(green).mean() for green in samples]
        grainy = sum(share <= _MOST_FLAT_OF_GRAINY for share in flat_shares)
        partly_flat = len(samples) - grainy - flat_shares.count(1)
        bare = [spread for spread in map(np.ptp, samples) if spread <= _SAME_COLOUR_LEVELS]
        least_mottled = max(_LEAST_MOTTLED_SAMPLES, _LEAST_MOTTLED_SHARE * len(bare))
        return _Glass(
            float(np.median([np.median(green) for green in samples] or [0])),
            is_grainy=grainy > 4 * (1 + partly_flat),
            is_mottled=bool(np.count_nonzero(bare) >= least_mottled),
        )

    def _samples(self) -> list[Picture]:
        """Small ones, from all over what the file holds."""
        slide, samples = self._slide, []
        side_px = math.ceil(_SAMPLE_UM / slide.um_per_px)
        lefts, tops = (
            np.linspace(0, max(0, px - side_px), _SAMPLES_A_SIDE).astype(int).tolist()
            for px in (slide.width_px, slide.height_px)
        )
        for x, y in itertools.product(lefts, tops):
            with suppress(DamagedFileError):
                sample = slide.read_plane(self._plane, x, y, side_px, side_px)
                if sample.is_scanned is None:
                    samples.append(self._green(sample.pixels))
        return samples


def _is_flat(green: Picture) -> Mask:
    """Where a picture is exactly like its neighbours."""
    return np.asarray(cv2.morphologyEx(green, cv2.MORPH_GRADIENT, _AROUND) == 0)

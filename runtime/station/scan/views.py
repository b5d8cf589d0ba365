"""What a stack shows of the slide, in a few kilobytes, and how far two such views lie apart."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from exine.calibration.clarity import clarity
from exine.calibration.landmarks import small_grey
from exine.calibration.layers import jitter, peak_tiles, peaks_inside, tile_size_px
from exine.core.arrays import Floats, Picture
from exine.core.optics import Optics
from exine.runtime.pollen.fusion import Stack

_MOST_SPOTS = 6
# A spot nearer to the picture's edge could not be found again after a homing.
_MIDDLE_SHARE = 0.7
_SURROUND_TILES = 9
_NOISE_JITTERS = 8.0
_RIM_TILES = 3
# A grain's sharpest tile may lie anywhere on it.
_SAME_SPOT_MM, _ONE_THING_MM, _SPOTS_OF_A_PATTERN = 0.02, 0.07, 3


class StackView(NamedTuple):
    """The maps have one value for each tile of sharpness, about 4 um."""

    centre_mm: Floats
    """Where on the slide the stage was told to be."""
    z_um: float
    """The middle of the stack."""
    relief: Floats
    """How much sharper each tile gets within the stack. Nothing on the sensor shows in it."""
    shade: Floats
    """The middle plane, which shows the slide even when nothing comes into focus."""
    change: float
    """How many grey levels the middle plane differs from the first, at most."""
    spots: Floats
    """Rows of x and y from the centre in mm, z in um, relief and clarity.

    The first is the strongest of those in the picture's middle.
    """
    grey: Picture
    """A small picture of the first spot's plane."""

    @property
    def clarity(self) -> float:
        return float(self.spots[:, 4].max(initial=0))

    def aside_mm(self, share: float, optics: Optics) -> Floats:
        """A step by this share of the picture, towards the first spot so that it stays in view."""
        return np.asarray(np.copysign(optics.window_mm, self.spots[0, :2]) * share)

    def repeats_pattern_of(self, earlier: "StackView") -> bool:
        """Whether spots on more than one thing lie where they lay in the earlier picture."""
        spots_mm = earlier.spots[:, :2]
        apart_mm = np.linalg.norm(spots_mm[:, None] - self.spots[None, :, :2], axis=-1)
        again_mm = spots_mm[(apart_mm < _SAME_SPOT_MM).any(axis=1)]
        is_enough = len(again_mm) >= _SPOTS_OF_A_PATTERN
        return bool(is_enough and np.ptp(again_mm, axis=0).max() >= _ONE_THING_MM)


Look = Callable[[Floats, float], StackView | None]
"""Takes a stack at a place on the slide and a height. None if the place is opaque."""


def view_of(
    stack: Stack, z_um: Floats, optics: Optics, centre_mm: tuple[float, float]
) -> StackView:
    sharpness, tile_px = stack.sharpness, tile_size_px(optics.um_per_px)
    at_ends = np.maximum(sharpness[0], sharpness[-1]) + _NOISE_JITTERS * jitter(sharpness)
    relief = (sharpness.max(axis=0) - at_ends).clip(0)
    tiles = np.argwhere(peak_tiles(sharpness) & peaks_inside(sharpness))
    points_px = (tiles[:, ::-1] + 0.5) * tile_px
    order = np.lexsort((-relief[tuple(tiles.T)], ~is_central(points_px, optics)))[:_MOST_SPOTS]
    spots, planes = [], []
    for (row, column), at_px in zip(tiles[order], points_px[order], strict=True):
        planes.append(plane := int(sharpness[:, row, column].argmax()))
        clear = clarity(stack.planes[plane], at_px, optics.um_per_px)
        spots.append((*optics.to_slide_mm(at_px, (0, 0)), z_um[plane], relief[row, column], clear))
    middle = len(z_um) // 2
    first, shade = (_thinned(stack.planes[plane], tile_px, relief.shape) for plane in (0, middle))
    return StackView(
        centre_mm=np.array(centre_mm),
        z_um=float(z_um[middle]),
        relief=relief,
        shade=shade,
        change=float(np.abs(shade - first * shade.mean() / max(first.mean(), 1)).max()),
        spots=np.array(spots).reshape(-1, 5),
        grey=small_grey(stack.planes[planes[0]]) if planes else np.empty((0, 0), np.uint8),
    )


def is_central(points_px: Floats, optics: Optics) -> NDArray[np.bool_]:
    shares = points_px / (optics.width_px, optics.height_px)
    return np.asarray((np.abs(shares - 0.5) < _MIDDLE_SHARE / 2).all(axis=-1))


def _thinned(plane: Picture, tile_px: int, shape: tuple[int, ...]) -> Floats:
    green = plane[tile_px // 2 :: tile_px, tile_px // 2 :: tile_px, 1][: shape[0], : shape[1]]
    return np.asarray(cv2.blur(green.astype(np.float32), (3, 3)))


def without_rim(tiles: Floats) -> Floats:
    """A thing that one picture's edge cuts, or just misses, looks different in the next."""
    return tiles[_RIM_TILES:-_RIM_TILES, _RIM_TILES:-_RIM_TILES]


class Fit(NamedTuple):
    move_mm: Floats
    """From the first view's centre to the second's."""
    score: float
    """The correlation of what they share."""


class Overlay:
    """Correlates two maps at every shift between them."""

    def __init__(self, first: Floats, second: Floats, optics: Optics) -> None:
        window = (_SURROUND_TILES, _SURROUND_TILES)
        details = (each - cv2.blur(each, window) for each in (first, second))
        self._first, self._second = map(without_rim, details)
        self._tile_to_mm = optics.px_to_mm * tile_size_px(optics.um_per_px)
        self._size = np.array(self._first.shape[::-1])

    def shared(self, move_mm: Floats) -> tuple[Floats, Floats]:
        """The part of each map that the other should show too, after this move."""
        return self._parts(*self._in_tiles(move_mm))

    def score(self, move_mm: Floats) -> float:
        return float(self._scores_at(*self._in_tiles(move_mm)))

    def fit_near(self, move_mm: Floats, reach_mm: float) -> Fit:
        reach = int(reach_mm / np.linalg.norm(self._tile_to_mm[0])) + 1
        steps, (x, y) = np.arange(-reach, reach + 1), self._in_tiles(move_mm)
        return self._best(x + steps, y + steps)

    def fit_anywhere(self, least_share: float) -> Fit:
        """The best of the moves that leave this share of each side in both maps."""
        reach_x, reach_y = (self._size * (1 - least_share)).astype(int)
        return self._best(np.arange(-reach_x, reach_x + 1), np.arange(-reach_y, reach_y + 1))

    def _best(self, xs: NDArray[Any], ys: NDArray[Any]) -> Fit:
        scores = self._scores_at(xs[None, :], ys[:, None])
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        x, y = xs[column], ys[row]
        around = np.arange(-1, 2)
        lines = self._scores_at(x + around, y), self._scores_at(x, y + around)
        part = [(c - a) / max(2 * (2 * b - a - c), 1e-6) for a, b, c in lines]
        return Fit(self._tile_to_mm @ (np.clip(part, -1, 1) + np.array([x, y])), scores.max())

    def _in_tiles(self, move_mm: Floats) -> list[int]:
        return [round(each) for each in np.linalg.solve(self._tile_to_mm, move_mm)]

    def _parts(self, x: int, y: int) -> tuple[Floats, Floats]:
        width, height = (self._size - np.abs([x, y])).clip(0)
        return (
            self._first[max(0, y) :, max(0, x) :][:height, :width],
            self._second[max(0, -y) :, max(0, -x) :][:height, :width],
        )

    def _scores_at(self, x: Floats | int, y: Floats | int) -> Floats:
        width, height = self._size
        return np.asarray(
            self._scores[np.clip(y + height, 0, 2 * height), np.clip(x + width, 0, 2 * width)]
        )

    @cached_property
    def _scores(self) -> Floats:
        """The middle is no move, and the rim no overlap."""
        width, height = self._size

        def correlated(first: Floats, second: Floats) -> Floats:
            padded = cv2.copyMakeBorder(first, height, height, width, width, cv2.BORDER_CONSTANT)
            return np.asarray(cv2.matchTemplate(padded, second, cv2.TM_CCORR))

        def energy(values: Floats) -> Floats:
            """The sum of squares in the part that each move leaves shared."""
            sums = cv2.integral(values * values, sdepth=cv2.CV_64F)
            ys, xs = np.arange(-height, height + 1), np.arange(-width, width + 1)
            rows = sums[(ys + height).clip(0, height)] - sums[ys.clip(0)]
            return np.asarray(rows[:, (xs + width).clip(0, width)] - rows[:, xs.clip(0)])

        energies = energy(self._first) * energy(self._second)[::-1, ::-1]
        return np.asarray(correlated(self._first, self._second) / np.sqrt(energies.clip(0) + 1))

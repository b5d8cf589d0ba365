"""Tells which parts of a picture could have shown a grain, where no second look can be taken.

A scanner's file or a photograph may be partly skipped, dark or blurred. Those parts leave the
examined area, together with whatever was found in them.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats, Picture
from exine.runtime.pollen.preprocessing import resized

DARK_LEVEL, SATURATED_LEVEL = 30, 254
OUT_OF_FOCUS = "out of focus"
REASONS = (None, "skipped", "dark", "overexposed", OUT_OF_FOCUS)
_READABLE, _SKIPPED, _DARK, _OVEREXPOSED, _BLURRED = range(len(REASONS))

RIM_UM = 15.0
"""A grain whose centre is nearer a hard edge is cut, and would be counted or lost by chance."""

_CELL_UM = 2.0
_LEAST_PATCH_UM = 60.0
"""Anything smaller is a particle or its halo, and no fault of the picture."""
_FIELD_STOP_SHARE = 0.25
_CLIPPED_GLASS_SHARE = 0.25

_FOCUS_UM_PER_PX = 0.8
_SHARP_DETAIL = 0.55
"""A spot's finest detail over its contrast. Real particles in focus give 2 to 7. Blurred by a
sigma of 1.7 um, where most grains are lost, they give under 0.3."""
_JPEG_SIGMA_PX, _SHARP_COARSER_DETAIL = 1.4, 0.27
"""A coarse JPEG's blocks pass for the finest detail, so a sharp spot must outlast this smoothing
too. Real particles in focus then give 0.35 to 2."""
_FAINT_SPOT, _DARK_SPOT = 0.05, 0.12
_LEAST_SHARP_SHARE = 0.1
_LEAST_SPOTS = {1: (2, 4), 0.5: (3, 10), 0.25: (3, 10)}
"""For a share of the picture, how many dark spots show a blur, and how many faint ones.
A few faint ones may be dirt in the optics."""
_LEAST_QUARTER_UM = 150.0
_TIGHT_CROP_UM = 80.0
"""A narrower picture shows too little glass beside its grain for its focus to be judged."""
_NOISE_PEAK_RATIO, _USUAL_NOISE = 18, 0.04
"""Pure noise peaks at some 16 times its lowest fifth, and seldom above this share of the glass."""
_FALSE_EDGE_UM, _CREASE_UM = 30.0, 10.0

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Legibility:
    faults: NDArray[np.uint8]
    """A map over the whole picture, of indices into REASONS."""
    shows_detail: bool = False
    """Whether anything in it is sharp. Bare glass looks like tape that is far out of focus."""

    def reason(self, within: Mask | None = None) -> str | None:
        """The commonest fault, or None if there is none."""
        faults = self.faults if within is None else self.faults[within]
        counts = np.bincount(faults[faults > _READABLE], minlength=1)
        return REASONS[int(counts.argmax())]

    def share(self, within: Mask | None = None) -> float:
        """How much can be read, from 0 to 1."""
        faults = self.faults if within is None else self.faults[within]
        return 1 - np.count_nonzero(faults) / faults.size

    def lit_share(self, within: Mask | None = None) -> float:
        faults = self.faults if within is None else self.faults[within]
        return 1 - np.count_nonzero(faults == _DARK) / faults.size

    def is_readable(self, places: Floats) -> Mask:
        """For N x 2 places, each as shares of the picture's width and height."""
        size = np.array(self.faults.shape[::-1])
        columns, rows = np.clip(places * size, 0, size - 1).astype(int).T
        return np.asarray(self.faults[rows, columns] == _READABLE)


def legibility(picture: Picture, um_per_px: float, is_scanned: Mask | None = None) -> Legibility:
    """Judges one plane, or a fused stack."""
    size = [max(1, round(px * um_per_px / _CELL_UM)) for px in picture.shape[1::-1]]
    red, green, blue = cv2.split(cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST_EXACT))
    # Fuchsin passes red, so even a heap of grains is not dark in every colour.
    brightest = np.maximum(np.maximum(red, green), blue)
    is_saturated = np.minimum(np.minimum(red, green), blue) >= SATURATED_LEVEL
    dark_level = max(DARK_LEVEL, _FIELD_STOP_SHARE * _quantile(brightest[::4, ::4], 0.9))
    faults = np.zeros(brightest.shape, np.uint8)
    faults[_with_their_tips(brightest < dark_level)] = _DARK
    faults[patches(is_saturated, _CELL_UM)] = _OVEREXPOSED
    if is_scanned is not None:
        held = cv2.resize(is_scanned.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        faults[held == 0] = _SKIPPED
    # Where the glass itself is clipped, what remains are islands around the darkest particles.
    is_left = faults == _READABLE
    if (is_saturated & is_left).sum() > _CLIPPED_GLASS_SHARE * is_left.sum():
        faults[is_left] = _OVEREXPOSED
    if faults.any():
        kernel = np.ones((round(_LEAST_PATCH_UM / _CELL_UM) | 1,) * 2, np.uint8)
        faults = cv2.morphologyEx(faults, cv2.MORPH_CLOSE, kernel).astype(np.uint8)
        # A field stop fades out, and a grain beside it is seen as well as it is lit.
        cuts = cv2.dilate(faults * (faults != _DARK), _disc(2 * RIM_UM / _CELL_UM))
        faults = np.where(faults == _READABLE, cuts, faults).astype(np.uint8)
    if faults.all() or min(picture.shape[:2]) * um_per_px < _TIGHT_CROP_UM:
        return Legibility(faults)
    places, is_sharp, is_dark = _spots(picture, um_per_px)
    # The edge of a field stop or of a skipped tile is sharp whatever the focus.
    reach = np.ones((round(2 * _FALSE_EDGE_UM / _CELL_UM),) * 2, np.uint8)
    is_clear = Legibility(cv2.dilate(faults, reach).astype(np.uint8)).is_readable(places)
    _mark_blurred(faults, places[is_clear], is_sharp[is_clear], is_dark[is_clear])
    # The filters mirror the picture at its edge, which makes a sharp crease of a soft slope.
    inside_um = np.minimum(places, 1 - places) * picture.shape[1::-1] * um_per_px
    is_clear &= inside_um.min(axis=1) > _CREASE_UM
    return Legibility(faults, bool(is_sharp[is_clear].any()))


def patches(is_odd: Mask, um_per_px: float) -> Mask:
    """A mask without its parts that are no larger than a particle."""
    if not is_odd.any():
        return is_odd
    side_px = round(_LEAST_PATCH_UM / um_per_px) | 1
    square = np.ones((side_px, side_px), np.uint8)
    return np.asarray(cv2.morphologyEx(is_odd.view(np.uint8), cv2.MORPH_OPEN, square) > 0)


def _with_their_tips(is_dark: Mask) -> Mask:
    """The large dark parts, each whole: a field stop narrows to nothing at the picture's sides."""
    if not (is_large := patches(is_dark, _CELL_UM)).any():
        return is_large
    _, numbers = cv2.connectedComponents(is_dark.view(np.uint8))
    return np.isin(numbers, np.flatnonzero(np.bincount(numbers[is_large])))


def _disc(diameter_px: float) -> Any:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(diameter_px) | 1,) * 2)


def _mark_blurred(faults: NDArray[np.uint8], places: Floats, is_sharp: Mask, is_dark: Mask) -> None:
    """Marks the picture, a half or a quarter, where it shows things and hardly any is sharp."""
    spans = (0, 1), (0, 0.5), (0.5, 1)
    can_be_halved = min(faults.shape) * _CELL_UM >= 2 * _LEAST_QUARTER_UM
    for across, down in itertools.product(spans if can_be_halved else spans[:1], repeat=2):
        low, high = np.array([across, down]).T
        (x0, y0), (x1, y1) = (np.array([low, high]) * faults.shape[::-1]).astype(int)
        part = faults[y0:y1, x0:x1]
        is_here = ((places >= low) & (places < high)).all(axis=1)
        least_dark, least_faint = _LEAST_SPOTS[float((high - low).prod())]
        sharp, dark = is_sharp[is_here].sum(), is_dark[is_here].sum()
        is_much = dark >= least_dark or (is_here.sum() >= least_faint and not sharp)
        if is_much and sharp <= _LEAST_SHARP_SHARE * dark:
            part[part == _READABLE] = _BLURRED


def _spots(picture: Picture, um_per_px: float) -> tuple[Floats, Mask, Mask]:
    """Where things stand out from the glass, and which of them are sharp, and which dark."""
    zoom = min(1, um_per_px / _FOCUS_UM_PER_PX)
    width, height = (max(1, round(px * zoom)) for px in picture.shape[1::-1])
    grey = cv2.cvtColor(resized(picture, width, height), cv2.COLOR_RGB2GRAY).astype(np.float32)
    glass = max(DARK_LEVEL, _quantile(grey[::8, ::8], 0.8))
    smooth = cv2.GaussianBlur(grey, (0, 0), 3)
    contrast = cv2.absdiff(smooth, cv2.blur(smooth, (15, 15)))
    depths = cv2.blur(smooth, (75, 75)) - smooth
    is_peak = contrast >= cv2.dilate(contrast, np.ones((31, 31), np.uint8))
    stands_out = (depths > _FAINT_SPOT * glass) | (contrast > 0.04 * glass)
    rows, columns = spots = np.divmod(np.flatnonzero(is_peak & stands_out), width)
    contrasts = contrast[spots].clip(0.04 * glass, 0.15 * glass)
    finest, coarser = (_detail(grey, it, glass, spots) / contrasts for it in (1, _JPEG_SIGMA_PX))
    # In coarser pixels the same blur leaves more detail.
    is_sharp = finest > _SHARP_DETAIL * um_per_px / zoom / _FOCUS_UM_PER_PX
    is_sharp &= coarser > _SHARP_COARSER_DETAIL
    is_dark = depths[spots] > _DARK_SPOT * glass
    return np.column_stack([columns / width, rows / height]), is_sharp, is_dark


def _detail(grey: Floats, sigma_px: float, glass: float, spots: tuple[Any, Any]) -> Floats:
    """How far the detail at each spot exceeds the noise. Blur removes it, whatever the shape."""
    fine = np.abs(cv2.Laplacian(cv2.Laplacian(cv2.GaussianBlur(grey, (0, 0), sigma_px), -1), -1))
    detail = cv2.dilate(fine, np.ones((15, 15), np.uint8))
    # On thickly covered tape even the quietest places hold particles, whose detail is no noise.
    usual_noise = _USUAL_NOISE * glass / sigma_px**4
    most_noise = max(_NOISE_PEAK_RATIO * _quantile(fine[::5, ::5], 0.2), usual_noise)
    return np.asarray(detail[spots] - min(1.5 * _quantile(detail[::8, ::8], 0.2), most_noise))


def _quantile(values: NDArray[Any], share: float) -> float:
    """The nearest value, since `np.quantile` would take half the time of a small picture."""
    rank = round(share * (values.size - 1))
    return float(np.partition(values, rank, axis=None)[rank])

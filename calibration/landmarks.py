"""Finds a patch of one picture again in another, to a fraction of a pixel."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from exine.core.arrays import Floats, Picture

_SMALL_WIDTH_PX = 400
_NOISE_BLUR_PX = 1.0
_BACKGROUND_PX = 31
_OPAQUE_SHARE = 0.35
_SAME_SCORE = 0.8
_ABOUT_EQUAL = 0.08
_LOOKALIKE_SCORE = 0.85


def reduction(width_px: int) -> int:
    """How many of the camera's pixels lie along one of a small picture."""
    return max(1, round(width_px / _SMALL_WIDTH_PX))


def small_grey(picture: Picture) -> Picture:
    step = reduction(picture.shape[1])
    height, width = picture.shape[0] // step, picture.shape[1] // step
    grey = cv2.cvtColor(picture[: height * step, : width * step], cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)


def detail(grey: Picture, blank: Picture) -> Floats:
    """What the slide adds to a blank picture. Dust and shading would match at no shift."""
    light = np.maximum(blank, np.float32(1))
    passed = np.where(light > _OPAQUE_SHARE * light.mean(), grey / light, np.float32(1))
    background = cv2.blur(passed, (_BACKGROUND_PX, _BACKGROUND_PX))
    return np.asarray(cv2.GaussianBlur(passed, (0, 0), _NOISE_BLUR_PX) - background)


def correlation(first: Floats, second: Floats) -> float:
    """The correlation of two pictures of one size. It is 0 if either is blank."""
    first, second = first - first.mean(), second - second.mean()
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))


class Match(NamedTuple):
    at_px: Floats
    """The patch's middle, from the small picture's middle."""
    score: float


@dataclass(frozen=True)
class Landmark:
    patch: Floats
    at_px: Floats

    @classmethod
    def richest(cls, view: Floats, margin: float) -> "Landmark":
        """The patch with most in it, whose middle is a share of each side from the edges."""
        side = min(view.shape) // 4
        energy = cv2.GaussianBlur(view * view, (0, 0), side / 5)
        top, left = (max(side // 2, round(margin * length)) for length in view.shape)
        inside = energy[top : view.shape[0] - top - 1, left : view.shape[1] - left - 1]
        x, y = np.add(cv2.minMaxLoc(inside)[3], (left, top)) - side // 2
        at_px = np.array([x, y]) + (side - np.array(view.shape[::-1])) / 2
        return cls(view[y : y + side, x : x + side], at_px)

    def find(self, view: Floats, near_px: Floats | None = None) -> Match | None:
        """Small specks look alike, so of about equal matches it takes that nearest `near_px`."""
        scores = cv2.matchTemplate(view, self.patch, cv2.TM_CCOEFF_NORMED)
        _, score, _, (x, y) = cv2.minMaxLoc(scores)
        first_px = (len(self.patch) - np.array(view.shape[::-1])) / 2
        if near_px is not None and score >= _SAME_SCORE:
            is_peak = scores >= cv2.dilate(scores, np.ones((5, 5), np.uint8))
            peaks = np.argwhere(is_peak & (scores > score - _ABOUT_EQUAL))[:, ::-1]
            x, y = peaks[np.linalg.norm(peaks + first_px - near_px, axis=1).argmin()]
        if score < _SAME_SCORE or x in (0, scores.shape[1] - 1) or y in (0, len(scores) - 1):
            return None
        corner = _subpixel_peak(scores[y - 1 : y + 2, x - 1 : x + 2].astype(float)) + np.array(
            [x, y]
        )
        return Match(corner + first_px, score)

    def is_unique_in(self, view: Floats) -> bool:
        """A ruling or a long fibre matches in many places."""
        scores = cv2.matchTemplate(view, self.patch, cv2.TM_CCOEFF_NORMED)
        cv2.circle(scores, cv2.minMaxLoc(scores)[3], len(self.patch) // 8, [0], cv2.FILLED)
        return bool(scores.max() < _LOOKALIKE_SCORE)


def _subpixel_peak(scores: Floats) -> Floats:
    """The top of the paraboloid through 3 x 3 scores, from their middle."""
    slope = np.array([scores[1, 2] - scores[1, 0], scores[2, 1] - scores[0, 1]]) / 2
    twist = (scores[2, 2] + scores[0, 0] - scores[0, 2] - scores[2, 0]) / 4
    bends = [[np.diff(scores[1], 2)[0], twist], [twist, np.diff(scores[:, 1], 2)[0]]]
    return np.asarray(-np.linalg.lstsq(np.array(bends), slope, rcond=None)[0].clip(-1, 1))

"""Makes crops of what real slides show too seldom to learn from."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from exine.core.arrays import Picture
from exine.runtime.pollen.slide_files.view import Colour

INKED = 0.2
"""The share of loose fragments that are a marker's dot instead."""


class TissueCrop(NamedTuple):
    picture: Picture
    masks: list[Picture]
    """One for each glomerulus, 255 inside it."""


def with_neighbour(crop: TissueCrop, donor: TissueCrop, rng: np.random.Generator) -> TissueCrop:
    """Slides the donor's central glomerulus out of the first one until the two just touch."""
    side = len(crop.picture)
    given = next((mask for mask in donor.masks if mask[side // 2, side // 2]), None)
    if given is None:
        return crop
    taken = np.bitwise_or.reduce(crop.masks)
    x, y, width, height = cv2.boundingRect(crop.masks[0])
    start = np.array([x + width / 2, y + height / 2]) - side / 2
    angle = rng.uniform(0, 2 * math.pi)
    for distance in range(8, side, 3):
        offset = np.rint(start + distance * np.array([math.cos(angle), math.sin(angle)]))
        move = np.column_stack([np.eye(2), offset])
        mask = cv2.warpAffine(given, move, (side, side), flags=cv2.INTER_NEAREST)
        if cv2.countNonZero(mask & taken) < 0.02 * cv2.countNonZero(given):
            break
    # With a rim of its own surroundings, so that the seam does not give the outline away.
    rim = cv2.dilate(mask, np.ones((9, 9), np.uint8)) & ~taken
    moved = cv2.warpAffine(donor.picture, move, (side, side), borderMode=cv2.BORDER_REFLECT)
    return TissueCrop(_blended(moved, crop.picture, rim), [*crop.masks, mask & ~taken])


def alone_on_glass(crop: TissueCrop, glass: Colour, rng: np.random.Generator) -> TissueCrop:
    """Leaves only the glomeruli, or else a round fragment, so that lying loose tells nothing."""
    picture = crop.picture
    if crop.masks:
        rim_px = 2 * int(rng.integers(4)) + 1
        kept = cv2.dilate(np.bitwise_or.reduce(crop.masks), np.ones((rim_px, rim_px), np.uint8))
    else:
        kept = _blob(len(picture), rng)
        if rng.random() < INKED:
            ink = rng.uniform(0, 200, 3) + rng.normal(0, rng.uniform(0, 8), picture.shape)
            picture = ink.clip(0, 255).astype(np.uint8)
    bare = np.full_like(picture, glass)
    return TissueCrop(_blended(picture, bare, kept), crop.masks)


def _blob(side_px: int, rng: np.random.Generator) -> Picture:
    """The mask of a random shape about the size of a glomerulus, from round to ragged."""
    angles, waves = np.linspace(0, 2 * math.pi, 48, endpoint=False), np.arange(2, 9)[:, None]
    swings = rng.normal(0, rng.uniform(0, 0.4) / waves)
    ripples = (swings * np.cos(waves * angles + rng.uniform(0, 2 * math.pi, waves.shape))).sum(0)
    radii = side_px * rng.uniform(0.12, 0.36) * np.exp(ripples)
    points = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    points += side_px * rng.uniform(0.35, 0.65, 2)
    return cv2.fillPoly(np.zeros((side_px, side_px), np.uint8), [points.astype(np.int32)], 255)


def _blended(top: Picture, bottom: Picture, mask: Picture) -> Picture:
    alpha = cv2.blur(mask, (3, 3)).astype(np.float32) / 255
    return cv2.blendLinear(top, bottom, alpha, 1 - alpha)

"""Sprites from photographs and from the virtual microscope's particles."""

from typing import Any

import cv2
import numpy as np

from exine.core.arrays import Floats, Picture
from exine.export.synthesis import optics
from exine.export.synthesis.sprites import Sprite, absorbance_of, blurred, make_sprite
from exine.firmware_bridge.virtual.particles import SIZES_UM, draw_particle
from exine.runtime.pollen.preprocessing import CROP_SPAN, cut_crop

SIDE_PX, LOBED_PX = 120, 200
GRAIN_SIZES_UM = (14.0, 95.0)
BLURRED_GRAIN_SIZES_UM = (12.0, 24.0)
"""A crop without fine detail was enlarged from a small grain."""
DISC_SIZES_UM = (5.0, 10.5)
"""Enlarged to a grain's size, a plain disc such as a blood cell would pass for one."""


def _standing_out(absorbance: Floats) -> Any:
    """1 where colour or texture differs from the background."""
    grey = absorbance.mean(axis=2)
    texture = blurred(np.abs(blurred(grey, 0.8) - blurred(grey, 2.5)), 1.5)
    contrast = blurred(np.minimum(absorbance.max(axis=2), 0.8), 1) + 3 * texture
    return (contrast > max(0.42 * np.percentile(contrast, 85), 0.04)).astype(np.uint8)


def cut_grain(
    picture: Picture, box: Floats, label: str, sizes_um: tuple[float, float] | None = None
) -> Sprite | None:
    """The convex shape that stands out of a box, or None if there is none."""
    absorbance = absorbance_of(cut_crop(picture, box, SIDE_PX))
    halves_px = (box[2:] - box[:2]) / max(box[2:] - box[:2]) * SIDE_PX / CROP_SPAN / 2
    steps = np.abs(np.arange(SIDE_PX) - (SIDE_PX - 1) / 2)
    within = (steps[None] / halves_px[0]) ** 3 + (steps[:, None] / halves_px[1]) ** 3 < 1
    # A colourless grain shows as a few faint arcs, so its contrast is raised to find them.
    gain = max(1, 0.3 / (np.percentile(np.abs(absorbance[within]), 95) + 0.02))
    mask = _standing_out(absorbance * gain) * within
    large = _large_contours(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3))))
    if not large:
        return None
    hull = np.zeros_like(mask)
    cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(large)), (1,))
    if hull.sum() < 0.35 * within.sum():
        return None
    soft = blurred(hull, 2)
    grey = absorbance.mean(axis=2)
    fine, coarse = (
        np.abs(blurred(grey, s) - blurred(grey, 2 * s))[soft > 0.7].mean() for s in (0.7, 2.5)
    )
    sizes_um = sizes_um or (GRAIN_SIZES_UM if fine > 0.3 * coarse else BLURRED_GRAIN_SIZES_UM)
    return _masked_sprite(absorbance, soft, sizes_um, label)


def cut_lobed_grain(crop: Picture, label: str, sizes_um: tuple[float, float]) -> Sprite | None:
    """A large grain with the notches between its air sacs, from a tight crop."""
    absorbance = absorbance_of(cut_crop(crop, np.array([0.0, 0, *crop.shape[1::-1]]), LOBED_PX))
    contrast = blurred(absorbance.max(axis=2), 1)
    mask = (contrast > min(0.4 * np.percentile(contrast, 80), 0.2)).astype(np.uint8)
    large = _large_contours(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((5, 5))))
    if not large:
        return None
    body = np.zeros_like(mask)
    cv2.fillPoly(body, [max(large, key=cv2.contourArea)], (1,))
    return _masked_sprite(absorbance, blurred(body, 2), sizes_um, label)


def _large_contours(mask: Any) -> list[Any]:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [contour for contour in contours if cv2.contourArea(contour) > 150]


def _masked_sprite(
    absorbance: Floats, soft_mask: Floats, sizes_um: tuple[float, float], label: str
) -> Sprite:
    with_halo = absorbance * np.clip(soft_mask * 4, 0, 1)[..., None]
    return make_sprite(with_halo, np.clip(soft_mask * 3 - 1.6, 0, 1), sizes_um, label)


def cut_objects(whitened: Picture) -> list[Sprite]:
    """The separate dark things in a picture that holds no pollen."""
    absorbance = absorbance_of(whitened)
    mask = cv2.morphologyEx(_standing_out(absorbance), cv2.MORPH_OPEN, np.ones((3, 3)))
    sprites = []
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        (x, y), radius_px = cv2.minEnclosingCircle(contour)
        if not 9 < radius_px < 90 or cv2.contourArea(contour) < 0.5 * radius_px**2:
            continue
        zoom = optics.LENGTH_PX / 2 / radius_px
        move = np.array(
            [[zoom, 0, optics.SIDE_PX / 2 - zoom * x], [0, zoom, optics.SIDE_PX / 2 - zoom * y]]
        )
        body = np.zeros((optics.SIDE_PX, optics.SIDE_PX), np.uint8)
        cv2.fillPoly(body, [cv2.transform(contour, move)], (1,))
        soft = blurred(body, 2)
        seen: Any = cv2.warpAffine(absorbance, move, body.shape, flags=cv2.INTER_CUBIC)
        is_disc = cv2.contourArea(contour) > 0.66 * np.pi * radius_px**2
        sizes_um = DISC_SIZES_UM if is_disc else (9.0, min(max(radius_px * 1.2, 16), 70.0))
        seen *= np.clip(soft * 4, 0, 1)[..., None]
        sprites.append(make_sprite(seen, np.clip(soft * 3 - 1.2, 0, 1), sizes_um))
    return sprites


def cut_scrap(whitened: Picture, rng: np.random.Generator) -> Sprite:
    """A ragged piece of real texture, so that looking real is no sign of being pollen."""
    side_px = min(int(rng.uniform(60, 220)), *whitened.shape[:2])
    top, left = (rng.integers(length - side_px + 1) for length in whitened.shape[:2])
    patch = whitened[top : top + side_px, left : left + side_px]
    absorbance = absorbance_of(
        cv2.resize(patch, (optics.SIDE_PX,) * 2, interpolation=cv2.INTER_AREA)
    )
    grey = absorbance.mean(axis=2)
    texture = (grey - grey.mean()) * min(rng.uniform(0.1, 0.4) / (grey.std() + 1e-3), 4)
    canvas = optics.canvas_for(30, rng)
    depth_um = canvas.depth_in_ellipse_um(25, rng.uniform(13, 25))
    depth_um += np.clip(rng.uniform(0.9, 2) * canvas.mottle(rng.uniform(3, 7)) + 3 * texture, -5, 4)
    body = optics.inside(depth_um, rng.uniform(0.4, 1.5))
    colour = (optics.PINK, optics.PINK, optics.BROWN, optics.GREY)[rng.integers(4)]
    refraction = body * texture + rng.uniform(0, 0.9) * optics.line(depth_um, 0.2, 0.6)
    pigment = body * (1 + texture) * rng.uniform(0.1, 1.4)
    return make_sprite(optics.exposed(canvas, pigment, colour, refraction), body, (12, 80), "flake")


def virtual_particle(kind: str, rng: np.random.Generator) -> Sprite:
    least, greatest = SIZES_UM[kind]
    size_um = least * (greatest / least) ** rng.random()
    um_per_px = max(size_um / optics.LENGTH_PX, 0.2)
    absorbance = -np.log(draw_particle(kind, size_um, um_per_px, int(rng.integers(2**31))))
    body = np.clip(absorbance.max(axis=2) * 5 - 0.25, 0, 1)
    return make_sprite(absorbance, body, (size_um * 0.97, size_um * 1.03))

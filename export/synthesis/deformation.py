"""New grains from a sprite's own pixels: crumpled, bleached, or joined into a tetrad or polyad."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from exine.core.arrays import Floats
from exine.export.synthesis import optics
from exine.export.synthesis.compound_taxa import COMPOUND_SIZES_UM, POLYAD, TETRAD
from exine.export.synthesis.optics import distance_um, inside, line
from exine.export.synthesis.sprites import Sprite, blurred, decoded, faded, make_sprite
from exine.firmware_bridge.virtual.particles import Canvas

CRUMPLED = "crumpled grain"
CRUMPLED_SIZES_UM = (17.0, 55.0)

_CANVAS_UM = 30.0
"""Deformations are drawn for a grain of this size, whatever size it is pasted at."""


def _sampled(grain: Sprite, radius: Any, angle: Any, blur_px: float = 0) -> Floats:
    """Absorbance and body at polar coordinates, in which radius 1 is the grain's own outline."""
    layers = np.dstack(decoded(grain))
    outline = grain.outline_px - (middle := grain.outline_px.mean(axis=0))
    turns = np.arctan2(outline[:, 1], outline[:, 0])
    reach_px = radius * np.interp(angle, turns, np.hypot(*outline.T), period=2 * np.pi)
    x, y = (
        np.asarray(reach_px * part(angle) + offset + (len(layers) - 1) / 2, np.float32)
        for part, offset in zip((np.cos, np.sin), middle, strict=True)
    )
    return np.asarray(cv2.remap(blurred(layers, blur_px), x, y, cv2.INTER_LINEAR))


def _collapsed_radius(canvas: Canvas) -> Any:
    """1 on the outline of a grain whose wall has fallen flat or inwards in a few places."""
    rng = canvas.rng
    x, y = canvas.along_um, canvas.across_um / rng.uniform(0.68, 1)
    radius, angle = np.hypot(x, y) / (0.5 * _CANVAS_UM), np.arctan2(y, x)
    count, sharpness = int(rng.choice([1, 2, 2, 3, 3, 3, 4, 4, 5])), rng.uniform(5, 18)
    total = radius**sharpness
    for turn in (np.arange(count) + rng.normal(0, 0.16, count)) * 2 * np.pi / count:
        facing = np.maximum(np.cos(angle - turn), 0)
        dent = 1 + 0.4 * rng.random() ** 3 * facing ** rng.uniform(8, 30)
        total += (radius * facing * dent / rng.uniform(0.62, 1)) ** sharpness
    wobble = rng.uniform(0, 0.04) * optics.waviness(canvas, range(4, 10))
    return 0.95 * total ** (1 / sharpness) * (1 + wobble)


def crumpled(grain: Sprite, rng: np.random.Generator) -> Sprite:
    """A dried or emptied grain: angular, dented and folded, but with its wall still whole."""
    canvas = optics.canvas_for(_CANVAS_UM, rng)
    radius = _collapsed_radius(canvas)
    twist = rng.uniform(0, 6.3) + rng.uniform(0, 0.12) * canvas.mottle(9)
    layers = _sampled(grain, radius, canvas.angle + twist)
    absorbance, body = layers[..., :3], layers[..., 3]
    folds = optics.creases(canvas, _CANVAS_UM, int(rng.integers(0, 5)))
    shade = rng.uniform(0, 0.2) * canvas.mottle(rng.uniform(4, 9))
    for _ in range(rng.choice([0, 1, 1, 2, 3])):  # A hollow, or a flap that doubles the wall.
        place_um = rng.uniform(-11, 11, 2).tolist()
        depth_um = rng.uniform(5, 12) - distance_um(canvas, *place_um) + canvas.mottle(8)
        shade += rng.uniform(-0.5, 0.5) * inside(depth_um, rng.uniform(0.6, 3))
        folds += rng.uniform(0, 0.8) * line(depth_um, 0, rng.uniform(0.5, 1.3))
    folds += rng.uniform(0, 0.6) * line(radius, 0.92, rng.uniform(0.05, 0.14))
    folds = blurred(folds, rng.uniform(0.5, 2)) * body
    own_colour = absorbance[body > 0.5].mean(axis=0)
    absorbance = absorbance * np.exp(shade * body)[..., None]
    absorbance += folds[..., None] * (rng.uniform(0.2, 0.8) * own_colour + rng.uniform(0.03, 0.3))
    return make_sprite(absorbance, body, CRUMPLED_SIZES_UM, CRUMPLED)


def warped(grain: Sprite, rng: np.random.Generator) -> Sprite:
    """Another grain of the same kind: slightly bent, and with other proportions."""
    layers: Any = np.dstack(decoded(grain))
    side_px = len(layers)
    shifts_px = rng.normal(0, 0.022 * side_px, (3, 3, 2)).astype(np.float32)
    places = np.dstack(np.meshgrid(*[np.arange(side_px, dtype=np.float32)] * 2))
    places += cv2.resize(shifts_px, (side_px, side_px), interpolation=cv2.INTER_CUBIC)
    layers = cv2.remap(layers, places[..., 0], places[..., 1], cv2.INTER_LINEAR)
    return make_sprite(layers[..., :3], layers[..., 3], grain.sizes_um, grain.label)


def bleached(grain: Sprite, rng: np.random.Generator) -> Sprite:
    """A grain that took no stain, in a mountant of nearly its own refractive index."""
    return replace(faded(grain, rng, (0.14, 0.55)), sizes_um=(20.0, 60.0))


def _ring(count: int, radius: float, first_turn: float = 0) -> Floats:
    turns = first_turn + np.arange(count) * 2 * np.pi / count
    return np.asarray(radius * np.column_stack([np.cos(turns), np.sin(turns)]))


def _cell_layer(grain: Sprite, canvas: Canvas, places: Floats, cell_radius: float) -> Floats:
    """Copies of a grain pressed flat against each other. Lengths are in canvas radii."""
    rng = canvas.rng
    points = np.dstack([canvas.along_um, canvas.across_um]) / (0.5 * _CANVAS_UM)
    distances = np.linalg.norm(points[:, :, None] - places, axis=3)
    owner = distances.argmin(axis=2)
    offsets = points - places[owner]
    apart = places[None] - places[:, None]
    towards = 2 * apart / (np.sum(apart**2, axis=2, keepdims=True) + 1e-9)
    at_contact = np.einsum("yxk,yxnk->yxn", offsets, towards[owner]).clip(0)
    at_contact *= rng.uniform(0.84, 0.97)
    power = rng.uniform(10, 30)
    room = 1.03 - np.hypot(*places.T)[owner]
    outwards = 1 + (np.linalg.norm(points, axis=2) - 1.03) / room
    free = np.maximum(distances.min(axis=2) / cell_radius, outwards)
    radius = (at_contact**power).sum(axis=2) + free**power
    angle = np.arctan2(offsets[..., 1], offsets[..., 0]) + rng.uniform(0, 6.3, len(places))[owner]
    layers = _sampled(grain, radius ** (1 / power), angle, 0.35 / cell_radius)
    wall = line(at_contact.max(axis=2), 0.95, 0.12) * layers[..., 3] * rng.uniform(-0.2, 0.5)
    layers[..., :3] *= (1 + wall)[..., None]
    layers[..., 3] = inside(1 - free, 0.08)
    return layers


def tetrad(grain: Sprite, rng: np.random.Generator) -> Sprite:
    """Four cells that stay together, as in Ericaceae, Juncaceae and Typha latifolia."""
    canvas, away = optics.canvas_for(_CANVAS_UM, rng), rng.uniform(0.27, 0.47)
    pair = _ring(2, away)
    in_focus, behind = (
        (_ring(3, away), np.zeros((1, 2))),
        (_ring(3, away), _ring(1, 0.6 * away, np.pi / 3)),
        (pair, pair[:, ::-1]),
        (_ring(4, away + 0.07), None),
        (np.vstack([0.72 * pair, 1.22 * pair[:, ::-1]]), None),
    )[rng.choice(5, p=[0.35, 0.15, 0.15, 0.2, 0.15])]
    in_focus = in_focus + rng.normal(0, 0.02, in_focus.shape)
    cell_radius = 1 - float(np.hypot(*in_focus.T).max())
    layers = _cell_layer(grain, canvas, in_focus, cell_radius)
    if behind is not None:
        far = blurred(_cell_layer(grain, canvas, behind, cell_radius), rng.uniform(0.6, 3))
        far[..., :3] *= 1 - rng.uniform(0.4, 1) * layers[..., 3:]
        layers += far
    return make_sprite(
        layers[..., :3], layers[..., 3].clip(0, 1), COMPOUND_SIZES_UM[TETRAD], TETRAD
    )


def polyad(grain: Sprite, rng: np.random.Generator) -> Sprite:
    """Eight to 32 cells in a disc, as in Acacia. Four central ones hide four more."""
    canvas = optics.canvas_for(_CANVAS_UM, rng)
    inner, outer = ((4, 8), (4, 8), (4, 8), (4, 8), (2, 6), (6, 11))[rng.integers(6)]
    outer_radius = rng.uniform(0.6, 0.72)
    inner_places = _ring(inner, {2: 0.2, 4: 0.29, 6: 0.32}[inner])
    places = np.vstack([inner_places, _ring(outer, outer_radius, np.pi / outer)])
    places = places + rng.normal(0, 0.018, places.shape)
    layers = _cell_layer(grain, canvas, places, rng.uniform(1.05, 1.25) - outer_radius)
    dome = 1 + rng.uniform(0, 0.5) * line(distance_um(canvas, 0, 0), 0, 9)
    return make_sprite(
        layers[..., :3] * dome[..., None], layers[..., 3], COMPOUND_SIZES_UM[POLYAD], POLYAD
    )

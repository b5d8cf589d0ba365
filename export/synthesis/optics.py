"""Drawing tools that drawn pollen and drawn debris share, so that style gives neither away."""

from typing import Any

import numpy as np

from exine.core.arrays import Floats
from exine.export.synthesis.sprites import blurred
from exine.firmware_bridge.virtual.particles import Canvas

SIDE_PX = 100
LENGTH_PX = 76

# Absorbance in red, green and blue.
PINK = (0.25, 1.0, 0.45)
BROWN = (0.55, 0.85, 1.3)
AMBER = (0.2, 0.55, 1.4)
GREEN = (0.8, 0.45, 1.3)
LEAF = (0.75, 0.3, 1.7)
GREY = (1.0, 1.0, 1.0)

Layers = tuple[Any, Any, Any]
"""The body's mask, its pigment, and the light that it bends away."""


def canvas_for(
    size_um: float, rng: np.random.Generator, greatest_um_per_px: float = np.inf
) -> Canvas:
    """A square with room for an object of this length and its halo."""
    um_per_px = min(size_um / LENGTH_PX, greatest_um_per_px)
    side_px = round(size_um / um_per_px * SIDE_PX / LENGTH_PX)
    steps_um = (np.arange(side_px, dtype=np.float32) - (side_px - 1) / 2) * um_per_px
    return Canvas(*np.meshgrid(steps_um, steps_um), um_per_px, rng)


def inside(depth_um: Any, softness_um: float = 0.4) -> Any:
    return np.clip(depth_um / softness_um + 0.5, 0, 1)


def line(depth_um: Any, at_um: float, width_um: float) -> Any:
    return np.exp(-np.minimum(((depth_um - at_um) / width_um) ** 2, 30))


def distance_um(canvas: Canvas, along_um: float, across_um: float) -> Any:
    return np.sqrt((canvas.along_um - along_um) ** 2 + (canvas.across_um - across_um) ** 2)


def waviness(canvas: Canvas, orders: range) -> Any:
    """A random function of the angle, of about unit size."""
    angle, rng = canvas.angle, canvas.rng
    return sum(rng.normal() * 2 / n * np.cos(n * angle + rng.uniform(0, 6.3)) for n in orders)


def blob(canvas: Canvas, size_um: float, roundness: float, wobble: float) -> Any:
    depth_um = canvas.depth_in_ellipse_um(size_um * 0.92, size_um * 0.92 * roundness)
    return depth_um + size_um * roundness * np.clip(
        wobble * waviness(canvas, range(2, 5)), -0.2, 0.1
    )


def specks(canvas: Canvas, size_um: float, share: float) -> Any:
    """Scattered granules that cover roughly a share of the canvas."""
    return np.clip(2 * (canvas.mottle(size_um) + 0.75 * float(np.log(share))), 0, 1)


def creases(canvas: Canvas, size_um: float, count: int) -> Any:
    rng = canvas.rng
    total = np.zeros_like(canvas.along_um)
    for _ in range(count):
        radius_um, turn = size_um * rng.uniform(0.4, 2), rng.uniform(0, 6.3)
        away_um = radius_um + size_um * rng.uniform(-0.3, 0.3)
        arc = distance_um(canvas, away_um * float(np.cos(turn)), away_um * float(np.sin(turn)))
        total += line(arc, radius_um, rng.uniform(0.3, 0.9)) * rng.uniform(0.3, 1)
    return total * np.clip(0.7 + 0.6 * canvas.mottle(size_um / 3), 0, 1)


def exposed(canvas: Canvas, pigment: Any, colour: tuple[float, ...], refraction: Any) -> Floats:
    """Light that an edge bends away reappears beside it, as a halo with colour fringes."""
    rng = canvas.rng
    spread = blurred(refraction, min(rng.uniform(0.6, 1.5) / canvas.um_per_px, 5))
    shift = tuple(rng.integers(-1, 2, 2))
    shade = refraction - rng.uniform(0, 0.85) * np.roll(spread, shift, (0, 1))
    shade = np.where(shade < 0, np.tanh(shade * 3) / 3, shade)
    fringe = (rng.normal(0, 0.16, 3)).astype(np.float32)
    tint = (np.array(colour) * rng.uniform(0.8, 1.2, 3)).astype(np.float32)
    absorbance = (
        pigment[..., None] * tint + shade[..., None] + (refraction - spread)[..., None] * fringe
    )
    return np.asarray(blurred(absorbance, min(rng.uniform(0.1, 0.3) / canvas.um_per_px, 2)))

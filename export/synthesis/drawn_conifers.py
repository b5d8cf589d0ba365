"""Conifer pollen that is one grain in several parts: with air sacs, or burst out of its wall."""

from typing import Any

import numpy as np

from exine.export.synthesis import optics
from exine.export.synthesis.compound_taxa import SACCATE
from exine.export.synthesis.optics import distance_um, inside, line
from exine.export.synthesis.sprites import Sprite, blurred, make_sprite
from exine.firmware_bridge.virtual.particles import Canvas

CUPRESSACEAE = "drawn Cupressaceae"


def _ellipse_depth_um(
    canvas: Canvas, centre_um: tuple[float, float], radii_um: tuple[float, float], turn: float = 0
) -> Any:
    x, y = canvas.along_um - centre_um[0], canvas.across_um - centre_um[1]
    cos, sin = float(np.cos(turn)), float(np.sin(turn))
    radius = np.hypot((x * cos + y * sin) / radii_um[0], (y * cos - x * sin) / radii_um[1])
    return (1 - radius) * min(radii_um)


def _stain(rng: np.random.Generator) -> tuple[float, tuple[float, ...]]:
    """The depth and colour of a grain that is stained, left yellow, or colourless."""
    return (
        (rng.uniform(0.25, 1.6), optics.PINK),
        (rng.uniform(0.08, 0.9), optics.AMBER),
        (rng.uniform(0.03, 0.4), (rng.uniform(0.6, 1), 1.0, rng.uniform(1, 1.6))),
    )[rng.choice(3, p=[0.45, 0.25, 0.3])]


def draw_saccate(rng: np.random.Generator) -> Sprite:
    """Pinus, Picea, Abies or Cedrus from any side. A sac that still holds air is black."""
    size_um = 55 * 2.7 ** rng.beta(1.3, 1.7)
    canvas = optics.canvas_for(size_um, rng, greatest_um_per_px=0.8)
    # 0 looks at a pole, with a sac on either side; 1 looks from the side, with both sacs below.
    side_view = rng.choice([0, rng.random(), 1, 1]).item()
    corpus_radii_um = size_um * rng.uniform(0.3, 0.42), size_um * rng.uniform(0.23, 0.33)
    drop_um = size_um * side_view * rng.uniform(0.12, 0.28)
    corpus_um = _ellipse_depth_um(canvas, (0, -drop_um / 2), corpus_radii_um)
    sac_um, broadness = size_um * rng.uniform(0.17, 0.24), rng.uniform(1, 1.45)
    away_um = (size_um * 0.47 - sac_um) * (1 if rng.random() < 0.8 else rng.uniform(0.6, 1))
    tilt = side_view * rng.uniform(0.3, 0.9)
    has_air, opacity = rng.random() < 0.42, rng.uniform(0.8, 3.5)
    mesh = line(canvas.mottle(rng.uniform(1.8, 3 + size_um / 40)), 0, 0.6) - 0.45
    mesh = mesh * rng.uniform(0.1, 0.7) + rng.uniform(0, 0.1) * canvas.mottle(1.2)
    depth_um = corpus_um
    sacs, sac_walls, air = (np.zeros_like(corpus_um) for _ in range(3))
    for side in (-1, 1):
        own_um = sac_um * rng.uniform(0.92, 1.08)
        centre_um = side * away_um, drop_um / 2 + size_um * rng.normal(0, 0.015)
        sac = _ellipse_depth_um(canvas, centre_um, (own_um, own_um * broadness), side * tilt)
        sac += own_um * rng.uniform(0, 0.04) * canvas.mottle(size_um / 5)
        depth_um = np.maximum(depth_um, sac)
        sacs += inside(sac, 1.5)
        sac_walls += line(sac, 0.6, rng.uniform(0.8, 2))
        if has_air and rng.random() < 0.88:
            glint = rng.uniform(0, 0.85) * inside(sac - own_um * 0.6, own_um * 0.7)
            air += inside(sac - rng.uniform(0, 2), rng.uniform(1, 6)) * (1 - glint) * (1 + mesh)
    body, corpus = inside(depth_um, 1), inside(corpus_um, 1.5)
    cap_um = rng.uniform(1.5, 5)
    cap = corpus * inside(cap_um - corpus_um, 1.5) * inside(-canvas.across_um, size_um / 4)
    walls = line(corpus_um, 0.6, 1) * (1 - rng.random() * sacs.clip(0, 1)) + cap * rng.random()
    walls += sac_walls * (1 - rng.random() * corpus) * rng.uniform(0.3, 1)
    walls += body * optics.creases(canvas, size_um, int(rng.integers(0, 4))) * 0.6
    granules = canvas.mottle(rng.uniform(1, 3)) + canvas.mottle(rng.uniform(4, 10))
    texture = corpus * granules * rng.uniform(0.02, 0.14) + sacs * mesh
    pigment = corpus * rng.uniform(0.4, 1.1) + sacs * rng.uniform(0.25, 1.1) + 0.4 * walls + texture
    depth, colour = _stain(rng)
    refraction = rng.uniform(0.2, 1.1) * (walls + texture)
    absorbance = optics.exposed(canvas, depth * pigment, colour, refraction)
    absorbance += opacity * blurred(air, 0.7)[..., None]
    return make_sprite(absorbance, body, (size_um * 0.9, size_um * 1.12), SACCATE)


def draw_cupressaceae(rng: np.random.Generator, *, outline_wall_only: bool = False) -> Sprite:
    """A thin wall around a star-shaped protoplast. In water the inside swells, splits the wall
    and slips out of it."""
    wall_um = rng.uniform(11, 17)
    # 0 is whole; at 1 the swollen inside lies beside its shed wall.
    shed = rng.choice([0, rng.uniform(0.1, 1), rng.uniform(0.5, 1)]).item()
    inner_um = wall_um * (0.94 + shed * rng.uniform(0, 0.5))
    apart_um = shed * (wall_um + inner_um) * 0.8
    size_um = max(apart_um + wall_um + inner_um, 2 * max(wall_um, inner_um)) * 1.06
    canvas = optics.canvas_for(size_um, rng)
    wall_x = -(apart_um + inner_um - wall_um) / 2
    radii_um = wall_um, wall_um * (1 - shed * rng.uniform(0, 0.45))
    shell_um = _ellipse_depth_um(canvas, (wall_x, 0), radii_um, rng.normal(0, 0.5))
    shell_um += (0.1 + 0.5 * shed) * canvas.mottle(9)
    if shed:
        from_tip_um = canvas.along_um - wall_x + wall_um * rng.uniform(-0.1, 0.7)
        split_um = np.abs(canvas.across_um) - from_tip_um * rng.uniform(0.15, 0.8)
        shell_um = np.minimum(shell_um, split_um)
    from_centre_um = distance_um(canvas, wall_x + apart_um, 0)
    angle = np.arctan2(canvas.across_um, canvas.along_um - wall_x - apart_um)
    points = np.abs(np.sin(angle * rng.integers(4, 9) / 2 + 0.4 * canvas.mottle(8)))
    star_um = wall_um * rng.uniform(0.42, 0.7) * (1 - rng.uniform(0, 0.4) * points) - from_centre_um
    shell, swollen, star = inside(shell_um), inside(inner_um - from_centre_um), inside(star_um, 1)
    edge = line(shell_um, 0.3, rng.uniform(0.4, 0.8))
    edge += shell * optics.creases(canvas, 2 * wall_um, int(rng.integers(0, 2 + 3 * shed)))
    texture = star * canvas.mottle(rng.uniform(1, 2.5)) * rng.uniform(0.04, 0.25)
    texture += shell * optics.specks(canvas, 0.9, 0.12) * rng.uniform(0, 0.3)
    pigment = shell + 0.7 * edge + star * rng.uniform(0, 0.8) + swollen * rng.uniform(0, 0.2)
    refraction = edge + texture + line(star_um, 0, 0.6) * rng.uniform(0.2, 0.7)
    refraction += line(from_centre_um, inner_um, 0.5) * rng.uniform(0.08, 0.45)
    depth, colour = _stain(rng)
    absorbance = optics.exposed(
        canvas, 0.7 * depth * (pigment + texture), colour, refraction * rng.uniform(0.25, 1)
    )
    sizes_um = size_um * 0.85, size_um * 1.15
    if outline_wall_only:
        return make_sprite(absorbance, shell, (20.0, 42.0), CUPRESSACEAE)
    return make_sprite(absorbance, np.maximum(shell, swollen), sizes_um, CUPRESSACEAE)

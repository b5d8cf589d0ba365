"""Invented taxa, built from the traits that tell airborne pollen apart: apertures, wall, ornament.

Few real crops of such pollen may be shipped. These teach the embedding to count pores.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from exine.export.synthesis import optics
from exine.export.synthesis.optics import Layers, distance_um, inside, line
from exine.export.synthesis.sprites import Sprite, make_sprite
from exine.firmware_bridge.virtual.particles import Canvas


@dataclass(frozen=True)
class Traits:
    size_um: float
    roundness: float
    aperture: str
    aperture_count: int
    angularity: float
    """How far the outline bulges at an aperture."""
    oncus: float
    """The radius of the lens under a pore, over the grain's."""
    wall_um: float
    ornament: str
    ornament_um: float
    granularity: float


def random_traits(rng: np.random.Generator) -> Traits:
    apertures = ["pores", "furrows", "scattered", "none"]
    aperture = str(rng.choice(apertures, p=[0.6, 0.25, 0.07, 0.08]))
    ornaments = ["smooth", "warts", "net", "spines"]
    odds = [0.75, 0.2, 0.05, 0] if aperture in ("pores", "none") else [0.25, 0.25, 0.35, 0.15]
    return Traits(
        size_um=15 * 3 ** rng.beta(2, 2.4),
        roundness=rng.uniform(0.65, 1) if rng.random() < 0.25 else rng.uniform(0.92, 1),
        aperture=aperture,
        aperture_count=int(rng.choice([1, 2, 3, 3, 3, 3, 4, 5, 5, 6])),
        angularity=rng.uniform(0, 0.15),
        oncus=rng.uniform(0.18, 0.55),
        wall_um=rng.uniform(0.7, 2.0),
        ornament=str(rng.choice(ornaments, p=odds)),
        ornament_um=rng.uniform(0.8, 2.4),
        granularity=0.012 + 0.18 * rng.random() ** 2,
    )


def _aperture_places(traits: Traits, rng: np.random.Generator) -> list[tuple[float, float]]:
    """On the unit disc. Apertures ring the equator, which is seen at a tilt."""
    if traits.aperture == "none":
        return []
    if traits.aperture == "scattered":
        order = np.arange(5 + 4 * traits.aperture_count)
        radii, turns = (
            np.sqrt((order + 0.5) / len(order)),
            2.4 * order + rng.normal(0, 0.1, len(order)),
        )
        return list(
            zip((radii * np.cos(turns)).tolist(), (radii * np.sin(turns)).tolist(), strict=True)
        )
    count = traits.aperture_count
    turns = (
        rng.uniform(0, 6.3) + (np.arange(count) + rng.normal(0, 0.04, count)) * 2 * np.pi / count
    )
    tilt = np.cos(rng.uniform(0, 1.3 if rng.random() < 0.3 else 0.45))
    return list(zip(np.cos(turns).tolist(), (tilt * np.sin(turns)).tolist(), strict=True))


def _ornament(canvas: Canvas, traits: Traits) -> Any:
    pattern = canvas.mottle(traits.ornament_um)
    if traits.ornament == "net":
        return 0.45 * (line(pattern, 0, 0.55) - 0.4)
    if traits.ornament == "smooth":
        return 0.03 * pattern
    return 0.3 * np.clip(pattern - 0.4, 0, 2)


def _wall(canvas: Canvas, depth_um: Any, traits: Traits, *, is_glassy: bool) -> Any:
    """Two fine lines; or one heavy one, where the mountant does not match the grain's index."""
    rng = canvas.rng
    if is_glassy:
        shadow = np.exp(-np.abs(depth_um) / rng.uniform(1, 3)) * inside(depth_um)
        return line(depth_um, 0.5, rng.uniform(0.6, 1.3)) + rng.uniform(0, 0.5) * shadow
    inner = rng.uniform(0.1, 0.9) * line(depth_um, 0.4 + traits.wall_um, 0.45)
    return line(depth_um, 0.3, rng.uniform(0.4, 1.5)) + inner


def _walled(canvas: Canvas, traits: Traits, *, is_glassy: bool, is_empty: bool) -> Layers:
    rng, radius_um = canvas.rng, traits.size_um / 2 * 0.9
    roundness = traits.roundness * rng.uniform(0.9, 1.04)
    depth_um = canvas.depth_in_ellipse_um(2 * radius_um, 2 * radius_um * roundness)
    depth_um = depth_um + radius_um * rng.uniform(0, 0.2) ** 2 * optics.waviness(
        canvas, range(2, 8)
    )
    gaps, lenses, marks = (np.zeros_like(depth_um) for _ in range(3))
    flatness, gap_depth = rng.uniform(0, 0.5), rng.uniform(0, 1.3)
    lens_shade, collar = rng.uniform(-0.1, 0.5), rng.uniform(0, 0.9)
    faintest, knob = 0.3, 0.0
    if is_glassy:
        flatness, gap_depth, faintest = rng.uniform(0.1, 0.9), 0.3 * gap_depth, -0.3
        lens_shade, collar, knob = 0.6 * lens_shade, 0.6 * collar, rng.uniform(0, 0.4) ** 2
    if is_empty:
        lens_shade, gap_depth, knob = 0.3 * lens_shade, 0.5 * gap_depth, rng.uniform(0, 0.16)
    for x, y in _aperture_places(traits, rng):
        away = distance_um(canvas, x * radius_um, y * radius_um * roundness) / radius_um
        if traits.aperture == "scattered":
            marks += 0.5 * line(away, 0.09, 0.035) - 0.3 * line(away, 0, 0.06)
        elif traits.aperture == "pores":
            depth_um += radius_um * traits.angularity * np.exp(-away / 0.3) * 1.4
            depth_um += radius_um * knob * line(away, 0, 0.2)
            gaps += line(away, 0, 0.1) * gap_depth
            beyond = 1 + flatness * (x * x + y * y) ** 4
            from_lens = distance_um(
                canvas, x * radius_um * beyond, y * radius_um * roundness * beyond
            )
            lens = traits.oncus * (1 - 0.5 * flatness) + beyond - 1 - from_lens / radius_um
            lenses += inside(lens, 0.05)
            clarity = max(rng.uniform(faintest, 1.1), 0)
            marks += clarity * (line(lens, 0, 0.05) + 1.4 * inside(lens, 0.08) * lens_shade)
            marks += collar * line(away, 0.13, 0.07)
        else:
            reach = (canvas.along_um * x + canvas.across_um * y) / radius_um
            aside = np.abs(canvas.along_um * y - canvas.across_um * x) / radius_um
            wedge = traits.oncus * 0.6 * (reach - 0.3) - aside
            depth_um += radius_um * (traits.angularity - 0.07) * line(away, 0, 0.3) * 1.5
            gaps += line(away, 0, traits.oncus * 0.5)
            lenses += inside(wedge, 0.04)
            marks += 0.6 * line(wedge, 0, 0.04) * (reach > 0.25)
    teeth = np.cos(round(4 * radius_um / traits.ornament_um / 1.5) * canvas.angle)
    if traits.ornament == "spines":
        depth_um += traits.ornament_um * 0.6 * (np.clip(teeth, 0, 1) - 0.6) * line(depth_um, 0, 2)
    body, contents = inside(depth_um), inside(depth_um - traits.wall_um, 0.8)
    wall = _wall(canvas, depth_um, traits, is_glassy=is_glassy)
    wall *= (1 - 0.7 * np.minimum(gaps, 1)) * (1 + 0.2 * canvas.mottle(3))
    wall += (body - contents) * teeth * 0.25 * (traits.ornament != "smooth")
    if traits.aperture == "none":
        shrunken = depth_um - radius_um * (
            traits.oncus + 0.07 * optics.waviness(canvas, range(3, 9))
        )
        lenses, marks = 1 - inside(shrunken), 0.6 * line(shrunken, 0, 0.5)
    plasm = contents * (1 - 0.7 * np.minimum(lenses, 1))
    grains = canvas.mottle(rng.uniform(0.9, 2.5)) + 0.6 * canvas.mottle(rng.uniform(2.5, 5))
    texture = plasm * grains * traits.granularity * rng.uniform(0.5, 1.4)
    texture += body * _ornament(canvas, traits) * rng.uniform(0.4, 1.2)
    texture += body * optics.creases(canvas, traits.size_um, int(rng.choice([0, 0, 1, 2, 3]))) * 0.5
    texture *= 0.6 if is_glassy else 1
    pigment = body * (0.6 + 0.4 * plasm) + 0.4 * wall + texture
    if is_empty:
        texture = 0.4 * texture + body * optics.creases(canvas, traits.size_um, 2) * 0.4
        thick_wall = (body - contents) * rng.uniform(0.2, 0.9) + body * marks * 0.6
        pigment = body * (1 + 0.08 * canvas.mottle(6)) + thick_wall + 0.3 * wall + texture
    return body, pigment, wall + body * marks * rng.uniform(0.4, 1) + texture


def draw_grain(traits: Traits, label: str, rng: np.random.Generator) -> Sprite:
    canvas = optics.canvas_for(traits.size_um, rng)
    mounting = rng.choice(["stained", "plain", "glassy", "acetolysed"], p=[0.27, 0.25, 0.36, 0.12])
    body, pigment, refraction = _walled(
        canvas, traits, is_glassy=mounting == "glassy", is_empty=mounting == "acetolysed"
    )
    colour = (rng.uniform(0.4, 0.9), 1.0, rng.uniform(0.8, 1.5))
    if mounting == "stained":
        stain, colour, contrast = rng.uniform(0.3, 1.6), optics.PINK, rng.uniform(0.2, 0.9)
    elif mounting == "acetolysed":
        colour = (rng.uniform(0.04, 0.25), rng.uniform(0.25, 0.5), 1.3)
        stain, contrast = rng.uniform(0.4, 2), rng.uniform(0.1, 0.6)
    elif mounting == "plain":
        stain, contrast = rng.uniform(0.03, 0.5), rng.uniform(0.8, 2.8)
    else:
        stain, contrast = rng.uniform(0, 0.5) ** 2, rng.uniform(1.3, 3)
    absorbance = optics.exposed(canvas, stain * pigment, colour, contrast * refraction)
    return make_sprite(absorbance, body, (traits.size_um * 0.8, traits.size_um * 1.3), label)

"""What else lands on trap tape, drawn at its true size."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from exine.export.synthesis import drawn_cells, drawn_spores, optics
from exine.export.synthesis.optics import Layers, blob, distance_um, inside, line, specks
from exine.export.synthesis.sprites import Sprite, blurred, make_sprite
from exine.firmware_bridge.virtual.particles import Canvas


def _polygon(canvas: Canvas, size_um: float, roundness: float, rounding_um: float) -> Any:
    rng = canvas.rng
    count = int(rng.integers(4, 10))
    total = line(canvas.along_um, 0, 1) * 0
    for turn in (np.arange(count) + rng.uniform(-0.45, 0.45, count)) * 2 * np.pi / count:
        out_um = canvas.along_um * float(np.cos(turn)) + canvas.across_um * float(
            np.sin(turn) / roundness
        )
        total += np.exp(
            np.clip((out_um - size_um * rng.uniform(0.27, 0.45)) / rounding_um, -40, 40)
        )
    limit_um = canvas.depth_in_ellipse_um(size_um * 1.15, size_um * 1.15)
    return np.minimum(-rounding_um * np.log(total) * roundness**0.5, limit_um)


def _droplet(canvas: Canvas, size_um: float) -> Layers:
    """Oil, water or a hole in the adhesive: a thin rim around next to nothing."""
    rng = canvas.rng
    is_round = rng.random() < 0.5
    shape = (
        (rng.uniform(0.93, 1), 0.004) if is_round else (rng.uniform(0.5, 1), rng.uniform(0, 0.06))
    )
    depth_um = blob(canvas, size_um, *shape)
    body = inside(depth_um)
    rim = line(depth_um, 0.3, rng.uniform(0.35, 1.1)) * rng.uniform(0.3, 2.2)
    rim *= 1 + rng.uniform(0, 0.25) * canvas.mottle(size_um / 4)
    rim += line(depth_um, rng.uniform(1.5, 3), 0.6) * rng.choice([0, 0, -0.15, 0.2]).item()
    for _ in range(rng.choice([0, 0, 0, 1, 2, 4])):
        inner_um = distance_um(canvas, *(rng.uniform(-0.27, 0.27, 2) * size_um).tolist())
        rim += line(inner_um, rng.uniform(0, 0.1) * size_um, 0.5) * rng.uniform(0.2, 1.2)
    if rng.random() < 0.35:  # Soot gathers at the rim.
        turn = rng.uniform(0, 6.3)
        place_um = size_um * 0.4 * np.array([np.cos(turn), np.sin(turn) * shape[0]])
        heap_um = size_um * rng.uniform(0.06, 0.25) - distance_um(canvas, *place_um.tolist())
        rim += inside(heap_um + canvas.mottle(2.5), 1.5) * rng.uniform(0.5, 3)
    dirt = (
        specks(canvas, rng.uniform(0.8, 2), rng.uniform(0.01, 0.08))
        * rng.choice([0, 0.3, 1]).item()
    )
    dome = np.sqrt(np.clip(depth_um / size_um * 2, 0, 1))
    return (
        body,
        (body if rng.random() < 0.5 else dome) * rng.uniform(0, 0.7) ** 2,
        rim + body * dirt,
    )


def _bubble(canvas: Canvas, size_um: float) -> Layers:
    rng = canvas.rng
    depth_um = blob(canvas, size_um, rng.uniform(0.85, 1), rng.choice([0, 0, 0.025]).item())
    body, ring_um = inside(depth_um), size_um * rng.uniform(0.04, 0.36)
    ring = body * inside(ring_um - depth_um, ring_um * rng.uniform(0.15, 1.2))
    ring *= 1 - rng.uniform(0, 0.7) * line(depth_um, ring_um * rng.uniform(0.3, 0.8), 0.5)
    seen_through = canvas.mottle(rng.uniform(1.5, 4)) * rng.choice([0, 0.05, 0.2]).item()
    return (
        body,
        ring * rng.uniform(1, 3.5) + body * rng.uniform(0, 0.5),
        0.5 * ring + body * seen_through,
    )


def _froth(canvas: Canvas, size_um: float) -> Layers:
    """Two or three bubbles that touch. Unlike air sacs, they have no grain between them."""
    rng = canvas.rng
    body, ring = (np.zeros_like(canvas.along_um) for _ in range(2))
    first_um, thickness = size_um * rng.uniform(0.16, 0.3), rng.uniform(0.15, 0.8)
    second_um = size_um * 0.49 - first_um
    bubbles = [
        (first_um, first_um - size_um * 0.47, 0.0),
        (second_um, size_um * 0.47 - second_um, 0.0),
    ]
    bubbles += [(size_um * rng.uniform(0.08, 0.18), 0.0, size_um * 0.28)] * (rng.random() < 0.35)
    for radius_um, x, y in bubbles:
        depth_um = radius_um - distance_um(canvas, x, y)
        body = np.maximum(body, inside(depth_um))
        ring += inside(depth_um) * inside(radius_um * thickness - depth_um, radius_um * 0.3)
    return body, ring * rng.uniform(0.8, 3.5) + body * rng.uniform(0, 0.4), 0.5 * ring


def _lump(canvas: Canvas, size_um: float) -> Layers:
    """Lobes of silica, slime or dead cells: unequal and unwalled, as no compound grain's are."""
    rng = canvas.rng
    lobes_um = []
    for _ in range(rng.integers(2, 6)):
        radius_um, turn = size_um * rng.uniform(0.12, 0.32), rng.uniform(0, 6.3)
        place_um = (0.45 * size_um - radius_um) * np.array([np.cos(turn), np.sin(turn)])
        lobes_um.append(radius_um - distance_um(canvas, *place_um.tolist()))
    depth_um = np.maximum(np.max(lobes_um, axis=0), 0.2 * size_um - distance_um(canvas, 0, 0))
    depth_um += size_um * rng.uniform(0.01, 0.035) * canvas.mottle(size_um / rng.uniform(4, 10))
    body = inside(depth_um, rng.uniform(0.4, 1.5))
    texture = canvas.mottle(rng.uniform(0.8, 3)) * rng.uniform(0.02, 0.25)
    texture += optics.creases(canvas, size_um, int(rng.integers(0, 4))) * 0.5
    rim = line(depth_um, 0.2, 0.6) * np.clip(1 + 0.5 * canvas.mottle(size_um / 5), 0, 2)
    pigment = body * rng.uniform(0.1, 1) ** 2 * (1 + texture)
    return body, pigment, rim * rng.uniform(0.1, 1) + body * texture


def _tissue(canvas: Canvas, size_um: float) -> Layers:
    """A torn piece of plant tissue. Unlike a polyad's, its cells are uneven and end raggedly."""
    rng = canvas.rng
    body, pigment, refraction = _flake(canvas, size_um)
    stretch, count = rng.uniform(1, 3), int(rng.integers(10, 50))
    places_um = rng.uniform(-0.6, 0.6, (count, 2, 1, 1)).astype(np.float32) * size_um
    across_um = canvas.across_um - places_um[:, 1]
    away_um = np.sort(np.hypot((canvas.along_um - places_um[:, 0]) / stretch, across_um), axis=0)
    walls = body * line(away_um[1] - away_um[0], 0, rng.uniform(0.6, 2))
    return body, pigment * (0.7 + walls), refraction + walls * rng.uniform(0.1, 0.8)


def _mineral(canvas: Canvas, size_um: float) -> Layers:
    rng = canvas.rng
    depth_um = _polygon(canvas, size_um, rng.uniform(0.45, 1), size_um * rng.uniform(0.005, 0.06))
    depth_um += size_um * rng.uniform(0, 0.025) * canvas.mottle(size_um / rng.uniform(5, 14))
    body = inside(depth_um)
    rim = line(depth_um, 0.4, rng.uniform(0.4, 0.7 + size_um / 25))
    rim *= np.clip(1 + 0.5 * canvas.mottle(size_um / 4), 0.1, 2)
    facets = np.floor(canvas.mottle(size_um / rng.uniform(2, 5)) * rng.uniform(0.3, 1.2))
    cracks = np.minimum(np.hypot(*np.gradient(blurred(facets, 0.9))) * 2.5, 1)
    inner = (
        cracks * rng.uniform(0, 0.9) + 0.12 * facets + specks(canvas, 1.3, 0.1) * rng.uniform(0, 1)
    )
    pigment = body * rng.uniform(0, 1.1) ** 3 * (1 + 0.35 * canvas.mottle(size_um / 5))
    return body, pigment, (rim + body * inner) * rng.uniform(0.3, 1.7)


def _flake(canvas: Canvas, size_um: float) -> Layers:
    """Skin, plant tissue or dried stain: thin, creased, ragged, and without a wall."""
    rng = canvas.rng
    roundness = rng.uniform(0.45, 1)
    depth_um = _polygon(canvas, size_um, roundness, size_um * rng.uniform(0.01, 0.06))
    depth_um += size_um * rng.uniform(0.008, 0.05) * canvas.mottle(size_um / rng.uniform(4, 12))
    body = inside(depth_um, rng.uniform(0.4, 2))
    folds = optics.creases(canvas, size_um, int(rng.integers(0, 6)))
    texture = rng.uniform(0, 0.25) * canvas.mottle(rng.uniform(0.8, 3)) + 0.25 * canvas.mottle(
        size_um / 4
    )
    nucleus = inside(rng.uniform(2, 4) - distance_um(canvas, rng.normal(0, 2), 0)) * (
        rng.random() < 0.2
    )
    refraction = line(depth_um, 0, 0.5) + body * (folds + texture)
    return (
        body,
        body * (1 + texture + folds + nucleus) * rng.uniform(0.1, 1.1),
        refraction * rng.uniform(0, 0.6),
    )


def _floc(canvas: Canvas, size_um: float) -> Layers:
    """Soot, clay and organic matter: a heap of granules."""
    rng = canvas.rng
    depth_um = blob(canvas, size_um * 0.9, rng.uniform(0.55, 1), 0.04)
    depth_um += size_um * rng.uniform(0.025, 0.09) * canvas.mottle(size_um / rng.uniform(5, 16))
    body = inside(np.minimum(depth_um, canvas.depth_in_ellipse_um(size_um * 1.2, size_um * 1.2)))
    granules = canvas.mottle(rng.uniform(0.8, 3))
    thick = np.clip(0.4 + depth_um / size_um * 4 + 0.3 * canvas.mottle(size_um / 5), 0.1, 2)
    refraction = body * line(granules, 0, 0.6) * rng.uniform(0.1, 1) + 0.4 * line(depth_um, 0, 0.5)
    return body, body * thick * rng.uniform(0.2, 1.9) ** 2, refraction


def _blotch(canvas: Canvas, size_um: float) -> Layers:
    """Undissolved stain, or something far out of focus."""
    rng = canvas.rng
    # Lopsided, since a round pink blur is nearly always a grain out of focus.
    depth_um = blob(canvas, size_um * 0.85, rng.uniform(0.45, 0.9), rng.uniform(0.04, 0.08))
    depth_um += size_um * rng.uniform(0.04, 0.1) * canvas.mottle(size_um / rng.uniform(2, 4))
    body = blurred(inside(depth_um), rng.uniform(3, 8))
    ring = blurred(line(depth_um, 0, size_um / 12), 3) * rng.choice([0, 0.5]).item()
    return body, body * rng.uniform(0.15, 1.6) * (1 + rng.uniform(0, 0.15) * canvas.mottle(3)), ring


def _soot(canvas: Canvas, size_um: float) -> Layers:
    """Charcoal, rubber or a sphere of fly ash: opaque, where the darkest grain is still red."""
    rng = canvas.rng
    depth_um = _polygon(canvas, size_um, rng.uniform(0.4, 1), size_um * rng.uniform(0.005, 0.08))
    depth_um += size_um * rng.uniform(0, 0.03) * canvas.mottle(size_um / rng.uniform(5, 14))
    if rng.random() < 0.2:
        depth_um = blob(canvas, size_um, 1, 0.005)
    body = inside(depth_um, rng.uniform(0.4, 1.5))
    return body, body * rng.uniform(1.6, 3.5), 0.3 * line(depth_um, 0, 0.5)


def _starch(canvas: Canvas, size_um: float) -> Layers:
    """Smooth and glassy, with a cleft at most."""
    rng = canvas.rng
    depth_um = blob(canvas, size_um, rng.uniform(0.6, 1), 0.015)
    body = inside(depth_um)
    rim = body * np.exp(-np.abs(depth_um) / (size_um * rng.uniform(0.03, 0.12)))
    cleft = optics.creases(canvas, size_um / 3, 2) * inside(depth_um - size_um * 0.25, 2)
    return body, body * rng.uniform(0, 0.2), rim * rng.uniform(0.6, 2.2) + cleft * rng.uniform(0, 1)


class DebrisKind(NamedTuple):
    paint: Callable[[Canvas, float], Layers]
    sizes_um: tuple[float, float]
    colours: tuple[tuple[float, ...], ...]
    weight: float


_ANY = (optics.GREY, optics.BROWN, optics.PINK, optics.AMBER)
_CLEAR = (optics.GREY, optics.GREY, optics.GREEN, optics.BROWN)
_FUNGAL = (optics.BROWN, optics.BROWN, optics.PINK, optics.PINK, optics.GREY, optics.GREEN)
KINDS = {
    "droplet": DebrisKind(_droplet, (7, 85), _ANY, 0.19),
    "bubble": DebrisKind(_bubble, (8, 160), (optics.GREY,), 0.08),
    "froth": DebrisKind(_froth, (20, 160), (optics.GREY,), 0.02),
    "lump": DebrisKind(_lump, (18, 140), _CLEAR, 0.05),
    "tissue": DebrisKind(_tissue, (25, 170), _ANY, 0.03),
    "spore": DebrisKind(drawn_spores.spore, (4, 30), _FUNGAL, 0.15),
    "dark spore": DebrisKind(
        drawn_spores.dark_spore, (7, 30), (optics.BROWN, optics.AMBER, optics.GREEN), 0.04
    ),
    "septate spore": DebrisKind(drawn_spores.septate_spore, (12, 75), _FUNGAL, 0.06),
    "spore group": DebrisKind(drawn_spores.spore_group, (9, 50), _FUNGAL, 0.09),
    "mineral": DebrisKind(_mineral, (7, 100), (optics.GREY, optics.BROWN, optics.AMBER), 0.13),
    "flake": DebrisKind(_flake, (9, 150), (*_ANY, optics.PINK, optics.PINK), 0.1),
    "floc": DebrisKind(_floc, (7, 140), (*_ANY, optics.GREEN, optics.BROWN), 0.1),
    "blotch": DebrisKind(_blotch, (10, 80), _ANY, 0.04),
    "soot": DebrisKind(_soot, (8, 100), (optics.GREY,), 0.03),
    "starch": DebrisKind(_starch, (7, 45), (optics.GREY,), 0.03),
    "small cell": DebrisKind(drawn_cells.granular_cell, (6, 16), _CLEAR, 0.03),
    "large cell": DebrisKind(drawn_cells.granular_cell, (14, 45), _CLEAR, 0.06),
    "alga": DebrisKind(drawn_cells.alga, (9, 55), (optics.GREEN, optics.LEAF, optics.LEAF), 0.06),
    "diatom": DebrisKind(
        drawn_cells.diatom, (15, 80), (optics.GREY, optics.AMBER, optics.GREEN), 0.02
    ),
}
NEVER_STAINED = ("dark spore", "small cell", "large cell", "alga", "soot")
"""Kinds that are never dyed, since in pink they could not be told from pollen."""

SELDOM_STAINED = ("droplet", "bubble", "froth", "starch", "mineral", "lump")
"""Kinds to which fuchsin does not bind, though they may hold tinted mountant."""


def draw_debris(name: str, rng: np.random.Generator) -> Sprite:
    kind = KINDS[name]
    least, greatest = kind.sizes_um
    size_um = least * (greatest / least) ** rng.beta(1.6, 1.8)
    canvas = optics.canvas_for(size_um, rng)
    body, pigment, refraction = kind.paint(canvas, size_um)
    colour = kind.colours[rng.integers(len(kind.colours))]
    absorbance = optics.exposed(canvas, pigment, colour, refraction)
    return make_sprite(absorbance, body, (size_um * 0.85, size_um * 1.1), name)

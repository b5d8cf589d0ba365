"""Slides that are drawn: a day of trap tape, cell by cell from a seed, and a micrometer."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
from pydantic import Field

from exine.core.geometry import DEPOSIT_WIDTH_MM, PIECE_LENGTH_MM, Rect
from exine.core.settings import Settings
from exine.firmware_bridge.virtual.particles import SIZES_UM, draw_particle
from exine.firmware_bridge.virtual.slide import Particle, SlideSprite, VirtualTape, as_sprite_pixels

_CELL_MM = 0.5
_DEPOSIT = Rect(0, 0, PIECE_LENGTH_MM, DEPOSIT_WIDTH_MM)
_CLUMP_REACH_MM = 0.25
_BLUR_REACH_MM = 0.03
_SPRITE_UM_PER_PX = 0.25
_RULING_UM_PER_PX = 0.5
_DIVISION_PX, _LINE_PX, _DIVISIONS = 20, 4, 100
_LONGEST_PX = 300


class SlideRecipe(Settings):
    seed: int = Field(0, ge=0)
    tape: VirtualTape = VirtualTape()
    grains_per_mm2: float = Field(14.0, ge=0, le=1000)
    """The day's mean of single grains and clumps."""
    clump_share: float = Field(0.1, ge=0, le=1)
    rhythm: float = Field(0.85, ge=0, le=1)
    """How far the day's peak and trough are from its mean, as a share of it."""
    peak_x_mm: float = 28.0
    grain_depth_um: float = Field(8.0, ge=0)
    """Grains lie between the tape and this far above it."""
    bubbles_per_mm2: float = Field(1.0, ge=0, le=100)
    fibres_per_mm2: float = Field(0.5, ge=0, le=100)
    spores_per_mm2: float = Field(5.0, ge=0, le=1000)
    dust_per_mm2: float = Field(25.0, ge=0, le=2000)
    coverslip_dust_per_mm2: float = Field(8.0, ge=0, le=2000)
    coverslip_um: float = Field(70.0, gt=0)
    """How far above the tape the coverslip's dust is in focus."""


class DrawnSlide:
    def __init__(self, recipe: SlideRecipe) -> None:
        self.recipe = recipe
        self._cell = lru_cache(64)(self._fill_cell)
        self._sprite = lru_cache(256)(_sprite_of)

    def sprites_near(self, area: Rect) -> list[SlideSprite]:
        x0_mm, y0_mm, x1_mm, y1_mm = area
        return [
            self._sprite(each)
            for each in self._particles_near(area)
            if x0_mm - (reach_mm := each.size_um / 2000 + _BLUR_REACH_MM) <= each.x_mm
            if each.x_mm < x1_mm + reach_mm and y0_mm - reach_mm <= each.y_mm < y1_mm + reach_mm
        ]

    def grains_in(self, area: Rect) -> list[Particle]:
        near = self._particles_near(area)
        return [each for each in near if each.kind == "grain" and area.holds(each.x_mm, each.y_mm)]

    def _particles_near(self, area: Rect) -> list[Particle]:
        x0, y0, x1, y1 = (math.floor(edge / _CELL_MM) for edge in area.grown(_CLUMP_REACH_MM))
        cells = [(column, row) for column in range(x0, x1 + 1) for row in range(y0, y1 + 1)]
        return [particle for cell in cells for particle in self._cell(*cell)]

    def _fill_cell(self, column: int, row: int) -> list[Particle]:
        recipe, x0_mm, y0_mm = self.recipe, column * _CELL_MM, row * _CELL_MM
        if not _DEPOSIT.holds(x0_mm, y0_mm):
            return []
        rng = np.random.default_rng([recipe.seed, column, row])

        def scatter(kind: str, per_mm2: float, low_um: float, high_um: float) -> list[Particle]:
            particles = []
            for _ in range(rng.poisson(per_mm2 * _CELL_MM**2)):
                x_mm, y_mm = (rng.uniform(0, _CELL_MM, 2) + np.array([x0_mm, y0_mm])).tolist()
                z_um = recipe.tape.z_um(x_mm, y_mm, recipe.seed) + rng.uniform(low_um, high_um)
                least_um, most_um = SIZES_UM[kind]
                size_um = least_um * (most_um / least_um) ** rng.beta(2, 2.5)
                particles.append(Particle(kind, x_mm, y_mm, z_um, size_um, _new_seed(rng)))
            return particles

        day = math.cos(math.tau * (x0_mm + _CELL_MM / 2 - recipe.peak_x_mm) / PIECE_LENGTH_MM)
        grains_per_mm2 = recipe.grains_per_mm2 * (1 + recipe.rhythm * day)
        solid = scatter("bubble", recipe.bubbles_per_mm2, 0, 6)
        for first in scatter("grain", grains_per_mm2, 0, recipe.grain_depth_um):
            for grain in _clump(first, rng) if rng.random() < recipe.clump_share else [first]:
                if all(_stays_clear(grain, other) for other in solid):
                    solid.append(grain)
        on_tape = [
            *solid,
            *scatter("fibre", recipe.fibres_per_mm2, 0, 8),
            *scatter("spore", recipe.spores_per_mm2, 0, 4),
            *scatter("dust", recipe.dust_per_mm2, 0, 2),
        ]
        # A fold lifts the coverslip, but the glass does not follow tape that sinks.
        return on_tape + [
            replace(each, z_um=each.z_um - min(0, recipe.tape.rise_um(each.x_mm)))
            for each in scatter("dust", recipe.coverslip_dust_per_mm2, *[recipe.coverslip_um] * 2)
        ]


def _new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _clump(first: Particle, rng: np.random.Generator) -> list[Particle]:
    """Two to five grains of one size, each touching an earlier one."""
    grains = [first]
    for _ in range(rng.integers(1, 5)):
        anchor, turn = grains[rng.integers(min(len(grains), 2))], rng.uniform(0, math.tau)
        reach_mm = first.size_um / 1000 * rng.uniform(0.9, 1.05)
        x_mm = anchor.x_mm + reach_mm * math.cos(turn)
        y_mm = anchor.y_mm + reach_mm * math.sin(turn)
        z_um = first.z_um + rng.uniform(-2, 2)
        grains.append(Particle("grain", x_mm, y_mm, z_um, first.size_um, _new_seed(rng)))
    return grains


def _stays_clear(first: Particle, second: Particle) -> bool:
    apart_um = 1000 * math.hypot(first.x_mm - second.x_mm, first.y_mm - second.y_mm)
    return apart_um > 0.85 * (first.size_um + second.size_um) / 2


def _sprite_of(particle: Particle) -> SlideSprite:
    drawn = draw_particle(particle.kind, particle.size_um, _SPRITE_UM_PER_PX, particle.seed)
    pixels = as_sprite_pixels(drawn)
    return SlideSprite(pixels, _SPRITE_UM_PER_PX, particle.x_mm, particle.y_mm, particle.z_um)


class RuledSlide:
    """A stage micrometer: one millimetre in a hundred divisions, on a clean slide."""

    def __init__(self, aside_mm: tuple[float, float] = (0.9, -0.4), z_um: float = -30) -> None:
        """`aside_mm` is from the middle of where a deposit would lie."""
        passed = np.ones((_LONGEST_PX, _DIVISIONS * _DIVISION_PX + _LINE_PX, 3), np.float32)
        for every, length_px in ((1, _LONGEST_PX // 2), (5, _LONGEST_PX * 3 // 4), (10, None)):
            for left in range(0, passed.shape[1], every * _DIVISION_PX):
                passed[:length_px, left : left + _LINE_PX] = 0.05
        x_mm, y_mm = PIECE_LENGTH_MM / 2 + aside_mm[0], DEPOSIT_WIDTH_MM / 2 + aside_mm[1]
        self._ruling = SlideSprite(as_sprite_pixels(passed), _RULING_UM_PER_PX, x_mm, y_mm, z_um)

    def sprites_near(self, area: Rect) -> list[SlideSprite]:
        return [self._ruling]

    def grains_in(self, area: Rect) -> list[Particle]:
        return []

"""What every virtual slide has: a tape that is not flat, things on it, and the truth about them."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from pydantic import Field

from exine.core.geometry import DEPOSIT_WIDTH_MM, PIECE_LENGTH_MM, Rect
from exine.core.settings import Settings
from exine.firmware_bridge.virtual.sprite import SlideSprite


@dataclass(frozen=True)
class Particle:
    kind: str
    x_mm: float
    y_mm: float
    z_um: float
    size_um: float
    seed: int = 0


class VirtualSlide(Protocol):
    """In slide coordinates. Heights are from where the slot is expected to be in focus."""

    def sprites_near(self, area: Rect) -> list[SlideSprite]: ...

    def grains_in(self, area: Rect) -> list[Particle]:
        """The pollen whose centres lie in the area."""


class VirtualTape(Settings):
    height_um: float = 25.0
    """At the start of the deposit."""
    rise_along_um: float = 40.0
    rise_across_um: float = -15.0
    wave_um: float = Field(6.0, ge=0)
    wavelength_mm: float = Field(14.0, gt=0)

    def z_um(self, x_mm: float, y_mm: float, seed: int) -> float:
        along, across = np.random.default_rng(seed).uniform(0, math.tau, 2).tolist()
        turns = math.tau / self.wavelength_mm
        return (
            self.height_um
            + self.rise_along_um * x_mm / PIECE_LENGTH_MM
            + self.rise_across_um * y_mm / DEPOSIT_WIDTH_MM
            + self.wave_um * math.sin(turns * x_mm + along) * math.cos(turns * y_mm / 2 + across)
        )

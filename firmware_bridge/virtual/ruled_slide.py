"""A stage micrometer: one millimetre in a hundred divisions, in the middle of a clean slide."""

import numpy as np

from exine.core.geometry import DEPOSIT_WIDTH_MM, PIECE_LENGTH_MM, Rect
from exine.firmware_bridge.virtual.slide import Particle
from exine.firmware_bridge.virtual.sprite import SlideSprite, as_sprite_pixels

_UM_PER_PX = 0.5
_DIVISION_PX, _LINE_PX, _DIVISIONS = 20, 4, 100
_LONGEST_PX = 300


class RuledSlide:
    def __init__(self, aside_mm: tuple[float, float] = (0.9, -0.4), z_um: float = -30) -> None:
        """`aside_mm` is from the middle of where a deposit would lie."""
        passed = np.ones((_LONGEST_PX, _DIVISIONS * _DIVISION_PX + _LINE_PX, 3), np.float32)
        for every, length_px in ((1, _LONGEST_PX // 2), (5, _LONGEST_PX * 3 // 4), (10, None)):
            for left in range(0, passed.shape[1], every * _DIVISION_PX):
                passed[:length_px, left : left + _LINE_PX] = 0.05
        x_mm, y_mm = PIECE_LENGTH_MM / 2 + aside_mm[0], DEPOSIT_WIDTH_MM / 2 + aside_mm[1]
        self._ruling = SlideSprite(as_sprite_pixels(passed), _UM_PER_PX, x_mm, y_mm, z_um)

    def sprites_near(self, area: Rect) -> list[SlideSprite]:
        return [self._ruling]

    def grains_in(self, area: Rect) -> list[Particle]:
        return []

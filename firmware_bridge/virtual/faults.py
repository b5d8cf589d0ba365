"""Faults that begin in mid-scan, and that the controller knows nothing of."""

import math
from collections.abc import Callable
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from exine.core.arrays import Picture
from exine.core.motion import Xyz
from exine.core.settings import Settings


class VirtualFault(Settings):
    """One `[[virtual.faults]]` table.

    In a stall the carriage stands while its motor turns. Lost steps offset the carriage until the
    next homing, and a slip offsets the slide for good. Fog blurs every picture.
    """

    kind: Literal["stall", "lost-steps", "slip", "fog"]
    after_s: float = Field(0.0, ge=0)
    """From when the microscope is switched on."""
    axis: Literal["x", "y", "z"] = "x"
    size_um: float = Field(4.0, ge=-10_000, le=10_000)
    """The offset, or the blur as a standard deviation."""


class Faults:
    """What the faults that have begun do to the carriage's position and to the picture."""

    def __init__(self, faults: tuple[VirtualFault, ...] = (), switched_on_s: float = 0.0) -> None:
        self._faults = [(switched_on_s + fault.after_s, fault) for fault in faults]
        self._homed_s = -math.inf
        self._stalled_mm: dict[int, float] = {}

    def begin(self, fault: VirtualFault, now_s: float) -> None:
        self._faults.append((now_s + fault.after_s, fault))

    def note_homing(self, now_s: float) -> None:
        self._homed_s = now_s

    def displaced_mm(self, sound_mm: Callable[[float], Xyz], at_s: float) -> Xyz:
        """The position against the slide, from that which a sound stage has at any moment."""
        position_mm = list(sound_mm(at_s))
        for began_s, fault in self._faults:
            if began_s > at_s:
                continue
            axis = "xyz".index(fault.axis)
            if fault.kind == "stall":
                position_mm[axis] = self._stalled_mm.setdefault(axis, sound_mm(began_s)[axis])
            elif fault.kind == "slip" or (fault.kind == "lost-steps" and began_s > self._homed_s):
                position_mm[axis] += fault.size_um / 1000
        return Xyz(*position_mm)

    def blur_um(self, at_s: float) -> float:
        begun = (fault for began_s, fault in self._faults if began_s <= at_s)
        return math.hypot(*(fault.size_um for fault in begun if fault.kind == "fog"))

    def fog(self, frame: Picture, um_per_px: float, at_s: float) -> None:
        if blur_um := self.blur_um(at_s):
            np.copyto(frame, cv2.GaussianBlur(frame, (0, 0), blur_um / um_per_px))

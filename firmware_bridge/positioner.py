"""The only way in which exine moves a stage: within its travel, and clear of the slide."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from exine.core.errors import ExineError, InputError
from exine.core.geometry import Rect
from exine.core.motion import Xyz
from exine.firmware_bridge.interfaces import Stage
from exine.firmware_bridge.settings import StageSettings

_UNKNOWN = Xyz(math.nan, math.nan, math.nan)
_MARGIN_MM = 0.001


class Positioner:
    """Makes every move of a stage, and takes up the backlash of x and y.

    That of z is left to one direction of approach. It owns the commanded position, which a fault
    makes unknown until the next homing. Only the hardware thread calls it.
    """

    def __init__(self, stage: Stage, settings: StageSettings, slides: Sequence[Rect] = ()) -> None:
        """`slides` are in stage coordinates. Between them, the holder may stand higher."""
        self.stage = stage
        self.settings = settings
        self._slides = slides
        self._target_mm = self._commanded_mm = _UNKNOWN

    @property
    def travels_mm(self) -> list[tuple[Xyz, Xyz]]:
        """The configured travel and, if it has soft limits, the controller's own."""
        return [each for each in (self.settings.travel_mm, self.stage.traits.travel_mm) if each]

    def home(self) -> None:
        self._target_mm = self._commanded_mm = _UNKNOWN
        self.stage.home()
        self._target_mm = self._commanded_mm = self.stage.wait().position_mm

    def check_reach(self, target_mm: Xyz, what: str) -> None:
        """Raises unless the target is within each travel."""
        slack_mm = (self.settings.backlash_x_um / 2000, self.settings.backlash_y_um / 2000, 0)
        for low_mm, high_mm in self.travels_mm:
            for axis, at, low, high, slack in zip(
                "xyz", target_mm, low_mm, high_mm, slack_mm, strict=True
            ):
                if not low + slack <= at <= high - slack:
                    raise InputError(
                        f"{what} needs {axis} = {at:.3f} mm, beyond the stage's travel of "
                        f"{low:g} to {high:g} mm. Check the slot's position and {axis}_travel_mm."
                    )

    def within_travel(self, position_mm: Xyz) -> Xyz:
        """The nearest position that can be reached."""
        backlash_um = np.array([self.settings.backlash_x_um, self.settings.backlash_y_um, 0])
        margin_mm, nearest_mm = _MARGIN_MM + backlash_um / 2000, np.array(position_mm)
        for low_mm, high_mm in self.travels_mm:
            nearest_mm = nearest_mm.clip(low_mm + margin_mm, high_mm - margin_mm)
        return Xyz(*nearest_mm.tolist())

    def start_move(self, target_mm: Xyz, speed_mm_s: float | None = None) -> float:
        """Queues a move, and returns when it began if the stage was at rest."""
        self._check_known()
        self.check_reach(target_mm, "A move")
        start_mm, end_mm = self._commanded_mm, self._past_backlash(target_mm)
        with self._lost_on_fault():
            if math.dist(start_mm[:2], end_mm[:2]) > self.settings.long_move_mm:
                clear_mm = self._clear_height_mm(start_mm, end_mm)
                self.stage.start_move(start_mm._replace(z=clear_mm))
                self.stage.start_move(end_mm._replace(z=clear_mm))
            began_s = self.stage.start_move(end_mm, speed_mm_s)
        self._target_mm, self._commanded_mm = target_mm, end_mm
        return began_s

    def wait(self) -> float:
        """Returns when the stage arrived."""
        with self._lost_on_fault():
            return self.stage.wait().at_s

    def retract(self) -> None:
        """Backs away from the slide, so that it can be changed."""
        self._check_known()
        top_mm = self._top_mm
        with self._lost_on_fault():
            self.stage.start_move(self._commanded_mm._replace(z=top_mm))
            self.stage.wait()
        self._target_mm = self._target_mm._replace(z=top_mm)
        self._commanded_mm = self._commanded_mm._replace(z=top_mm)

    def stop(self) -> None:
        """Comes to rest. The stage must be homed before it moves again."""
        self._target_mm = self._commanded_mm = _UNKNOWN
        self.stage.stop()

    @property
    def _top_mm(self) -> float:
        return max(min(high_mm.z for _, high_mm in self.travels_mm), self._commanded_mm.z)

    def _clear_height_mm(self, start_mm: Xyz, end_mm: Xyz) -> float:
        if any(each.holds(*start_mm[:2]) != each.holds(*end_mm[:2]) for each in self._slides):
            return self._top_mm
        return min(max(start_mm.z, end_mm.z) + self.settings.retract_mm, self._top_mm)

    def _check_known(self) -> None:
        if math.isnan(self._target_mm.x):
            raise InputError("The stage's position is unknown. Home it first.")

    @contextmanager
    def _lost_on_fault(self) -> Iterator[None]:
        try:
            yield
        except ExineError:
            self._target_mm = self._commanded_mm = _UNKNOWN
            raise

    def _past_backlash(self, target_mm: Xyz) -> Xyz:
        def command_mm(axis: int, backlash_um: float) -> float:
            travel_mm = target_mm[axis] - self._target_mm[axis]
            if not travel_mm:
                return self._commanded_mm[axis]
            return target_mm[axis] + math.copysign(backlash_um / 2000, travel_mm)

        x_um, y_um = self.settings.backlash_x_um, self.settings.backlash_y_um
        return Xyz(command_mm(0, x_um), command_mm(1, y_um), target_mm.z)

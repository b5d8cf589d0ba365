"""Moves and pictures for measuring an instrument whose settings are still guesses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from exine.calibration.charts import EvidenceChart
from exine.calibration.landmarks import detail, small_grey
from exine.core.arrays import Floats, Picture
from exine.core.clock import Clock
from exine.core.errors import DeviceError
from exine.core.motion import Xyz
from exine.firmware_bridge.interfaces import Camera
from exine.firmware_bridge.positioner import Positioner
from exine.firmware_bridge.settings import CameraSettings
from exine.firmware_bridge.stacks import Plane, StackRequest, StackTaker

UPWARDS = Xyz(1, 1, 1)
# More than the most backlash that the settings allow.
_RUN_UP_MM = 0.25
_Z_RUN_UP_MM = 0.06
_SPARE_WAIT_S = 0.5
_STALE_FRAMES = 100


class MeasurementError(DeviceError):
    """Something cannot be measured reliably."""


class Frame(NamedTuple):
    stamp_s: float
    grey: Picture


@dataclass
class Rig:
    """The devices as calibration uses them, on the hardware thread. Owns the evidence charts."""

    positioner: Positioner
    camera: Camera
    settings: CameraSettings
    clock: Clock
    taker: StackTaker
    blank: Picture | None = None
    """A small grey picture of nothing, once the flat field is known."""
    charts: list[EvidenceChart] = field(default_factory=list)

    @property
    def rest_wait_s(self) -> float:
        """After this long a frame is taken to show the stage at rest. `timing` verifies it."""
        guessed_ms = max(self.settings.frame_delay_ms, 0) + self.positioner.settings.settle_xy_ms
        return _SPARE_WAIT_S + guessed_ms / 1000

    @property
    def z_run_up_mm(self) -> float:
        return _Z_RUN_UP_MM + self.positioner.settings.backlash_z_um / 1000

    def on_steps(self, position_mm: Xyz | Floats) -> Xyz:
        steps = np.array(self.positioner.stage.traits.steps_per_mm)
        return Xyz(*(np.round(np.multiply(position_mm, steps)) / steps).tolist())

    def within_travel(self, position_mm: Xyz | Floats) -> Xyz:
        return self.positioner.within_travel(Xyz(*position_mm))

    def move(self, target_mm: Xyz) -> float:
        """Returns when the stage arrived."""
        self.positioner.start_move(target_mm)
        return self.positioner.wait()

    def go(self, target_mm: Xyz, heading: Xyz = UPWARDS) -> None:
        """Arrives heading one way on each axis, so that backlash is always taken up alike."""
        self.positioner.check_reach(target_mm, "Calibration")
        run_up_mm = np.multiply(heading, (_RUN_UP_MM, _RUN_UP_MM, self.z_run_up_mm))
        self.positioner.start_move(self.within_travel(target_mm - run_up_mm))
        self.move(target_mm)

    def still(self) -> Picture:
        """A frame exposed well after all that has been done so far."""
        wanted_s = self.clock.now_s() + self.rest_wait_s
        if not self.settings.is_free_running:
            self.clock.sleep_until(wanted_s)
        for _ in self._stamps(wanted_s):
            pass
        return self.camera.retrieve()

    def film(self, until_s: float) -> list[Frame]:
        return [Frame(at_s, small_grey(self.camera.retrieve())) for at_s in self._stamps(until_s)]

    def detail(self, grey: Picture) -> Floats:
        assert self.blank is not None
        return detail(grey, self.blank)

    def view(self) -> Floats:
        return self.detail(small_grey(self.still()))

    def stack(self, centre_mm: Xyz, reach_um: float, spacing_um: float) -> list[Plane]:
        """As much of a tall stack as the travel allows."""
        run_up_mm, run_out_mm = self.taker.ends_mm(StackRequest(centre_mm, 1, spacing_um))
        low_mm, high_mm = (
            self.within_travel(end_mm._replace(z=end_mm.z + by_um / 1000)).z
            + (centre_mm.z - end_mm.z)
            for end_mm, by_um in ((run_up_mm, -reach_um), (run_out_mm, reach_um))
        )
        planes = max(1, math.floor((high_mm - low_mm) * 1000 / spacing_um))
        request = StackRequest(centre_mm._replace(z=(low_mm + high_mm) / 2), planes, spacing_um)
        self.taker.approach(request)
        return list(self.taker.take(request, None))

    def _stamps(self, until_s: float) -> Iterator[float]:
        """Grabs frames up to the first that is stamped later."""
        latest_s, stale = -math.inf, 0
        while latest_s < until_s:
            asked_s, stamp_s = self.clock.now_s(), self.camera.grab()
            stamp_s = stamp_s if self.settings.is_free_running else asked_s
            stale += stamp_s <= latest_s
            if stale > _STALE_FRAMES:
                raise DeviceError("The camera's timestamps have stopped. Check its cable.")
            latest_s = stamp_s
            yield stamp_s


def spiral(centre_mm: Xyz, pitch_mm: tuple[float, float], rings: int) -> list[Xyz]:
    """The places of a grid, from its middle outwards."""
    cells = [(i, j) for i in range(-rings, rings + 1) for j in range(-rings, rings + 1)]
    cells.sort(key=lambda cell: (max(map(abs, cell)), math.atan2(*cell)))
    x_mm, y_mm, z_mm = centre_mm
    return [Xyz(x_mm + i * pitch_mm[0], y_mm + j * pitch_mm[1], z_mm) for i, j in cells]

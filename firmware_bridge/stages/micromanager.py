"""The XY stage and focus drive of a Micro-Manager configuration: Prior, Märzhäuser, ASI, ..."""

import time
from contextlib import suppress
from typing import Any

from exine.core.errors import DeviceError
from exine.core.motion import Dynamics, Xyz
from exine.firmware_bridge.interfaces import Arrival, StageTraits, WaitGuard
from exine.firmware_bridge.micromanager import explained
from exine.firmware_bridge.settings import MicroManagerSettings
from exine.firmware_bridge.stages.checks import check_arrival, check_homing, check_target

_NAME = "The Micro-Manager stage"
_POLL_S, _REPLY_S, _HOMING_S = 0.002, 5.0, 180.0
# Micro-Manager tells neither ramps nor speeds, and these serve only to estimate times.
_ACCELERATION_MM_S2 = Xyz(50, 50, 10)
_XY_TOLERANCE_MM, _Z_TOLERANCE_MM = 0.002, 0.0005


class MicroManagerStage:
    """The `Stage` for Micro-Manager. Borrows the core; other threads may only `halt` it."""

    def __init__(
        self,
        core: Any,
        settings: MicroManagerSettings,
        z_travel_mm: tuple[float, float],
        guard: WaitGuard,
    ) -> None:
        self._core, self._settings, self._guard = core, settings, guard
        self._z_travel_mm = z_travel_mm
        self._xy, self._z = core.getXYStageDevice(), core.getFocusDevice()
        if not (self._xy and self._z):
            raise DeviceError(f"{settings.config_file} names no default XY stage and focus drive.")
        # Micro-Manager's +1 is towards the sample, and our z rises away from it.
        self._z_sign = -core.getFocusDirection(self._z)
        if not self._z_sign:
            raise DeviceError(
                f"{settings.config_file} does not say which way {self._z} moves. Set its focus "
                "direction in Micro-Manager's Hardware Configuration Wizard."
            )
        xy_steps, xy_mm_s = 1000 / settings.xy_step_um, settings.xy_speed_mm_s
        self.traits = StageTraits(
            steps_per_mm=Xyz(xy_steps, xy_steps, 1000 / settings.z_step_um),
            dynamics=Dynamics(Xyz(xy_mm_s, xy_mm_s, settings.z_speed_mm_s), _ACCELERATION_MM_S2),
            travel_mm=None,
            holds_position=True,
            slowest_sweep_mm_s=None,
        )
        self._target_mm, self._moving_s = self._position_mm(), 0.0

    def homing_obstacle(self) -> str | None:
        if not self._settings.z_is_absolute:
            return (
                "z is never homed, since an adapter does not say which way that would go. If its "
                "reading survives a loss of power, set micromanager.z_is_absolute = true"
            )
        z_mm, (low_mm, high_mm) = self._position_mm().z, self._z_travel_mm
        if not low_mm - _Z_TOLERANCE_MM <= z_mm <= high_mm + _Z_TOLERANCE_MM:
            return f"z reads {z_mm:.3f} mm, outside z_travel_mm. Check that its zero has not moved"
        return None

    def home(self) -> None:
        check_homing(_NAME, self.homing_obstacle())
        self._target_mm = self._position_mm()
        self.start_move(self._target_mm._replace(z=self._z_travel_mm[1]))
        self.wait()
        with explained("home the XY stage"):
            self._core.home(self._xy)
        self._await_rest(_HOMING_S)
        self._target_mm = self._position_mm()

    def start_move(self, target_mm: Xyz, speed_mm_s: float | None = None) -> float:
        """Adapters have no queue and no common speed setting, so this waits for the last move."""
        check_target(_NAME, target_mm, speed_mm_s)
        self._guard.check()
        if self._moving_s:
            self.wait()
        began_s = time.monotonic()
        with explained("move the stage"):
            if target_mm.z != self._target_mm.z:
                self._core.setPosition(self._z, 1000 * self._z_sign * target_mm.z)
            if target_mm[:2] != self._target_mm[:2]:
                self._core.setXYPosition(self._xy, 1000 * target_mm.x, 1000 * target_mm.y)
        self._moving_s = self.traits.dynamics.move(self._target_mm, target_mm).duration_s
        self._target_mm = target_mm
        return began_s

    def wait(self) -> Arrival:
        self._await_rest(_REPLY_S + 3 * self._moving_s)
        arrived_s, position_mm, self._moving_s = time.monotonic(), self._position_mm(), 0.0
        tolerances_mm = _XY_TOLERANCE_MM, _XY_TOLERANCE_MM, _Z_TOLERANCE_MM
        axes = zip(tolerances_mm, self.traits.steps_per_mm, strict=True)
        check_arrival(_NAME, position_mm, self._target_mm, (mm + 1 / steps for mm, steps in axes))
        return Arrival(position_mm, arrived_s)

    def halt(self) -> None:
        for device in (self._z, self._xy):
            # Not every adapter can.
            with suppress(RuntimeError):
                self._core.stop(device)

    def stop(self) -> None:
        self.halt()
        with explained("stop the stage"):
            for device in (self._z, self._xy):
                self._core.waitForDevice(device)
        self._target_mm, self._moving_s = self._position_mm(), 0.0

    def close(self) -> None:
        """The devices belong to the core."""

    def _await_rest(self, within_s: float) -> None:
        deadline_s = time.monotonic() + within_s
        while True:
            self._guard.check()
            with explained("ask the stage"):
                if not (self._core.deviceBusy(self._xy) or self._core.deviceBusy(self._z)):
                    return
            if time.monotonic() > deadline_s:
                raise DeviceError(f"{_NAME} is still moving after {within_s:.0f} s. Check it.")
            time.sleep(_POLL_S)

    def _position_mm(self) -> Xyz:
        with explained("read the stage's position"):
            x_um, y_um = self._core.getXYPosition(self._xy)
            z_um = self._z_sign * self._core.getPosition(self._z)
        return Xyz(x_um / 1000, y_um / 1000, z_um / 1000)

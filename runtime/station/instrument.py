"""Opens the devices that the configuration names, and checks that they can carry out a plan."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

from exine.calibration.flat_field import FlatField
from exine.calibration.landmarks import small_grey
from exine.calibration.rig import Rig
from exine.core.clock import Clock, RealClock
from exine.core.errors import DeviceError, InputError
from exine.firmware_bridge.cameras.wrappers import GuardedCamera, TriggeredCamera
from exine.firmware_bridge.devices import Devices
from exine.firmware_bridge.gpio.panel import GpioPanel
from exine.firmware_bridge.interfaces import Camera, ExposureControl, WaitGuard, WhiteBalanceControl
from exine.firmware_bridge.positioner import Positioner
from exine.firmware_bridge.stacks import (
    ClimbTaker,
    OnDemandTaker,
    StackTaker,
    StepTaker,
    SweepTaker,
)
from exine.firmware_bridge.stages.gcode_stage import GcodeStage
from exine.firmware_bridge.virtual.microscope import VirtualMicroscope
from exine.runtime.station.config import StationConfig
from exine.runtime.station.scan.plan import ScanSettings

_WARM_UP_POLL_S = 0.05


@dataclass(frozen=True)
class Instrument:
    """The open microscope: stage, camera and lamp, with the configuration that they work by.

    `open_instrument` owns the devices and closes them. One thread, the hardware thread, uses them;
    another may only set `cancel`, halt the stage or darken the lamp.
    """

    config: StationConfig
    positioner: Positioner
    camera: Camera
    clock: Clock
    cancel: threading.Event
    virtual: VirtualMicroscope | None
    panel: GpioPanel
    guard: WaitGuard
    sensor: Camera
    """The camera's own driver, below any trigger or interlock."""

    def set_exposure_ms(self, exposure_ms: float) -> float | None:
        """Returns what the camera took, or None if it has no such control."""
        if isinstance(self.sensor, ExposureControl):
            return self.sensor.set_exposure_ms(exposure_ms)
        return None

    def set_white_balance_k(self, temperature_k: float) -> float | None:
        """Returns what the camera took, or None if it has no such control."""
        if isinstance(self.sensor, WhiteBalanceControl):
            return self.sensor.set_white_balance_k(temperature_k)
        return None

    def stack_taker(self, scan: ScanSettings) -> StackTaker:
        """Chooses how to take stacks. Raises if the stage is not fit for these planes."""
        traits = self.positioner.stage.traits
        finest_um = 1000 * traits.least_move_steps / traits.steps_per_mm.z
        if finest_um > scan.plane_spacing_um:
            raise InputError(
                f"The stage's z steps are {finest_um:g} um, too coarse for "
                f"planes {scan.plane_spacing_um:g} um apart."
            )
        if not traits.holds_position:
            raise InputError(
                "The stage's motors let go between moves, which shifts the focus. "
                "Make them hold (on GRBL, $1=255; on FluidNC, idle_ms: 255)."
            )
        parts = self.positioner, self.camera, self.config.camera, self.clock
        if not self.config.camera.is_free_running:
            if scan.stack == "sweep":
                raise InputError('A sweep needs a free-running camera. Set scan.stack = "auto".')
            return OnDemandTaker(*parts)
        sweeper, slowest_mm_s = SweepTaker(*parts), traits.slowest_sweep_mm_s
        can_sweep = slowest_mm_s is not None and (
            sweeper.speed_mm_s(scan.plane_spacing_um) >= slowest_mm_s
        )
        if scan.stack == "sweep" and not can_sweep:
            raise InputError('This stage cannot sweep z at that pace. Set scan.stack = "auto".')
        if scan.stack == "step":
            return StepTaker(*parts)
        return sweeper if can_sweep else ClimbTaker(*parts)

    def rig(self, flat: FlatField | None = None) -> Rig:
        """The instrument as calibration moves it. `flat` keeps dust from passing for a particle."""
        blank = small_grey(flat.flat) if flat else None
        taker = self.stack_taker(self.config.scan)
        return Rig(self.positioner, self.camera, self.config.camera, self.clock, taker, blank)

    @contextmanager
    def in_motion(self) -> Iterator[None]:
        """Lights the lamp and homes first, and backs away from the slide last.

        Any fault in between, an opened door too, halts the stage. Every way out darkens the lamp.
        """
        try:
            with self.panel.at_work(self._trip):
                warm_s = self.clock.now_s() + self.panel.warm_up_s
                self.positioner.home()
                while (now_s := self.clock.now_s()) < warm_s:
                    self.guard.check()
                    self.clock.sleep_until(min(warm_s, now_s + _WARM_UP_POLL_S))
                yield
                self.positioner.retract()
            if self.guard.tripped_because:
                # The door opened at the very end, and has left the stage on hold.
                self.positioner.stop()
        except BaseException:
            with suppress(DeviceError):
                self.positioner.stop()
            raise
        finally:
            self.guard.tripped_because = None

    def _trip(self, reason: str) -> None:
        self.guard.tripped_because = reason
        with suppress(DeviceError):
            self.positioner.stage.halt()


def virtual_microscope(config: StationConfig) -> VirtualMicroscope:
    assert config.virtual
    origins_mm = [slot.origin_mm for slot in config.slots]
    return VirtualMicroscope(config.virtual, origins_mm, config.stage.driver)


@contextmanager
def open_instrument(
    config: StationConfig,
    cancel: threading.Event | None = None,
    virtual: VirtualMicroscope | None = None,
) -> Iterator[Instrument]:
    """Opens the devices, and moves nothing. A `virtual` microscope that is passed in stays open."""
    guard, stage_settings = WaitGuard(cancel or threading.Event()), config.stage
    with ExitStack() as opened:
        if config.virtual and not virtual:
            virtual = opened.enter_context(closing(virtual_microscope(config)))
        if virtual:
            stage_settings = config.stage.model_copy(update={"port": virtual.port.path})
        clock = virtual.clock if virtual else RealClock()
        devices = opened.enter_context(closing(Devices(config.micromanager)))
        panel = devices.panel(config.gpio)
        stage = devices.stage(stage_settings, clock, guard)
        camera = sensor = virtual.camera if virtual else devices.camera(config.camera)
        if config.camera.trigger != "none":
            pulser = stage if config.camera.trigger == "stage" else panel
            assert isinstance(pulser, GcodeStage | GpioPanel)
            camera = TriggeredCamera(camera, pulser.pulse_trigger, config.camera.exposure_ms, clock)
        if config.gpio.door_pin:
            camera = GuardedCamera(camera, guard)
        positioner = Positioner(stage, config.stage, [slot.glass for slot in config.slots])
        yield Instrument(
            config, positioner, camera, clock, guard.cancel, virtual, panel, guard, sensor
        )

"""Opens the real devices that the settings name. What two of them share is opened once."""

from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any

from exine.core.clock import Clock
from exine.firmware_bridge.cameras.csi import CsiCamera
from exine.firmware_bridge.cameras.micromanager import MicroManagerCamera
from exine.firmware_bridge.cameras.v4l2 import V4l2Camera
from exine.firmware_bridge.gpio.header import Header
from exine.firmware_bridge.gpio.panel import GpioPanel
from exine.firmware_bridge.gpio.settings import GpioSettings
from exine.firmware_bridge.guard import WaitGuard
from exine.firmware_bridge.interfaces import Camera, Stage
from exine.firmware_bridge.micromanager import open_core
from exine.firmware_bridge.settings import CameraSettings, MicroManagerSettings, StageSettings
from exine.firmware_bridge.stages.micromanager import MicroManagerStage
from exine.firmware_bridge.stages.serial_stages import open_serial_stage
from exine.firmware_bridge.stages.step_dir import StepDirStage


class Devices:
    """Closes all that it opened, last first. Opening moves nothing and lights nothing."""

    def __init__(self, micromanager: MicroManagerSettings | None = None) -> None:
        self._micromanager = micromanager
        self._opened = ExitStack()

    def stage(self, settings: StageSettings, clock: Clock, guard: WaitGuard) -> Stage:
        stage: Stage
        if settings.step_dir:
            low_mm = settings.travel_mm[0]
            stage = StepDirStage(settings.step_dir, low_mm, self._header, clock, guard)
        elif settings.driver == "micromanager":
            assert self._micromanager
            stage = MicroManagerStage(self._core, self._micromanager, settings.z_travel_mm, guard)
        else:
            stage = open_serial_stage(settings.driver, settings.port, settings.baud, clock, guard)
        return self._opened.enter_context(closing(stage))

    def camera(self, settings: CameraSettings) -> Camera:
        camera: Camera
        if settings.driver == "micromanager":
            camera = MicroManagerCamera(self._core, settings)
        else:
            camera = CsiCamera(settings) if settings.driver == "csi" else V4l2Camera(settings)
        return self._opened.enter_context(closing(camera))

    def panel(self, settings: GpioSettings) -> GpioPanel:
        return GpioPanel(settings, lambda: self._header)

    def close(self) -> None:
        self._opened.close()

    @cached_property
    def _header(self) -> Header:
        return self._opened.enter_context(closing(Header()))

    @cached_property
    def _core(self) -> Any:
        assert self._micromanager
        return self._opened.enter_context(open_core(self._micromanager))

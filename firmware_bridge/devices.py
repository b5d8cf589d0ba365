"""Opens the real devices that the settings name. What two of them share is opened once."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any

from exine.core.clock import Clock
from exine.firmware_bridge.cameras.argus import ArgusCamera
from exine.firmware_bridge.cameras.csi import CsiCamera
from exine.firmware_bridge.cameras.genicam import GenicamCamera
from exine.firmware_bridge.cameras.micromanager import MicroManagerCamera
from exine.firmware_bridge.cameras.v4l2 import V4l2Camera
from exine.firmware_bridge.gpio.header import Header
from exine.firmware_bridge.gpio.panel import GpioPanel
from exine.firmware_bridge.interfaces import Camera, Stage, WaitGuard
from exine.firmware_bridge.micromanager import open_core
from exine.firmware_bridge.settings import (
    CameraSettings,
    GpioSettings,
    MicroManagerSettings,
    StageSettings,
)
from exine.firmware_bridge.stages.gcode_stage import GcodeStage
from exine.firmware_bridge.stages.grbl import GrblStage
from exine.firmware_bridge.stages.marlin import MarlinStage
from exine.firmware_bridge.stages.micromanager import MicroManagerStage
from exine.firmware_bridge.stages.step_dir import StepDirStage

_CAMERAS: dict[str, Callable[[CameraSettings], Camera]] = {
    "v4l2": V4l2Camera,
    "genicam": GenicamCamera,
    "argus": ArgusCamera,
    "csi": CsiCamera,
}


class Devices:
    """Owns the devices that it opens, and closes them last first. Nothing moves or lights up."""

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
            camera = _CAMERAS[settings.driver](settings)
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


def open_serial_stage(
    driver: str, port: str, baud: int | None, clock: Clock, guard: WaitGuard
) -> GcodeStage:
    """Opens a serial stage without moving it. The controller tells which GRBL it is."""
    if driver == "marlin":
        return MarlinStage(port, baud or 250_000, clock, guard)
    return GrblStage(port, baud or 115_200, clock, guard)

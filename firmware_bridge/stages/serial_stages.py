"""Opens the driver for a controller on a serial port."""

from exine.core.clock import Clock
from exine.firmware_bridge.guard import WaitGuard
from exine.firmware_bridge.stages.gcode_stage import GcodeStage
from exine.firmware_bridge.stages.grbl import GrblStage
from exine.firmware_bridge.stages.marlin import MarlinStage


def open_serial_stage(
    driver: str, port: str, baud: int | None, clock: Clock, guard: WaitGuard
) -> GcodeStage:
    """Nothing moves. Which of the GRBL family it is, the controller itself is asked."""
    if driver == "marlin":
        return MarlinStage(port, baud or 250_000, clock, guard)
    return GrblStage(port, baud or 115_200, clock, guard)

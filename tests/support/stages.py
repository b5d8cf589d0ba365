"""Virtual controllers on a pty, with the production driver in front."""

from contextlib import ExitStack, closing, contextmanager

from exine.core.clock import FastForwardClock
from exine.core.motion import Dynamics, Xyz
from exine.firmware_bridge.devices import open_serial_stage
from exine.firmware_bridge.interfaces import WaitGuard
from exine.firmware_bridge.stages.serial_link import SerialLink
from exine.firmware_bridge.virtual.grbl.dialects import DIALECTS
from exine.firmware_bridge.virtual.grbl.firmware import GrblFirmware
from exine.firmware_bridge.virtual.marlin import MarlinBuild, MarlinFirmware
from exine.firmware_bridge.virtual.mechanics import Mechanics
from exine.firmware_bridge.virtual.microscope import StageBuild
from exine.firmware_bridge.virtual.pty_port import PtyPort

GRBL_FAMILY = tuple(DIALECTS)
SERIAL = (*GRBL_FAMILY, "marlin")


def factory_controller(driver, clock, start_mm=(-20, -20, -20)):
    """As the firmware comes: for Marlin, a printer that homes towards its bed."""
    mechanics = Mechanics(Xyz(*start_mm), Xyz(200, 200, 200), Xyz(0, 0, 0), Xyz(0, 0, 0))
    if driver == "marlin":
        dynamics = Dynamics(Xyz(300, 300, 5), Xyz(3000, 3000, 100))
        return MarlinFirmware(mechanics, MarlinBuild(Xyz(80, 80, 400), dynamics, False), clock)
    return GrblFirmware(mechanics, {}, clock, DIALECTS[driver])


def record_writes(monkeypatch):
    sent, write = [], SerialLink.write

    def recorded(link, data):
        sent.append(data)
        write(link, data)

    monkeypatch.setattr(SerialLink, "write", recorded)
    return sent


class Rig:
    def __init__(self, driver, firmware, clock, opened):
        self.driver, self.firmware, self.clock, self._opened = driver, firmware, clock, opened
        self.mechanics, self.guard = firmware.mechanics, WaitGuard()
        self.port = opened.enter_context(closing(PtyPort(firmware, clock)))

    def connect(self):
        stage = open_serial_stage(self.driver, self.port.path, None, self.clock, self.guard)
        self.stage = self._opened.enter_context(closing(stage))
        return stage

    def homed(self):
        self.connect().home()
        return self.stage

    @property
    def motor_mm(self):
        return self.mechanics.motor_mm(self.clock.now_s())


@contextmanager
def open_rig(driver, *, factory=False, clock=None, **build):
    clock, build = clock or FastForwardClock(), StageBuild(**build)
    if factory:
        firmware = factory_controller(driver, clock)
    else:
        firmware = build.controller(driver, build.mechanics(), clock)
    with ExitStack() as opened:
        yield Rig(driver, firmware, clock, opened)

"""Finds the ports and cameras that are present, by names that survive a restart or a replug."""

from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from exine.core.clock import RealClock
from exine.firmware_bridge.devices import open_serial_stage
from exine.firmware_bridge.interfaces import StageTraits, WaitGuard
from exine.firmware_bridge.stages.gcode_stage import NotThisControllerError

DEV = Path("/dev")
_GUESSES = (("grbl", 115_200), ("marlin", 250_000), ("marlin", 115_200))


class Controller(NamedTuple):
    driver: str
    baud: int
    firmware: str
    traits: StageTraits
    homing_obstacle: str | None


def serial_ports(dev: Path = DEV) -> list[str]:
    return _stable_names(dev, "serial/by-id/*", "serial/by-path/*", "ttyACM*", "ttyUSB*")


def cameras(dev: Path = DEV) -> list[str]:
    """A USB camera has a second node, for metadata, which is left out."""
    names = _stable_names(dev, "v4l/by-id/*", "v4l/by-path/*", "video[0-9]*")
    return [name for name in names if "-index" not in name or name.endswith("-index0")]


def stable_name(device: str, dev: Path = DEV) -> str:
    """The best name of a port or camera, or the one given if it has no other."""
    same = Path(device).resolve()
    return next((n for n in serial_ports(dev) + cameras(dev) if Path(n).resolve() == same), device)


def identify_controller(port: str) -> Controller | None:
    """Resets the controller, and neither moves it nor changes what it stores.

    Raises if the port cannot be opened. A port with something else on it takes about 35 s.
    """
    for driver, baud in _GUESSES:
        with (
            suppress(NotThisControllerError),
            closing(open_serial_stage(driver, port, baud, RealClock(), WaitGuard())) as stage,
        ):
            obstacle = stage.homing_obstacle()
            return Controller(stage.driver, baud, stage.firmware, stage.traits, obstacle)
    return None


def _stable_names(dev: Path, *patterns: str) -> list[str]:
    """One name for each device, from the first pattern that has one."""
    names: dict[Path, str] = {}
    for pattern in patterns:
        for path in sorted(dev.glob(pattern)):
            if path.exists():
                names.setdefault(path.resolve(), str(path))
    return list(names.values())

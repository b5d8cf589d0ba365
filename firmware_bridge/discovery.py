"""Finds the ports and cameras that are present, by names that survive a restart or a replug."""

from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import cv2

from exine.core.clock import RealClock
from exine.firmware_bridge.cameras.v4l2 import open_capture
from exine.firmware_bridge.devices import open_serial_stage
from exine.firmware_bridge.interfaces import StageTraits, WaitGuard
from exine.firmware_bridge.stages.gcode_stage import NotThisControllerError

DEV = Path("/dev")
_GUESSES = (("grbl", 115_200), ("marlin", 250_000), ("marlin", 115_200))
_LARGER_THAN_ANY_PX = 10_000


class Controller(NamedTuple):
    driver: str
    baud: int
    firmware: str
    traits: StageTraits
    homing_obstacle: str | None


class CameraMode(NamedTuple):
    pixel_format: str
    width_px: int
    height_px: int
    frames_per_s: float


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


def largest_mode(device: str) -> CameraMode:
    """A V4L2 camera's largest, fastest mode: it takes the nearest to what it is asked for."""
    capture = open_capture(device)
    try:
        mode = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FPS
        for control in mode:
            capture.set(control, 1000 if control == cv2.CAP_PROP_FPS else _LARGER_THAN_ANY_PX)
        width_px, height_px, rate = map(capture.get, mode)
        code = int(capture.get(cv2.CAP_PROP_FOURCC)).to_bytes(4, "little", signed=True)
    finally:
        capture.release()
    return CameraMode(code.decode("latin-1").strip(), int(width_px), int(height_px), rate)


def _stable_names(dev: Path, *patterns: str) -> list[str]:
    """One name for each device, from the first pattern that has one."""
    names: dict[Path, str] = {}
    for pattern in patterns:
        for path in sorted(dev.glob(pattern)):
            if path.exists():
                names.setdefault(path.resolve(), str(path))
    return list(names.values())

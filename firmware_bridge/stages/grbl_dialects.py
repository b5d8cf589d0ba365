"""Where GRBL, grblHAL and FluidNC differ: how they tell their travel and their way of homing."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from exine.core.motion import Xyz
from exine.firmware_bridge.interfaces import StageTraits
from exine.firmware_bridge.stages import grbl_protocol as protocol

Ask = Callable[[str], list[str]]

_Z_BIT, _ALL_AXES = 0b100, 0b111
_HAL_PHASES, _HAL_ZERO_AT_SWITCH = (44, 45, 46), 0b1000
_FLUIDNC_SEEK_MM_MIN = 200
_LOCATING_S = 60
_FLUIDNC_WAITS_ON_ZERO = 3, 9, 5


@dataclass(frozen=True)
class ControllerSetup:
    driver: str
    firmware: str
    traits: StageTraits
    homing_obstacle: str | None
    homing_s: float
    reports_inches: bool
    wait_line: str
    """Is answered once the queued moves have ended."""


def read_setup(ask: Ask) -> ControllerSetup:
    """Raises KeyError for a setting that the controller does not report."""
    info = " ".join(ask("$I"))
    settings = protocol.parse_settings(ask("$$"))
    if "FluidNC" in info:
        driver, (traits, obstacle) = "fluidnc", _fluidnc(settings, ask)
    elif "[FIRMWARE:grblHAL]" in info or _HAL_PHASES[0] in settings:
        driver, (traits, obstacle) = "grblhal", _grblhal(settings)
    else:
        driver, traits, obstacle = "grbl", protocol.traits_from(settings), _obstacle(settings)
    # A search gives up after one and a half times the travel.
    search_mm = 1.5 * sum(protocol.per_axis(settings, protocol.TRAVEL_MM))
    seek_mm_s = (settings.get(protocol.HOMING_SEEK_MM_MIN) or _FLUIDNC_SEEK_MM_MIN) / 60
    return ControllerSetup(
        driver,
        firmware=info.partition("[VER:")[2].partition("]")[0].strip(": "),
        traits=traits,
        homing_obstacle=obstacle,
        homing_s=search_mm / seek_mm_s + _LOCATING_S,
        reports_inches=bool(settings.get(protocol.REPORTS_INCHES)),
        wait_line="G4P0.002" if driver == "fluidnc" and _ignores_zero_dwell(info) else "G4P0",
    )


def _ignores_zero_dwell(fluidnc_info: str) -> bool:
    """A build that names no release may be an old one too."""
    release = re.search(r"FluidNC v(\d+)\.(\d+)\.(\d+)[ :]", fluidnc_info)
    return not release or tuple(map(int, release.groups())) < _FLUIDNC_WAITS_ON_ZERO


def _obstacle(settings: dict[int, float]) -> str | None:
    if not int(settings[protocol.HOMING]) & 1:
        return "homing is switched off. Fit limit switches and set $22=1"
    if int(settings[protocol.HOMING_DIRECTIONS]) & _Z_BIT:
        return (
            "it would seek its z switch towards the slide. Put the switch at the far end, "
            "and clear the z bit (4) of $23"
        )
    return None


def _grblhal(settings: dict[int, float]) -> tuple[StageTraits, str | None]:
    first, second, third = (int(settings[number]) for number in _HAL_PHASES)
    obstacle = _obstacle(settings)
    if not obstacle and (first != _Z_BIT or (first | second | third) & _ALL_AXES != _ALL_AXES):
        obstacle = "z must home alone, and then x and y. Set $44=4 and $45=3"
    traits = protocol.traits_from(settings)
    if not traits.travel_mm:
        return traits, obstacle
    off_mm = settings[protocol.PULL_OFF_MM] if int(settings[protocol.HARD_LIMITS]) & 1 else 0

    def ends_mm(axis: int) -> tuple[float, float]:
        length_mm = settings[protocol.TRAVEL_MM + axis] - off_mm
        if not int(settings[protocol.HOMING]) & _HAL_ZERO_AT_SWITCH:
            return -length_mm, -off_mm
        homes_downwards = int(settings[protocol.HOMING_DIRECTIONS]) >> axis & 1
        return (0, length_mm) if homes_downwards else (-length_mm, 0)

    return _with_travel(traits, [ends_mm(axis) for axis in range(3)]), obstacle


def _fluidnc(settings: dict[int, float], ask: Ask) -> tuple[StageTraits, str | None]:
    def configured(path: str) -> str:
        prefix = f"$/{path}="
        for line in ask(f"$/{path}"):
            if line.startswith(prefix):
                return line.removeprefix(prefix)
        raise KeyError(f"/{path}")

    idle_ms = float(configured("stepping/idle_ms"))
    traits = protocol.traits_from({**settings, protocol.IDLE_DELAY: idle_ms})
    if not settings[protocol.HOMING]:
        return traits, "homing is switched off. Give each axis a `homing` section"
    cycles, upwards, ends_mm = [], [], []
    for index, axis in enumerate("xyz"):
        cycles.append(int(configured(f"axes/{axis}/homing/cycle")))
        upwards.append(configured(f"axes/{axis}/homing/positive_direction") == "true")
        home_mm = float(configured(f"axes/{axis}/homing/mpos_mm"))
        length_mm = settings[protocol.TRAVEL_MM + index]
        low_mm = home_mm - length_mm if upwards[-1] else home_mm
        ends_mm.append((low_mm, low_mm + length_mm))
    obstacle = None
    if not upwards[2]:
        obstacle = "it would seek its z switch towards the slide. Set `positive_direction: true`"
    elif not 0 < cycles[2] < min(cycles[:2]):
        obstacle = "z must home alone, and then x and y. Give z `cycle: 1`, and the others 2"
    return _with_travel(traits, ends_mm) if traits.travel_mm else traits, obstacle


def _with_travel(traits: StageTraits, ends_mm: list[tuple[float, float]]) -> StageTraits:
    low_mm, high_mm = zip(*ends_mm, strict=True)
    return replace(traits, travel_mm=(Xyz(*low_mm), Xyz(*high_mm)))

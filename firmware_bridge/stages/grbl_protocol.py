"""What GRBL's replies mean."""

import re
from dataclasses import dataclass

from exine.core.motion import Dynamics, Xyz
from exine.firmware_bridge.interfaces import StageTraits

STATUS_QUERY, HOLD, RESET = b"?", b"!", b"\x18"

IDLE_DELAY, REPORTS_INCHES, SOFT_LIMITS, HARD_LIMITS = 1, 13, 20, 21
HOMING, HOMING_DIRECTIONS, HOMING_SEEK_MM_MIN, PULL_OFF_MM = 22, 23, 25, 27
_STEPS_PER_MM, _RATE_MM_MIN, _ACCELERATION_MM_S2, TRAVEL_MM = 100, 110, 120, 130
_ALWAYS_HOLD = 255
# The firmware raises any slower feed to 1 mm/min.
_SLOWEST_FEED_MM_S = 1 / 60

_MEANINGS = {
    "error:8": "it is not idle",
    "error:9": "it is locked until it has been homed",
    "error:15": "the move is beyond its travel",
    "error:20": "it does not know that command",
    "ALARM:1": "it ran into a limit switch. Check the travel in the configuration",
    "ALARM:2": "a move lay beyond its soft limits. Check the travel, and $130 to $132",
    "ALARM:3": "it was reset during a move",
    "ALARM:6": "it was reset while homing",
    "ALARM:7": "its door opened while homing",
    "ALARM:8": "a limit switch stayed closed while homing. Check the wiring, and $27",
    "ALARM:9": "a limit switch was not found while homing. Check the wiring and motor power",
}


def explain(reply: str) -> str:
    return f"{reply}: {_MEANINGS[reply]}" if reply in _MEANINGS else reply


def is_moving_startup_line(line: str) -> bool:
    """G28 and G30 go to a stored place without naming an axis."""
    return bool(re.match(r"\$N\d=.*([XYZ]|G0*(28|30)(?![\d.]))", line.replace(" ", "").upper()))


def is_banner(line: str) -> bool:
    # A board that loses power in mid-line prints a blank line first, so this starts its own.
    return line.startswith("Grbl")


@dataclass(frozen=True)
class GrblStatus:
    state: str
    vectors_mm: dict[str, Xyz]
    """MPos or WPos, and at times WCO."""
    active_pins: str
    """The letters of the switches that are triggered."""


def parse_status(line: str) -> GrblStatus | None:
    """Reads `<Idle|MPos:-5.000,0.000,0.000|FS:0,0>`; None for any other line."""
    if not (line.startswith("<") and line.endswith(">")):
        return None
    state, *parts = line[1:-1].split("|")
    fields = dict(part.partition(":")[::2] for part in parts)
    try:
        vectors_mm = {
            name: Xyz(*map(float, fields[name].split(",")[:3]))
            for name in fields.keys() & {"MPos", "WPos", "WCO"}
        }
    except (ValueError, TypeError):
        return None
    has_position = vectors_mm.keys() & {"MPos", "WPos"}
    return GrblStatus(state, vectors_mm, fields.get("Pn", "")) if has_position else None


def parse_settings(lines: list[str]) -> dict[int, float]:
    """The numeric settings among the lines that `$$` gives."""
    settings = {}
    for line in lines:
        name, _, value = line.removeprefix("$").partition("=")
        if name.isdigit() and value.replace(".", "", 1).isdigit():
            settings[int(name)] = float(value)
    return settings


def per_axis(settings: dict[int, float], first: int, factor: float = 1) -> Xyz:
    return Xyz(*(settings[first + axis] * factor for axis in range(3)))


def traits_from(settings: dict[int, float]) -> StageTraits:
    speed_mm_s = per_axis(settings, _RATE_MM_MIN, 1 / 60)
    travel_mm = per_axis(settings, TRAVEL_MM, -1), Xyz(0, 0, 0)
    return StageTraits(
        steps_per_mm=per_axis(settings, _STEPS_PER_MM),
        dynamics=Dynamics(speed_mm_s, per_axis(settings, _ACCELERATION_MM_S2)),
        travel_mm=travel_mm if settings[SOFT_LIMITS] else None,
        holds_position=settings[IDLE_DELAY] == _ALWAYS_HOLD,
        slowest_sweep_mm_s=_SLOWEST_FEED_MM_S,
    )

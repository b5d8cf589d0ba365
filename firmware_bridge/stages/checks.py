"""What every driver checks of a target and of an arrival."""

import math
from collections.abc import Iterable

from exine.core.errors import DeviceError
from exine.core.motion import Xyz

Z_SWITCH_IS_TRIGGERED = (
    "its z switch is already triggered. If that is a broken wire, backing off from it would drive "
    "the objective into the slide. Mend the wire, or turn z off the switch by hand"
)


def check_homing(name: str, obstacle: str | None) -> None:
    if obstacle:
        raise DeviceError(f"{name} cannot home: {obstacle}.")


def check_target(name: str, target_mm: Xyz, speed_mm_s: float | None) -> None:
    if not all(map(math.isfinite, target_mm)):
        raise DeviceError(f"{name} cannot move to {shown(target_mm)}.")
    if speed_mm_s is not None and not 0 < speed_mm_s < math.inf:
        raise DeviceError(f"{name} cannot move at {speed_mm_s} mm/s.")


def check_arrival(name: str, at_mm: Xyz, target_mm: Xyz, within_mm: Iterable[float]) -> None:
    if any(abs(at - to) > near for at, to, near in zip(at_mm, target_mm, within_mm, strict=True)):
        raise DeviceError(
            f"{name} is at {shown(at_mm)}, and should be at {shown(target_mm)}. "
            "Check its travel limits and its power supply."
        )


def shown(position_mm: Xyz) -> str:
    return f"({', '.join(f'{at:.4f}' for at in position_mm)}) mm"

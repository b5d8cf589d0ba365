"""Whether this user may reach the devices, and whether the header's pins are switched through."""

import grp
import os
import re
from pathlib import Path
from typing import NamedTuple

from exine.core.errors import DeviceError
from exine.firmware_bridge.discovery import DEV, stable_name
from exine.firmware_bridge.gpio.header import pinmux_warnings
from exine.firmware_bridge.settings import GpioSettings, StepDirSettings

_PINMUX_REMEDY = "Set it with jetson-io or a device-tree overlay"


class Problem(NamedTuple):
    what: str
    remedy: str
    is_fatal: bool = True
    """False for advice, and for a check that could not be made."""


def device_problem(device: str, dev: Path = DEV) -> Problem | None:
    """What keeps this user from a serial port or a V4L2 camera. It opens nothing."""
    path = Path(device)
    if not path.exists():
        for_adapters = (
            " A CH340 adapter also needs the ch341 kernel module, and brltty must be removed, as "
            "it claims such adapters."
        )
        remedy = "Check the cable." + ("" if "video" in path.name else for_adapters)
        return Problem(f"{device} does not exist.", remedy)
    if not os.access(path, os.R_OK | os.W_OK):
        group = _group_name(path.stat().st_gid)
        return Problem(
            f"You may not use {device}.",
            f"Run `sudo usermod -aG {group} $USER`, then log in again.",
        )
    if path.parent == dev and (better := stable_name(device, dev)) != device:
        return Problem(f"{device} may change its number.", f"Name it {better}.", is_fatal=False)
    return None


def header_problems(gpio: GpioSettings, step_dir: StepDirSettings | None) -> list[Problem]:
    """Call it while the instrument is closed. Outputs stay off.

    Since JetPack 6, switching a pin succeeds while the pin stays still, unless its multiplexer
    was set. Only root can read the multiplexer.
    """
    dimmed = gpio.lamp_pin if gpio.lamp_pwm_hz else None
    outputs, inputs = {pin: False for pin in gpio.outputs if pin != dimmed}, gpio.inputs
    if step_dir:
        outputs |= dict.fromkeys(step_dir.outputs, False)
        outputs[step_dir.enable_pin] = step_dir.enable_active_low
        inputs += step_dir.inputs
    if not (outputs or inputs or dimmed):
        return []
    try:
        warned = pinmux_warnings(outputs, inputs)
    except DeviceError as error:
        return [Problem("The header's pins cannot be used.", str(error))]
    commands = {pin: re.search("sudo busybox devmem .*", text) for pin, text in warned.items()}
    problems = [
        Problem(
            f"The multiplexer has header pin {pin} the wrong way round, so it does nothing.",
            f"{_PINMUX_REMEDY}, or until the next restart with `{command[0]}`.",
        )
        for pin, command in commands.items()
        if command
    ]
    if len(problems) < len(warned):
        remedy = f"Check once as root, or with a meter. If a pin stays still: {_PINMUX_REMEDY}."
        problems.append(Problem("The pin multiplexer could not be read.", remedy, is_fatal=False))
    return problems


def _group_name(number: int) -> str:
    try:
        return grp.getgrgid(number).gr_name
    except KeyError:
        return str(number)

"""Writes a station's first configuration, with comments, from the devices that answer."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import tomli

from exine.core.errors import DeviceError, InputError
from exine.core.geometry import DEPOSIT_WIDTH_MM, PIECE_LENGTH_MM
from exine.core.motion import Xyz
from exine.core.settings import validated
from exine.firmware_bridge import discovery
from exine.firmware_bridge.access import device_problem
from exine.firmware_bridge.cameras import genicam, v4l2
from exine.firmware_bridge.discovery import Controller
from exine.firmware_bridge.settings import GENICAM_PREFIX, CameraMode
from exine.firmware_bridge.stages.checks import shown
from exine.runtime.station.config import CONFIG_VERSION, StationConfig

Say = Callable[[str], None]

# Room for a focus search and its run-up, and half the working distance of a usual 40x objective.
_BELOW_FOCUS_MM = 0.25
_OFF_THE_SWITCH_MM = 1.0
_BESIDE_MM = 1.0
_BEYOND_CORNER_MM = PIECE_LENGTH_MM + _BESIDE_MM, DEPOSIT_WIDTH_MM + _BESIDE_MM, 0.5
# Argus scales any of a sensor's modes to this one.
_CSI_MODE = CameraMode("", 1280, 720, 30)


@dataclass(frozen=True)
class SetupAnswers:
    """What no device can tell."""

    objective: str
    um_per_px: float
    slots_mm: Sequence[Xyz]


def find_stage(port: str | None, say: Say) -> tuple[str, Controller]:
    found = []
    for each in [discovery.stable_name(port)] if port else discovery.serial_ports():
        say(f"Asking {each} what it is.")
        try:
            _check_access(each)
            if not (controller := discovery.identify_controller(each)):
                raise DeviceError(f"No GRBL, grblHAL, FluidNC or Marlin answers on {each}.")
        except DeviceError as error:
            if port:
                raise
            say(str(error))
        else:
            found.append((each, controller))
    _check_one([name for name, _ in found], "stage", "--port")
    return found[0]


def find_camera(device: str | None) -> tuple[str, CameraMode]:
    """`genicam://` alone means the one camera of that kind."""
    if device == GENICAM_PREFIX:
        devices = genicam.connected()
    elif device:
        devices = [discovery.stable_name(device)]
    else:
        devices = discovery.cameras()
        with suppress(DeviceError):  # Aravis is optional.
            devices += genicam.connected()
    _check_one(devices, "camera", "--camera")
    device = devices[0]
    if _camera_driver(device) == "argus":
        return device, _CSI_MODE
    if _camera_driver(device) == "genicam":
        return device, genicam.best_mode(device)
    _check_access(device)
    return device, v4l2.best_mode(device)


def _camera_driver(device: str) -> str:
    return {"csi": "argus", "genicam": "genicam"}.get(device.partition("://")[0], "v4l2")


def config_text(
    stage: tuple[str, Controller], camera: tuple[str, CameraMode], answers: SetupAnswers
) -> str:
    (port, controller), (device, mode) = stage, camera
    travel = _travel(controller, answers.slots_mm)
    slots = "\n".join(
        f"[[slots]]\nx_mm = {x_mm}\ny_mm = {y_mm}\nz_mm = {z_mm}\n"
        for x_mm, y_mm, z_mm in answers.slots_mm
    )
    text = f"""\
# Written by `exine init`. docs/reference/configuration.md lists every setting.
version = {CONFIG_VERSION}
# Change this name when you change the objective, and the old calibration is refused.
objective = {_quoted(answers.objective)}

[stage]
# It calls itself {_quoted(controller.firmware)}.
driver = "{controller.driver}"
port = {_quoted(port)}
baud = {controller.baud}
# Machine coordinates after homing, lower end first.
{travel[0]}
{travel[1]}
# The lower end keeps the objective off the slide. Check it against the working distance.
# At the upper end the objective passes from slot to slot, so it must clear the holder there.
{travel[2]}

[camera]
driver = "{_camera_driver(device)}"
device = {_quoted(device)}
# The camera's mode. A change needs a new calibration.
pixel_format = {_quoted(mode.pixel_format)}
width_px = {mode.width_px}
height_px = {mode.height_px}
frames_per_s = {mode.frames_per_s:g}
# Only starting points: `exine calibrate` measures these three.
um_per_px = {answers.um_per_px}
exposure_ms = 2
frame_delay_ms = {round(1000 / max(mode.frames_per_s, 1))}

# Header pins, if they are wired: see docs/reference/hardware.md.
# [gpio]
# lamp_pin = 32
# door_pin = 31

# One table a slot: the deposit's corner of least x and y, and where its tape is in focus.
{slots}
[scan]
# Lines along the tape that cover this share of the deposit.
pattern = "sweeps"
share = 0.10
"""
    validated(StationConfig, tomli.loads(text), "What was given and found")
    return text


def _travel(controller: Controller, slots_mm: Sequence[Xyz]) -> list[str]:
    """The controller's own limits or, where it has none, just what the slots need."""
    low_mm = np.min(slots_mm, axis=0) - (_BESIDE_MM, _BESIDE_MM, _BELOW_FOCUS_MM)
    high_mm = np.max(slots_mm, axis=0) + _BEYOND_CORNER_MM
    if limits_mm := controller.traits.travel_mm:
        for slot_mm in slots_mm:
            if not np.array_equal(np.clip(slot_mm, *limits_mm), slot_mm):
                raise InputError(
                    f"A slot at {shown(slot_mm)} is beyond the controller's travel, from "
                    f"{shown(limits_mm[0])} to {shown(limits_mm[1])}. Give machine coordinates."
                )
        floor_mm = (-np.inf, -np.inf, low_mm[2])
        low_mm = np.maximum(np.add(limits_mm[0], _OFF_THE_SWITCH_MM), floor_mm)
        high_mm = np.subtract(limits_mm[1], _OFF_THE_SWITCH_MM)
    axes = zip("xyz", low_mm, high_mm, strict=True)
    return [f"{axis}_travel_mm = [{low:.3f}, {high:.3f}]" for axis, low, high in axes]


def _check_access(device: str) -> None:
    if (problem := device_problem(device)) and problem.is_fatal:
        raise DeviceError(f"{problem.what} {problem.remedy}")


def _check_one(names: list[str], kind: str, option: str) -> None:
    if not names:
        raise DeviceError(
            f"No {kind} was found. Check its cable, or name it with {option}. "
            "docs/reference/hardware.md has the tables for other devices, and "
            "`exine init --virtual` needs none."
        )
    if len(names) > 1:
        raise InputError(f"Choose one {kind} with {option}: {', '.join(names)}.")


def _quoted(text: str) -> str:
    """JSON's strings are TOML's too, but for one control character."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")

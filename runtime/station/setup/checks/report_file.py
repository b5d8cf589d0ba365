"""The file of `exine check --report`: all that somebody far away needs to see what failed.

It reads neither the environment nor the data folder's database, tokens and alert addresses.
"""

import base64
import grp
import json
import logging
import os
import platform
import re
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import cv2

from exine.core.errors import ExineError, InputError
from exine.firmware_bridge import discovery
from exine.firmware_bridge.stacks import Plane
from exine.firmware_bridge.stages.serial_link import DIALOGUE
from exine.runtime.inference.device import JETSON_RELEASE_FILE
from exine.runtime.station.setup.checks.report import CheckReport

_OPENING = '{\n "exine_check_report"'
_SYSTEM_FILES = (
    *(str(JETSON_RELEASE_FILE), "/etc/issue.net", "/proc/device-tree/model"),
    *("/var/lib/nvpmodel/status", "/sys/devices/system/cpu/online"),
    *("/sys/devices/system/cpu/present", "/sys/module/usbcore/parameters/usbfs_memory_mb"),
    *("/sys/module/uvcvideo/parameters/clock", "/sys/module/uvcvideo/parameters/hwtimestamps"),
)
_USB_FACTS = "idVendor", "idProduct", "product", "speed"
# An owner may try a network address as a port or a camera, and any part of it may be a password.
_ADDRESS_IN_JSON = re.compile(r'(?<!csi)(?<!genicam)://(\\[^n]|[^\s"\\])+')
# grblHAL lists its network's settings and passwords in the clear: $70 to $79, and some from $300.
# FluidNC names its wireless network.
_PRIVATE_REPLY = re.compile(r"(\$(?:7\d|[3-9]\d\d|\d{4,})=|SSID).*")
_LINES_AT_EACH_END = 400
_LARGEST_SIDE_PX = 1280


class Transcript(logging.Handler):
    """Keeps the beginning and the end of what passes between exine and the controller."""

    def __init__(self) -> None:
        super().__init__()
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=_LINES_AT_EACH_END)

    def emit(self, record: logging.LogRecord) -> None:
        kept = self._first if len(self._first) < _LINES_AT_EACH_END else self._last
        line = _PRIVATE_REPLY.sub(r"\1...", record.getMessage())
        kept.append(f"{record.relativeCreated / 1000:.4f} {line}")

    @property
    def lines(self) -> list[str]:
        return [*self._first, *["..."] * (len(self._last) == _LINES_AT_EACH_END), *self._last]


@contextmanager
def recorded_in(path: Path, report: CheckReport) -> Iterator[None]:
    """Rewrites the file at each step, so that it outlasts a crash in a vendor's library."""
    _check_replaceable(path)
    transcript, level = Transcript(), DIALOGUE.level
    began = {"exine_check_report": 1, "at": f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"}
    computer = _computer()

    def save(ending: str = "It was cut short after the last check listed.") -> None:
        content = {**began, "ending": ending, **report.summary(), **computer}
        content |= {"controller_dialogue": transcript.lines, **report.evidence}
        text = _ADDRESS_IN_JSON.sub("://...", json.dumps(content, indent=1, default=str))
        # The home folder's name is usually its owner's.
        if Path.home().name:
            text = text.replace(json.dumps(f"{Path.home()}/")[1:-1], "~/")
        path.write_text(text, encoding="utf-8")

    save()
    report.save = save
    DIALOGUE.addHandler(transcript)
    DIALOGUE.setLevel(logging.DEBUG)
    try:
        yield
    except BaseException as error:
        save(str(error) if isinstance(error, ExineError) else traceback.format_exc())
        raise
    else:
        save("It ran to its end.")
    finally:
        DIALOGUE.removeHandler(transcript)
        DIALOGUE.setLevel(level)


def stack_as_text(planes: Sequence[Plane]) -> list[dict[str, Any]]:
    """The middle of each plane as a data URL, which a browser shows."""
    encoded = []
    for picture, z_um in planes:
        top, left = (max(0, side - _LARGEST_SIDE_PX) // 2 for side in picture.shape[:2])
        middle = picture[top : top + _LARGEST_SIDE_PX, left : left + _LARGEST_SIDE_PX]
        jpeg = cv2.imencode(".jpg", middle[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
        url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.data).decode()}"
        encoded.append({"z_um": round(z_um, 2), "picture": url})
    return encoded


def _check_replaceable(path: Path) -> None:
    if path.is_file():
        with path.open(errors="replace") as file:
            if file.read(len(_OPENING)) not in (_OPENING, ""):
                raise InputError(f"{path} exists, and is not an earlier report. Name another file.")


def _computer() -> dict[str, Any]:
    packages = {(str(each.name), each.version) for each in distributions()}
    usb = (each.parent for each in sorted(Path("/sys/bus/usb/devices").glob("*/idVendor")))
    own_groups = {os.getgid(), *os.getgroups()}
    # A user's private group bears their name, and has a number from 1000 up.
    groups = [x.gr_name for x in grp.getgrall() if x.gr_gid in own_groups and x.gr_gid < 1000]
    return {
        "versions": {
            "python": platform.python_version(),
            "system": platform.platform(),
            "packages": sorted((f"{name} {version}" for name, version in packages), key=str.lower),
        },
        "computer": {"groups": groups, **{name: _text(Path(name)) for name in _SYSTEM_FILES}},
        "devices": {
            "serial_ports": discovery.serial_ports(),
            "cameras": discovery.cameras(),
            "usb": [{fact: _text(folder / fact) for fact in _USB_FACTS} for folder in usb],
        },
    }


def _text(path: Path) -> str | None:
    with suppress(OSError):
        return path.read_text(errors="replace").strip("\0\n")
    return None

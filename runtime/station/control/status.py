"""What the service publishes about itself, about once a second."""

import json
import os
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from exine.core.errors import InputError
from exine.runtime.station.control.status_file import (
    control_folder,
    read_status_file,
    write_status_file,
)

STATE_VERSION = 1
SILENT_AFTER_S = 15.0
_STATE_BYTES, _PICTURE_BYTES = 64_000, 128_000

Phase = Literal["idle", "scanning", "paused", "stopped", "fault", "not-running"]
STOPPING_FAULTS = "configuration", "instrument", "model", "store", "hang", "disk"
OTHER_FAULTS = "budget", "drum", "clock", "sync", "backup", "alerts"


@dataclass(frozen=True)
class Fault:
    kind: str
    """One of STOPPING_FAULTS or OTHER_FAULTS."""
    what: str
    remedy: str


@dataclass(frozen=True)
class SetAside:
    slide: str
    slot: int
    why: str


@dataclass(frozen=True)
class StationStatus:
    phase: Phase = "not-running"
    detail: str = "`exine run` has not been started on this data folder."
    """One sentence for people."""
    slide: str | None = None
    slot: int | None = None
    fields_done: int | None = None
    fields_total: int | None = None
    slide_left_s: float | None = None
    holder_left_s: float | None = None
    waiting: list[str] = field(default_factory=list)
    """The slides that are yet to be finished, besides the one in hand and those set aside."""
    set_aside: list[SetAside] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    """Some, such as an overdue drum, do not stop the work."""
    retry_in_s: float | None = None
    position_mm: list[float] | None = None
    """x, y and z, while the stage is moved by hand."""
    is_simulated: bool = False
    is_coming_to_rest: bool = False
    """A pause or a stop was taken up, but the stage may still move."""
    picture_number: int = 0
    """Rises with each live picture. 0 while this run has none."""
    picture_age_s: float | None = None
    free_bytes: int | None = None
    picture_bytes: int | None = None
    sync_queued_days: int | None = None
    """None without a server."""
    run_id: str = ""
    pid: int = 0
    heartbeat_age_s: float | None = None
    """None if the last heartbeat was before this computer started."""

    @property
    def is_running(self) -> bool:
        return self.phase != "not-running"


def publish_state(data_dir: Path, state: StationStatus) -> None:
    # The monotonic clock is the same for all processes, until the computer restarts.
    stamp = {"version": STATE_VERSION, "boot": _boot_id(), "at_s": time.monotonic()}
    data = json.dumps({**stamp, "state": asdict(state)}).encode()
    write_status_file(control_folder(data_dir) / "state", data, _STATE_BYTES)


def read_state(data_dir: Path) -> StationStatus:
    """A service that has died or fallen silent reads as `not-running`, with its last faults."""
    if (data := read_status_file(control_folder(data_dir) / "state")) is None:
        return StationStatus()
    record = json.loads(data)
    if record["version"] != STATE_VERSION:
        raise InputError("The service is another version of exine. Restart it, or upgrade this.")
    age_s = time.monotonic() - record["at_s"] if record["boot"] == _boot_id() else None
    state = replace(_state(record["state"]), heartbeat_age_s=age_s)
    if not state.is_running:
        return state
    if age_s is None or not _exists(state.pid):
        return ended(state, "`exine run` was killed, or the power failed.")
    if age_s > SILENT_AFTER_S:
        return ended(state, f"`exine run` has been silent for {age_s:.0f} s.")
    return state


def ended(state: StationStatus, why: str) -> StationStatus:
    """What is still true once the service is gone."""
    return StationStatus(
        detail=why,
        waiting=[state.slide, *state.waiting] if state.slide else state.waiting,
        set_aside=state.set_aside,
        faults=state.faults,
        is_simulated=state.is_simulated,
        heartbeat_age_s=state.heartbeat_age_s,
    )


def publish_picture(data_dir: Path, jpeg: bytes) -> None:
    write_status_file(control_folder(data_dir) / "picture", jpeg, _PICTURE_BYTES)


def read_picture(data_dir: Path) -> bytes | None:
    """The last live picture, as a JPEG. The state says how old it is."""
    return read_status_file(control_folder(data_dir) / "picture")


def _state(values: dict[str, Any]) -> StationStatus:
    values["faults"] = [Fault(**each) for each in values["faults"]]
    values["set_aside"] = [SetAside(**each) for each in values["set_aside"]]
    return StationStatus(**values)


def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True

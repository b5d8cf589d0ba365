"""Commands to the service. One is carried out within seconds of its sending, or never."""

import json
import math
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, get_args

from exine.core.errors import ExineError, InputError
from exine.runtime.station.control.status import read_state
from exine.runtime.station.control.status_file import control_folder

FRESH_FOR_S = 3.0
LONGEST_JOG_MM = 25.0
LONGEST_FOCUS_UM = 500.0
_POLL_S = 0.01
_MOST_BYTES = 2000
_ABANDONED_AFTER_S = 60
_LONGEST_WAIT_FOR_REST_S = 30

Action = Literal["start", "pause", "stop", "retry", "jog", "focus", "show-grain"]


class RefusedError(ExineError):
    """The command was not carried out, and will not be."""


@dataclass(frozen=True)
class Command:
    """`pause` ends the stack in hand and backs away from the slide; `stop` halts at once.

    Both last until `start`, over a restart too. `jog`, `focus` and `show-grain` are for a station
    that is not scanning, and home it first if need be. A jog of zero only lights the live picture.
    """

    action: Action
    slide: str = ""
    """For `retry`."""
    again: bool = False
    """For `retry`: begin a new scan of the slide, even of a finished one."""
    x_mm: float = 0.0
    y_mm: float = 0.0
    """For `jog`, from where the stage is."""
    z_um: float = 0.0
    """For `focus`, from where the stage is. Up is away from the slide."""
    grain_id: int = 0
    """For `show-grain`."""

    def __post_init__(self) -> None:
        if self.action not in get_args(Action):
            raise InputError(f"There is no command {self.action!r}.")
        if not math.hypot(self.x_mm, self.y_mm) <= LONGEST_JOG_MM:
            raise InputError(f"One jog may be at most {LONGEST_JOG_MM:g} mm.")
        if not abs(self.z_um) <= LONGEST_FOCUS_UM:
            raise InputError(f"One step of focus may be at most {LONGEST_FOCUS_UM:g} um.")
        if len(self.slide) > 100 or not 0 <= self.grain_id < 2**63:
            raise InputError("There is no such slide or grain.")


def send(data_dir: Path, command: Command) -> str:
    """Returns the service's answer once it has taken the command up, or raises RefusedError."""
    state = read_state(data_dir)
    if not state.is_running:
        raise RefusedError(f"The station is not running. {state.detail}")
    sent_s = time.monotonic()
    # Named so that they sort in the order of their sending.
    stem = _commands_dir(data_dir) / f"{time.monotonic_ns():020}-{uuid.uuid4().hex}"
    request, answer = stem.with_suffix(".command"), stem.with_suffix(".answer")
    _write_json(request, {"run_id": state.run_id, "sent_s": sent_s, "command": asdict(command)})
    if not _appears(answer, sent_s + FRESH_FOR_S):
        with suppress(FileNotFoundError):  # Whoever removes the command's file decides its fate.
            request.unlink()
            raise RefusedError("The station did not answer, so the command was taken back.")
        if not _appears(answer, sent_s + 2 * FRESH_FOR_S):
            raise ExineError("The station took the command, but gave no answer. See its status.")
    reply = json.loads(answer.read_bytes())
    answer.unlink()
    if reply["is_refused"]:
        raise RefusedError(reply["text"])
    return str(reply["text"])


def carry_out(data_dir: Path, command: Command) -> str:
    """Like `send`, but a pause or a stop is answered only once the stage is still."""
    answer = send(data_dir, command)
    if command.action not in ("pause", "stop"):
        return answer
    by_s = time.monotonic() + _LONGEST_WAIT_FOR_REST_S
    while (state := read_state(data_dir)).is_coming_to_rest and time.monotonic() < by_s:
        time.sleep(_POLL_S)
    if state.phase in ("paused", "stopped"):
        return f"{state.phase.capitalize()}."
    raise ExineError(f"The station is not at rest. {state.detail}")


def clear_commands(data_dir: Path) -> None:
    """Removes old commands. The service calls it before it first publishes its status."""
    _commands_dir(data_dir).mkdir(parents=True, exist_ok=True)
    for path in _commands_dir(data_dir).iterdir():
        path.unlink(missing_ok=True)


def answer_commands(data_dir: Path, run_id: str, execute: Callable[[Command], str]) -> None:
    """Answers the waiting commands. `execute` returns the answer, or raises an ExineError."""
    _commands_dir(data_dir).mkdir(parents=True, exist_ok=True)
    for path in sorted(_commands_dir(data_dir).iterdir()):
        with suppress(OSError):  # Taken back by its sender, or the disk has no room for an answer.
            if path.suffix == ".command":
                with path.open("rb") as file:
                    content = file.read(_MOST_BYTES)
                path.unlink()
                try:
                    reply = {"is_refused": False, "text": execute(_parse_command(content, run_id))}
                except ExineError as error:
                    reply = {"is_refused": True, "text": str(error)}
                _write_json(path.with_suffix(".answer"), reply)
            elif path.name < f"{time.monotonic_ns() - _ABANDONED_AFTER_S * 10**9:020}":
                path.unlink()


def _parse_command(content: bytes, run_id: str) -> Command:
    try:
        request = json.loads(content)
        age_s = time.monotonic() - request["sent_s"]
        if request["run_id"] != run_id or not 0 <= age_s <= FRESH_FOR_S:
            raise RefusedError("The command came too late to be carried out. Give it again.")
        return Command(**request["command"])
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise RefusedError(f"The command cannot be read: {error}") from None


def _commands_dir(data_dir: Path) -> Path:
    return control_folder(data_dir) / "commands"


def _write_json(path: Path, values: object) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(values))
    draft.replace(path)


def _appears(path: Path, by_s: float) -> bool:
    while not path.exists() and time.monotonic() < by_s:
        time.sleep(_POLL_S)
    return path.exists()

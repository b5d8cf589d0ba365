"""What the service remembers over a restart. No count rests on it.

It is a file beside the database, since a database that cannot be opened is among its contents.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from exine.core.files import replace_durably
from exine.runtime.station.control.status import Fault, SetAside
from exine.runtime.station.control.status_file import control_folder

log = logging.getLogger(__name__)


class Hold(BaseModel):
    phase: Literal["paused", "stopped"]
    why: str


class SlideFailures(BaseModel):
    """The failed tries of one slide in one slot."""

    slot: int
    fruitless_tries: int = 0
    is_suspect: bool = False
    """Another slide has been read since this one began to fail."""
    aside: SetAside | None = None


class AlertQueue(BaseModel):
    """What one alert address has been told, and is yet to be sent."""

    told: dict[str, str | None] = {}
    """By key, what to say when it is over."""
    unsent: list[str] = []


class SavedState(BaseModel):
    """The contents of `memory.json`. The aliases are its keys on the disk."""

    version: Literal[1] = 1
    is_running: bool = False
    hold: Hold | None = None
    faults: dict[str, Fault] = {}
    failures: dict[int, SlideFailures] = Field({}, alias="troubles")
    """By the slide's id."""
    is_holder_news_due: bool = Field(False, alias="owes_word_of_holder")
    holder_warnings: list[str] = []
    """Of finished slides, to be told with the holder's news."""
    alert_queues: dict[str, AlertQueue] = Field({}, alias="inboxes")
    last_sync_s: int | None = None
    """Only compared with the link's, to see that a sync has succeeded since."""
    unsynced_for_s: float = 0
    """Of the service's running time, since the clock may be wrong after a restart."""


class PersistentState:
    """Owns `memory.json`, for any thread. While the disk is full, changes live in this process."""

    def __init__(self, data_dir: Path) -> None:
        self._path = control_folder(data_dir) / "memory.json"
        self._lock, self._saved = threading.RLock(), SavedState()
        try:
            with suppress(FileNotFoundError):
                self._saved = SavedState.model_validate_json(self._path.read_bytes())
        except ValidationError:
            # It may have said that someone has their hands in the machine.
            why = f"{self._path} was damaged or of a newer exine. Check the holder."
            self._saved.hold = Hold(phase="paused", why=why)
        self._written_json = self._saved.model_dump_json(by_alias=True)

    @contextmanager
    def locked(self) -> Iterator[SavedState]:
        """Yields the state under the lock, and writes any change to the disk at the end."""
        with self._lock:
            yield self._saved
            if (text := self._saved.model_dump_json(by_alias=True)) != self._written_json:
                with suppress(OSError):
                    self._path.parent.mkdir(exist_ok=True)
                    replace_durably(self._path, text)
                    self._written_json = text

    def raise_fault(self, kind: str, what: str, remedy: str) -> None:
        fault = Fault(kind, " ".join(what.split()), remedy)
        with self.locked() as saved:
            if saved.faults.get(kind) != fault:
                log.error("%s %s", fault.what, remedy)
                saved.faults[kind] = fault

    def clear_faults(self, *kinds: str) -> None:
        with self.locked() as saved:
            for kind in kinds:
                if saved.faults.pop(kind, None):
                    log.info("The %s fault is over.", kind)

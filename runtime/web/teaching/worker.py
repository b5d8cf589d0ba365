"""Does one long piece of work at a time in the background, and says how far it is."""

import logging
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass

from exine.core.errors import ExineError, InputError, StoppedError
from exine.runtime.web.teaching.models import OnProgress

_NICENESS = 19

log = logging.getLogger(__name__)

Job = Callable[[OnProgress], str]
"""A job. It takes a progress callback, and returns what to tell the user."""


@dataclass(frozen=True)
class JobStatus:
    is_busy: bool = False
    text: str = ""
    done: int = 0
    total: int = 0
    has_failed: bool = False


class BackgroundWorker:
    """Runs one job at a time, on a thread of its own that by default yields to the scan.

    Request threads call `start` and `stop`, and read `status`, which is only ever replaced whole.
    """

    def __init__(self, niceness: int = _NICENESS) -> None:
        self._niceness = niceness
        self.status = JobStatus()
        self._starting = threading.Lock()
        self._cancel = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, job: Job) -> None:
        with self._starting:
            if self.status.is_busy:
                raise InputError("The model is being worked on. Wait for that, or stop it.")
            self._cancel.clear()
            self.status = JobStatus(True, "Starting")
            self._thread = threading.Thread(target=self._run, args=(job,), name="job")
            self._thread.start()

    def stop(self) -> None:
        """Cancels the job, and returns once it has ended."""
        self._cancel.set()
        if self._thread:
            self._thread.join()

    def _run(self, job: Job) -> None:
        try:
            os.nice(self._niceness)  # On Linux, of this thread and those that it starts.
            self.status = JobStatus(text=job(self._advance))
        except StoppedError as stop:
            self.status = JobStatus(text=str(stop))
        except (ExineError, OSError) as error:
            self.status = JobStatus(text=str(error), has_failed=True)
        except Exception as error:
            log.exception("A background job failed")
            self.status = JobStatus(text=f"That failed: {error!r}. See the log.", has_failed=True)

    def _advance(self, activity: str, done: int, total: int) -> None:
        if self._cancel.is_set():
            raise StoppedError("Stopped. What was finished is kept.")
        self.status = JobStatus(True, activity, done, total)

"""Connects a station to its server, and syncs once or for good."""

import fcntl
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from exine.core.errors import ExineError, InputError, StoppedError
from exine.core.systemd import Notifier
from exine.runtime.network.sync.client import Client, UnavailableError
from exine.runtime.network.sync.sender import Sender
from exine.runtime.network.sync.settings import (
    SyncSettings,
    read_sync_settings,
    write_sync_settings,
)
from exine.runtime.network.sync.state import sync_state
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.outbox import change_link

FIRST_PAUSE_S = 1.0
LONGEST_PAUSE_S = 900.0
_ATTEMPTS_OF_ONE_RUN = 4
_PATIENCE_OF_ONE_RUN_S = 60
_RETRY_REFUSED_EVERY_S = 3600

log = logging.getLogger(__name__)


def connect(store: Store, settings: SyncSettings) -> None:
    """Needs no network. Everything is queued, since the server may be another one."""
    with store.writing() as connection:
        change_link(connection, needs_everything=True, last_error=None)
        write_sync_settings(store.data_dir, settings)


def sync_once(store: Store, sleep: Callable[[float], None] = time.sleep) -> int:
    """Sends what is queued, and returns the number of days. A brief fault is waited out."""
    sent_days: list[int] = []
    with _sole_sender(store.data_dir):
        for failures in range(1, _ATTEMPTS_OF_ONE_RUN):
            try:
                _attempt(store, sent_days)
                return sum(sent_days)
            except UnavailableError as error:
                if error.retry_after_s > _PATIENCE_OF_ONE_RUN_S:
                    wait = f"It asks for a pause of {error.retry_after_s:.0f} s."
                    raise UnavailableError(f"{error} {wait}", error.retry_after_s) from None
                sleep(_pause_s(error, failures))
        _attempt(store, sent_days)
    return sum(sent_days)


def watch(store: Store, every_s: float, stop: threading.Event, notifier: Notifier) -> None:
    """Syncs until `stop` is set. No fault ends it, and the settings are read anew each time."""

    def on_progress() -> None:
        notifier.advanced()
        if stop.is_set():
            raise StoppedError

    failures, told, retry_at_s = 0, "", 0.0
    with _sole_sender(store.data_dir), suppress(StoppedError):
        notifier.ready()
        while not stop.is_set():
            sent_days: list[int] = []
            try:
                if retry_refused := time.monotonic() >= retry_at_s:
                    retry_at_s = time.monotonic() + _RETRY_REFUSED_EVERY_S
                _attempt(store, sent_days, on_progress, retry_refused=retry_refused)
                failures, pause_s, fault = 0, every_s, sync_state(store).last_error or ""
            except StoppedError:
                raise
            except (ExineError, OSError) as error:
                failures += 1
                pause_s, fault = _pause_s(error, failures), str(error)
            if sum(sent_days):
                log.info("Sent %d days.", sum(sent_days))
            if fault != told:  # A month without a server is two lines.
                log.log(logging.WARNING if fault else logging.INFO, fault or "In step again.")
                told = fault
            notifier.status(fault or "In step with the server.")
            notifier.idle(stop, pause_s)
    notifier.stopping()


def _attempt(
    store: Store,
    sent_days: list[int],
    on_progress: Callable[[], None] = lambda: None,
    *,
    retry_refused: bool = True,
) -> None:
    """Appends to `sent_days` even if it fails halfway."""
    settings = read_sync_settings(store.data_dir)
    with Client(settings) as client:
        sender = Sender(store, client, settings.send_simulated, on_progress)
        try:
            sender.send_queue(retry_refused=retry_refused)
        except StoppedError:
            raise
        except ExineError as error:
            with suppress(StoreError), store.writing() as connection:
                change_link(connection, last_error=str(error))
            raise
        finally:
            sent_days.append(sender.sent_days)
    with store.writing() as connection:
        change_link(connection, last_error=None, last_success_s=int(time.time()))


def _pause_s(error: Exception, failures: int) -> float:
    """Doubles, with jitter, so that a network's stations do not all return at once."""
    pause_s = min(FIRST_PAUSE_S * 2.0 ** min(failures - 1, 30), LONGEST_PAUSE_S)
    asked_s = error.retry_after_s if isinstance(error, UnavailableError) else 0
    return asked_s + pause_s * random.uniform(0.5, 1)


@contextmanager
def _sole_sender(data_dir: Path) -> Iterator[None]:
    path = data_dir / "sync.lock"
    with suppress(PermissionError):  # Another user made it, and reading is enough to lock it.
        path.touch()
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another `exine sync` is running on {data_dir}. See `exine sync status`."
            ) from None
        yield

"""Computes, on a background thread, the cached values that the pages will ask for."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from exine.core.errors import ExineError
from exine.runtime.counts.statuses import Step
from exine.runtime.reports.curves import site_days, warm_cache
from exine.runtime.reports.weeks import load_weeks
from exine.runtime.store.database import Store
from exine.runtime.store.sites import list_sites

RHYTHM_DAYS = 92
_EVERY_S = 600
_JOIN_TIMEOUT_S = 1

log = logging.getLogger(__name__)


def precompute(store: Store) -> None:
    """Fills the cache with all daily values, and the hourly ones that the rhythm page shows."""
    warm_cache(store)
    for site in list_sites(store):
        if days := site_days(store, site.name)[1]:
            first_day = max(days[0], days[1] - timedelta(days=RHYTHM_DAYS + 7))
            load_weeks(store, site, Step.HOUR, first_day, days[1])


@contextmanager
def precomputing(data_dir: Path) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            try:
                with Store(data_dir, create=False) as store:
                    precompute(store)
            except (ExineError, OSError) as error:
                log.debug("%s", error)  # The station's page reports it.
            stop.wait(_EVERY_S)

    thread = threading.Thread(target=repeat, name="precompute", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_JOIN_TIMEOUT_S)

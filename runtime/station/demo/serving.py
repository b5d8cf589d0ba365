"""The demo as a running station: the service on the virtual microscope, and its pages."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import select

from exine.core.errors import InputError
from exine.core.systemd import Notifier
from exine.runtime.station.config import VIRTUAL_STATION, StationConfig
from exine.runtime.station.control.ownership import owning_station
from exine.runtime.station.demo.station import demo_site, first_slide, log_slide, site_name
from exine.runtime.station.instrument import open_instrument
from exine.runtime.station.scan.from_files.in_background import scan_source
from exine.runtime.station.service.settings import ServiceSettings
from exine.runtime.station.service.supervisor import Supervisor
from exine.runtime.store import tables
from exine.runtime.store.database import Store
from exine.runtime.store.drums import mounting
from exine.runtime.store.scans import scans
from exine.runtime.web.kit.serving import Listening, Service
from exine.runtime.web.pages.app import web_service
from exine.runtime.web.pages.file_scans.reader import FileSetup

_START_DELAY_S = 1.0


def check_is_for_demos(data_dir: Path) -> None:
    """The virtual microscope would fill a real station's slides with grains that never flew."""
    with Store(data_dir) as store, store.reading() as connection:
        # The journal begins with the first site, by the name that it had then.
        first = connection.scalar(select(tables.journal.c.subject).order_by(tables.journal.c.id))
        real = connection.scalar(select(tables.scans.c.id).where(~tables.scans.c.is_simulated))
    if real or (first and not first.startswith("site demo-")):
        raise InputError(f"{data_dir} holds a station's own data. Give the demo another folder.")


def load_drawn_slide(data_dir: Path, seed: int) -> None:
    """Loads the demo's slide unless it is scanned. What a person made of the log stays as it is."""
    with Store(data_dir) as store:
        site = demo_site(store, site_name(seed)) or log_slide(store, site_name(seed)).site
        slide = first_slide(store, site)
        if slide and slide.slot is None and not scans.is_scanned(store, slide.id):
            mounting.load_slide(store, slide.name, 1)


@contextmanager
def virtual_station(data_dir: Path, config: StationConfig, port: int) -> Iterator[Service]:
    """It scans whatever is in the holder. The pages answer once the service that it gives runs."""
    settings = ServiceSettings(
        config=VIRTUAL_STATION, data_dir=data_dir.absolute(), start_delay_s=_START_DELAY_S
    )
    station = Supervisor(settings, Notifier({}), lambda _, halt: open_instrument(config, halt))
    stop = threading.Event()
    with (
        owning_station(data_dir),
        web_service(
            data_dir,
            lambda: len(config.slots),
            Listening(port),
            Notifier({}),
            FileSetup(scan_source),
        ) as pages,
        ThreadPoolExecutor(1, thread_name_prefix="station") as thread,
    ):
        running = thread.submit(station.run, stop)
        try:
            yield pages
        finally:
            stop.set()
        running.result()

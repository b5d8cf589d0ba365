"""Works through the orders one at a time, and makes them for files named after their slides."""

import itertools
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from exine.core.errors import ExineError, InputError, StoppedError
from exine.runtime.scan_files.opening import open_source
from exine.runtime.scan_files.placement import GivenPlacement, Placement
from exine.runtime.scan_files.proposal import Proposal, propose_placement
from exine.runtime.scan_files.source import Source, fingerprint
from exine.runtime.scan_files.stored import stored_file_scan
from exine.runtime.store.database import DATABASE_NAME, Store
from exine.runtime.store.drums.slides import Slide, slide_by_id
from exine.runtime.store.names import name_key
from exine.runtime.store.scans import pictures, progress
from exine.runtime.web.pages.file_scans.folder import WatchedFolder
from exine.runtime.web.pages.file_scans.orders import DepositLayout, Order, OrderBook
from exine.runtime.web.teaching.models import OnProgress
from exine.runtime.web.teaching.worker import BackgroundWorker

_MOST_STARTS = 3

log = logging.getLogger(__name__)

ScanSource = Callable[[Store, Slide, Source, GivenPlacement, bool, Callable[[int, int], None]], str]
"""Scans, anew or not, and says what came of it. The pages may not import the scanner."""


@dataclass(frozen=True)
class FileSetup:
    scan: ScanSource
    folder: Path | None = None
    """By default, `inbox` in the data folder."""
    look_every_s: float = 5.0
    """A file that a person chose is opened once it has not changed for this long."""
    quiet_s: float = 60.0
    """And one that nobody chose, after this long."""


class FileReader:
    """Request threads give it orders. Its watching thread starts them on its worker."""

    def __init__(self, data_dir: Path, open_store: Callable[[], Store], setup: FileSetup) -> None:
        self._data_dir, self._store, self._setup = data_dir, open_store, setup
        self.folder = WatchedFolder(setup.folder or data_dir / "inbox")
        self.orders = OrderBook(data_dir)
        self.worker = BackgroundWorker(niceness=0)
        self.fault = ""
        """Why the last look at the folder and the orders failed."""
        self._slide_id: int | None = None
        self._deciding = threading.RLock()
        self._wake = threading.Event()

    def is_working_on(self, slide_id: int) -> bool:
        return self.worker.status.is_busy and self._slide_id == slide_id

    def choose(self, slide: Slide, order: Order) -> None:
        """Opens the file at once, so that a fault is shown in the form that named it."""
        store, source = self._store(), self._open(slide, order)
        stored = stored_file_scan(store, slide)
        is_resumed = (
            stored is not None
            and not stored.row.finished
            and stored.conditions.fingerprint == fingerprint(source)
        )
        if progress.slide_progress(store, slide).is_begun and not (order.again or is_resumed):
            raise InputError(f"Slide {slide.name} has a scan. Tick the box to replace it.")
        with self._deciding:
            if self.is_working_on(slide.id):
                raise InputError(f"A file of slide {slide.name} is being read. Stop that first.")
            self.folder.quiet_s(order.file)
            self._queue(order)

    def place(self, order: Order, placement: Placement) -> None:
        assert order.layout
        layout = order.layout.model_copy(update={"placement": placement, "doubt": None})
        self._queue(order.but(step="reading", layout=layout, is_confirmed=True))

    def resume(self, slide_id: int) -> None:
        if (order := self.orders.of(slide_id)) and order.step == "stopped":
            self._queue(order.but(step="reading" if order.is_confirmed else "opening"))

    def stop(self, slide_id: int) -> None:
        """What was read is kept. The order stays too, so that the file is not read unattended."""
        with self._deciding:
            if self.is_working_on(slide_id):
                self.worker.stop()
            if order := self.orders.of(slide_id):
                self.orders.save(order.but(step="stopped", is_unattended=False, message=""))

    @contextmanager
    def watching(self) -> Iterator[None]:
        closed = threading.Event()

        def watch() -> None:
            while not closed.is_set():
                self._wake.clear()
                try:
                    self._look()
                    self.fault = ""
                except (ExineError, OSError) as error:
                    self.fault = str(error)
                self._wake.wait(self._setup.look_every_s)

        thread = threading.Thread(target=watch, name="watched folder")
        thread.start()
        try:
            yield
        finally:
            closed.set()
            self._wake.set()
            thread.join()
            self.worker.stop()

    def _queue(self, order: Order) -> None:
        with self._deciding:
            self.orders.save(order.but(message="", starts=0))
        self._wake.set()

    def _look(self) -> None:
        if not (self._data_dir / DATABASE_NAME).exists():
            return
        if self._setup.folder is None:
            self.folder.path.mkdir(exist_ok=True)
        with self._deciding:
            self._order_named_files()
            for order in self.orders.all():
                if self.worker.status.is_busy:
                    return
                if order.is_due and self._has_arrived(order):
                    self._slide_id = order.slide_id
                    self.worker.start(partial(self._work, order.slide_id))

    def _has_arrived(self, order: Order) -> bool:
        if order.version == self.folder.version(order.file):
            return True
        wait_s = self._setup.quiet_s if order.is_unattended else self._setup.look_every_s
        return self.folder.quiet_s(order.file) >= wait_s

    def _order_named_files(self) -> None:
        orders = {order.slide_id: order for order in self.orders.all()}
        taken = {order.file for order in orders.values()}
        named: dict[str, list[str]] = {}
        for name in self.folder.names():
            stem = name if (self.folder.path / name).is_dir() else Path(name).stem
            with suppress(InputError):  # No slide can have that name.
                named.setdefault(name_key(stem).removesuffix(".ome"), []).append(name)
        for slide in progress.unread_slides(self._store()) if named else ():
            files, order = named.get(name_key(slide.name), []), orders.get(slide.id)
            if len(files) != 1:
                continue
            if order is None:
                is_new = files[0] not in taken
            else:  # A copy that stalled was refused as cut short, and has since gone on.
                has_changed = order.version != self.folder.version(order.file)
                is_new = order.is_unattended and not order.is_due and has_changed
            if is_new:
                self.orders.save(Order(slide_id=slide.id, file=files[0], is_unattended=True))

    def _open(self, slide: Slide, order: Order) -> Source:
        path = self.folder.path_of(order.file)
        source = open_source(
            path, slide, order.um_per_px, insist=order.insist, step_mm=order.step_mm
        )
        if not all(map(self.folder.holds, source.files)):
            raise InputError(f"{order.file} names pictures outside {self.folder.path}.")
        return source

    def _work(self, slide_id: int, advance: OnProgress) -> str:
        order = self.orders.of(slide_id)
        assert order
        if order.version != (version := self.folder.version(order.file)):
            order = order.but(step="opening", version=version, layout=None, is_confirmed=False)
        order = self.orders.save(order.but(starts=order.starts + 1))
        try:
            if order.starts > _MOST_STARTS:
                raise InputError(f"Reading {order.file} broke off {_MOST_STARTS} times in a row.")
            advance(f"Opening {order.file}", 0, 0)
            with self._store().reading() as connection:
                slide = slide_by_id(connection, slide_id)
            source = self._open(slide, order)
            if order.step == "opening":
                order = self.orders.save(self._laid_out(slide, source, order))
            if order.step == "reading":
                self._read(slide, source, order, advance)
        except StoppedError:
            raise
        except Exception as error:
            latest = self.orders.of(slide_id) or order
            self.orders.save(latest.but(step="stopped", message=str(error)))
            raise
        return ""

    def _laid_out(self, slide: Slide, source: Source, order: Order) -> Order:
        stored = stored_file_scan(self._store(), slide)
        if stored and stored.conditions.fingerprint == fingerprint(source):
            placement, doubt = Proposal(stored.placement)
        else:
            placement, doubt = propose_placement(source, slide)
        jpeg = pictures.encode([source.overview().picture])
        self.orders.overview_file(slide.id).write_bytes(jpeg)
        size_px = source.width_px, source.height_px
        layout = DepositLayout(
            size_px=size_px, um_per_px=source.um_per_px, placement=placement, doubt=doubt
        )
        is_ready = source.placement is not None or (order.is_unattended and not doubt)
        step = "reading" if is_ready else "placing"
        return order.but(step=step, layout=None if source.placement else layout)

    def _read(self, slide: Slide, source: Source, order: Order, advance: OnProgress) -> None:
        given = GivenPlacement()
        if order.layout and order.is_confirmed:
            given = GivenPlacement(**vars(order.layout.placement))
        reports = itertools.count()

        def show(done: int, total: int) -> None:
            # At the first report there is a scan to resume, and at the second it has got on.
            if (number := next(reports)) < 2:
                self.orders.save(order.but(again=False, starts=0 if number else order.starts))
            advance(f"Reading {order.file}", done, total)

        log.info("%s", self._setup.scan(self._store(), slide, source, given, order.again, show))
        self.orders.remove(slide.id)

"""A scan from files as the pages order it."""

import threading

from exine.core.errors import StoppedError
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.pollen.model import load_model, model_in_use
from exine.runtime.scan_files.placement import GivenPlacement
from exine.runtime.scan_files.source import Source
from exine.runtime.station.scan.from_files.file_scan import FileScan
from exine.runtime.station.scan.recorder import OnProgress
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide


def scan_source(
    store: Store,
    slide: Slide,
    source: Source,
    given: GivenPlacement,
    again: bool,
    on_progress: OnProgress,
    model: GrainModel | None = None,
) -> str:
    """Begins or resumes the scan, until it ends or `on_progress` raises StoppedError."""
    model = model or load_model(model_in_use(store.data_dir))
    scan, cancel = FileScan(store, slide, source, model, given, again=again), threading.Event()

    def show(done: int, total: int) -> None:
        try:
            on_progress(done, total)
        except StoppedError:
            cancel.set()

    if not scan.is_finished:
        scan.run(show, cancel)
    return scan.describe()

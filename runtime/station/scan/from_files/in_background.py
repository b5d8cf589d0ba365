"""A scan from files as the pages order it."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from exine.core.errors import StoppedError
from exine.runtime.pollen.interface import GrainModel
from exine.runtime.pollen.model import load_model, model_in_use
from exine.runtime.scan_files.placement import GivenPlacement
from exine.runtime.scan_files.source import Source
from exine.runtime.station.scan.from_files.file_scan import FileScan
from exine.runtime.station.scan.recorder import OnProgress
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide

_MOST_THREADS = 4


def model_copies(folder: Path | None, threads: int | None = None) -> list[GrainModel]:
    """One for each thread, by default as many as there are cores."""
    count = threads or min(len(os.sched_getaffinity(0)), _MOST_THREADS)
    return [load_model(folder) for _ in range(count)]


def scan_source(
    store: Store,
    slide: Slide,
    source: Source,
    given: GivenPlacement,
    again: bool,
    on_progress: OnProgress,
    models: Sequence[GrainModel] = (),
) -> str:
    """Begins or resumes the scan, until it ends or `on_progress` raises StoppedError."""
    models = models or model_copies(model_in_use(store.data_dir))
    scan, cancel = FileScan(store, slide, source, models, given, again=again), threading.Event()

    def show(done: int, total: int) -> None:
        try:
            on_progress(done, total)
        except StoppedError:
            cancel.set()

    if not scan.is_finished:
        scan.run(show, cancel)
    return scan.describe()

"""Runs a detector on one slide or a folder of them, and writes the results."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from exine.core.errors import InputError
from exine.core.files import flush
from exine.runtime.glomeruli.detector import GlomerulusDetector, OnProgress
from exine.runtime.glomeruli.records import (
    RECORDS,
    WAITING,
    Record,
    read_record,
    record_path,
    records_of_others,
    result_files,
    without_result,
    write_record,
)
from exine.runtime.glomeruli.results import (
    SUMMARY_COLUMNS,
    WRITERS,
    Row,
    SlideResult,
    check_destination,
    write_csv,
    write_glomeruli_csv,
)
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide, check_scale, slide_files

SUMMARY = "summary.csv"


@dataclass(frozen=True)
class SlideBatch:
    """Analyses slides in turn on the caller's thread, and keeps the records for resuming."""

    detector: GlomerulusDetector
    um_per_px: float | None
    progress_of: Callable[[str], AbstractContextManager[OnProgress]]
    count_anyway: bool = False
    """Whether to report a slide on which the model is lost."""

    def run(self, source: Path, outs: Sequence[Path]) -> Iterator[Row]:
        """Yields each slide's summary. A file's ending picks its format; a folder gets all."""
        folders = [out for out in outs if out.suffix.lower() not in WRITERS]
        if not source.exists():
            raise InputError(f"There is no slide or folder {source}.")
        if self.um_per_px is not None:
            check_scale(self.um_per_px)
        if not source.is_dir() and not folders:
            yield self._into_files(source, outs)
        elif len(outs) == len(folders) == 1 and (folders[0].is_dir() or not _names_file(outs[0])):
            slides = slide_files(source) if source.is_dir() else [source]
            yield from self._into_folder(slides, folders[0])
        else:
            raise InputError(
                f"--out is one folder or, for a single slide, files that end in {' '.join(WRITERS)}"
            )

    def _analyse(self, path: Path, title: str, files: Sequence[Path]) -> SlideResult:
        for file in files:
            check_destination(file, path)
        tissue = Tissue(WholeSlide(path, self.um_per_px))
        if not tissue.area_mm2:
            raise InputError(
                f"{path.name} gets no count: no tissue was found on it. If it is not bare glass, "
                "its stain is too faint, its scan too dark, or its scale wrong."
            )
        with self.progress_of(title) as on_progress:
            has_page = any(file.suffix.lower() == ".html" for file in files)
            found = self.detector.detect(tissue, on_progress, near_misses=has_page)
        if found.is_lost and not self.count_anyway:
            raise InputError(
                f"{path.name} gets no count: only {found.familiar_share:.0%} of its tissue looks "
                "like kidney in a stain that the model knows. If it is kidney, check its scale. "
                "To teach the model this stain, get outlines with --count-anyway, correct them in "
                "QuPath on a few slides, and run `exine glomeruli train` on those."
            )
        # Again, since somebody may have saved a correction meanwhile.
        for file in files:
            check_destination(file, path)
        return SlideResult(tissue, found, self.detector.identity, self.detector.settings)

    def _into_files(self, slide: Path, files: Sequence[Path]) -> Row:
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
        result = self._analyse(slide, slide.name, files)
        for file in files:
            WRITERS[file.suffix.lower()](file, result)
        return result.summary()

    def _into_folder(self, slides: Sequence[Path], out: Path) -> Iterator[Row]:
        if out.exists() and out.samefile(slides[0].parent):
            raise InputError("The results need a folder of their own, apart from the slides.")
        (out / RECORDS).mkdir(parents=True, exist_ok=True)
        earlier = records_of_others(out, slides)
        stems = Counter(each.stem.casefold() for each in slides)
        stems.update(each.name.casefold() for each in earlier.values() if each.summary)
        names = [each.stem if stems[each.stem.casefold()] == 1 else each.name for each in slides]
        rows: list[Row] = []
        try:
            for number, (slide, name) in enumerate(zip(slides, names, strict=True), 1):
                title = f"{slide.name} ({number}/{len(slides)})"
                rows.append(
                    self._cached_row(slide, out)
                    or self._analyse_and_record(slide, out, name, title)
                )
                yield rows[-1]
        finally:
            waiting = [
                self._cached_row(each, out) or without_result(each.name, WAITING)
                for each in slides[len(rows) :]
            ]
            table = [*(each.row(name) for name, each in earlier.items()), *rows, *waiting]
            write_csv(out / SUMMARY, (*SUMMARY_COLUMNS, "error"), table)

    def _fingerprint(self, slide: Path) -> str:
        try:
            stat = slide.stat()
        except OSError as error:
            raise InputError(f"Cannot read {slide}: {error.strerror}.") from error
        settings = self.detector.identity, self.detector.settings, self.um_per_px
        return repr((stat.st_size, stat.st_mtime_ns, *settings))

    def _cached_row(self, slide: Path, out: Path) -> Row | None:
        """The summary from an earlier run, if the slide and the settings are still the same."""
        path = record_path(out, slide)
        stored = read_record(path)
        if not (stored and slide.exists() and stored.basis == self._fingerprint(slide)):
            return None
        summary = stored.summary or {}
        if summary.get("tissue_mm2") == 0:  # An earlier version gave such a slide a count of zero.
            return None
        share = summary.get("familiar_share")
        is_refused = isinstance(share, float) and self.detector.is_lost(share)
        if not stored.has_files_in(out) or (is_refused and not self.count_anyway):
            return None
        if stored.error:
            stored = replace(stored, error=None)
            write_record(path, stored)
        return stored.row(slide.name)

    def _analyse_and_record(self, slide: Path, out: Path, name: str, title: str) -> Row:
        path, record = record_path(out, slide), Record(name, str(slide.resolve()))
        stored = read_record(path) or record
        if stored.is_of_another(slide) and result_files(out, stored.name)[0].exists():
            reason = f"{out} holds the results of {stored.path}, which has the same name."
            return without_result(slide.name, reason)
        if stored.summary:
            record = replace(record, name=stored.name)
        files = result_files(out, record.name)
        try:
            basis, stat = self._fingerprint(slide), slide.stat()
            result = self._analyse(slide, title, files)
            # First, as only the page reads the slide again, which may be damaged.
            WRITERS[".html"](files[-1], result)
        except InputError as error:
            reason = f"{error} {error.command_hint}".rstrip()
            record = replace(stored if stored.summary else record, error=reason)
        else:
            # So that a kill leaves no record of results that are partly replaced.
            path.unlink(missing_ok=True)
            for file in files[:-1]:
                write = write_glomeruli_csv if file.suffix == ".csv" else WRITERS[file.suffix]
                write(file, result)
            for file in files:
                flush(file)
            stamp = stat.st_size, stat.st_mtime_ns
            record = Record(record.name, record.path, *stamp, basis, result.summary())
        write_record(path, record)
        return record.row(slide.name)


def _names_file(path: Path) -> bool:
    """`cells.gejson` is a mistyped file, and `run-1.5` a folder."""
    return path.suffix[1:].isalpha()

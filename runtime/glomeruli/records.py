"""A folder of results remembers each slide, so that a run resumes and its summary stays whole."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from exine.core.files import replace_durably
from exine.runtime.glomeruli.results import SUMMARY_COLUMNS, Row

RECORDS = ".done"
WAITING = "Not analysed yet."
_ENDINGS = (".geojson", ".xml", "-overview.jpg", "-glomeruli.csv", ".html")


@dataclass(frozen=True)
class Record:
    name: str
    """The stem of the names of the slide's result files."""
    path: str
    size_bytes: int = 0
    changed_ns: int = 0
    basis: str = ""
    """A fingerprint of all that the results depend on: the file, the model and the settings."""
    summary: Row | None = None
    error: str | None = None
    """The error of the last attempt, which left the results of any earlier one in place."""

    def is_of_another(self, slide: Path) -> bool:
        """Whether the record is of another slide with this name. A moved or copied one is not."""
        if not (self.summary and slide.exists()) or self.path == str(slide.resolve()):
            return False
        stat = slide.stat()
        are_two = Path(self.path).exists() and stat.st_mtime_ns != self.changed_ns
        return are_two or stat.st_size != self.size_bytes

    def has_files_in(self, out: Path) -> bool:
        files = result_files(out, self.name)
        # A version that gave no familiar share wrote no page either.
        is_older = "familiar_share" not in (self.summary or {})
        return all(file.exists() or (is_older and file.suffix == ".html") for file in files)

    def row(self, slide_name: str) -> Row:
        if self.error or not self.summary:
            return without_result(slide_name, self.error or WAITING)
        return dict.fromkeys(SUMMARY_COLUMNS) | self.summary | {"error": None}


def result_files(out: Path, name: str) -> list[Path]:
    return [out / f"{name}{ending}" for ending in _ENDINGS]


def record_path(out: Path, slide: Path) -> Path:
    return out / RECORDS / f"{slide.name}.json"


def write_record(path: Path, record: Record) -> None:
    replace_durably(path, json.dumps(vars(record)))


def read_record(path: Path) -> Record | None:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return Record(**json.loads(path.read_bytes()))
    return None


def records_of_others(out: Path, slides: Sequence[Path]) -> dict[str, Record]:
    """Earlier commands' records by slide name, if their results or their failed slide remain."""
    by_name = {each.name: each for each in slides}
    return {
        path.stem: record
        for path in sorted((out / RECORDS).glob("*.json"))
        if (record := read_record(path))
        and (path.stem not in by_name or record.is_of_another(by_name[path.stem]))
        and (result_files(out, record.name)[0] if record.summary else Path(record.path)).exists()
    }


def without_result(slide_name: str, reason: str) -> Row:
    return {**dict.fromkeys(SUMMARY_COLUMNS), "slide": slide_name, "error": reason}

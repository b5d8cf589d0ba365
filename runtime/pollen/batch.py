"""Counts the pollen in many files, decoding the next while the last is analysed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.runtime.pollen.counter import Grain, GrainCounter
from exine.runtime.pollen.drawing import draw_grains
from exine.runtime.pollen.reading import picture_files, read_ahead, read_stack


@dataclass(frozen=True)
class CountedField:
    source: Path
    planes: int
    grains: list[Grain]
    is_crowded: bool

    def record(self) -> dict[str, Any]:
        grains = [
            vars(grain) | {"box": [round(x, 2) for x in grain.box], "score": round(grain.score, 4)}
            for grain in self.grains
        ]
        return {
            "source": str(self.source),
            "planes": self.planes,
            "crowded": self.is_crowded,
            "grains": grains,
        }


@dataclass(frozen=True)
class Failure:
    source: Path
    error: str


def field_sources(paths: Sequence[Path], *, folder_is_stack: bool) -> list[Path]:
    """One path for each field. A folder without pictures stays, to fail in its turn."""
    sources = []
    for path in paths:
        pictures = picture_files(path) if path.is_dir() and not folder_is_stack else []
        sources += pictures or [path]
    return sources


def count_sources(
    counter: GrainCounter, sources: Sequence[Path], draw_dir: Path | None = None
) -> Iterator[CountedField | Failure]:
    """Counts each source in order. A file that cannot be read does not stop the rest."""
    drawings = None if draw_dir is None else _drawing_paths(sources, draw_dir)
    return _count(counter, sources, drawings)


def _count(
    counter: GrainCounter, sources: Sequence[Path], drawings: list[Path] | None
) -> Iterator[CountedField | Failure]:
    for index, (source, planes) in enumerate(read_ahead(_read, sources)):
        if isinstance(planes, Failure):
            yield planes
            continue
        try:
            found = counter.count_field(planes)
        except InputError as error:
            yield Failure(source, f"Cannot count {source}: {error}")
            continue
        yield CountedField(source, len(planes), found.grains, found.is_crowded)
        if drawings is not None:
            try:
                draw_grains(planes, found.grains).save(drawings[index], quality=90)
            except OSError as error:
                yield Failure(source, f"Cannot write {drawings[index]}: {error.strerror or error}.")


def _read(source: Path) -> list[Picture] | Failure:
    try:
        return read_stack(source)
    except (InputError, OSError) as error:
        return Failure(source, str(error))


def _drawing_paths(sources: Sequence[Path], folder: Path) -> list[Path]:
    source_folders = {
        (source if source.is_dir() else source.parent).resolve() for source in sources
    }
    if folder.resolve() in source_folders:
        raise InputError(
            f"Draw into another folder than {folder}: among the pictures, "
            "the drawings would overwrite them or be counted the next time."
        )
    folder.mkdir(parents=True, exist_ok=True)
    stems = [source.resolve().name if source.is_dir() else source.stem for source in sources]
    is_ambiguous = max(Counter(map(str.casefold, stems)).values(), default=0) > 1
    return [
        folder / (f"{number}-{stem}.jpg" if is_ambiguous else f"{stem}.jpg")
        for number, stem in enumerate(stems, 1)
    ]

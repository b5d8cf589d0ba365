"""Counts the pollen in many files, decoding the next while the last is analysed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.runtime.pollen.counter import FieldCount, GrainCounter
from exine.runtime.pollen.drawing import draw_grains
from exine.runtime.pollen.formats.ome_sets import one_of_each_set
from exine.runtime.pollen.reading import SUFFIXES, picture_files, read_ahead, read_stack, subfolders
from exine.runtime.pollen.scale_check import check_sizes
from exine.runtime.pollen.slide_counting import count_slide, draw_slide, is_slide
from exine.runtime.pollen.slide_files import whole_slide
from exine.runtime.pollen.slide_files.scale import scale_of
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide


class GivenScale(NamedTuple):
    um_per_px: float | None
    """None takes each file's own."""
    insist: bool = False
    """Whether it holds against a file's own scale, and against the sizes of what the file shows."""


@dataclass(frozen=True)
class CountedField:
    source: Path
    planes: int
    um_per_px: float
    found: FieldCount

    def record(self) -> dict[str, Any]:
        grains = [
            vars(grain) | {"box": [round(x, 2) for x in grain.box], "score": round(grain.score, 4)}
            for grain in self.found.grains
        ]
        return {
            "source": str(self.source),
            "planes": self.planes,
            "um_per_px": self.um_per_px,
            "read_share": round(self.found.read_share, 3),
            "fault": self.found.fault,
            "crowded": self.found.is_crowded,
            "grains": grains,
        }


@dataclass(frozen=True)
class Failure:
    source: Path
    error: InputError


class _Opened(NamedTuple):
    pictures: list[Picture] | WholeSlide
    um_per_px: float


def field_sources(paths: Sequence[Path], *, folder_is_stack: bool) -> list[Path]:
    """One path for each field. A folder without pictures stays, to fail in its turn."""
    sources = []
    for path in paths:
        sources += (_fields_in(path, folder_is_stack, set()) if path.is_dir() else []) or [path]
    return one_of_each_set(sources)


def _fields_in(folder: Path, is_stack: bool, visited: set[Path]) -> list[Path]:
    """A folder's own pictures or, if it has none, those of the folders in it."""
    if folder.resolve() in visited:
        return []
    visited.add(folder.resolve())
    if files := picture_files(folder, SUFFIXES if is_stack else SUFFIXES | whole_slide.SUFFIXES):
        return [folder] if is_stack else files
    return [source for each in subfolders(folder) for source in _fields_in(each, is_stack, visited)]


def count_sources(
    counter: GrainCounter,
    sources: Sequence[Path],
    draw_dir: Path | None = None,
    scale: GivenScale | None = None,
) -> Iterator[CountedField | Failure]:
    """Counts each source in order. A file that cannot be read does not stop the rest.

    Without `scale`, the counter's is the given one.
    """
    drawings = None if draw_dir is None else _drawing_paths(sources, draw_dir)
    return _count(counter, sources, drawings, scale or GivenScale(counter.um_per_px))


def _count(
    counter: GrainCounter, sources: Sequence[Path], drawings: list[Path] | None, scale: GivenScale
) -> Iterator[CountedField | Failure]:
    for index, (source, opened) in enumerate(read_ahead(partial(_open, scale), sources)):
        if isinstance(opened, Failure):
            yield opened
            continue
        try:
            counted = _counted(counter, source, opened, scale.insist)
            yield counted
            if drawings is not None:
                _draw(opened.pictures, counted.found, drawings[index])
        except InputError as error:
            yield Failure(source, error)


def _open(scale: GivenScale, source: Path) -> _Opened | Failure:
    try:
        if is_slide(source):
            slide = WholeSlide(source, scale.um_per_px, insist=scale.insist)
            return _Opened(slide, slide.um_per_px)
        planes = read_stack(source)
        first = one_of_each_set(picture_files(source))[0] if source.is_dir() else source
        return _Opened(planes, scale_of(first, scale.um_per_px, insist=scale.insist))
    except InputError as error:
        return Failure(source, error)
    except OSError as error:
        return Failure(source, InputError(str(error)))


def _counted(counter: GrainCounter, source: Path, opened: _Opened, insist: bool) -> CountedField:
    pictures, um_per_px = opened
    try:
        if isinstance(pictures, WholeSlide):
            planes, found = pictures.planes, count_slide(counter, pictures)
        else:
            planes, found = len(pictures), counter.count_field(pictures, um_per_px)
        found.check("it", um_per_px)
        if isinstance(pictures, list) and not insist:
            check_sizes(counter.grains_at, pictures[planes // 2], um_per_px, found.grains)
    except InputError as error:
        raise InputError(
            f"Cannot count {source}: {error}", command_hint=error.command_hint
        ) from error
    return CountedField(source, planes, um_per_px, found)


def _draw(pictures: list[Picture] | WholeSlide, found: FieldCount, path: Path) -> None:
    if isinstance(pictures, WholeSlide):
        drawing = draw_slide(pictures, found.grains)
    else:
        drawing = draw_grains(pictures, found.grains)
    try:
        drawing.save(path, quality=90)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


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

"""Opens whatever a user gives as the pictures of a slide."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from exine.core.errors import InputError
from exine.runtime.pollen.preprocessing import check_scale
from exine.runtime.pollen.reading import picture_files, subfolders
from exine.runtime.pollen.slide_files.scale import scale_of
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide
from exine.runtime.scan_files import photographs
from exine.runtime.scan_files.picture_set import PictureSet
from exine.runtime.scan_files.position_table import TABLE_SUFFIXES, PositionTable, position_table
from exine.runtime.scan_files.positioned import positioned_pictures
from exine.runtime.scan_files.slide_source import SlideSource
from exine.runtime.scan_files.source import Source
from exine.runtime.scan_files.stage_axes import along_the_pictures
from exine.runtime.store.drums.slides import Slide


def open_source(
    path: Path,
    slide: Slide,
    um_per_px: float | None = None,
    *,
    insist: bool = False,
    step_mm: float | None = None,
) -> Source:
    """Checks that the files are whole, and settles their scale. It reads few pixels.

    `um_per_px` and `insist` are those of `scale_of`. `step_mm` is for a sweep of photographs.
    """
    if not slide.deposit.area_mm2:
        raise InputError(
            f"Slide {slide.name} lies outside its drum's time, so it has nothing to scan."
        )
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    scale = partial(_one_scale, given=um_per_px, insist=insist)
    if pictures := _separate_pictures(path, slide, scale, step_mm):
        pictures.has_typed_scale = um_per_px is not None and not insist
        return pictures
    source = SlideSource(WholeSlide(path, um_per_px, insist=insist))
    check_scale(source.um_per_px)
    return source


def _separate_pictures(
    path: Path, slide: Slide, scale: Callable[[Sequence[Path]], float], step_mm: float | None
) -> PictureSet | None:
    """None if the path is one picture."""
    if step_mm is not None:
        files = _found(path, picture_files(path))
        return photographs.in_a_sweep(path, slide, scale(files), step_mm)
    if table := position_table(path) if path.is_dir() else _as_table(path):
        rows = PositionTable(table)
        found = scale(rows.files)
        return PictureSet(table.parent, along_the_pictures(rows.pictures(found), found), found)
    folders = subfolders(path)
    files = _found(path, [it for each in (path, *folders) for it in _files(each)])
    if len(pictures := positioned_pictures(_whole_set(path) or files)) > 1:
        found = scale([pictures[0].path])
        return PictureSet(path, along_the_pictures(pictures, found), found)
    return _photographs(path, folders, slide, lambda: scale(files)) if path.is_dir() else None


def _photographs(
    path: Path, folders: list[Path], slide: Slide, scale: Callable[[], float]
) -> PictureSet:
    loose = picture_files(path)
    folders = [folder for folder in folders if picture_files(folder)]
    if loose and folders:
        raise InputError(
            f"{path} holds pictures both in folders and beside them, such as {loose[0].name}."
        )
    if slide.piece and folders:
        return photographs.by_hours(path, folders, slide, scale())
    if folders:
        raise InputError(f"{slide.name} is a timed sample. Put its photographs in one folder.")
    if slide.piece is None:
        return photographs.anywhere(path, slide, scale())
    raise InputError(
        f"Nothing says where the pictures in {path} lie on the tape. Add a table "
        "positions.csv, or put them in a folder for each hour.",
        command_hint="If they are one sweep in order, give --step-mm: spread over the whole "
        f"deposit, these {len(loose)} are {slide.deposit.width_mm / len(loose):.4g} mm apart.",
    )


def _one_scale(files: Sequence[Path], given: float | None, insist: bool) -> float:
    files = [it for each in files for it in _files(each)[:1]] or files
    first = scale_of(files[0], given, insist=insist)
    check_scale(first)
    for path in () if insist and given else files[1:]:
        if not math.isclose(other := scale_of(path, given), first, rel_tol=0.02):
            raise InputError(f"{path} states {other:g} um/px, but {files[0]} states {first:g}.")
    return first


def _as_table(path: Path) -> Path | None:
    return path if path.suffix.lower() in TABLE_SUFFIXES else None


def _files(path: Path) -> list[Path]:
    return picture_files(path) if path.is_dir() else [path]


def _found(path: Path, files: list[Path]) -> list[Path]:
    if not files:
        raise InputError(f"{path} holds no picture. Of a slide scanner's folder, name the file.")
    return files


def _whole_set(path: Path) -> list[Path]:
    """Micro-Manager may save each position in a file of its own, and any of them names the set."""
    prefix, mark, _ = path.name.partition("_MMStack")
    if not mark or path.is_dir():
        return []
    return [it for it in picture_files(path.parent) if it.name.startswith(prefix + mark)]

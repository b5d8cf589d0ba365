"""Labelled crops, of which each shows one object near its centre."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from exine.core.arrays import Picture
from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.counts.statuses import TOTAL
from exine.runtime.pollen.preprocessing import check_scale
from exine.runtime.pollen.reading import picture_files, read_picture

MAX_LABEL_LENGTH = 100
GREATEST_CROP_UM = 600.0
_REJECTION = re.compile(r"no[nt]?[-_\s]*pollen|debris", re.IGNORECASE)
_LEFT_BY_SYSTEMS = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


class LabelledCrop(NamedTuple):
    label: str
    read: Callable[[], tuple[Picture, float]]
    """Gives the crop and its micrometres per pixel. A large set is never read whole."""


def is_rejection(name: str) -> bool:
    return bool(_REJECTION.fullmatch(name.strip()))


def label_of(name: str) -> str:
    label = unicodedata.normalize("NFC", " ".join(name.split()))
    if not 0 < len(label) <= MAX_LABEL_LENGTH or not label.isprintable():
        raise InputError(f"A label needs 1 to {MAX_LABEL_LENGTH} printable characters: {name!r}.")
    if label.casefold() == TOTAL:
        raise InputError(f"{TOTAL!r} names the sum of all pollen, and cannot be a label.")
    if is_rejection(label):
        return NOT_POLLEN
    return UNIDENTIFIED if label.casefold() == UNIDENTIFIED else label


def sub_folders(folder: Path) -> list[Path]:
    """A folder's sub-folders, without those that operating systems and archivers leave behind."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    return sorted(
        path
        for path in folder.iterdir()
        if path.is_dir() and not path.name.startswith(_LEFT_BY_SYSTEMS)
    )


def folders_under(folder: Path) -> Iterator[Path]:
    """The folder, then all below it. Links are followed, but never upwards or twice."""
    waiting, seen = [folder], {*folder.resolve().parents, folder.parent.resolve()}
    seen.discard(folder.resolve())
    while waiting:
        inner = waiting.pop()
        if inner.resolve() not in seen:
            seen.add(inner.resolve())
            waiting += reversed(sub_folders(inner))
            yield inner


def crops_in(paths: Iterable[Path]) -> list[Path]:
    """The paths of the crops, with each folder replaced by the pictures under it."""
    crops = []
    for path in paths:
        found = [path]
        if path.is_dir():
            found = [each for inner in folders_under(path) for each in picture_files(inner)]
        if not found:
            raise InputError(f"{path} holds no picture.")
        crops += found
    return crops


def read_crop(path: Path, um_per_px: float) -> Picture:
    check_scale(um_per_px)
    crop = read_picture(path)
    side_um = max(crop.shape[:2]) * um_per_px
    if side_um > GREATEST_CROP_UM:
        raise InputError(
            f"{path} is {side_um:.0f} um across, too large for a crop of one object "
            f"(at most {GREATEST_CROP_UM:.0f} um). Check the scale, or crop it."
        )
    return crop


def folder_crops(folder: Path, um_per_px: float) -> list[LabelledCrop]:
    """The crops in a folder that has one sub-folder for each label."""
    check_scale(um_per_px)
    labelled = sub_folders(folder)
    if not labelled:
        raise InputError(
            f"{folder} has no sub-folder. Put the crops in one folder per label, "
            "such as Betula, Poaceae and debris."
        )
    return [
        file_crop(label_of(inner.name), path, um_per_px)
        for inner in labelled
        for path in crops_in([inner])
    ]


def file_crop(label: str, path: Path, um_per_px: float) -> LabelledCrop:
    return LabelledCrop(label, partial(_read, path, um_per_px))


def _read(path: Path, um_per_px: float) -> tuple[Picture, float]:
    return read_crop(path, um_per_px), um_per_px

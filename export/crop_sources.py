"""Opens the labelled crops that a user names: a folder, a zip file or a table."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PureWindowsPath

from exine.core.errors import InputError
from exine.export.crop_table import TABLE_NAME, TableLayout, table_crops
from exine.runtime.pollen.labelled_crops import LabelledCrop, folder_crops, sub_folders
from exine.runtime.pollen.reading import SUFFIXES, picture_files

MAX_ZIP_FILES = 100_000
MAX_UNPACKED_BYTES = 4_000_000_000
MAX_ZIP_DEPTH = 20


@contextmanager
def open_crops(
    source: Path, um_per_px: float | None, layout: TableLayout
) -> Iterator[list[LabelledCrop]]:
    """The crops can be read until the block ends. `layout` is for a table that is named itself."""
    if not source.exists():
        raise InputError(f"{source} is not a folder, a zip file or a table: it does not exist.")
    with ExitStack() as closing:
        try:
            if source.is_dir():
                crops = _crops_of_folder(source, um_per_px)
            elif source.suffix.lower() == ".zip":
                unpacked = Path(closing.enter_context(tempfile.TemporaryDirectory(prefix="exine-")))
                _unpack(source, unpacked)
                crops = _crops_of_folder(_unwrapped(unpacked, source.stem), um_per_px)
            elif source.suffix.lower() in SUFFIXES:
                raise InputError("A picture has no label. Name the folder that holds the labels.")
            else:
                crops = table_crops(source, layout, um_per_px)
        except InputError as error:
            if str(error).startswith(str(source)):
                raise
            raise InputError(f"{source}: {error}", command_hint=error.command_hint) from None
        yield crops


def _crops_of_folder(folder: Path, um_per_px: float | None) -> list[LabelledCrop]:
    if (folder / TABLE_NAME).is_file():
        return table_crops(folder / TABLE_NAME, TableLayout(), um_per_px)
    for inner in sub_folders(folder):
        if (inner / TABLE_NAME).is_file():
            raise InputError(
                f"Its sub-folder {inner.name} is an export, not a label. Name each export itself."
            )
    if um_per_px is None:
        raise InputError(f"It has no {TABLE_NAME}, so give the crops' scale with --um-per-px.")
    return folder_crops(folder, um_per_px)


def _unwrapped(unpacked: Path, zip_name: str) -> Path:
    """Zipping a folder puts that folder around its contents, where it would pass for a label."""
    folders = sub_folders(unpacked)
    if len(folders) != 1 or (unpacked / TABLE_NAME).is_file():
        return unpacked
    [only] = folders
    if (only / TABLE_NAME).is_file():
        return only
    if not sub_folders(only):
        return unpacked
    if only.name == zip_name and not picture_files(only):
        return only
    raise InputError(
        f"Its one folder, {only.name}, may be a label or may hold the labels. "
        "Unpack it, and name the folder that holds the labels."
    )


def _unpack(source: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(source) as archive:
            _check_members(archive.infolist(), shutil.disk_usage(folder).free)
            for member in archive.infolist():
                member.filename = member.filename.replace("\\", "/")
                archive.extract(member, folder)
    except InputError:
        raise
    except Exception as error:  # Decompressors raise every kind of error at a damaged file.
        raise InputError(f"It cannot be unpacked: {error}.") from error


def _check_members(members: list[zipfile.ZipInfo], free_bytes: int) -> None:
    """The stated sizes can be trusted, since `zipfile` reads no further than they say."""
    if len(members) > MAX_ZIP_FILES:
        raise InputError(f"It holds over {MAX_ZIP_FILES:,} files. Unpack it, and name the folder.")
    size_bytes = sum(member.file_size for member in members)
    if size_bytes > MAX_UNPACKED_BYTES:
        raise InputError(f"Unpacked, it is over the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB.")
    if size_bytes > free_bytes / 2:
        raise InputError(f"Unpacked, it takes over half the room in {tempfile.gettempdir()}.")
    for member in members:
        path = PureWindowsPath(member.filename)  # It takes both kinds of slash.
        if path.anchor or ".." in path.parts:
            raise InputError(f"The path {member.filename[:200]!r} leaves the folder.")
        if len(path.parts) > MAX_ZIP_DEPTH:
            raise InputError(f"Its folders are nested over {MAX_ZIP_DEPTH} deep.")
        if member.flag_bits & 1:
            raise InputError("It needs a password. Unpack it, and name the folder.")

"""A table that gives each crop's path, label and scale: exine's own, or a public set's."""

import csv
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from exine.core.errors import InputError
from exine.core.spreadsheets import as_text, from_text
from exine.runtime.exchange.numbers import value_of
from exine.runtime.exchange.sheets import HeaderRule, read_sheet
from exine.runtime.pollen.labelled_crops import LabelledCrop, file_crop, label_of
from exine.runtime.pollen.preprocessing import check_scale

TABLE_NAME = "exine-crops.csv"
MAX_TABLE_BYTES = 50_000_000


class CropRow(NamedTuple):
    """One row of the table that `exine grain export` writes."""

    path: str
    label: str
    um_per_px: float
    slide: str
    labelled_by: str
    """Empty for a grain that has its reference slide's label."""
    grain: int
    is_simulated: bool


@dataclass(frozen=True)
class TableLayout:
    """The headings under which a table has its cells, and where its paths begin."""

    path_column: str = "path"
    label_column: str = "label"
    scale_column: str | None = None
    """None takes `um_per_px`, if the table has it."""
    pictures_dir: Path | None = None
    """None is the table's own folder."""


def write_crop_table(table: Path, rows: Iterable[CropRow]) -> None:
    with table.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(CropRow._fields)
        writer.writerows([as_text(str(cell)) for cell in row] for row in rows)


def table_crops(table: Path, layout: TableLayout, um_per_px: float | None) -> list[LabelledCrop]:
    """The crops that a table lists. `um_per_px` serves the rows that give no scale."""
    if table.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"The table is over the limit of {MAX_TABLE_BYTES // 10**6} MB.")
    sheet = read_sheet(table.read_bytes(), _header_rule(layout))
    headings = (layout.path_column, layout.label_column, layout.scale_column or "um_per_px")
    places = [_place_of(heading, sheet.header) for heading in headings]
    folder = Path(os.path.abspath(layout.pictures_dir or table.parent))  # noqa: PTH100
    listed: dict[Path, tuple[str, float]] = {}
    for line, row in zip(sheet.lines, sheet.rows, strict=True):
        if not "".join(row).strip():
            continue
        name, label, scale = ("" if at is None else from_text(row[at].strip()) for at in places)
        try:
            path = _picture_path(folder, name)
            entry = label_of(label), _scale_um_per_px(scale, um_per_px)
            if listed.setdefault(path, entry) != entry:
                raise InputError(f"{name!r} is on an earlier line with another label or scale.")
        except InputError as error:
            raise InputError(f"Line {line}: {error}", command_hint=error.command_hint) from None
    if not listed:
        raise InputError("The table has a header, but no rows.")
    return [file_crop(label, path, scale) for path, (label, scale) in listed.items()]


def _heading_key(heading: str) -> str:
    return " ".join(heading.replace("_", " ").casefold().split())


def _header_rule(layout: TableLayout) -> HeaderRule:
    headings = [*filter(None, (layout.path_column, layout.label_column, layout.scale_column))]
    keys = set(map(_heading_key, headings))
    return HeaderRule(
        lambda row: keys <= set(map(_heading_key, row)),
        f"One needs the columns {', '.join(map(repr, headings))}. "
        "Name other columns with --path-column, --label-column and --scale-column.",
    )


def _place_of(heading: str, header: Sequence[str]) -> int | None:
    places = [at for at, each in enumerate(header) if _heading_key(each) == _heading_key(heading)]
    if len(places) > 1:
        raise InputError(f"Two columns are named {heading!r}. Take one of them out.")
    return places[0] if places else None


def _picture_path(folder: Path, name: str) -> Path:
    # normpath rather than resolve, since public sets often keep their files behind links.
    path = Path(os.path.normpath(folder / name.replace("\\", "/")))
    if not name:
        raise InputError("It names no picture.")
    if not path.is_relative_to(folder):
        raise InputError(f"The path {name[:200]!r} leaves the folder of the pictures.")
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises at a name that is too long)
        raise InputError(
            f"There is no picture {name[:200]!r}.",
            command_hint="Paths begin at the table's folder, or at --pictures.",
        )
    return path


def _scale_um_per_px(cell: str, default: float | None) -> float:
    # No scale reaches a thousand, so a comma is always a decimal one.
    scale = value_of(cell.replace(",", "."), ".") if cell else default
    if scale is None:
        raise InputError(
            f"The scale {cell[:60]!r} is not a number." if cell else "It gives no scale.",
            command_hint="" if cell else "Give --um-per-px, or --scale-column.",
        )
    check_scale(scale)
    return scale

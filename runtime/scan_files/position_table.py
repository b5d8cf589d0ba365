"""A folder of pictures with a table of their positions, as a stitching program takes them."""

import re
from functools import partial
from pathlib import Path

from exine.core.errors import InputError
from exine.runtime.exchange.sheets import HeaderRule, read_sheet
from exine.runtime.pollen.reading import read_stack
from exine.runtime.scan_files.picture_set import PlacedPicture

TABLE_SUFFIXES = {".csv", ".ods", ".tsv", ".txt", ".xls", ".xlsx"}
_MAX_BYTES = 50_000_000
_FILE = re.compile(r"(file|image|picture|path)(name)?|name")
_AXIS = re.compile(r"(?:stage|pos(?:ition)?)?([xy])(?:pos(?:ition)?)?(um|microns?|mm|px|pixels?)?")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
_ADVICE = "It needs the columns file, x_um and y_um. The unit may also be mm or px."


def position_table(folder: Path) -> Path | None:
    """The folder's table: the one that has `position` in its name."""
    tables = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in TABLE_SUFFIXES
        and re.match(r"(?![.~]).*position", path.name.lower())
    ]
    if len(tables) > 1:
        raise InputError(f"{folder} has several tables of positions. Name the one to be read.")
    return tables[0] if tables else None


class PositionTable:
    """Each row names a picture, a stack or a folder of planes, and gives its position."""

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is over {_MAX_BYTES:,} bytes, too large for positions.")
        try:
            self._rows, self._units = _read(path)
        except InputError as error:
            raise InputError(f"Cannot read the positions in {path}: {error}") from None
        self.files = list(self._rows)

    def pictures(self, um_per_px: float) -> list[PlacedPicture]:
        x_um, y_um = ({"mm": 1000, "p": um_per_px}.get(unit, 1) for unit in self._units)
        return [
            PlacedPicture(path, partial(read_stack, path), (x * x_um, y * y_um))
            for path, (x, y) in self._rows.items()
        ]


def _word(heading: str) -> str:
    return re.sub(r"[^a-z]", "", heading.casefold().replace("\N{GREEK SMALL LETTER MU}", "u"))


def _columns(header: list[str]) -> dict[str, tuple[int, str | None]]:
    """For file, x and y, the column and its unit."""
    found: dict[str, tuple[int, str | None]] = {}
    for column, word in enumerate(map(_word, header)):
        if _FILE.fullmatch(word) and (word != "name" or "file" not in found):
            found["file"] = column, None
        elif axis := _AXIS.fullmatch(word):
            found.setdefault(axis[1], (column, axis[2] and re.sub("^p.*", "p", axis[2])))
    return found


def _read(table: Path) -> tuple[dict[Path, tuple[float, float]], list[str]]:
    sheet = read_sheet(table.read_bytes(), HeaderRule(lambda row: len(_columns(row)) == 3, _ADVICE))
    columns = _columns(sheet.header)
    units = [unit for axis in "xy" if (unit := columns[axis][1])]
    if len(units) < 2:
        raise InputError(f"x and y name no unit. {_ADVICE}")
    rows: dict[Path, tuple[float, float]] = {}
    for line, row in zip(sheet.lines, sheet.rows, strict=True):
        name, x, y = (row[columns[key][0]].strip() for key in ("file", "x", "y"))
        if not (name or x or y):
            continue
        path = table.parent / name.replace("\\", "/")
        if not (name and path.exists() and table.parent.resolve() in path.resolve().parents):
            raise InputError(f"Line {line} names {name[:80]!r}, which is not in its folder.")
        if path in rows:
            raise InputError(f"Line {line} names {name} again.")
        has_commas = not sheet.has_decimal_point
        rows[path] = _number(x, line, has_commas), _number(y, line, has_commas)
    if not rows:
        raise InputError("It has no rows.")
    return rows, units


def _number(cell: str, line: int, may_have_comma: bool) -> float:
    text = cell.replace("\N{MINUS SIGN}", "-").replace(",", "." if may_have_comma else ",")
    if not _NUMBER.fullmatch(text):
        raise InputError(f"Line {line} has {cell[:40]!r} for a position. Write it like 1250.5.")
    return float(text)

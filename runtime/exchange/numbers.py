"""Numbers as people and spreadsheets write them. The whole table shows what its commas mean."""

import math
import re
from collections.abc import Collection, Mapping

from exine.core.errors import InputError

MISSING = {"", "na", "n/a", "n.a.", "<na>", "nan", "null", "none", "missing", "no data", "nodata"}
MISSING |= {"nd", "n.d.", "n/d", "s/d", "sd", "s.d.", "k.a.", "nc", "n.c.", "sin datos"}
MISSING |= {"#n/a", "#nv", "#n/d", "#value!", "#div/0!", ".", "?", "*", "-", "--", "---"}
MISSING |= {"\N{EN DASH}", "\N{EM DASH}"}
_NEGATIVE_CODE = re.compile(r"'?[-\N{MINUS SIGN}](1|9[9,.' ]*|8{2,}|7{2,})([.,]0*)?")
_HIGH_CODE = re.compile(r"(9{4,}|32767)([.,](0+|9+))?")
_FEWEST_HIGH_CODES = 3
_LARGEST = 1e9
_NAMES = {".": "point", ",": "comma"}


def _spelling(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{grouping}'\N{{RIGHT SINGLE QUOTATION MARK}}\s]\d{{3}})+|\d*"
    return re.compile(rf"\+?({whole})(?:[{decimal}](\d*))?([eE][+-]?\d+)?", re.ASCII)


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


class CellError(InputError):
    """A fault in one cell. `Table.naming_lines` adds its line and column."""

    def __init__(self, cell: str, fault: str, hint: str = "") -> None:
        super().__init__(f"{cell.strip()[:60]!r} {fault}", command_hint=hint)
        self.cell = cell


def value_of(cell: str, decimal: str) -> float | None:
    """A cell's number, or None if it is no number with that decimal mark."""
    match = _SPELLINGS[decimal].fullmatch(" ".join(cell.split()).removeprefix("'"))
    if match is None or not (match[1] or match[2]):
        return None
    whole = match[1] if match[1].isdigit() else re.sub(r"\D", "", match[1])
    return float(f"{whole}.{match[2] or 0}{match[3] or ''}")


def is_number(cell: str) -> bool:
    return any(value_of(cell.strip().lstrip("-"), mark) is not None for mark in _SPELLINGS)


def codes_for_missing(cells: Mapping[str, int]) -> dict[str, int]:
    """Those of the counted cells that only look like numbers. One 9999 may be a true value."""
    return {
        cell: times
        for cell, times in cells.items()
        if _NEGATIVE_CODE.fullmatch(cell.strip())
        or (times >= _FEWEST_HIGH_CODES and _HIGH_CODE.fullmatch(cell.strip()))
    }


def read_numbers(
    cells: Collection[str], decimal: str | None, likely: str | None, missing: Collection[str]
) -> dict[str, float]:
    """Each distinct cell's value, or NaN. `likely` is the mark where the cells leave it open."""
    gaps = MISSING | {word.strip().casefold() for word in missing}
    values = dict.fromkeys(cells, math.nan)
    present = [cell for cell in cells if cell.strip().casefold() not in gaps]
    mark = decimal or _decimal_mark(present, likely)
    for cell in present:
        value = value_of(cell, mark)
        if value is None and is_number(cell) and not cell.strip().startswith("-"):
            raise CellError(cell, f"does not fit the decimal {_NAMES[mark]} of the other numbers.")
        if value is None or value > _LARGEST:
            raise CellError(
                cell,
                "is not a concentration.",
                "If it stands for no value, give it with --missing.",
            )
        values[cell] = value
    return values


def _decimal_mark(cells: list[str], likely: str | None) -> str:
    doubtful = None
    for cell in cells:
        point, comma = (value_of(cell, mark) for mark in _SPELLINGS)
        if (point is None) != (comma is None):
            return "." if comma is None else ","
        if point != comma and (likely is None or likely not in cell):
            doubtful = doubtful or cell
    if doubtful:
        raise CellError(
            doubtful,
            "is ambiguous: its mark may be a decimal one, or divide the thousands.",
            "Say which with --decimal point or --decimal comma.",
        )
    return "."

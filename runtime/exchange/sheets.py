"""Finds the table in a text file or a workbook, and gives its cells as text."""

import csv
import io
import re
import sys
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from exine.core.errors import InputError
from exine.core.text import decoded

MAX_BYTES = 200_000_000
MAX_COLUMNS = 500
"""Or rows, in a table that has more columns."""
MAX_DATES_ACROSS = 40_000
SURE_HEADER = 2
ALL_SHEETS = "all"
_TITLE_ROWS = 50
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# The last python-calamine for Python 3.10 lacks this option, and later ones warn without it.
_CELLS_ONLY = {"load_merged_cells": False} if sys.version_info >= (3, 11) else {}
_NO_HEADER = f"None of the first {_TITLE_ROWS} rows is a header."


class HeaderRule(NamedTuple):
    rank: Callable[[list[str]], float]
    """The first row of the highest rank is the header. A row of rank 0, or False, is none."""
    advice: str
    """What the user is told if there is no header."""


class SheetChoiceError(InputError):
    """Several sheets of a workbook could be the table."""


class Sheet(NamedTuple):
    header: list[str]
    lines: list[int]
    rows: list[Sequence[str]]
    """Each as long as the header."""
    has_decimal_point: bool
    """Whether 1.234 is sure to be a little over one."""


def read_sheet(content: bytes, rule: HeaderRule) -> Sheet:
    return next(iter(read_sheets(content, rule).values()))


def read_sheets(content: bytes, rule: HeaderRule, wanted: str | None = None) -> dict[str, Sheet]:
    """The only sheet with a table, the one wanted, or ALL_SHEETS. A text file's is named ""."""
    if len(content) > MAX_BYTES:
        raise InputError(f"It is over the limit of {MAX_BYTES // 10**6} MB. Divide it by years.")
    try:
        if content.startswith(_WORKBOOK_MARKS):
            return _of_workbook(content, rule, wanted)
        if wanted:
            raise InputError("It is a text file, which has no sheets to choose from.")
        return {"": _of_text(content, rule)}
    except (csv.Error, CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"It is damaged, or no table: {error}.") from None


def _of_text(content: bytes, rule: HeaderRule) -> Sheet:
    text = decoded(content)
    top = text[:1_000_000].splitlines()[:_TITLE_ROWS]

    def best_rank(delimiter: str) -> float:
        split = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
        return max((rule.rank(next(split([line[:100_000]]))) for line in top), default=0)

    ranks = {delimiter: best_rank(delimiter) for delimiter in ";\t,|"}
    if not any(ranks.values()) and best_rank(" ") > SURE_HEADER:
        return _of_spaced_text(text, rule)
    delimiter = max(ranks, key=ranks.__getitem__)
    if not ranks[delimiter]:
        raise InputError(f"{_NO_HEADER} {rule.advice}")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return _sheet(((reader.line_num, row) for row in reader), rule, delimiter == ",")


def _of_spaced_text(text: str, rule: HeaderRule) -> Sheet:
    """Between spaces an empty cell cannot be seen, so a short row is refused."""
    lines = (line.strip() for line in text.splitlines())
    rows = enumerate(csv.reader(lines, delimiter=" ", skipinitialspace=True), 1)
    sheet = _sheet(rows, rule, has_decimal_point=False)
    for line, row in zip(sheet.lines, sheet.rows, strict=True):
        if not row[-1] and row[0][:1].isdigit():
            raise InputError(f"Line {line} has fewer cells than the header. Write NA for no value.")
    return sheet


def _of_workbook(content: bytes, rule: HeaderRule, wanted: str | None) -> dict[str, Sheet]:
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > 4 * MAX_BYTES:
                raise InputError(f"Unpacked, it is over {4 * MAX_BYTES // 10**6} MB.")
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    key = wanted and wanted.strip().casefold()
    named = [name for name in book.sheet_names if name.strip().casefold() == key]
    if key and key != ALL_SHEETS and not named:
        raise InputError(f"It has no sheet {wanted!r}, only {', '.join(book.sheet_names)}.")
    cells = {
        name: book.get_sheet_by_name(name, **_CELLS_ONLY).to_python(skip_empty_area=False)
        for name in named or book.sheet_names
    }
    ranks = {
        name: max((rule.rank([*map(_text, row)]) for row in rows[:_TITLE_ROWS]), default=0)
        for name, rows in cells.items()
    }
    least = min(max(ranks.values(), default=0), SURE_HEADER)
    found = [name for name, rank in ranks.items() if rank and rank >= least]
    if not found:
        raise InputError(f"{_NO_HEADER} {rule.advice}")
    if found == ["values", "by taxon"]:  # `exine export` writes the same values twice.
        del found[1]
    if len(found) > 1 and key != ALL_SHEETS:
        raise SheetChoiceError(f"The sheets {', '.join(found)} each hold a table.")
    texts = {name: ([*map(_text, row)] for row in cells[name]) for name in found}
    return {it: _sheet(enumerate(texts[it], 1), rule, has_decimal_point=True) for it in found}


def _text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _sheet(
    numbered: Iterator[tuple[int, list[str]]], rule: HeaderRule, has_decimal_point: bool
) -> Sheet:
    top = list(islice(numbered, _TITLE_ROWS))
    ranks = [rule.rank(row) for _, row in top]
    if not any(ranks):
        raise InputError(f"{_NO_HEADER} {rule.advice}")
    place = ranks.index(max(ranks))
    header = top[place][1]
    while not header[-1].strip():
        del header[-1]
    width = len(header)
    if width > MAX_DATES_ACROSS:
        raise InputError(f"It has over {MAX_DATES_ACROSS:,} columns.")
    sheet = Sheet(header, [], [], has_decimal_point)
    for line, row in chain(top[place + 1 :], numbered):
        if min(width, len(sheet.rows)) > MAX_COLUMNS:
            raise InputError(f"It has over {MAX_COLUMNS} columns, and as many rows.")
        if len(row) > width and any(re.match(r"\s*\d", cell) for cell in row[width:]):
            raise InputError(
                f"Line {line} has more cells than the header. A decimal comma needs quotes, "
                "or semicolons between the cells."
            )
        if any(row):
            sheet.lines.append(line)
            sheet.rows.append(row if len(row) == width else (row + [""] * width)[:width])
    return sheet

"""Finds the table in a text file or a workbook, and gives its cells as text."""

import csv
import io
import re
import sys
import zipfile
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from exine.core.errors import InputError
from exine.core.text import decoded
from exine.runtime.exchange.headings import is_header

MAX_BYTES = 200_000_000
MAX_COLUMNS = 500
_TITLE_ROWS = 50
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# The last python-calamine for Python 3.10 lacks this option, and later ones warn without it.
_CELLS_ONLY = {"load_merged_cells": False} if sys.version_info >= (3, 11) else {}
_NO_HEADER = f"None of the first {_TITLE_ROWS} rows is a header."


class HeaderRule(NamedTuple):
    matches: Callable[[list[str]], bool]
    advice: str
    """What the user is told if no row matches."""


_COUNTS_HEADER = HeaderRule(
    is_header,
    "One needs a column named date (or start, or from), and either one for each taxon or two "
    "named taxon and value.",
)


class Sheet(NamedTuple):
    header: list[str]
    lines: list[int]
    rows: list[Sequence[str]]
    """Each as long as the header."""
    has_decimal_point: bool
    """Whether 1.234 is sure to be a little over one."""


def read_sheet(content: bytes, rule: HeaderRule = _COUNTS_HEADER) -> Sheet:
    if len(content) > MAX_BYTES:
        raise InputError(f"It is over the limit of {MAX_BYTES // 10**6} MB. Divide it by years.")
    try:
        read = _of_workbook if content.startswith(_WORKBOOK_MARKS) else _of_text
        return read(content, rule)
    except (csv.Error, CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"It is damaged, or no table: {error}.") from None


def _of_text(content: bytes, rule: HeaderRule) -> Sheet:
    text = decoded(content)
    top = text[:1_000_000].splitlines()[:_TITLE_ROWS]
    for delimiter in ";\t,|":
        if any(
            rule.matches(next(csv.reader([line[:100_000]], delimiter=delimiter))) for line in top
        ):
            reader = csv.reader(
                io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
            )
            return _sheet(((reader.line_num, row) for row in reader), rule, delimiter == ",")
    raise InputError(f"{_NO_HEADER} {rule.advice}")


def _of_workbook(content: bytes, rule: HeaderRule) -> Sheet:
    """Two sheets with tables are refused, unless they are those that `exine export` writes."""
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > 4 * MAX_BYTES:
                raise InputError(f"Unpacked, it is over {4 * MAX_BYTES // 10**6} MB.")
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    found = {}
    for name in book.sheet_names:
        cells = book.get_sheet_by_name(name, **_CELLS_ONLY).to_python(skip_empty_area=False)
        if any(rule.matches([*map(_text, row)]) for row in cells[:_TITLE_ROWS]):
            found[name] = cells
    if len(found) > 1 and list(found) != ["values", "by taxon"]:
        raise InputError(f"The sheets {', '.join(found)} each hold a table. Save each by itself.")
    rows = ([*map(_text, row)] for row in next(iter(found.values()), []))
    return _sheet(enumerate(rows, 1), rule, has_decimal_point=True)


def _text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _sheet(
    numbered: Iterator[tuple[int, list[str]]], rule: HeaderRule, has_decimal_point: bool
) -> Sheet:
    header = next((row for _, row in islice(numbered, _TITLE_ROWS) if rule.matches(row)), None)
    if header is None:
        raise InputError(f"{_NO_HEADER} {rule.advice}")
    while not header[-1].strip():
        del header[-1]
    width = len(header)
    if width > MAX_COLUMNS:
        raise InputError(f"It has over {MAX_COLUMNS} columns.")
    sheet = Sheet(header, [], [], has_decimal_point)
    for line, row in numbered:
        if len(row) > width and any(re.match(r"\s*\d", cell) for cell in row[width:]):
            raise InputError(
                f"Line {line} has more cells than the header. A decimal comma needs quotes, "
                "or semicolons between the cells."
            )
        if any(row):
            sheet.lines.append(line)
            sheet.rows.append(row if len(row) == width else (row + [""] * width)[:width])
    return sheet

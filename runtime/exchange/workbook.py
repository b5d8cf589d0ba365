"""Intervals as an xlsx workbook. Text is written as text, so none of it can be a formula."""

import io
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import xlsxwriter

from exine.runtime.counts.values import COLUMNS, Interval
from exine.runtime.reports.export import records

MAX_SHEET_ROWS = 2**20 - 1
_OPTIONS = {
    "constant_memory": True,
    "strings_to_formulas": False,
    "strings_to_urls": False,
    "default_date_format": "yyyy-mm-dd hh:mm",
}


def workbook(rows: Sequence[Interval], site: str) -> bytes:
    """`values` has every column. `by taxon` has local times and a column for each taxon."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, _OPTIONS) as book:
        tidy = ([site, *(it | {"flags": " ".join(it["flags"])}).values()] for it in records(rows))
        _add_sheet(book, "values", ["site", *COLUMNS], tidy)
        wide = (
            [start.replace(tzinfo=None), *(row.grains_per_m3 for row in of_taxa)]
            for start, of_taxa in groupby(rows, lambda row: row.start)
        )
        _add_sheet(book, "by taxon", ["start", *dict.fromkeys(row.taxon for row in rows)], wide)
    return file.getvalue()


def _add_sheet(book: Any, name: str, header: list[str], rows: Iterable[list[Any]]) -> None:
    sheet = book.add_worksheet(name)
    # Even with strings_to_formulas off, `write` takes "{=1}" for an array formula.
    sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
    sheet.freeze_panes(1, 0)
    for column, heading in enumerate(header):
        sheet.set_column(column, column, 25 if heading in ("start", "end") else 14)
    sheet.write_row(0, 0, header, book.add_format({"bold": True}))
    for number, row in enumerate(rows, 1):
        sheet.write_row(number, 0, row)

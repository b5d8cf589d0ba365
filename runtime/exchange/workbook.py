"""Intervals as an xlsx workbook. Text is written as text, so none of it can be a formula."""

import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import xlsxwriter

from exine.runtime.counts.values import COLUMNS, Interval
from exine.runtime.reports.origin import ORIGIN_COLUMNS, OriginCells

MAX_SHEET_ROWS = 2**20 - 1
MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_OPTIONS = {
    "constant_memory": True,
    "strings_to_formulas": False,
    "strings_to_urls": False,
    "default_date_format": "yyyy-mm-dd hh:mm",
}


def workbook(
    rows_by_site: Mapping[str, Sequence[Interval]], origins: Mapping[str, OriginCells]
) -> bytes:
    """`values` has every column, and `by taxon` one for each taxon. Times are the site's."""
    file, is_named = io.BytesIO(), len(rows_by_site) > 1
    taxa = list(dict.fromkeys(row.taxon for rows in rows_by_site.values() for row in rows))
    with xlsxwriter.Workbook(file, _OPTIONS) as book:
        tidy = (
            [*_tidy_line(site, row), *origins[site](row.start)]
            for site, rows in rows_by_site.items()
            for row in rows
        )
        _add_sheet(
            book, "values", ["site", *COLUMNS, "start_offset", "end_offset", *ORIGIN_COLUMNS], tidy
        )
        wide = (
            [start.replace(tzinfo=None), *[site] * is_named, *_values_of(taxa, of_taxa)]
            for site, rows in rows_by_site.items()
            for start, of_taxa in groupby(rows, lambda row: row.start)
        )
        _add_sheet(book, "by taxon", ["start", *["site"] * is_named, *taxa], wide)
    return file.getvalue()


def _tidy_line(site: str, row: Interval) -> list[Any]:
    """A spreadsheet's dates have no zone, so their offsets from UTC follow the values."""
    times = {"start": row.start.replace(tzinfo=None), "end": row.end.replace(tzinfo=None)}
    cells = {name: getattr(row, name) for name in COLUMNS} | times | {"flags": " ".join(row.flags)}
    return [site, *cells.values(), f"{row.start:%z}", f"{row.end:%z}"]


def _values_of(taxa: Sequence[str], rows: Iterable[Interval]) -> Iterable[float | None]:
    return map({row.taxon: row.grains_per_m3 for row in rows}.get, taxa)


def _add_sheet(book: Any, name: str, header: list[str], rows: Iterable[list[Any]]) -> None:
    sheet = book.add_worksheet(name)
    # Even with strings_to_formulas off, `write` takes "{=1}" for an array formula.
    sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
    sheet.freeze_panes(1, 0)
    for column, heading in enumerate(header):
        sheet.set_column(column, column, 18 if heading in ("start", "end") else 14)
    sheet.write_row(0, 0, header, book.add_format({"bold": True}))
    for number, row in enumerate(rows, 1):
        sheet.write_row(number, 0, row)

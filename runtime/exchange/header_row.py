"""Finds the header among a table's titles, and turns a table that has its dates across."""

from collections.abc import Sequence
from functools import partial

from exine.core.errors import InputError
from exine.runtime.exchange.date_columns import SUMMARY
from exine.runtime.exchange.numbers import is_number
from exine.runtime.exchange.sheets import SURE_HEADER, HeaderRule, Sheet
from exine.runtime.exchange.stamps import looks_like_date
from exine.runtime.exchange.taxon_headings import TaxonHeadings

_TIME_ROLES = {"start", "time", "day", "day_of_year"}


def counts_header(headings: TaxonHeadings) -> HeaderRule:
    return HeaderRule(
        partial(_rank, headings),
        "A table needs real dates, not weeks or months: in a column named date, in columns named "
        "year, month and day, or across one row. It also needs the names of its taxa.",
    )


def with_dates_down(sheet: Sheet, headings: TaxonHeadings) -> tuple[Sheet, list[str]] | None:
    """A sheet of taxa in rows, turned, and the headings of its columns of other labels."""
    if not _dates_across(sheet.header, headings):
        return None
    for line, row in zip(sheet.lines, sheet.rows, strict=True):
        if _dates_across(row, headings, fewest_digits=8):
            raise InputError(f"Line {line} begins a second table. Save each by itself.")
    cells = enumerate(sheet.header)
    first = next(at for at, it in cells if at and (it.strip()[:1].isdigit() or looks_like_date(it)))
    names = max(range(first), key=lambda at: sum(bool(headings.taxon(it[at])) for it in sheet.rows))
    columns = list(zip(sheet.header, *sheet.rows, strict=True))
    lines, rows = list(range(first + 1, len(columns) + 1)), list[Sequence[str]](columns[first:])
    turned = Sheet(["date", *columns[names][1:]], lines, rows, sheet.has_decimal_point)
    labels = [sheet.header[at].strip() or f"column {at + 1}" for at in range(first) if at != names]
    return turned, labels


def _rank(headings: TaxonHeadings, row: Sequence[str]) -> float:
    """How surely a row is the header. A title like `Date: | 1 May 2026` ranks low."""
    cells = [cell.strip() for cell in row if cell.strip()]
    if dates := _dates_across(row, headings):
        return SURE_HEADER + 1 - 1 / dates if dates > 1 else 0.5
    if len(row) < 2 or any(is_number(cell) or looks_like_date(cell) for cell in cells):
        return 0
    roles = set(map(headings.role, cells))
    has_taxa = "taxon" in roles or bool(headings.meanings(cells))
    has_time = bool(roles & _TIME_ROLES)
    if has_taxa and has_time:
        return SURE_HEADER + 1
    return SURE_HEADER - 1 / len(cells) if has_taxa or has_time else 0


def _dates_across(row: Sequence[str], headings: TaxonHeadings, fewest_digits: int = 5) -> int:
    """The number of dates in a row that holds little else after its label, or 0.

    A spreadsheet's number for a date has five digits, but so has a concentration of spores.
    """
    if not row or looks_like_date(row[0]) or is_number(row[0]) or headings.taxon(row[0]):
        return 0
    cells = [cell.strip() for cell in row[1:] if cell.strip() and not SUMMARY.match(cell.strip())]
    others = [it for it in cells if len(it) < fewest_digits or not looks_like_date(it)]
    dates = len(cells) - len(others)
    is_data = any(is_number(cell) or headings.taxon(cell) for cell in others)
    return 0 if is_data or dates < len(others) else dates

"""Makes one column of dates and times out of the columns over which a table spreads them."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache
from itertools import accumulate

from exine.runtime.exchange.numbers import value_of
from exine.runtime.exchange.stamps import full_year, month_named

Column = Sequence[str]
DATE_PARTS = ("year", "month", "day", "day_of_year")
SUMMARY = re.compile(
    r"(grand )?(total[ei]?|sum|summe|suma|somm[ae]|gesamt|mean|average|mittel|moyenne|media"
    r"|max|min)\b",
    re.IGNORECASE,
)
"""The label of a row that sums up others."""


def parts_of_date(roles: dict[str, Column]) -> tuple[str, ...]:
    """The roles that together give the date, in a table that has no column for the whole."""
    for parts in (("year", "month", "day"), ("year", "day_of_year")):
        if roles.keys() >= set(parts):
            return parts
    days = [int(cell) for cell in roles.get("day", ()) if re.fullmatch(r"\s*\d{1,3}\s*", cell)]
    return ("year", "day") if "year" in roles and max(days, default=0) > 31 else ()


def joined_dates(*parts: Column) -> list[str]:
    """Dates from years, perhaps months, and days."""
    *larger, days = parts
    return list(map(cache(_date_text), *map(_unmerged, larger), days))


def with_hours(days: Column, times: Column) -> list[str]:
    clocks = (f"{it.strip()}:00" if it.strip().isdigit() else it for it in times)
    return [f"{day.strip()} {at.strip()}" for day, at in zip(days, clocks, strict=True)]


def with_offsets(times: Column, offsets: Column) -> list[str]:
    pairs = zip(times, offsets, strict=True)
    return [f"{at}{'' if ':' in at else ' 00:00'}{offset}" for at, offset in pairs]


def _unmerged(column: Column) -> Column:
    """A column that is mostly empty gives each year or month only where it begins."""
    if 2 * sum(not cell.strip() for cell in column) <= len(column):
        return column
    return list(accumulate((cell.strip() for cell in column), _own_or_above))


def _own_or_above(above: str, own: str) -> str:
    return own or above


def _plain(cell: str) -> str:
    """`4` for every way in which a spreadsheet writes that number."""
    value = value_of(cell, "," if "," in cell else ".")
    return cell.strip("'.") if cell.isdigit() or value is None else f"{value:g}"


def _date_text(*cells: str) -> str:
    """An ISO date, or else words, which are an error in a row with values."""
    parts = [_plain(cell.strip()[:30]) for cell in cells]
    if summary := next(filter(SUMMARY.match, parts), None):
        return summary
    try:
        year, day = full_year(parts[0]), int(parts[-1])
        if len(parts) == 3:
            return str(date(year, month_named(parts[1]) or int(parts[1]), day))
        if (found := date(year, 1, 1) + timedelta(day - 1)).year == year:
            return str(found)
    except (ValueError, OverflowError):
        pass
    names = ("year", "month", "day") if len(parts) == 3 else ("year", "day")
    return ", ".join(f"{name} {part or '?'}" for name, part in zip(names, parts, strict=True))

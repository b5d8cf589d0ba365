"""Dates and times as people and spreadsheets write them. The whole table shows their order."""

import re
import time
from collections.abc import Collection
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from dateutil import parser

from exine.runtime.counts.clock import YEARS
from exine.runtime.exchange.numbers import CellError
from exine.runtime.taxa.spelling import spelling_key

_TIME = (
    r"(?:(?:T|,? )(?P<hour>\d\d?)[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[AP]M)? ?(?P<offset>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
)
_NUMERIC = re.compile(
    rf"(\d{{1,4}})([-/.]) ?(\d\d?)\2 ?(\d{{1,4}})\.?{_TIME}", re.ASCII | re.IGNORECASE
)
_WITH_WORDS = re.compile(rf"(.*?[a-z]{{3}}.*?){_TIME}", re.ASCII | re.IGNORECASE)
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(?:\d\d)?(Z?))?", re.ASCII)
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?", re.ASCII)
_SERIAL_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001 (a spreadsheet's clock has no zone)
# How the months' names begin in English, German, French, Spanish and Italian.
_MONTHS = (
    *("jan|ene|gen", "feb|fev", "mar|mrz", "apr|avr|abr", "ma[yig]", "jun|juin|giu"),
    *("jul|juil|lug", "aug|aou|ago", "se[pt]", "o[ckt]t", "nov", "d[ei][cz]"),
)
_MONTH_IN_WORDS = re.compile(
    r"(\d\d?)[-/. ]+(?:de )?([^\W\d]{3,})[-/. ]+(?:de )?(\d{4}|\d\d)( .*)?"
)
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


class Stamp(NamedTuple):
    moment: datetime
    """Naive unless the cell has an offset."""
    has_time: bool
    is_24: bool = False
    """Written as 24:00, so it is the end of something."""


def read_stamps(cells: Collection[str], order: str | None) -> dict[str, Stamp]:
    """The stamp of each distinct cell, given in the table's order. `order` is dmy, mdy or ymd."""
    matches = {cell: _numeric(cell) for cell in cells}
    open_ones = {cell: match for cell, match in matches.items() if len(match[1]) <= 2}
    order = order or _order(open_ones)
    stamps = {}
    for cell, match in matches.items():
        stamp = _stamp(match, order if cell in open_ones else "ymd")
        if stamp is None:
            raise CellError(cell, f"is not a date and time between {YEARS[0]} and {YEARS[-1]}.")
        stamps[cell] = stamp
    return stamps


def looks_like_date(cell: str) -> bool:
    if not re.search(r"\d\d", cell) or (len(cell) < 6 and not _SERIAL.fullmatch(cell.strip())):
        return False
    try:
        _numeric(cell)
    except CellError:
        return False
    return True


def full_year(digits: str) -> int:
    """A year of two digits is the latest that is not after next year."""
    year = int(digits)
    if len(digits) == 2:
        year += 2000 if 2000 + year <= time.gmtime().tm_year + 1 else 1900
    return year


def month_named(word: str) -> int | None:
    key = spelling_key(word)
    return next((number for number, it in enumerate(_MONTHS, 1) if re.match(it, key)), None)


def _numeric(cell: str) -> re.Match[str]:
    text = " ".join(cell[:100].split()).removeprefix("'")
    if match := _NUMERIC.fullmatch(text) or _NUMERIC.fullmatch(_respelt(text)):
        return match
    raise CellError(cell, "is not a date. Write it like 2026-04-06 or 2026-04-06 13:00.")


def _respelt(text: str) -> str:
    if match := _COMPACT.fullmatch(text):
        return match.expand(r"\1-\2-\3 \4:\5\6" if match[4] else r"\1-\2-\3")
    if _SERIAL.fullmatch(text):
        minutes = round(1440 * float(text.replace(",", ".")))
        return str(_SERIAL_ZERO + timedelta(minutes=minutes))
    if (match := _MONTH_IN_WORDS.fullmatch(text)) and (month := month_named(match[2])):
        return f"{full_year(match[3])}-{month}-{match[1]}{match[4] or ''}"
    if match := _WITH_WORDS.fullmatch(text):
        # The parser fills in what is left out, which two different defaults give away.
        defaults = (_SERIAL_ZERO, _SERIAL_ZERO.replace(1901, 1, 1))
        try:
            one, other = (parser.parse(match[1], default=it, ignoretz=True) for it in defaults)
        except (ValueError, OverflowError):
            return ""
        if one == other and ":" not in match[1]:
            return f"{one.date()}{text[match.end(1) :]}"
    return ""


def _order(matches: dict[str, re.Match[str]]) -> str:
    """Dates with dots are day first. Otherwise only an impossible date rules an order out."""
    by_date = {match.group(1, 3, 4): (cell, match) for cell, match in matches.items()}
    marks = {match[2] for match in matches.values()}
    days_by_order = {
        order: [_day(match, order) for _, match in by_date.values()] for order in _ORDER_WORDS
    }
    possible = {order: days for order, days in days_by_order.items() if None not in days}
    if marks != {"-"} or days_by_order["ymd"] != sorted(filter(None, days_by_order["ymd"])):
        possible.pop("ymd", None)
    if not possible or (marks == {"."} and "dmy" in possible):
        return min(("dmy", "mdy"), key=lambda order: days_by_order[order].count(None))
    for (cell, _), *days in zip(by_date.values(), *possible.values(), strict=True):
        if len(set(days)) > 1:
            choices = (
                f"--date-order {order} ({_ORDER_WORDS[order]}: {day:%-d %B %Y})"
                for order, day in zip(possible, days, strict=True)
            )
            fault = "is ambiguous: no date in the table tells day and month apart."
            raise CellError(cell, fault, f"Add {' or '.join(choices)}.")
    return next(iter(possible))


def _day(match: re.Match[str], order: str) -> datetime | None:
    parts = match.group(1, 3, 4)
    month, day = (int(parts[order.index(letter)]) for letter in "md")
    year = full_year(parts[order.index("y")])
    try:
        return datetime(year, month, day) if year in YEARS else None  # noqa: DTZ001 (local)
    except ValueError:
        return None


def _stamp(match: re.Match[str], order: str) -> Stamp | None:
    day = _day(match, order)
    if day is None or match["hour"] is None:
        return None if day is None else Stamp(day, has_time=False)
    hour, minute, second = (int(part or 0) for part in match.group("hour", "minute", "second"))
    if half := match["half"]:
        hour = hour % 12 + 12 * (half.upper() == "PM") if hour <= 12 else 99
    digits = re.sub(r"\D", "", match["offset"] or "").ljust(4, "0")
    if (hour, minute, second) > (24, 0, 0) or max(minute, second) > 59 or digits > "1400":
        return None
    # A spreadsheet's 01:00 is often 00:59:59.999.
    moment = day + timedelta(hours=hour, minutes=minute + (second >= 30))
    if match["offset"]:
        offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))
        moment = moment.replace(tzinfo=timezone(-offset if "-" in match["offset"] else offset))
    return Stamp(moment, has_time=True, is_24=hour == 24)

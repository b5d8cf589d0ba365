"""Intervals as records, CSV and the lines of a table."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, TextIO

from pydantic_core import to_json

from exine.core.spreadsheets import as_text
from exine.runtime.counts.values import COLUMNS, Interval
from exine.runtime.reports.origin import ORIGIN_COLUMNS, OriginCells

MAX_TABLE_ROWS = 250_000
_RECORDS_AT_ONCE = 2000
_values = attrgetter(*COLUMNS)
_values_of_taxon = attrgetter(*COLUMNS[COLUMNS.index("taxon") :])


def records(rows: Iterable[Interval]) -> Iterator[dict[str, Any]]:
    """The rows as dictionaries that JSON can hold."""
    for row in rows:
        record = dict(zip(COLUMNS, _values(row), strict=True))
        record["start"], record["end"] = _iso(row.start), _iso(row.end)
        yield record


def json_parts(rows: Iterable[Interval], heading: Mapping[str, str]) -> Iterator[bytes]:
    """A JSON object of the heading's keys and `intervals`, in parts to keep memory flat."""
    yield to_json({**heading, "intervals": []}).removesuffix(b"]}")
    waiting, comma = records(rows), b""
    while part := list(islice(waiting, _RECORDS_AT_ONCE)):
        yield comma + to_json(part)[1:-1]
        comma = b","
    yield b"]}\n"


def write_csv(
    rows: Iterable[Interval],
    site: str,
    file: TextIO,
    *,
    heading: bool = True,
    origin: OriginCells | None = None,
) -> None:
    # The writer returns what `write` does: here the line, without its end.
    joined = csv.writer(SimpleNamespace(write=lambda line: line[:-1]), lineterminator="\n").writerow
    if heading:
        file.write(joined(("site", *COLUMNS, *(ORIGIN_COLUMNS if origin else ()))) + "\n")
    start, end, before, after = None, None, "", ""
    for row in rows:
        # The cells that an interval's taxa share are half of the text, so they are written once.
        if row.start is not start or row.end is not end:
            start, end = row.start, row.end
            before = joined((as_text(site), _iso(start), _iso(end)))
            after = joined(("", *_as_texts(origin(start)))) if origin else ""
        taxon, *values, flags, unit = _values_of_taxon(row)
        file.write(f"{before},{joined((as_text(taxon), *values, ' '.join(flags), unit))}{after}\n")


def table_lines(rows: list[Interval]) -> list[dict[str, str]]:
    """The rows as text for people. The corrected series is shown only if some row has it."""
    has_corrected = any(row.corrected_grains_per_m3 is not None for row in rows)
    units = {row.unit for row in rows}
    heading = min(units) if len(units) == 1 else "per m3"
    lines = []
    for row in rows:
        line = {
            "start": row.start.isoformat(" ", "minutes"),
            "taxon": row.taxon,
            heading: row.status if row.grains_per_m3 is None else f"{row.grains_per_m3:.1f}",
            "95 % limits": _limits(row.low, row.high),
            "count": _number(row.count, "d"),
            "mm2": _number(row.area_mm2, ".2f"),
            "air m3": _number(row.air_m3, ".4f"),
            "flow": row.flow_basis or "",
        }
        if len(units) > 1:
            line["unit"] = row.unit
        if has_corrected:
            line["corrected"] = _number(row.corrected_grains_per_m3, ".1f")
            line["its limits"] = _limits(row.corrected_low, row.corrected_high)
        line["basis"] = "" if row.grains_per_m3 is None else row.basis
        lines.append(line | {"flags": " ".join(flag for flag in row.flags if flag != row.status)})
    return lines


def _as_texts(cells: tuple[float | str | None, ...]) -> tuple[float | str | None, ...]:
    return tuple(as_text(cell) if isinstance(cell, str) else cell for cell in cells)


def _iso(moment: datetime) -> str:
    return _cached_iso(moment, moment.tzinfo)


@lru_cache(maxsize=4)
def _cached_iso(moment: datetime, _zone: object) -> str:
    """Every taxon repeats the times. Equal instants in two zones are spelt differently."""
    return moment.isoformat()


def _number(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


def _limits(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{low:.1f} - {high:.1f}"

"""One location's rows as records for each taxon, whatever the table's layout."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from zoneinfo import ZoneInfo

import numpy as np

from exine.core.errors import InputError
from exine.runtime.counts.clock import HOUR_S, SiteClock
from exine.runtime.counts.imported import NUMBERS, Records, blank_records, is_daily
from exine.runtime.counts.statuses import BASES, Basis, Flag
from exine.runtime.exchange.headings import (
    METEOSWISS_COLUMN,
    loose_key,
    name_in,
)
from exine.runtime.exchange.numbers import codes_for_missing, read_numbers
from exine.runtime.exchange.shared_taxa import sum_of_names
from exine.runtime.exchange.spans import Seconds, StampResolver
from exine.runtime.exchange.stamps import read_stamps
from exine.runtime.exchange.table import MAX_TAXA, Table
from exine.runtime.store.names import clean_name


@dataclass(frozen=True)
class Hints:
    """The user's answers to what a table may leave open."""

    date_order: str | None = None
    """dmy, mdy or ymd."""
    decimal: str | None = None
    """A point or a comma."""
    missing: Sequence[str] = ()
    """More words for no value, like -999."""
    timezone: str | None = None
    """Of the times without an offset, if it is not the site's."""
    stamps_are_ends: bool = False
    basis: Basis = Basis.AUTOMATIC
    """For values that do not state theirs."""
    sheet: str | None = None
    """A workbook's sheet, or `all`."""
    mapped: Mapping[str, str] = field(default_factory=dict)
    """For a heading, its taxon, a heading like `date`, or "" to leave it out."""
    added: Mapping[str, str] = field(default_factory=dict)
    """The group of each heading that is to be added to the taxon list."""


class TableParser:
    """Learns the spelling of dates and numbers from the whole table, and then reads its parts."""

    def __init__(self, table: Table, hints: Hints, has_decimal_point: bool) -> None:
        self._hints = hints
        times = [table.roles[role] for role in ("start", "end") if role in table.roles]
        with table.naming_lines(*times):
            self._stamps = read_stamps(dict.fromkeys(chain(*times)), hints.date_order)
        numbers = [*table.taxa.values(), *(table.roles[it] for it in NUMBERS if it in table.roles)]
        cells, likely = Counter(chain(*numbers)), "." if has_decimal_point else None
        self.missing_codes = codes_for_missing(cells)
        with table.naming_lines(*numbers):
            missing = [*hints.missing, *self.missing_codes]
            self._numbers = read_numbers(cells, hints.decimal, likely, missing)

    def series(self, table: Table, clock: SiteClock) -> dict[str, Records]:
        """The records of each taxon. Where several names stand for one, they are added."""
        parts: dict[str, dict[str, list[tuple[Records, Seconds]]]] = {}
        for name, records, lines in (self._wide if table.taxa else self._long)(table, clock):
            has_value = ~np.isnan(records["grains_per_m3"])
            if has_value.any():
                # MeteoSwiss's hours and days of one taxon stand side by side.
                key = "" if METEOSWISS_COLUMN.fullmatch(name) else loose_key(name)
                own = parts.setdefault(clean_name(table.meanings[name]), defaultdict(list))
                own[key].append((records[has_value], np.array(lines)[has_value]))
            if len(parts) > MAX_TAXA:
                raise InputError(f"It has over {MAX_TAXA} taxa.")
        return {
            taxon: sum_of_names(
                taxon, {name: _without_repeats(table, taxon, own[name]) for name in own}
            )
            for taxon, own in parts.items()
        }

    def _wide(self, table: Table, clock: SiteClock) -> Iterator[tuple[str, Records, Sequence[int]]]:
        codes = {heading: METEOSWISS_COLUMN.fullmatch(heading) for heading in table.taxa}
        is_swiss, spans = any(codes.values()), {}
        for heading, code in codes.items():
            kind = code[2].lower() if code else ""
            if is_swiss and not code:
                raise InputError(f"{heading!r} is no MeteoSwiss pollen column that exine knows.")
            if code and kind == "d0" and f"{code[1]}d1" in codes:
                continue  # The same air again, by days from 06:00.
            if kind not in spans:
                spans[kind] = self._swiss_spans(table, kind) if code else self._spans(table, clock)
            records = self._records(table, spans[kind])
            records["grains_per_m3"] = self._values(table.taxa[heading])
            yield heading, records, table.lines

    def _long(self, table: Table, clock: SiteClock) -> Iterator[tuple[str, Records, Sequence[int]]]:
        records, rows = self._records(table, self._spans(table, clock)), defaultdict(list)
        for name in table.roles.keys() & NUMBERS:
            records[name] = self._values(table.roles[name])
        for row, name in enumerate(table.roles["taxon"]):
            rows[name].append(row)
        for name, own in rows.items():
            yield name_in(name), records[own], [table.lines[row] for row in own]

    def _values(self, column: Sequence[str]) -> list[float]:
        return list(map(self._numbers.__getitem__, column))

    def _records(self, table: Table, spans: tuple[Seconds, Seconds]) -> Records:
        records = blank_records(len(table.lines))
        records["start_s"], records["end_s"] = spans
        records["basis"] = usual = BASES.index(Basis(self._hints.basis).value)
        if stated := table.roles.get("basis"):
            codes = {basis: code for code, basis in enumerate(BASES)}
            records["basis"] = [codes.get(cell.strip().lower(), usual) for cell in stated]
        if flags := table.roles.get("flags"):
            records["is_simulated"] = [Flag.SIMULATED.value in cell for cell in flags]
        return records

    def _spans(self, table: Table, clock: SiteClock) -> tuple[Seconds, Seconds]:
        starts, ends = table.roles["start"], table.roles.get("end", ())
        stamps = {cell: self._stamps[cell] for cell in chain(starts, ends)}
        zone = ZoneInfo(self._hints.timezone) if self._hints.timezone else clock.zone
        resolver = StampResolver(stamps, SiteClock(zone, clock.day_start_hour))
        if not ends and resolver.is_daily:
            return resolver.days(starts)
        with table.naming_lines(starts):
            stamps_s = resolver.instants(starts, table.roles.get("taxon", [""] * len(starts)))
        if ends:
            with table.naming_lines(ends):
                return stamps_s, resolver.ends(ends, stamps_s)
        step_s = resolver.usual_step_s()
        if self._hints.stamps_are_ends or any(stamp.is_24 for stamp in stamps.values()):
            stamps_s -= step_s
        return stamps_s, stamps_s + step_s

    def _swiss_spans(self, table: Table, kind: str) -> tuple[Seconds, Seconds]:
        """In UTC. An hour is stamped at its end, and a day by its date."""
        cells, clock = table.roles["start"], SiteClock(ZoneInfo("UTC"), 6 * (kind == "d0"))
        resolver = StampResolver(self._stamps, clock)
        if kind != "h0":
            return resolver.days(cells)
        ends_s = resolver.instants(cells, cells)
        return ends_s - HOUR_S, ends_s


def _without_repeats(table: Table, taxon: str, parts: list[tuple[Records, Seconds]]) -> Records:
    """In order of time. A row may be repeated, but not contradicted."""
    records, lines = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort([records["start_s"], is_daily(records)])
    records, lines = records[order], lines[order]
    before, after = records[:-1], records[1:]
    is_repeat = np.all([before[it] == after[it] for it in ("start_s", "end_s", "grains_per_m3")], 0)
    overlaps = (after["start_s"] < before["end_s"]) & (is_daily(before) == is_daily(after))
    if len(clashing := np.flatnonzero(overlaps & ~is_repeat)):
        first, second = sorted(lines[clashing[0] : clashing[0] + 2])
        raise InputError(
            f"{table.line_word}s {first} and {second} both give {taxon} for the same time."
        )
    return records.compress(np.append(True, ~is_repeat))

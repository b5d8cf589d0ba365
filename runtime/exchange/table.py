"""A sheet's columns by what they are for, and its rows by whether they hold values."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from exine.core.errors import InputError
from exine.core.labels import TOTAL, TOTAL_SPORES
from exine.runtime.counts.imported import NUMBERS
from exine.runtime.counts.values import COLUMNS
from exine.runtime.exchange import date_columns
from exine.runtime.exchange.date_columns import DATE_PARTS, SUMMARY, Column
from exine.runtime.exchange.header_row import with_dates_down
from exine.runtime.exchange.headings import OTHER_UNIT, loose_key, name_in
from exine.runtime.exchange.numbers import MISSING, CellError, is_number
from exine.runtime.exchange.sheets import MAX_COLUMNS, Sheet
from exine.runtime.exchange.stamps import looks_like_date
from exine.runtime.exchange.taxon_headings import TaxonHeadings
from exine.runtime.reports.origin import ORIGIN_COLUMNS

MAX_TAXA = 400
_LEAVE_OUT = "To leave one out: --map 'HEADING='."


@dataclass
class Table:
    """The cells of an imported table as text, column by column, with each row's line number."""

    lines: Sequence[int]
    is_turned: bool
    """Whether the file has its taxa in rows. Then `lines` are the numbers of its columns."""
    roles: dict[str, Column] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)
    """The heading of each role."""
    taxa: dict[str, Column] = field(default_factory=dict)
    """The taxa's columns by heading. Empty if a column names the taxon of each row."""
    meanings: dict[str, str] = field(default_factory=dict)
    """The taxon of each heading, or of each name in the column of taxa."""
    ignored: list[str] = field(default_factory=list)

    @property
    def line_word(self) -> str:
        return "Column" if self.is_turned else "Line"

    @property
    def column_word(self) -> str:
        return "row" if self.is_turned else "column"

    def of_rows(self, rows: Sequence[int]) -> "Table":
        if len(rows) == len(self.lines):
            return self

        def chosen(columns: dict[str, Column]) -> dict[str, Column]:
            return {name: [column[row] for row in rows] for name, column in columns.items()}

        lines = [self.lines[row] for row in rows]
        return replace(self, lines=lines, roles=chosen(self.roles), taxa=chosen(self.taxa))

    @contextmanager
    def naming_lines(self, *columns: Column) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            named = [
                *((self.headings[it], own) for it, own in self.roles.items()),
                *self.taxa.items(),
            ]
            row, heading = min(
                (column.index(error.cell), heading)
                for heading, column in named
                if any(column is it for it in columns) and error.cell in column
            )
            place = f"{self.line_word} {self.lines[row]}, {self.column_word} {heading!r}"
            raise InputError(f"{place}: {error}", command_hint=error.command_hint) from None


def as_table(sheet: Sheet, headings: TaxonHeadings) -> Table:
    if not sheet.rows:
        raise InputError("It has a header, but no rows.")
    turned = with_dates_down(sheet, headings)
    sheet, labels = turned or (sheet, [])
    if len(sheet.header) > MAX_COLUMNS:
        raise InputError(f"It has over {MAX_COLUMNS} columns.")
    table = Table(sheet.lines, turned is not None, ignored=labels)
    headings.note_present(sheet.header)
    _sort_columns(table, sheet, headings)
    _join_times(table)
    if "taxon" not in table.roles and not table.taxa:
        raise InputError(
            f"It has no {table.column_word} of numbers under a name in the taxon list, nor two "
            f"columns named taxon and value. It has {', '.join(map(repr, table.ignored[:40]))}.",
            command_hint="Use --map 'HEADING=TAXON' or --add 'HEADING=GROUP'.",
        )
    is_data = [_holds_values(table, row) for row in range(len(sheet.rows))]
    for row, holds in enumerate(is_data):
        if not holds:
            _check_remark(table, row, headings)
    table = table.of_rows([row for row, holds in enumerate(is_data) if holds])
    if table.taxa:
        return table
    return _of_known_taxa(table, headings, is_own={"status", "flow_basis"} <= set(sheet.header))


def _sort_columns(table: Table, sheet: Sheet, headings: TaxonHeadings) -> None:
    names, roles = list(map(name_in, sheet.header)), list(map(headings.role, sheet.header))
    is_long = {"taxon", "grains_per_m3"} <= set(roles)
    meanings = {} if is_long else headings.meanings(list(filter(None, names)))
    unknown = []
    for place, (name, role) in enumerate(zip(names, roles, strict=True)):
        column = [row[place] for row in sheet.rows]
        if role in ("taxon", *NUMBERS) and not is_long:  # Here `low` and `high` are the weather's.
            unknown.append((name, column))
        elif role == "location" and role in table.roles:
            table.ignored.append(name)
        elif role in table.roles or loose_key(name) in map(loose_key, table.taxa):
            raise InputError(
                f"The {table.column_word} {name!r} repeats an earlier one. Take one of them out.",
                command_hint=_LEAVE_OUT if role else "",
            )
        elif role is not None:
            table.roles[role], table.headings[role] = column, name
        elif name in meanings and not _is_text(column):
            table.taxa[name], table.meanings[name] = column, meanings[name]
        elif place and not name and any(map(is_number, set(column))):
            unnamed = "A row" if table.is_turned else f"Column {place + 1}"
            raise InputError(f"{unnamed} has numbers, but no name.")
        else:
            unknown.append((name, column))
    if not table.roles.keys() & {"start", "day", "day_of_year"}:
        dated = [at for at, (_, column) in enumerate(unknown) if _is_dates(column)]
        if len(dated) > 1:
            raise InputError(
                f"The columns {' and '.join(repr(unknown[at][0]) for at in dated)} all hold dates.",
                command_hint="Say which is which: --map 'HEADING=start' --map 'HEADING=end'.",
            )
        for at in dated:
            table.headings["start"], table.roles["start"] = unknown.pop(at)
    own = set(map(name_in, (*COLUMNS, *ORIGIN_COLUMNS) if is_long else ()))
    table.ignored += [name for name, _ in unknown if name and name not in own]


def _is_text(column: Column) -> bool:
    cells = {cell.strip().casefold() for cell in set(column)} - MISSING
    return bool(cells) and not any(re.match(r"[<>'+-]? ?[.,]?\d", cell) for cell in cells)


def _is_dates(column: Column) -> bool:
    cells = [cell for cell in column[:50] if cell.strip()]
    return 2 * sum(looks_like_date(it) and not is_number(it) for it in cells) > len(cells)


def _join_times(table: Table) -> None:
    roles, headings = table.roles, table.headings
    parts = () if "start" in roles else date_columns.parts_of_date(roles)
    if parts:
        roles["start"] = date_columns.joined_dates(*map(roles.pop, parts))
        headings["start"] = ", ".join(map(headings.pop, parts))
    for role in ("day", "time"):
        if "start" not in roles and role in roles and any(map(looks_like_date, roles[role][:50])):
            roles["start"], headings["start"] = roles.pop(role), headings.pop(role)
    if "start" not in roles:
        raise InputError(
            "It has no real dates. Weeks, months and days without a year do not say on which days "
            "the values were measured. Give it a column or a row of dates like 2026-04-06, or "
            "columns named year, month and day."
        )
    table.ignored += [headings.pop(role) for role in DATE_PARTS if roles.pop(role, None)]
    if times := roles.pop("time", None):
        roles["start"] = date_columns.with_hours(roles["start"], times)
        headings["start"] += f", {headings.pop('time')}"
    for role in ("start", "end"):
        if role in roles and (offsets := roles.pop(f"{role}_offset", None)):
            roles[role] = date_columns.with_offsets(roles[role], offsets)


def _holds_values(table: Table, row: int) -> bool:
    """Whether a row is data, and not a line of units, a note, a sum or a repeated header."""
    start = table.roles["start"][row]
    if start[:1].isdigit():
        return True
    if SUMMARY.match(start.strip() or next(iter(table.roles.values()))[row].strip()):
        return False
    columns = table.taxa.values() or [table.roles["grains_per_m3"]]
    return any(is_number(column[row]) for column in columns)


def _check_remark(table: Table, row: int, headings: TaxonHeadings) -> None:
    """Refuses a row without values that changes the meaning of the others."""
    for name, column in table.taxa.items():
        cell, taxon = column[row], headings.taxon(column[row])
        is_renamed = taxon not in (None, table.meanings[name], TOTAL, TOTAL_SPORES)
        if is_renamed or OTHER_UNIT.search(cell):
            fault = "begins a second table. Save each by itself" if is_renamed else "is not per m3"
            raise InputError(
                f"{table.line_word} {table.lines[row]}, {table.column_word} {name!r}: "
                f"{cell[:60]!r} {fault}."
            )


def _of_known_taxa(table: Table, headings: TaxonHeadings, is_own: bool) -> Table:
    """The rows of a long table that name a taxon. In exine's own, every name is one."""
    names = {cell: name_in(cell) for cell in dict.fromkeys(table.roles["taxon"])}
    if len(names) > 4 * MAX_TAXA:
        raise InputError(f"It has over {MAX_TAXA} taxa.")
    if blank := [cell for cell, name in names.items() if not name]:
        raise InputError(f"Line {table.lines[table.roles['taxon'].index(blank[0])]} has no taxon.")
    headings.note_present(names.values())
    table.meanings = headings.meanings(list(names.values()), keeps_unlisted=is_own)
    table.ignored += [name for name in dict.fromkeys(names.values()) if name not in table.meanings]
    cells = enumerate(table.roles["taxon"])
    return table.of_rows([row for row, cell in cells if names[cell] in table.meanings])

"""A sheet's columns by what they are for, and its rows by whether they hold values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from exine.core.errors import InputError
from exine.runtime.exchange.headings import name_in, role_of, spelling_key
from exine.runtime.exchange.numbers import MISSING, CellError, is_number
from exine.runtime.exchange.sheets import Sheet

Column = Sequence[str]
_SUMMARY = re.compile(r"(grand )?(total|sum|summe|suma|somme|gesamt|mean|average|max|min)\b", re.I)


@dataclass(frozen=True)
class Table:
    """The cells of an imported table as text, column by column, with each row's line number."""

    lines: Sequence[int]
    roles: Mapping[str, Column]
    taxa: Mapping[str, Column]
    """The taxa's columns by heading. Empty if a column names the taxon of each row."""
    ignored: list[str]

    def of_rows(self, rows: Sequence[int]) -> "Table":
        if len(rows) == len(self.lines):
            return self
        roles, taxa = (
            {name: [column[row] for row in rows] for name, column in columns.items()}
            for columns in (self.roles, self.taxa)
        )
        return replace(self, lines=[self.lines[row] for row in rows], roles=roles, taxa=taxa)

    @contextmanager
    def naming_lines(self, *columns: Column) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            row = min(column.index(error.cell) for column in columns if error.cell in column)
            raise InputError(f"Line {self.lines[row]}: {error}") from None


def as_table(sheet: Sheet) -> Table:
    if not sheet.rows:
        raise InputError("It has a header, but no rows.")
    roles: dict[str, Column] = {}
    others: dict[str, Column] = {}
    ignored = []
    is_long = {"taxon", "grains_per_m3"} <= set(map(role_of, sheet.header))
    for place, heading in enumerate(sheet.header):
        column, role, name = [row[place] for row in sheet.rows], role_of(heading), name_in(heading)
        if not name:
            if place and any(map(is_number, set(column))):
                raise InputError(f"Column {place + 1} has numbers, but no heading.")
        elif role == "ignored" or (role is None and not is_long and _is_text(column)):
            ignored.append(name)
        elif role in roles or spelling_key(name) in map(spelling_key, others):
            raise InputError(f"The column {name!r} repeats an earlier one. Take one of them out.")
        elif role is not None:
            roles[role] = column
        elif not is_long:
            others[name] = column
    if not is_long and (not others or roles.keys() & {"taxon", "grains_per_m3", "count"}):
        raise InputError(
            "It needs a column of concentrations for each taxon, headed by its name, or two "
            "columns named taxon and value."
        )
    table = Table(sheet.lines, _with_times_joined(roles), others, ignored)
    return table.of_rows([row for row in range(len(sheet.rows)) if _holds_values(table, row)])


def _is_text(column: Column) -> bool:
    cells = {cell.strip().casefold() for cell in set(column)} - MISSING
    return bool(cells) and not any(re.match(r"[<>'+-]? ?[.,]?\d", cell) for cell in cells)


def _with_times_joined(roles: dict[str, Column]) -> dict[str, Column]:
    times = roles.pop("time", None)
    if times is not None and "start" in roles:
        clocks = (f"{it}:00" if it.strip().isdigit() else it for it in times)
        roles["start"] = [
            f"{day.strip()} {at.strip()}" for day, at in zip(roles["start"], clocks, strict=True)
        ]
    elif times is not None:
        roles["start"] = times
    elif "start" not in roles:
        raise InputError("It has no column of dates.")
    for role in ("start", "end"):
        if role in roles and (offsets := roles.pop(f"{role}_offset", None)):
            pairs = zip(roles[role], offsets, strict=True)
            roles[role] = [f"{at}{'' if ':' in at else ' 00:00'}{offset}" for at, offset in pairs]
    return roles


def _holds_values(table: Table, row: int) -> bool:
    """Whether a row is data, and not a line of units, a note, a sum or a repeated header."""
    start = table.roles["start"][row]
    if start[:1].isdigit():
        return True
    if _SUMMARY.match(start.strip() or next(iter(table.roles.values()))[row].strip()):
        return False
    columns = table.taxa.values() or [table.roles["grains_per_m3"]]
    return any(is_number(column[row]) for column in columns)

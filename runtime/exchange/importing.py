"""Stores a table of past concentrations. docs/import-export.md lists the layouts."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date

from exine.core.errors import InputError
from exine.runtime.counts.clock import check_year
from exine.runtime.counts.imported import Records
from exine.runtime.counts.tape import Span
from exine.runtime.exchange.headings import name_in, spelling_key
from exine.runtime.exchange.layouts import Hints, TableParser
from exine.runtime.exchange.sheets import MAX_BYTES, read_sheet
from exine.runtime.exchange.table import Table, as_table
from exine.runtime.store.counts.imported import remove_imported, store_imported, taxon_named
from exine.runtime.store.database import Store
from exine.runtime.store.journal import UNEXPLAINED, Signature, checked_text
from exine.runtime.store.names import clean_name, name_key
from exine.runtime.store.sites import Site, add_site, list_sites, site_by_name, zone_name

__all__ = ["MAX_BYTES", "Hints", "Imported", "import_table", "remove_import"]

_MAX_LOCATIONS = 100


@dataclass(frozen=True)
class Imported:
    site: str
    location: str | None
    """The location as the table names it."""
    first_day: date
    last_day: date
    taxa: list[str]
    added: int
    unchanged: int
    replaced: int
    beside_own: int
    """Values for times that the site has counted itself. Its own values hold."""
    ignored_columns: list[str]
    other_locations: list[str]
    """The locations in the table that were not asked for."""


def import_table(
    store: Store,
    content: bytes,
    site: str,
    timezone: str | None = None,
    *,
    source: str = "a table",
    location: str | None = None,
    hints: Hints | None = None,
    overwrite: bool = False,
    by: Signature = UNEXPLAINED,
) -> list[Imported]:
    """Imports a whole table or nothing. A new site needs `timezone`. `source` names the file.

    Of several locations, the one named `location` or like the site is taken. Otherwise each goes
    to a site of its own, SITE-LOCATION.
    """
    hints, site = hints or Hints(), clean_name(site)
    hints = replace(hints, timezone=hints.timezone and zone_name(hints.timezone))
    try:
        sheet = read_sheet(content)
        table = as_table(sheet)
        parser = TableParser(table, hints, sheet.has_decimal_point)
        rows = _rows_by_location(table)
        chosen = _chosen(list(rows), site, location)
        places = {name: _site(store, target, timezone) for name, target in chosen.items()}
        read = {it: parser.series(table.of_rows(rows[it]), places[it].clock) for it in places}
        if not any(read.values()):
            raise InputError("It holds no values.")
        with store.reading() as connection:
            for name in set().union(*read.values()):
                taxon_named(connection, name)
    except InputError as error:
        raise InputError(f"Cannot import {source}. {error}") from None
    read = {name: series for name, series in read.items() if series}
    for name in read:
        if not places[name].id:
            places[name] = add_site(store, places[name].name, places[name].timezone, by=by)
    others, results = [name for name in rows if name not in chosen], []
    with store.writing() as connection:
        for name, series in read.items():
            place = places[name]
            stored = store_imported(
                connection, place, series, source=checked_text(source), replace=overwrite, by=by
            )
            taxa = list(dict.fromkeys(map(store.taxa.canonical, series)))
            subject = place.name, name or None, *_days(place, series), taxa
            results.append(Imported(*subject, *stored, table.ignored, others))
    return results


def remove_import(
    store: Store, site: str, first_day: date, last_day: date, *, by: Signature
) -> int:
    """Takes the imported values of these days out again, and returns their number."""
    check_year(first_day, last_day)
    with store.writing() as connection:
        place = site_by_name(connection, site)
        period = Span(*place.clock.period_s(first_day, last_day))
        return remove_imported(connection, place, period, by)


def _rows_by_location(table: Table) -> dict[str, list[int]]:
    cells = table.roles.get("location", [""] * len(table.lines))
    spellings: dict[str, str] = {}
    names = {
        it: spellings.setdefault(spelling_key(name_in(it)), name_in(it))
        for it in dict.fromkeys(cells)
    }
    rows = defaultdict(list)
    for row, cell in enumerate(cells):
        rows[names[cell]].append(row)
    if "" in rows and len(rows) > 1:
        raise InputError(f"Line {table.lines[rows[''][0]]} has no location.")
    return rows


def _chosen(locations: list[str], site: str, location: str | None) -> dict[str, str]:
    """For each location that is to be imported, its site."""
    wanted = spelling_key(location or site)
    if same := [name for name in locations if spelling_key(name) == wanted]:
        return {same[0]: site}
    if location is not None or len(locations) > _MAX_LOCATIONS:
        known = ", ".join(locations[:20]) or "none"
        raise InputError(f"Choose one of its locations with --location. It names {known}.")
    return {name: site if len(locations) == 1 else f"{site}-{name}" for name in locations}


def _site(store: Store, name: str, timezone: str | None) -> Site:
    """The site of that name, or a new one with the id 0 that is yet to be stored."""
    zone = None if timezone is None else zone_name(timezone)
    for site in list_sites(store):
        if name_key(site.name) == name_key(name):
            if zone not in (None, site.timezone):
                raise InputError(
                    f"{site.name} is in {site.timezone}, not {zone}. If only the table's times "
                    f"are, use --table-timezone {zone} instead."
                )
            return site
    if zone is None:
        raise InputError(f"There is no site {name!r} yet. Give its --timezone to add it.")
    return Site(0, clean_name(name), zone, 0)


def _days(site: Site, series: dict[str, Records]) -> tuple[date, date]:
    middles_s = [(records["start_s"] + records["end_s"]) / 2 for records in series.values()]
    first_s, last_s = min(it.min() for it in middles_s), max(it.max() for it in middles_s)
    return site.clock.day_of(first_s), site.clock.day_of(last_s)

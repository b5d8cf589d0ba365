"""Stores a table of past concentrations. docs/how-to/import-and-export.md lists the layouts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date

from exine.core.errors import InputError
from exine.core.labels import TOTAL, TOTAL_SPORES
from exine.runtime.counts.clock import check_year
from exine.runtime.counts.imported import Records
from exine.runtime.counts.tape import Span
from exine.runtime.exchange.header_row import counts_header
from exine.runtime.exchange.headings import loose_key, name_in, role_of
from exine.runtime.exchange.layouts import Hints, TableParser
from exine.runtime.exchange.outcome import Imported, taxon_read
from exine.runtime.exchange.shared_taxa import with_whole_sums
from exine.runtime.exchange.sheets import MAX_BYTES, Sheet, SheetChoiceError, read_sheets
from exine.runtime.exchange.table import Table, as_table
from exine.runtime.exchange.taxon_headings import TaxonHeadings
from exine.runtime.store.counts.imported import remove_imported, store_imported
from exine.runtime.store.database import Store, transaction
from exine.runtime.store.journal import UNEXPLAINED, Signature, checked_text
from exine.runtime.store.names import clean_name, name_key
from exine.runtime.store.sites import Site, add_site, list_sites, site_by_name, zone_name
from exine.runtime.store.typed_taxa import counted_names
from exine.runtime.taxa.editing import add_taxon
from exine.runtime.taxa.taxon_list import GROUPS, Taxon, TaxonList

__all__ = ["MAX_BYTES", "Hints", "Imported", "import_table", "remove_import"]

_MAX_LOCATIONS = 100
_MAX_SUGGESTIONS = 100


class _RollBack(Exception):  # noqa: N818 (it ends a dry run, and is no error)
    pass


@dataclass(frozen=True)
class _Part:
    """What one sheet holds for one site."""

    site: Site
    location: str
    other_locations: list[str]
    sheet: str
    table: Table
    series: dict[str, Records]
    missing_codes: dict[str, int]
    notes: list[str]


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
    dry_run: bool = False,
    by: Signature = UNEXPLAINED,
) -> list[Imported]:
    """Imports a whole table or nothing. A new site needs `timezone`. `source` names the file.

    Of several locations, the one named `location` or like the site is taken. Otherwise each goes
    to a site of its own, SITE-LOCATION. A dry run gives the same answer, and keeps nothing.
    """
    hints, site = hints or Hints(), clean_name(site)
    hints = replace(hints, timezone=hints.timezone and zone_name(hints.timezone))
    with store.reading() as connection:
        headings = TaxonHeadings(store.taxa, counted_names(connection), _choices(store, hints))
    with _prefixing(f"Cannot import {source}."):
        parts: list[_Part] = []
        for name, sheet in _sheets(content, headings, hints, overwrite).items():
            with _prefixing(f"Sheet {name}:" if name else ""):
                parts += _parts(store, name, sheet, headings, hints, (site, timezone, location))
        headings.check_choices_were_present()
        if not parts:
            raise InputError("It holds no values of a taxon in the list.")
    for name, group in {} if dry_run else hints.added.items():
        if name_in(name) not in store.taxa:
            add_taxon(store.data_dir, name_in(name), group=group)
    results = []
    with suppress(_RollBack), transaction(store) as joined:
        for part in parts:
            place = _site(joined, part.site.name, part.site.timezone)
            place = place if place.id else add_site(joined, place.name, place.timezone, by=by)
            with joined.writing() as connection:
                totals = store_imported(
                    connection,
                    place,
                    part.series,
                    source=checked_text(source),
                    replace=overwrite,
                    by=by,
                )
            results.append(_outcome(part, totals._asdict(), headings, dry_run))
        if dry_run:
            raise _RollBack
    return results


def remove_import(
    store: Store,
    site: str,
    first_day: date,
    last_day: date,
    *,
    taxa: Sequence[str] = (),
    by: Signature,
) -> int:
    """Takes the imported values of these days out again, and returns their number."""
    check_year(first_day, last_day)
    with store.writing() as connection:
        place = site_by_name(connection, site)
        period = Span(*place.clock.period_s(first_day, last_day))
        return remove_imported(connection, place, period, taxa, by)


@contextmanager
def _prefixing(words: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{words} {error}".strip(), command_hint=error.command_hint) from None


def _choices(store: Store, hints: Hints) -> dict[str, str]:
    """What the user says that headings mean."""
    for name, group in hints.added.items():
        if group not in GROUPS:
            raise InputError(f"Say whether {name} is a tree, grass, weed or spore, not {group!r}.")
    chosen = {name: clean_name(name_in(name)) for name in hints.added}
    for heading, meant in hints.mapped.items():
        is_taxon = meant and not role_of(meant) and meant not in chosen
        chosen[heading] = store.taxa.resolve(meant) if is_taxon else meant
    return chosen


def _with_added(taxa: TaxonList, hints: Hints) -> TaxonList:
    """The list as it will be after the import."""
    new = {}
    for name, group in hints.added.items():
        parent = taxa.find(name_in(name)) or ""
        keys = {"group": group, "parent": parent if parent in taxa else ""}
        new[clean_name(name_in(name))] = Taxon.model_validate(keys)
    return TaxonList(new | dict(taxa)) if new else taxa


def _sheets(
    content: bytes, headings: TaxonHeadings, hints: Hints, overwrite: bool
) -> dict[str, Sheet]:
    try:
        sheets = read_sheets(content, counts_header(headings), hints.sheet)
    except SheetChoiceError as error:
        hint = "Use --sheet NAME, or --sheet all."
        raise InputError(f"{error} Choose one, or all.", command_hint=hint) from None
    if overwrite and len(sheets) > 1:
        raise InputError("Replace one sheet at a time, so that none replaces another unnoticed.")
    return sheets


def _parts(
    store: Store,
    sheet_name: str,
    sheet: Sheet,
    headings: TaxonHeadings,
    hints: Hints,
    target: tuple[str, str | None, str | None],
) -> Iterator[_Part]:
    site, timezone, location = target
    whole = as_table(sheet, headings)
    parser, rows = TableParser(whole, hints, sheet.has_decimal_point), _rows_by_location(whole)
    chosen = _chosen(list(rows), site, location)
    others = [name for name in rows if name not in chosen]
    for name, own_site in chosen.items():
        place, table = _site(store, own_site, timezone), whole.of_rows(rows[name])
        series = {it: own for it, own in parser.series(table, place.clock).items() if len(own)}
        series, notes = with_whole_sums(series, _with_added(store.taxa, hints))
        if series:
            yield _Part(place, name, others, sheet_name, table, series, parser.missing_codes, notes)


def _outcome(
    part: _Part, totals: Mapping[str, int], headings: TaxonHeadings, is_dry_run: bool
) -> Imported:
    table, names = part.table, defaultdict(list)
    for name, taxon in table.meanings.items():
        names[clean_name(taxon)].append(name)
    if TOTAL not in part.series and TOTAL_SPORES in part.series:
        names[TOTAL_SPORES] += names.pop(TOTAL, [])
    read = [taxon_read(it, names[it], own, part.site.clock) for it, own in part.series.items()]
    layout = (
        f"Taxa are in {'columns' if table.taxa and not table.is_turned else 'rows'}, and dates "
    )
    layout += "across." if table.is_turned else f"in {table.headings['start']!r}."
    empty = [name for taxon in names if taxon not in part.series for name in names[taxon]]
    nearest = {name: headings.nearest(name) for name in table.ignored[:_MAX_SUGGESTIONS]}
    return Imported(
        site=part.site.name,
        location=part.location or None,
        first_day=min(it.first_day for it in read),
        last_day=max(it.last_day for it in read),
        taxa=list(part.series),
        **totals,
        ignored_columns=table.ignored,
        other_locations=part.other_locations,
        sheet=part.sheet or None,
        layout=layout,
        read=read,
        without_values=empty,
        nearest={name: taxon for name, taxon in nearest.items() if taxon},
        missing_codes=part.missing_codes,
        notes=part.notes,
        is_dry_run=is_dry_run,
    )


def _rows_by_location(table: Table) -> dict[str, list[int]]:
    cells = table.roles.get("location", [""] * len(table.lines))
    spellings: dict[str, str] = {}
    names = {
        it: spellings.setdefault(loose_key(name_in(it)), name_in(it)) for it in dict.fromkeys(cells)
    }
    rows = defaultdict(list)
    for row, cell in enumerate(cells):
        rows[names[cell]].append(row)
    if "" in rows and len(rows) > 1:
        raise InputError(f"Line {table.lines[rows[''][0]]} has no location.")
    return rows


def _chosen(locations: list[str], site: str, location: str | None) -> dict[str, str]:
    """For each location that is to be imported, its site."""
    wanted = loose_key(location or site)
    if same := [name for name in locations if loose_key(name) == wanted]:
        return {same[0]: site}
    if not locations:
        return {}
    if location is not None or len(locations) > _MAX_LOCATIONS:
        known = ", ".join(locations[:20]) or "none"
        raise InputError(f"Choose one of its locations: {known}.", command_hint="Use --location.")
    return {name: site if len(locations) == 1 else f"{site}-{name}" for name in locations}


def _site(store: Store, name: str, timezone: str | None) -> Site:
    """The site of that name, or a new one with the id 0 that is yet to be stored."""
    zone = None if timezone is None else zone_name(timezone)
    for site in list_sites(store):
        if name_key(site.name) == name_key(name):
            if zone not in (None, site.timezone):
                raise InputError(
                    f"{site.name} is in {site.timezone}, not {zone}.",
                    command_hint=f"If only the table's times are, use --table-timezone {zone}.",
                )
            return site
    if zone is None:
        raise InputError(
            f"There is no site {name!r} yet. Give its time zone to add it.",
            command_hint="Use --timezone.",
        )
    return Site(0, clean_name(name), zone, 0)

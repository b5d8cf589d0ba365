"""`exine import`, `exine unimport` and `exine export`."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import as_words, print_json, print_table
from exine.cli.store_options import (
    FirstDay,
    LastDay,
    SiteName,
    Taxa,
    Who,
    Why,
    day_option,
    open_store,
    signed,
)
from exine.core.errors import InputError
from exine.runtime.counts.statuses import Basis, Step
from exine.runtime.exchange.formats import Format

if TYPE_CHECKING:
    from exine.runtime.exchange.importing import Imported

DateOrder = Literal["dmy", "mdy", "ymd"]
Decimal = Literal["point", "comma"]
_DECIMAL_MARKS = {None: None, "point": ".", "comma": ","}


def import_(
    file: Annotated[
        Path, typer.Argument(help="CSV, xlsx, xls or ods.", exists=True, dir_okay=False)
    ],
    site: SiteName,
    timezone: Annotated[str | None, typer.Option(help="The site's; a new site needs it.")] = None,
    location: Annotated[str | None, typer.Option(help="Only this one of the table's.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="Of dates like 01/02/2026.")] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="Of numbers like 1,234.")] = None,
    missing: Annotated[
        list[str] | None, typer.Option(help="A word for no value, like -999.")
    ] = None,
    table_timezone: Annotated[
        str | None, typer.Option(help="Of times without an offset, if it is not the site's.")
    ] = None,
    stamps_are_ends: Annotated[
        bool, typer.Option("--stamps-are-ends", help="A row's time is the end of its hours.")
    ] = False,
    basis: Annotated[
        Basis, typer.Option(help="Of values that state none. Counts by eye are reviewed.")
    ] = Basis.AUTOMATIC,
    overwrite: Annotated[
        bool, typer.Option("--replace", help="Replace earlier imports that it contradicts.")
    ] = False,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet, or all.")] = None,
    mapped: Annotated[
        list[str] | None,
        typer.Option("--map", help="HEADING=TAXON, HEADING=date, or HEADING= to leave it out."),
    ] = None,
    added: Annotated[
        list[str] | None,
        typer.Option("--add", help="HEADING=GROUP lists a new tree, grass, weed or spore."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how it is understood, and store nothing.")
    ] = False,
    why: Why = "",
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Store a table of past concentrations."""
    from exine.runtime.exchange.importing import MAX_BYTES, Hints, import_table
    from exine.runtime.store.database import DATABASE_NAME, Store

    with file.open("rb") as opened:
        content = opened.read(MAX_BYTES + 1)
    mark = _DECIMAL_MARKS[decimal]
    hints = Hints(date_order, mark, missing or (), table_timezone, stamps_are_ends, basis)
    hints = replace(hints, sheet=sheet, mapped=_pairs(mapped), added=_pairs(added))
    with ExitStack() as stack:
        if dry_run and not (data_dir.expanduser() / DATABASE_NAME).exists():
            own_taxa = data_dir.expanduser() / "taxa.toml"
            data_dir = Path(stack.enter_context(TemporaryDirectory()))
            (data_dir / own_taxa.name).symlink_to(own_taxa.absolute())
        store = stack.enter_context(Store(data_dir))
        results = import_table(
            store,
            content,
            site,
            timezone,
            source=file.name,
            location=location,
            hints=hints,
            overwrite=overwrite,
            dry_run=dry_run,
            by=signed(who, why),
        )
    if as_json:
        print_json(results)
    else:
        _print_outcomes(results)


def _pairs(texts: list[str] | None) -> dict[str, str]:
    if odd := [text for text in texts or () if "=" not in text]:
        raise InputError(f"{odd[0]!r} needs an =, as in --map BETU=Betula or --add Thymbra=weed.")
    return {name.strip(): it.strip() for name, _, it in (t.rpartition("=") for t in texts or ())}


def _print_outcomes(results: list["Imported"]) -> None:
    from exine.runtime.exchange.outcome import sentences

    for result in results:
        print("\n".join(sentences(result)))
        if result.is_dry_run:
            print_table([as_words(vars(taxon)) for taxon in result.read])
    if any(result.ignored_columns for result in results):
        print("To take a name that was left out, use --map 'NAME=TAXON' or --add 'NAME=GROUP'.")
    if results[0].is_dry_run:
        print("This was a dry run. Nothing was stored.")


def unimport(
    site: SiteName,
    first_day: Annotated[date, day_option("--from", "The first day.")],
    last_day: Annotated[date, day_option("--to", "The last day, included.")],
    why: Why,
    taxa: Taxa = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Take imported values out again."""
    from exine.runtime.exchange.importing import remove_import

    with open_store(data_dir) as store:
        count = remove_import(
            store, site, first_day, last_day, taxa=taxa or (), by=signed(who, why)
        )
    print(f"Removed {count} imported values.")


def export(
    sites: Annotated[list[str], typer.Option("--site", help="A site's name. Repeat it for more.")],
    layout: Annotated[
        Format | None, typer.Option("--format", help="By default tidy, or xlsx for such a file.")
    ] = None,
    step: Annotated[Step | None, typer.Option(help="By default one that has values.")] = None,
    first_day: FirstDay = None,
    last_day: LastDay = None,
    taxa: Taxa = None,
    only_checked: Annotated[
        bool, typer.Option("--only-checked", help="Leave out automatic values.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="A file or a folder; by default standard output.")
    ] = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Write concentrations for a spreadsheet or another program."""
    from exine.runtime.exchange.exporting import export_table

    layout = layout or (Format.XLSX if out and out.suffix.lower() == ".xlsx" else Format.TIDY)
    if layout is Format.XLSX and out is None:
        raise InputError("Name the workbook with --out.")
    with open_store(data_dir) as store:
        table = export_table(
            store,
            sites,
            layout,
            step,
            first_day=first_day,
            last_day=last_day,
            taxa=taxa or (),
            only_checked=only_checked,
        )
    if out is not None and out.is_dir():
        out /= table.file_name
        print(out)
    (sys.stdout.buffer.write if out is None else out.write_bytes)(table.content)
    for note in filter(None, [table.note, *table.why_empty]):
        print(note, file=sys.stderr)

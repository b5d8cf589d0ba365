"""`exine taxon`: the taxon list of a station's or a server's data folder."""

from pathlib import Path
from typing import Annotated

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import as_words, print_json, print_records
from exine.cli.store_options import open_store
from exine.core.errors import InputError

app = typer.Typer(help="The kinds of pollen and spores, and their names.", no_args_is_help=True)

_Group = Annotated[str | None, typer.Option(help="tree, grass, weed or spore.")]
_Parent = Annotated[str | None, typer.Option(help="The taxon whose value includes this one.")]
_Synonyms = Annotated[
    list[str] | None, typer.Option("--synonym", help="Another name for it. May be repeated.")
]
_Names = Annotated[
    list[str] | None,
    typer.Option("--name", metavar="LANGUAGE=NAME", help="A common name in en, de, fr, es or it."),
]
_Codes = Annotated[
    list[str] | None,
    typer.Option("--code", metavar="NETWORK=CODE", help="What a network's files call it."),
]


@app.command("list")
def list_(data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """List the taxa."""
    from exine.runtime.reports.taxa import taxon_record
    from exine.runtime.taxa.files import read_taxa

    taxa = read_taxa(data_dir.expanduser())
    records = [taxon_record(taxa, name) for name in taxa]
    lines = [
        {key: it[key] for key in ("name", "group", "parent")} | {"English": it["names"].get("en")}
        for it in records
    ]
    print_records(records if as_json else lines, as_json)


@app.command()
def show(name: str, data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """Show the taxon that a name, synonym, species or code stands for."""
    from exine.runtime.reports.taxa import taxon_record
    from exine.runtime.taxa.editing import listed_name
    from exine.runtime.taxa.files import read_taxa

    taxa = read_taxa(data_dir.expanduser())
    record = taxon_record(taxa, listed_name(taxa, name))
    if as_json:
        print_json(record)
    else:
        print("\n".join(f"{key + ':':10}{value}" for key, value in as_words(record).items()))


@app.command()
def add(
    name: str,
    group: _Group = None,
    parent: _Parent = None,
    synonyms: _Synonyms = None,
    names: _Names = None,
    codes: _Codes = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Add a taxon. Give its group or its parent."""
    from exine.runtime.taxa.editing import add_taxon

    keys = {"synonyms": synonyms, "names": _pairs(names) or None, "codes": _pairs(codes) or None}
    show(add_taxon(_folder(data_dir), name, group=group, parent=parent, **keys), data_dir, as_json)


@app.command()
def change(
    name: str,
    group: _Group = None,
    parent: _Parent = None,
    synonyms: _Synonyms = None,
    names: _Names = None,
    codes: _Codes = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Change a taxon. Synonyms, names and codes are added to those that it has."""
    from exine.runtime.taxa.editing import change_taxon, listed_name
    from exine.runtime.taxa.files import read_taxa

    taxa = read_taxa(_folder(data_dir))
    now = taxa[listed := listed_name(taxa, name)].model_dump()
    change_taxon(
        _folder(data_dir),
        listed,
        group=group,
        parent=parent,
        synonyms=[*now["synonyms"], *(synonyms or ())],
        names=now["names"] | _pairs(names),
        codes=now["codes"] | _pairs(codes),
    )
    show(listed, data_dir, as_json)


@app.command()
def remove(name: str, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Remove a taxon that you added, or your changes to a shipped one. No count is lost."""
    from exine.runtime.taxa.editing import remove_changes

    typer.echo(f"Your entry for {remove_changes(_folder(data_dir), name)} is removed.")


@app.command()
def unlisted(data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """List the stored names that are not in the taxon list."""
    from exine.runtime.reports.taxa import unlisted_records

    with open_store(data_dir) as store:
        records = unlisted_records(store)
    print_records(records if as_json else list(map(as_words, records)), as_json)


def _folder(data_dir: Path) -> Path:
    if not data_dir.expanduser().is_dir():
        raise InputError(f"There is no data folder {data_dir}. Check --data-dir.")
    return data_dir.expanduser()


def _pairs(given: list[str] | None) -> dict[str, str]:
    if odd := [each for each in given or () if "=" not in each]:
        raise InputError(f"Write {odd[0]!r} with what it is for, like de=Birke or ean=BETU.")
    return dict(each.split("=", 1) for each in given or ())

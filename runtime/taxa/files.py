"""Reads the shipped taxon list, with a data folder's own additions and changes on top."""

from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from exine.core.errors import InputError
from exine.core.settings import Settings, read_settings, validated
from exine.runtime.taxa.taxon_list import Name, Taxon, TaxonList

SHIPPED_TAXA = Path(__file__).with_name("taxa.toml")


class _File(Settings):
    version: Literal[1] = 1
    taxa: dict[Name, dict[str, Any]] = Field(default_factory=dict)


def read_taxa(data_dir: Path | None = None) -> TaxonList:
    """The list of a station's or server's folder. It is read again only when the file changes."""
    own = data_dir / SHIPPED_TAXA.name if data_dir else None
    if own is None or not own.exists():
        return _read(None, ())
    stat = own.stat()
    return _read(own, (stat.st_ino, stat.st_mtime_ns, stat.st_size))


def own_changes(data_dir: Path) -> dict[str, dict[str, Any]]:
    own = data_dir / SHIPPED_TAXA.name
    return read_settings(_File, own).taxa if own.exists() else {}


def with_changes(changes: dict[str, dict[str, Any]], source: object) -> TaxonList:
    """The shipped list, in which each key of `changes` replaces the taxon's own."""
    taxa = dict(read_taxa())
    for name, keys in validated(_File, {"taxa": changes}, source).taxa.items():
        shipped = taxa[name].model_dump() if name in taxa else {}
        taxa[name] = validated(Taxon, shipped | keys, f"{name} in {source}")
    return TaxonList(taxa)


@lru_cache(maxsize=8)
def _read(own: Path | None, stamp: tuple[int, ...]) -> TaxonList:
    if own is None:
        shipped = read_settings(_File, SHIPPED_TAXA).taxa
        return TaxonList({name: Taxon(**keys) for name, keys in shipped.items()})
    changes = own_changes(own.parent)
    try:
        return with_changes(changes, "the file")
    except InputError as error:
        raise InputError(f"The taxon list {own} has a fault. {error}") from None

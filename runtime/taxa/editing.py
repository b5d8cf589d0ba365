"""Changes a data folder's own taxa.toml, and keeps the comments that people wrote in it."""

import fcntl
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from exine.core.errors import InputError
from exine.core.files import replace_durably
from exine.runtime.taxa.files import SHIPPED_TAXA, own_changes, read_taxa, with_changes
from exine.runtime.taxa.spelling import spelling_key
from exine.runtime.taxa.taxon_list import TaxonList

_NEW_FILE = "# This folder's additions to the taxon list, and its changes.\nversion = 1\n"


def add_taxon(data_dir: Path, name: str, *, group: str | None = None, **keys: Any) -> str:
    """Adds a taxon, with the keys of `change_taxon`. With a parent it needs no group.

    A synonym or species that is added becomes a child of the taxon under which it has counted.
    """
    name, taxa = " ".join(name.split()), read_taxa(data_dir)
    if not spelling_key(name):
        raise InputError("A taxon's name needs a letter or a digit.")
    if same := [each for each in taxa if spelling_key(each) == spelling_key(name)]:
        raise InputError(f"{same[0]} is in the taxon list already.")
    parent = keys.pop("parent", None) or (taxa.find(name) if taxa.find(name) in taxa else "")
    group = group or (taxa.group(taxa.resolve(parent)) if parent else None)
    if group is None:
        raise InputError(f"Say whether {name} is a tree, grass, weed or spore, or name its parent.")
    _save(data_dir, name, _checked_keys(taxa, group=group, parent=parent or None, **keys))
    return name


def change_taxon(data_dir: Path, name: str, **keys: Any) -> str:
    """Replaces those of `group`, `parent`, `synonyms`, `names` and `codes` that are not None."""
    taxa = read_taxa(data_dir)
    listed = listed_name(taxa, name)
    now = taxa[listed].model_dump()
    changes = {key: new for key, new in _checked_keys(taxa, **keys).items() if new != now[key]}
    if changes:
        _save(data_dir, listed, changes)
    return listed


def add_synonym(data_dir: Path, synonym: str, taxon: str) -> str:
    taxa = read_taxa(data_dir)
    listed = listed_name(taxa, taxon)
    return change_taxon(data_dir, listed, synonyms=[*taxa[listed].synonyms, synonym])


def remove_changes(data_dir: Path, name: str) -> str:
    """Takes an added taxon off the list, or puts a shipped one back as it was shipped."""
    listed = listed_name(read_taxa(data_dir), name)
    if listed not in own_changes(data_dir):
        raise InputError(f"{listed} is as it was shipped, and cannot be removed.")
    _edit(data_dir, lambda tables: tables.pop(listed))
    return listed


def listed_name(taxa: TaxonList, name: str) -> str:
    if (listed := taxa.resolve(name)) not in taxa:
        raise InputError(f"{name!r} means {listed!r}, which is no taxon.")
    return listed


def _checked_keys(
    taxa: TaxonList,
    *,
    group: str | None = None,
    parent: str | None = None,
    synonyms: Sequence[str] | None = None,
    names: Mapping[str, str] | None = None,
    codes: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    keys: dict[str, Any] = {"group": group, "parent": parent and listed_name(taxa, parent)}
    if synonyms is not None:
        keys["synonyms"] = list(dict.fromkeys(filter(None, map(str.strip, synonyms))))
        for synonym in keys["synonyms"]:
            if same := [each for each in taxa if spelling_key(each) == spelling_key(synonym)]:
                raise InputError(f"{same[0]} is a taxon itself. Give it a parent instead.")
    for key, pairs in (("names", names), ("codes", codes)):
        if pairs is not None:
            keys[key] = {of.strip(): it.strip() for of, it in pairs.items() if it.strip()}
    return {key: value for key, value in keys.items() if value is not None}


def _save(data_dir: Path, name: str, keys: Mapping[str, Any]) -> None:
    def change(tables: Any) -> None:
        table = tables.setdefault(name, tomlkit.table())
        for key, value in keys.items():
            table[key] = tomlkit.inline_table() if isinstance(value, dict) else value
            if isinstance(value, dict):
                table[key].update(value)

    _edit(data_dir, change)


def _edit(data_dir: Path, change: Callable[[Any], object]) -> None:
    """Writes the file only if the whole list is still sound."""
    own = data_dir / SHIPPED_TAXA.name
    with (data_dir / "taxa.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        document = tomlkit.parse(own.read_text("utf-8-sig") if own.exists() else _NEW_FILE)
        change(document.setdefault("taxa", tomlkit.table(is_super_table=True)))
        with_changes(document.unwrap()["taxa"], "the taxon list")
        replace_durably(own, document.as_string())

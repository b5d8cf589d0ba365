"""Looks up taxa by any of their names, and knows their groups and parents."""

import difflib
import hashlib
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Literal, get_args

from pydantic import Field

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, TOTAL, TOTAL_SPORES, UNIDENTIFIED
from exine.core.settings import Settings
from exine.runtime.taxa.spelling import (
    RESERVED,
    family_stem,
    is_circumstance,
    is_epithet,
    spelling_key,
    without_qualifiers,
)

TaxonGroup = Literal["tree", "grass", "weed", "spore"]
Language = Literal["en", "de", "fr", "es", "it"]
GROUPS: tuple[TaxonGroup, ...] = get_args(TaxonGroup)
LANGUAGES: tuple[Language, ...] = get_args(Language)
Name = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^\P{C}*[\pL\pN]\P{C}*$")]

_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_INSTEAD_OF_A_TOTAL = {TOTAL: UNIDENTIFIED, TOTAL_SPORES: "Other spores"}
_NAMES_OF_LABELS = {
    TOTAL: ("All pollen", "Pollen gesamt", "Total des pollens", "Polen total", "Pollini totali"),
    TOTAL_SPORES: (
        "All spores",
        "Sporen gesamt",
        "Total des spores",
        "Esporas totales",
        "Spore totali",
    ),
    UNIDENTIFIED: (
        "Unidentified",
        "Unbestimmt",
        "Non identifiés",
        "No identificados",
        "Non identificati",
    ),
}


class Taxon(Settings):
    group: TaxonGroup
    parent: str = ""
    synonyms: list[Name] = Field(default_factory=list)
    names: dict[Language, Name] = Field(default_factory=dict)
    """The common name in each language."""
    codes: dict[Name, Name] = Field(default_factory=dict)
    """What each network calls the taxon in its files."""


class UnknownTaxonError(InputError):
    def __init__(self, name: str, nearest: list[str]) -> None:
        self.name, self.nearest = name[:100], nearest
        guess = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
        add = f"exine taxon add {shlex.quote(self.name)} --group {'|'.join(GROUPS)}"
        super().__init__(
            f"There is no taxon {self.name!r} in the list.{guess}", command_hint=f"To add it: {add}"
        )


class TaxonList(Mapping[str, Taxon]):
    """The taxa by their listed names. It is never changed, so any thread may use it."""

    def __init__(self, taxa: Mapping[str, Taxon]) -> None:
        self._taxa = dict(sorted(taxa.items()))
        self._ancestors = {name: self._find_ancestors(name) for name in self._taxa}
        self._sums = {
            name: (*line, TOTAL_SPORES) if self._taxa[name].group == "spore" else line
            for name, line in self._ancestors.items()
        }
        self._spores = {name for name, it in self._taxa.items() if it.group == "spore"}
        self._descendants: dict[str, list[str]] = {}
        for name, line in self._ancestors.items():
            for ancestor in line:
                self._descendants.setdefault(ancestor, []).append(name)
        self._by_key = self._index()
        self._by_stem = {
            family_stem(key): name for key, name in self._by_key.items() if key.endswith("ae")
        }
        self._by_stem.pop(None, None)
        facts = [(name, it.group == "spore", it.parent) for name, it in self._taxa.items()]
        text = repr((facts, sorted(self._by_key.items())))
        self.fingerprint = hashlib.sha256(text.encode()).hexdigest()[:16]
        """Changes with anything in the list that can change a figure."""

    def __getitem__(self, name: str) -> Taxon:
        return self._taxa[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._taxa)

    def __len__(self) -> int:
        return len(self._taxa)

    def find(self, name: str) -> str | None:
        """The listed name for a name, synonym, common name, code or species. None if unknown.

        The answer can also be one of `core.labels`: a rejection, `unidentified` or a total.
        """
        key = spelling_key(name)
        bare = without_qualifiers(key)
        if found := self._by_key.get(key) or self._by_key.get(bare):
            return found
        if found := self._by_stem.get(family_stem(bare)):
            return found
        genus, *rest = bare.split() or [""]
        # "Quercus ilex" is a species, but "Quercus Ilex" and "quercus/ilex" may be two taxa.
        is_species = (
            len(rest) == 1
            and is_epithet(rest[0])
            and rest[0] not in RESERVED
            and (rest[0] not in self._by_key or re.search(rf"\w[ _]{rest[0]}", name) is not None)
        )
        found = self._by_key.get(genus) if is_species else None
        return found if found in self._taxa and self._is_latin(genus, found) else None

    def resolve(self, name: str) -> str:
        """Like `find`, for a name that a person typed: an unknown one is refused."""
        if found := self.find(name):
            return found
        raise UnknownTaxonError(name, self.nearest(name))

    def canonical(self, name: str) -> str:
        """Like `find`, for a name that is stored or taught: an unknown one stays as it is."""
        return name if name in self._taxa else self.find(name) or name

    def label(self, name: str) -> str:
        """`canonical`, for the name of a counted thing, which cannot be a total."""
        found = self.canonical(name)
        return _INSTEAD_OF_A_TOTAL.get(found, found)

    def may_be_taxon(self, heading: str) -> bool:
        """exine 0.1.0 stored every column of a table, also those of the weather."""
        found = self.find(heading)
        return found != NOT_POLLEN if found else not is_circumstance(heading)

    def pollen_label(self, name: str) -> str:
        """What a candidate with this label counts as. A spore is no pollen."""
        label = name if name in self._taxa else self.label(name)
        return NOT_POLLEN if label in self._spores else label

    def nearest(self, name: str, at_most: int = 3) -> list[str]:
        """The listed taxa that a name may have meant, the likeliest first."""
        key = spelling_key(name)
        close = difflib.get_close_matches(key, self._by_key, n=10, cutoff=0.75)
        begun = self.completions(name) if len(key) > 1 else []
        meant = [*begun, *(self._by_key[each] for each in close)]
        return [each for each in dict.fromkeys(meant) if each in self._taxa][:at_most]

    def completions(self, beginning: str) -> list[str]:
        """The listed names that begin so, without those that are only a parent of another one."""
        key = spelling_key(beginning)
        begun = [name for name in self._taxa if key and spelling_key(name).startswith(key)]
        parents = {parent for name in begun for parent in self._ancestors[name]}
        return [name for name in begun if name not in parents]

    def group(self, name: str) -> TaxonGroup | None:
        """None for `total`, `unidentified` and an unlisted name, which all count as pollen."""
        found = self.canonical(name)
        if found == TOTAL_SPORES:
            return "spore"
        return self._taxa[found].group if found in self._taxa else None

    def is_spore(self, name: str) -> bool:
        return self.group(name) == "spore"

    def unit(self, name: str) -> str:
        return f"{self.particle(name)}s/m3"

    def particle(self, name: str) -> str:
        return "spore" if self.is_spore(name) else "grain"

    def ancestors(self, name: str) -> tuple[str, ...]:
        """A listed name's parent, then the parent's parent, and so on."""
        return self._ancestors.get(name, ())

    def sums_with(self, name: str) -> tuple[str, ...]:
        """The series that include a listed name: its ancestors, and for a spore its total."""
        return self._sums.get(name, ())

    def with_sums(self, names: Iterable[str]) -> set[str]:
        own = set(names)
        return own.union(*(self._sums[name] for name in own & self._sums.keys()))

    def descendants(self, names: Iterable[str]) -> set[str]:
        return {each for name in names for each in self._descendants.get(name, ())}

    def common_name(self, name: str, language: str = "en") -> str:
        """The name for the public. It is the listed name where the language has none."""
        found = self.canonical(name)
        names: dict[str, str] = dict(zip(LANGUAGES, _NAMES_OF_LABELS.get(found, ()), strict=False))
        if found in self._taxa:
            names.update(self._taxa[found].names.items())
        return names.get(language, found)

    def _is_latin(self, key: str, name: str) -> bool:
        return key in map(spelling_key, [name, *self._taxa[name].synonyms])

    def _find_ancestors(self, name: str) -> tuple[str, ...]:
        line = [name]
        while parent := self._taxa[line[-1]].parent:
            if parent not in self._taxa:
                raise InputError(f"{line[-1]} has the parent {parent!r}, which is not listed.")
            if parent in line:
                raise InputError(f"{parent} cannot be its own parent or ancestor.")
            if (self._taxa[parent].group == "spore") != (self._taxa[name].group == "spore"):
                raise InputError(f"{name} and {parent} must both be pollen, or both spores.")
            line.append(parent)
        return tuple(line[1:])

    def _index(self) -> dict[str, str]:
        """Listed names outrank synonyms and codes, and those outrank common names."""
        listed = _unique((name, name) for name in self._taxa)
        others = _unique(
            (other, name)
            for name, taxon in self._taxa.items()
            for other in [*taxon.synonyms, *taxon.codes.values()]
        )
        common: dict[str, set[str]] = {}
        for name, taxon in self._taxa.items():
            for each in taxon.names.values():
                for spelling in (each, each.casefold().translate(_UMLAUTS), f"{each}s"):
                    common.setdefault(spelling_key(spelling), set()).add(name)
        unshared = {key: min(names) for key, names in common.items() if len(names) == 1}
        return unshared | others | listed | RESERVED


def _unique(spellings: Iterable[tuple[str, str]]) -> dict[str, str]:
    by_key: dict[str, str] = {}
    for spelling, name in spellings:
        key = spelling_key(spelling)
        if key in RESERVED:
            raise InputError(f"{spelling!r} is kept for {RESERVED[key]}, and cannot name a taxon.")
        if by_key.setdefault(key, name) != name:
            raise InputError(f"{spelling!r} cannot name both {by_key[key]} and {name}.")
    return by_key

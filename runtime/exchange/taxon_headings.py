"""Which taxon a table's heading stands for."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cache

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, TOTAL_SPORES
from exine.runtime.exchange.headings import METEOSWISS_COLUMN, OTHER_UNIT, name_in, role_of
from exine.runtime.taxa.spelling import RESERVED, is_circumstance, spelling_key
from exine.runtime.taxa.taxon_list import TaxonList

_SHORTEST_ABBREVIATION = 4
_FEWEST_ABBREVIATIONS = 3
# Networks count these by family, so CUPR is no Cupressus and URTI no Urtica.
_COUNTED_AS_FAMILIES = ("Cupressaceae", "Urticaceae")
_MEASURE = re.compile(r"\b(pollen counts?|conc|concentrations?|daily|mean|avg|average|grains|m3)\b")


class TaxonHeadings:
    """Looks headings up in the user's choices, the taxon list and the names counted here."""

    def __init__(self, taxa: TaxonList, stored: Iterable[str], chosen: Mapping[str, str]) -> None:
        """`chosen` gives a heading's taxon, another heading like `date`, or "" to leave it out."""
        self._taxa, self._stored = taxa, {name.casefold(): name for name in sorted(stored)}
        self._chosen = {_key(heading): meant for heading, meant in chosen.items()}
        self._unused = {_key(heading): heading for heading in chosen}
        self.taxon = cache(self._taxon)
        """A heading's taxon, or None."""

    def role(self, heading: str) -> str | None:
        return role_of(self._chosen.get(_key(heading), heading) if self._chosen else heading)

    def meanings(self, names: Collection[str], *, keeps_unlisted: bool = False) -> dict[str, str]:
        """The taxa among a table's names.

        One heading like `Peri` may be anything, so abbreviations count only among several.
        """
        names = [it for it in names if _key(it) in self._chosen or not OTHER_UNIT.search(it)]
        found = {name: self.taxon(name) for name in names}
        found |= self._with_measures([it for it in names if not found[it]], set(found.values()))
        open_ones = [it for it in names if not found[it] and _key(it) not in self._chosen]
        guessed = {it: it if keeps_unlisted else self._abbreviated(it) for it in open_ones}
        if keeps_unlisted or sum(map(bool, guessed.values())) >= _FEWEST_ABBREVIATIONS:
            found |= guessed
        return {name: taxon for name, taxon in found.items() if taxon}

    def nearest(self, heading: str) -> str | None:
        if self.role(heading) or _key(heading) in self._chosen or is_circumstance(heading):
            return None
        first_word = self._taxa.find(spelling_key(heading).partition(" ")[0])
        guesses = [self._abbreviated(heading), first_word, *self._taxa.nearest(heading, 1)]
        return next((guess for guess in guesses if guess in self._taxa), None)

    def note_present(self, headings: Iterable[str]) -> None:
        for heading in headings:
            self._unused.pop(_key(heading), None)

    def check_choices_were_present(self) -> None:
        if absent := list(self._unused.values()):
            raise InputError(f"It has no column or taxon {absent[0]!r}.")

    def _taxon(self, heading: str) -> str | None:
        if self.role(heading):
            return None
        if _key(heading) in self._chosen:
            return self._chosen[_key(heading)] or None
        name = name_in(heading)
        if code := METEOSWISS_COLUMN.fullmatch(name):
            return self._taxa.find(code[1])
        if spelling_key(name) == "spore":  # One spore in English, but all of them in Italian.
            return TOTAL_SPORES
        # R writes a space as a dot.
        found = self._taxa.find(re.sub(r"(?<=\w)\.(?=\w)", " ", name)) or self._named_twice(name)
        found = found or self._stored.get(name.casefold())
        return None if found == NOT_POLLEN else found

    def _with_measures(self, names: list[str], taken: set[str | None]) -> dict[str, str]:
        """Betula for `birch_conc`, but only as its one column: a mean beside it is no species."""
        bare = {
            it: _MEASURE.sub("", spelling_key(it)) for it in names if _key(it) not in self._chosen
        }
        found = {it: self.taxon(own) for it, own in bare.items() if own != spelling_key(it)}
        times = Counter([*found.values(), *taken])
        return {name: taxon for name, taxon in found.items() if taxon and times[taxon] == 1}

    def _named_twice(self, name: str) -> str | None:
        """Betula for `Birke (Betula)` or `Betula / birch`. Two taxa may name a joint type."""
        found = {self._taxa.find(part) for part in re.split(r"[()/]| - ", name) if part.strip()}
        if len(found) == 2 and None not in found:
            joint = self._taxa.find("-".join(sorted(map(str, found))))
            return joint if joint and "-" in joint else None
        return found.pop() if len(found) == 1 else None

    def _abbreviated(self, heading: str) -> str | None:
        key = spelling_key(heading)
        if len(key) < _SHORTEST_ABBREVIATION or self.role(heading):
            return None
        if any(word.startswith(key) for word in RESERVED):  # OTHE is not "Other spores".
            return None
        begun = [name for name in _COUNTED_AS_FAMILIES if spelling_key(name).startswith(key)]
        begun = begun or self._taxa.completions(key)
        begun = begun or [
            name
            for name, taxon in self._taxa.items()
            if any(it.endswith("ae") and spelling_key(it).startswith(key) for it in taxon.synonyms)
        ]
        return begun[0] if len(begun) == 1 else None


def _key(heading: str) -> str:
    return " ".join(name_in(heading).casefold().split())

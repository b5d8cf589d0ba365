"""The public pages' words, dates and numbers in the reader's language."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from importlib.resources import files

import tomli
from babel.dates import format_date, format_timedelta
from babel.numbers import format_decimal

from exine.runtime.taxa.spelling import spelling_key
from exine.runtime.taxa.taxon_list import LANGUAGES, TaxonList

_WISH = re.compile(r"(?:^|,)\s*([a-z]+)[\w-]*\s*(?:;\s*q=(\d(?:\.\d*)?))?")
_LOCALES = {"en": "en_GB"}  # Days come before months, as on the other pages.


def preferred_language(accept_language: str) -> str:
    """The language that an Accept-Language header ranks highest, of the five. Else English."""
    wishes = [(float(q or 1), name) for name, q in _WISH.findall(accept_language[:500].lower())]
    known = [wish for wish in wishes if wish[0] and wish[1] in LANGUAGES]
    return str(max(known, key=lambda wish: wish[0])[1]) if known else "en"


@cache
def phrases() -> dict[str, list[str]]:
    return tomli.loads(files(__package__).joinpath("wording.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Translator:
    language: str
    taxon_list: TaxonList

    def __call__(self, key: str, **values: object) -> str:
        return phrases()[key][list(LANGUAGES).index(self.language)].format(**values)  # type: ignore[arg-type]

    def level(self, name: str) -> str:
        """A scheme's own names, which have no translation, stay as they are."""
        return self(f"level {name}") if f"level {name}" in phrases() else name

    def plant(self, taxon: str) -> str:
        name = self.taxon_list.common_name(taxon, self.language)
        return name[:1].upper() + name[1:]

    def in_order(self, taxa: Iterable[str]) -> list[str]:
        return sorted(taxa, key=lambda taxon: (spelling_key(self.plant(taxon)), taxon))

    def date(self, day: date, pattern: str = "long") -> str:
        return format_date(day, pattern, self._locale)

    def ago(self, days: int) -> str:
        return format_timedelta(timedelta(-days), "day", 2, add_direction=True, locale=self._locale)

    def number(self, english: str | float) -> str:
        """Respells a number such as `1,234.5` or `<0.01`, and keeps its digits."""
        _, under, digits = str(english).replace(",", "").rpartition("<")
        return under + format_decimal(digits, locale=self._locale, decimal_quantization=False)

    @property
    def _locale(self) -> str:
        return _LOCALES.get(self.language, self.language)

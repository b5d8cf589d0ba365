"""How names are compared, and the names that stand for something other than a taxon."""

import re
import unicodedata

from exine.core.labels import NOT_POLLEN, TOTAL, TOTAL_SPORES, UNIDENTIFIED

_QUALIFIERS = frozenset({"sp", "spp", "cf", "type", "typ", "tipo", "pollen", "x", "l"})
_EPITHET = re.compile(r"[a-z]{2,}(a|ae|e|i|o|is|us|um|as|es|os|ns|ps|er|or|ur|on|ex|ix|ys)")
# A table's column "Betula error" is no species of birch.
_NO_EPITHETS = re.compile(
    "value|valor|valore|valeur|average|medi[ao]|mediana|moyenne|error|errore|erreur|lower|upper|"
    "index|indice|number|nombre|numero|percentage|share|score|rate|date|season|stufe|classe|status|"
    "cumulative|acumulado|previous|temperature|temperatura|days|dias|giorni|jours|duration|"
    "concentration|concentracion|concentrazione|konzentration|prediction|estimate|filled|maximum|"
    "minimum|sum|suma|somma|somme|summe|code|note|notes|counts|raw|variance|deviation|ratio"
)


def spelling_key(name: str) -> str:
    """The same for spellings that differ in case, accents, spaces or punctuation."""
    letters = unicodedata.normalize("NFKD", name[:300].casefold())
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+", bare))


def without_qualifiers(key: str) -> str:
    """`betula` for the keys of `Betula sp.`, `Betula-type` and `Betula pollen`."""
    return " ".join(word for word in key.split() if word not in _QUALIFIERS)


def is_epithet(word: str) -> bool:
    """Whether a word ends as the second word of a Latin species name does."""
    return bool(_EPITHET.fullmatch(word) and not _NO_EPITHETS.fullmatch(word))


_SPELLINGS = {
    NOT_POLLEN: "not-pollen, non-pollen, no pollen, notpollen, nonpollen, debris, kein Pollen, "
    "pas de pollen, no polen, non polline",
    UNIDENTIFIED: "unidentified, unidentified pollen, unknown, unknown pollen, other, others, "
    "other pollen, varia, indet, indeterminate, undetermined, unbekannt, unbestimmt, sonstige, "
    "andere, autres, indéterminés, non identifiés, otros, no identificados, indeterminados, "
    "altri, altri pollini, non identificati, pollini non identificati",
    TOTAL: "total, totals, total pollen, pollen total, all, all pollen, sum, pollen sum, gesamt, "
    "summe, gesamtpollen, pollen gesamt, pollensumme, insgesamt, total pollens, total des pollens, "
    "pollens totaux, somme, polen total, total polen, total de polen, suma, totale, totali, "
    "totale pollini, pollini totali, somma",
    TOTAL_SPORES: "total-spores, spores, all spores, spores total, fungal spores, sporen, "
    "sporen gesamt, gesamtsporen, pilzsporen, total des spores, spores totales, esporas, "
    "total esporas, total de esporas, esporas totales, totale spore, spore totali",
}
RESERVED = {
    spelling_key(spelling): label
    for label, spellings in _SPELLINGS.items()
    for spelling in spellings.split(",")
}
"""By spelling key: a rejection, unidentified pollen and the two totals, in five languages."""

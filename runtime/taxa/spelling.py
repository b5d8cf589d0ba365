"""How names are compared, and the names that stand for something other than a taxon."""

import re
import unicodedata

from exine.core.labels import NOT_POLLEN, TOTAL, TOTAL_SPORES, UNIDENTIFIED

_QUALIFIERS = frozenset({"sp", "spp", "cf", "type", "typ", "tipo", "pollen", "x", "l"})
_EPITHET = re.compile(
    r"[a-z]{2,}(a|ae|i|is|us|um|ense|ale|are|stre|enne|[ae]ns|oides|color|ex|ix|ys)|abies|"
    r"dactylon|excelsior|major|minor|mugo|negundo|platyphyllos|robur|suber|unedo"
)
# A table's column "Betula index" is no species of birch.
_NO_EPITHETS = re.compile(
    "acumulada|alerta|allerta|analysis|anomalia|automatica|categoria|cumulata|data|delta|diaria|"
    "fecha|giornaliera|giorni|horaria|index|livelli|manuale|massima|maxima|maximum|means|media|"
    "mediana|medians|minima|minimum|norma|normale|percentuale|previa|previsioni|prevista|semana|"
    "settimana|share|soglia|somma|status|stima|suma|temperatura|tendencia|tendenza|valori|[a-z]*days"
)
_FAMILY = re.compile(r"([a-z]{5,}?)(eae|ae|ea|eas|ees?)")
# The words of a table's weather, calendar and place, in five languages.
_CIRCUMSTANCE = re.compile(
    r"\b(^t( c)?$|t ?(min|max|mean|avg|med|moy)|(min|max|mean|avg)? ?(air)? ?temp\w*|rain(fall)?|"
    r"prec\w*|prcp|regen|niederschlag\w*|pluie|lluvia|pioggia|humid\w*|humedad|umidita|"
    r"\w*feuchte|rh|"
    r"wind(speed|dir\w*)?|vento?|viento|pressure|luftdruck|sunshine|radiation|year|jahr|annee|"
    r"ano|anno|month|monat|mois|mese?|week|woche|kw|semaine|semana|settimana|day|doy|lat|latitude|"
    r"lon|^long$|longitude|altitude|elevation)\b"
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


def family_stem(key: str) -> str | None:
    """`betulac` for Betulaceae, its usual slips, and its French, Spanish and Italian forms."""
    match = _FAMILY.fullmatch(key)
    return match[1] if match else None


def is_circumstance(name: str) -> bool:
    """Whether a table's heading names the weather, the calendar or the place."""
    return bool(_CIRCUMSTANCE.search(spelling_key(name)))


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
    "total esporas, total de esporas, esporas totales, totale spore, spore totali, "
    "mold, mould, molds, moulds, mold spores, total mold, schimmelpilze, moisissures",
}
RESERVED = {
    spelling_key(spelling): label
    for label, spellings in _SPELLINGS.items()
    for spelling in spellings.split(",")
}
"""By spelling key: a rejection, unidentified pollen and the two totals, in five languages."""

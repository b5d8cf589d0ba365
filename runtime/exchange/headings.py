"""What a table's columns are for, by their headings."""

import re
import unicodedata
from functools import lru_cache

from exine.runtime.counts.imported import NUMBERS
from exine.runtime.taxa import spelling

METEOSWISS_TAXA = {
    "kabetu": "Betula",
    "khpoac": "Poaceae",
    "kaalnu": "Alnus",
    "kacory": "Corylus",
    "kafagu": "Fagus",
    "kafrax": "Fraxinus",
    "kaquer": "Quercus",
}
METEOSWISS_COLUMN = re.compile(rf"({'|'.join(METEOSWISS_TAXA)})(h0|d0|d1)", re.IGNORECASE)
"""Hours; days from 06:00 UTC; days from 00:00 UTC."""

_HEADINGS = {
    "start": "date start from datetime date_time timestamp reference_timestamp datum fecha data "
    "dates start_date date_start date_from start_time von beginn desde inicio debut inizio",
    "time": "time hour zeit uhrzeit stunde hora heure ora",
    "end": "end to end_date date_end date_to end_time bis ende hasta fin fine",
    "year": "year yr yyyy jahr annee ano anno",
    "month": "month mon monat mois mes mese",
    "day": "day dd tag jour dia giorno day_of_month",
    "day_of_year": "doy yday day_of_year dayofyear julian_day jday dia_juliano jour_julien",
    "location": "location site station station_abbr station_name site_name city standort ort "
    "estacion stazione",
    "taxon": "taxon taxa pollen species pollen_type pollenart espece especie specie polen polline "
    "parameter parametro parametre",
    "grains_per_m3": "value concentration conc wert konzentration valeur valor valore "
    "concentracion concentrazione",
}
_ROLES = {heading: role for role, headings in _HEADINGS.items() for heading in headings.split()}
_ROLES |= {name: name for name in (*NUMBERS, "basis", "flags", "start_offset", "end_offset")}
_CUBIC = r"m(?:\^?-?3|⁻?³|c\b)"
_UNIT = re.compile(
    rf"\s*[(\[][^()\[\]]*{_CUBIC}[)\]]$"
    rf"|[\s_.,]+(?:grains|granos|pollen|p|n)[\s_./]+(?:per[\s_.])?{_CUBIC}\.?$",
    re.IGNORECASE,
)
OTHER_UNIT = re.compile(r"cm\W?-?[2²]|[%°]")
"""Finds a unit that is no concentration."""


@lru_cache(maxsize=4096)
def role_of(heading: str) -> str | None:
    """What a column holds, by its heading. None for a taxon's column, or an unknown one."""
    return _ROLES.get("_".join(spelling.spelling_key(name_in(heading)).split()))


def name_in(cell: str) -> str:
    """A cell's name without a unit, or the apostrophe that keeps a spreadsheet from running it."""
    return _UNIT.sub("", re.sub(r"^'(?=[=+@-])", "", cell.strip()[:300]))


def loose_key(name: str) -> str:
    """The same for names that differ in case, spaces or a final dot. Accents still tell apart."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")

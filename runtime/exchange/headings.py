"""What a table's columns are for, by their headings."""

import re
import unicodedata
from collections.abc import Sequence

from exine.runtime.counts.imported import NUMBERS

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
    "start": "date day start from datetime date_time timestamp reference_timestamp "
    "datum fecha data jour tag dia día",
    "time": "time hour zeit uhrzeit hora heure ora",
    "end": "end to",
    "location": "location site station station_abbr",
    "taxon": "taxon pollen species",
    "grains_per_m3": "value concentration",
    "ignored": "id no x index unnamed:_0 year month week note notes comment comments remarks",
}
_ROLES = {heading: role for role, headings in _HEADINGS.items() for heading in headings.split()}
_ROLES |= {name: name for name in (*NUMBERS, "basis", "flags", "start_offset", "end_offset")}
_UNIT = re.compile(r"\s*[(\[][^()\[\]]*m(?:\^?-?3|³)[)\]]$")


def role_of(heading: str) -> str | None:
    """What a column holds, by its heading. None for a taxon's column."""
    return _ROLES.get(re.sub(r"[\s/-]+", "_", name_in(heading).casefold()))


def name_in(cell: str) -> str:
    """A cell's name without a unit, or the apostrophe that keeps a spreadsheet from running it."""
    return _UNIT.sub("", re.sub(r"^'(?=[=+@-])", "", cell.strip()[:300]))


def spelling_key(name: str) -> str:
    """A key that is the same for spellings of one name that differ by a slip."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def is_header(row: Sequence[str]) -> bool:
    """Whether a row is the table's header. A title like `Date: | 1 May 2026` is not."""
    cells = [cell.strip() for cell in row if cell.strip()]
    has_time = any(role_of(cell) in ("start", "time") for cell in cells)
    return has_time and len(cells) > 1 and not any(cell[0].isdigit() for cell in cells)

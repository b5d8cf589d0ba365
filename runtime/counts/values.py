"""The columns of a report, and the rule that hides unreviewed values from the public."""

from collections import namedtuple
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from itertools import repeat
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from exine.runtime.counts.statuses import UNREVIEWED, Basis, Status


# Not frozen, since that makes each of a report's many rows several times slower to create.
@dataclass(slots=True, unsafe_hash=True)
class Interval:
    """One taxon in one stretch of time. What is missing is None, never zero.

    The order of the columns is written only here. Exports and the sync format follow it.
    """

    start: datetime
    end: datetime
    taxon: str
    status: str
    """A value of Status."""
    count: int | None
    area_mm2: float | None
    air_m3: float | None
    grains_per_m3: float | None
    low: float | None
    high: float | None
    limits: str | None
    """`poisson` or `gamma`; both hold 95 %."""
    coverage: float
    """The share of the interval that was sampled and read as planned."""
    flow_basis: str | None
    corrected_grains_per_m3: float | None
    """By the resistance-free meter, where the drum has such a reading."""
    corrected_low: float | None
    corrected_high: float | None
    basis: str
    """A value of Basis."""
    flags: tuple[str, ...]
    unit: str
    """`grains/m3`, or `spores/m3` for a spore. It follows from the taxon, and is not synced."""


COLUMNS = tuple(field.name for field in fields(Interval))
VALUE_COLUMNS = COLUMNS[COLUMNS.index("status") : COLUMNS.index("unit")]

# mypy cannot follow a named tuple whose fields are computed.
IntervalValues: Any = cast(Any, namedtuple)("IntervalValues", VALUE_COLUMNS)
"""An Interval without its times and taxon, as a tuple: quick to make, and an array in JSON."""
Series = list[IntervalValues]
"""One taxon's values, interval by interval."""


def series_from_rows(rows: Iterable[Sequence[Any]]) -> Series:
    """Names the values of plain rows. `_make` would cost a call in Python for each row."""
    return list(map(tuple.__new__, repeat(IntervalValues), rows))


def series_from_columns(**columns: Iterable[Any]) -> Series:
    return series_from_rows(zip(*IntervalValues(**columns), strict=True))


def or_none(values: NDArray[Any], is_there: NDArray[np.bool_] | None = None) -> list[Any]:
    """An array as a column, with None where a value is not there: by default, where it is NaN."""
    is_there = ~np.isnan(values) if is_there is None else is_there
    column: list[Any] = np.where(is_there, values, np.array(None)).tolist()
    return column


def _gap(status: str) -> IntervalValues:
    known = {"status": status, "coverage": 0.0, "basis": Basis.AUTOMATIC.value, "flags": (status,)}
    return IntervalValues(**dict.fromkeys(VALUE_COLUMNS) | known)


NO_SAMPLE, WITHHELD = _gap(Status.NO_SAMPLE.value), _gap(UNREVIEWED)


NOT_LOOKED_FOR = _gap(Status.TAXON_UNKNOWN.value)
EXAMINED = (Status.COUNTED.value, Status.INCOMPLETE.value)


def not_looked_for(rows: Iterable[Sequence[Any]]) -> Series:
    """The gaps of a taxon that nobody looked for, from the series of one that somebody did."""
    return [NOT_LOOKED_FOR if row.status in EXAMINED else row for row in series_from_rows(rows)]


def is_checked(basis: str | None) -> bool:
    """Whether a figure with this basis may be published, unless the user chooses otherwise."""
    return basis in (Basis.AUDITED, Basis.REVIEWED)


def is_withheld(row: Interval | IntervalValues) -> bool:
    """Whether the public gets WITHHELD instead. A count alone is a figure, but a gap is none."""
    return (row.count is not None or row.grains_per_m3 is not None) and not is_checked(row.basis)


def hide_unreviewed(rows: Iterable[Sequence[Any]]) -> Series:
    return [WITHHELD if is_withheld(row) else row for row in series_from_rows(rows)]

"""The sync format, which station and server share. docs/reference/formats.md explains it."""

from datetime import date, datetime, timezone
from enum import Enum
from itertools import pairwise
from types import GenericAlias
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SkipValidation,
    model_validator,
)

from exine.core.labels import UNIDENTIFIED
from exine.runtime.counts.clock import DAY_S, SiteClock, check_year, known_zones
from exine.runtime.counts.intervals import STEP_H
from exine.runtime.counts.statuses import ANY_OTHER_TAXON, TOTAL, Basis, Flag, Status, Step
from exine.runtime.counts.values import VALUE_COLUMNS, series_from_rows
from exine.runtime.network.sync.versions import FORMAT
from exine.runtime.store.names import clean_name
from exine.runtime.store.site_details import SiteDetails

HELLO_PATH = "/api/v1/sync/hello"
BATCH_PATH = "/api/v1/sync/batches"

MAX_BODY_BYTES = 4_000_000
MAX_JSON_BYTES = 16_000_000
MAX_RECORDS = 100
MAX_TAXA = 500
MAX_UNANSWERED = 100
MAX_SITES = 1000
MAX_MODELS = 100
FIXED_SERIES = (TOTAL, UNIDENTIFIED, ANY_OTHER_TAXON)


def _known_zone(name: str) -> str:
    if name not in known_zones():
        raise ValueError(f"{name!r} is not a time zone that the server knows")
    return name


def _words(*kinds: type[Enum]) -> object:
    return Field(pattern=f"^({'|'.join(member.value for kind in kinds for member in kind)})$")


def _keys_at_most(limit: int) -> BeforeValidator:
    """pydantic's own limit comes only after it has gathered the faults of every entry."""

    def check(value: object) -> object:
        if isinstance(value, dict) and len(value) > limit:
            raise ValueError(f"it may have at most {limit} entries")
        return value

    return BeforeValidator(check)


Name = Annotated[str, Field(max_length=100), AfterValidator(clean_name)]
BatchId = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
Software = Annotated[str, Field(pattern="^[0-9A-Za-z.!+-]{1,100}$")]
Whole = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Seconds = Annotated[int, Field(gt=-(2**40), lt=2**40)]
Amount = Annotated[float, Field(ge=0, le=1e15, strict=True)] | None
_Flag = Annotated[str, _words(Status, Flag)]
_COLUMN_TYPES = dict.fromkeys(VALUE_COLUMNS, Amount) | {
    "status": Annotated[str, _words(Status)],
    "count": Whole | None,
    "limits": Literal["poisson", "gamma"] | None,
    "coverage": Annotated[float, Field(ge=0, le=1.001)],
    "flow_basis": Annotated[str, Field(pattern="^[a-z][a-z+-]{0,60}$")] | None,
    "basis": Annotated[str, _words(Basis)],
    "flags": Annotated[list[_Flag], Field(max_length=32, fail_fast=True)],
}
# IntervalValues travel as arrays, which are a quarter the size of objects.
_Row: Any = GenericAlias(tuple, tuple(_COLUMN_TYPES.values()))
_Rows = Annotated[list[_Row], Field(max_length=49, fail_fast=True)]
_Series = Annotated[_Rows, AfterValidator(series_from_rows)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Block(Message):
    """A day at one step."""

    edges_s: list[Seconds] = Field(min_length=2, max_length=50)
    series: Annotated[dict[str, _Series], _keys_at_most(MAX_TAXA + len(FIXED_SERIES))]

    @model_validator(mode="after")
    def _is_consistent(self) -> "Block":
        if any(end_s <= start_s for start_s, end_s in pairwise(self.edges_s)):
            raise ValueError("the edges must rise")
        for taxon, rows in self.series.items():
            if len(rows) != len(self.edges_s) - 1:
                raise ValueError(f"{taxon!r} needs one row for each interval")
            if any((row.status == "counted") == (row.grains_per_m3 is None) for row in rows):
                raise ValueError(f"{taxon!r} must have a value where it is counted, and only there")
        return self


class DayRecord(Message):
    """All that a station knows of one day at one site. It replaces the day as a whole."""

    site: Name
    day: date
    timezone: Annotated[str, Field(max_length=100), AfterValidator(_known_zone)]
    day_start_hour: int = Field(ge=0, le=23)
    exposed_s: tuple[Seconds, Seconds] | None
    """From the day's first exposure to its last."""
    taxa: list[Name] = Field(max_length=MAX_TAXA, fail_fast=True)
    models: list[Name] = Field([], max_length=MAX_MODELS, fail_fast=True)
    """The identities of the models that counted the day's scans."""
    steps: Annotated[dict[Step, Block], _keys_at_most(len(STEP_H))]
    """Empty if nothing is logged for the day, or not any more."""

    @property
    def clock(self) -> SiteClock:
        return SiteClock(ZoneInfo(self.timezone), self.day_start_hour)

    @model_validator(mode="after")
    def _is_whole(self) -> "DayRecord":
        check_year(self.day)
        if set(self.steps) not in (set(), set(STEP_H)):
            raise ValueError("a day has the steps 1h, 2h, 3h and day, or none")
        times_s = list(self.exposed_s or ())
        for block in self.steps.values():
            if not set(block.series) >= {*FIXED_SERIES, *self.taxa}:
                raise ValueError(f"each step needs a series for each taxon, and {FIXED_SERIES}")
            times_s += block.edges_s
        # Loosely, since station and server may know different rules for a zone.
        midnight_s = datetime(*self.day.timetuple()[:3], tzinfo=timezone.utc).timestamp()
        if any(abs(time_s - midnight_s) > 3 * DAY_S for time_s in times_s):
            raise ValueError(f"its times do not lie on {self.day}")
        return self


class Position(Message):
    """A batch, as a place in a station's history."""

    number: Whole
    id: BatchId


class SiteEntry(SiteDetails):
    name: Name
    timezone: str
    day_start_hour: int = Field(ge=0, le=23)


class Hello(Message):
    format: int = FORMAT
    acknowledged: Position | None
    unanswered: list[BatchId] = Field(max_length=MAX_UNANSWERED, fail_fast=True)
    sites: list[SiteEntry] = Field([], max_length=MAX_SITES, fail_fast=True)
    """Each one's place, and its clock for as long as no day has brought that."""
    software: Software = "0.1.0"
    """The station's version of exine. 0.1.0 does not send it."""
    model: Name | None = None
    """Of the newest scan."""
    last_audit_s: Annotated[int, Field(ge=0, lt=2**37)] | None = None
    """When the newest audit that has all its answers was drawn."""
    was_restored: bool = False
    insists: bool = False
    """Said again after a 409. Only this marks a clone: the first may be a delayed one."""


class Welcome(Message):
    station: str
    sites: list[str]
    head: Position | None
    """The newest batch that the server has from this station."""
    needs_everything: bool
    held_days: int


class Batch(Position):
    format: int = FORMAT
    method_version: Whole = 1
    """Of the method that worked out the records. exine 0.1.0 does not send it."""
    software: Software = "0.1.0"
    after: BatchId | None
    """It is stored only while this is the server's head."""
    records: list[SkipValidation[DayRecord]] = Field(max_length=MAX_RECORDS)
    """The server checks them one by one, so that a bad one does not stop the others."""


class Receipt(Message):
    refusals: list[str | None]
    """One for each record; null if it was accepted."""
    held_days: int

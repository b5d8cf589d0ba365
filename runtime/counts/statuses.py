"""The fixed words of a report: statuses, flags, bases, meters and steps."""

from enum import Enum

from exine.core.labels import TOTAL as TOTAL

ANY_OTHER_TAXON = ""
"""Names the series that holds for every taxon that a day or week does not list."""


class Status(str, Enum):
    """Only COUNTED has a concentration. Of two equally long reasons, the earlier is given."""

    COUNTED = "counted"
    INCOMPLETE = "incomplete"
    WITHDRAWN = "withdrawn"
    TRAP_OFF = "trap-off"
    TWICE_EXPOSED = "twice-exposed"
    UNREADABLE = "unreadable"
    TAXON_UNKNOWN = "taxon-unknown"
    TOO_COARSE = "too-coarse"
    NOT_SCANNED = "not-scanned"
    OUTSIDE_PLAN = "outside-plan"
    NO_SAMPLE = "no-sample"


class Flag(str, Enum):
    """A caution about a value. An interval also gets, as flags, the statuses of its gaps."""

    UNDER_10_PERCENT = "under-10-percent"
    FLOW_ASSUMED = "flow-assumed"
    ODD_FLOW = "odd-flow"
    INCIDENT = "incident"
    SIMULATED = "simulated"
    MISSES_UNCHECKED = "misses-unchecked"
    MANUAL = "manual"
    OTHER_EDGES = "other-edges"
    IMPORTED = "imported"
    LOWER_BOUND = "lower-bound"
    EDGES_UNCHECKED = "edges-unchecked"


class Meter(str, Enum):
    TRAP = "trap"
    RESISTANCE_FREE = "resistance-free"


class FlowBasis(str, Enum):
    TRAP_METER = "trap-meter"
    NOMINAL = "nominal"
    STATED_VOLUME = "stated-volume"


class Basis(str, Enum):
    """How far a person has checked a value."""

    AUTOMATIC = "automatic"
    AUDITED = "audited"
    REVIEWED = "reviewed"


BASES = tuple(basis.value for basis in Basis)
"""From the least checked to the most. Imported records store a basis as its place here."""
NOTES = (*Flag, *FlowBasis)
"""All that is noted of a value. The timeline has a column for each, and the cache a bit."""
UNREVIEWED = "unreviewed"
"""The status of a value that exists, but that the public may not see yet."""
STATUSES = (*(status.value for status in Status), UNREVIEWED)
"""Arrays hold a status as its place here."""


class Step(str, Enum):
    HOUR = "1h"
    TWO_HOURS = "2h"
    THREE_HOURS = "3h"
    DAY = "day"
    SAMPLE = "sample"
    """Each timed sample by itself."""


class ComparisonStep(str, Enum):
    HOUR = "1h"
    TWO_HOURS = "2h"
    THREE_HOURS = "3h"
    DAY = "day"
    SLIDE = "slide"
    """Each slide by itself, of tape or of a timed sample."""

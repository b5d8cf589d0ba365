"""What a reader without a login may see."""

from enum import Enum

from exine.runtime.counts.statuses import CHECKED


class Visibility(str, Enum):
    PRIVATE = "private"
    PUBLIC = "public"
    """Only audited and reviewed values."""
    PUBLIC_ALL = "public-all"


class Keep(str, Enum):
    """Whose version of a held day."""

    SERVER = "server"
    STATION = "station"


def is_checked(basis: str | None) -> bool:
    return basis in CHECKED

"""An administrator's choices for a site. The command line imports this, so it stays light."""

from enum import Enum


class Visibility(str, Enum):
    PRIVATE = "private"
    PUBLIC = "public"
    """Only audited and reviewed values."""
    PUBLIC_ALL = "public-all"


class Keep(str, Enum):
    """Whose version of a held day."""

    SERVER = "server"
    STATION = "station"

"""The taxa whose grain has several parts. Their crops are pasted at their true, larger sizes."""

import re

SACCATE, TETRAD, POLYAD = "saccate grain", "tetrad", "polyad"
COMPOUND_SIZES_UM = {SACCATE: (55.0, 190.0), TETRAD: (26.0, 80.0), POLYAD: (32.0, 110.0)}

_WORDS = {
    SACCATE: {"saccate", "pinaceae", "pinus", "picea", "abies", "cedrus", "podocarpus"},
    TETRAD: {"tetrad", "ericaceae", "erica", "calluna", "juncaceae", "luzula", "typha"},
    POLYAD: {"polyad", "acacia", "albizia", "senegalia", "anadenanthera"},
}


def compound_kind(name: str) -> str | None:
    """The kind of compound grain that a label or file name speaks of, if any."""
    words = set(re.findall("[a-z]+", name.lower()))
    return next((kind for kind, known in _WORDS.items() if words & known), None)

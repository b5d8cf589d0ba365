"""The versions of the sync format, and how a server reads the older ones.

Raise the version with any change that an older server would refuse or drop: a new status, flag,
basis, series, value in a row or field in a record. To do so:

1. Add the next number to `_CONVERSIONS`.
2. Give each new field of a message in protocol.py a default, which holds for older stations.
3. Describe the version in docs/reference/formats.md.
"""

import re
from collections.abc import Callable
from typing import Any

BlockJson = dict[str, Any]
"""A protocol.Block as parsed JSON: `edges_s`, and in `series` the rows of each taxon as lists."""


def _unchanged(block: BlockJson) -> BlockJson:
    return block


# For each version, the function that makes one of its blocks from a block of the version before.
# `_unchanged` will do for a version that only adds words, or fields that have a default.
_CONVERSIONS: dict[int, Callable[[BlockJson], BlockJson]] = {
    1: _unchanged,  # exine 0.1.0
    2: _unchanged,
}

FORMAT = max(_CONVERSIONS)
"""A station sends this version. A server reads this one and every older one."""


def in_current_format(block: BlockJson, its_format: int) -> BlockJson:
    """Converts a block that an older station has sent, or that an older server has stored."""
    for version, convert in sorted(_CONVERSIONS.items()):
        if version > its_format:
            block = convert(block)
    return block


def is_readable(its_format: object) -> bool:
    return type(its_format) is int and its_format in _CONVERSIONS


def format_refusal() -> str:
    """A server's answer to a format that it cannot read. Stations parse its first six words."""
    return f"This server reads sync format {FORMAT} and no newer one. Upgrade the server."


def format_of_server(refusal: str) -> int | None:
    """The newest format that a server reads, if `refusal` is any version's `format_refusal`."""
    found = re.match(r"This server reads sync format (\d{1,6}) ", refusal)
    return int(found[1]) if found else None

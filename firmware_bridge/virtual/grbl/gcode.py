"""Splits a line of G-code into words, and refuses it with the error number that GRBL gives."""

import re
from dataclasses import dataclass, field

_LINE_BUFFER = 80
_WORD = re.compile(r"([A-Z])([-+]?(?:\d+\.?\d*|\.\d+))?")
_KNOWN = {"G": {0, 1, 4, 17, 20, 21, 53, 54, 90, 91, 94}, "M": {3, 4, 5, 8, 9}}


class GcodeError(Exception):
    def __init__(self, number: int) -> None:
        super().__init__(f"error:{number}")


@dataclass
class GcodeBlock:
    commands: set[str] = field(default_factory=set)
    values: dict[str, float] = field(default_factory=dict)


def tidy(line: str) -> str:
    """Without comments and spaces, in capitals."""
    line = re.sub(r"\(.*?(\)|$)|;.*|\s", "", line).upper()
    if len(line) >= _LINE_BUFFER:
        raise GcodeError(11)
    return line


def parse_block(line: str) -> GcodeBlock:
    block, at = GcodeBlock(), 0
    while at < len(line):
        word = _WORD.match(line, at)
        if not word or not word[2]:
            raise GcodeError(2 if word else 1)
        letter, value, at = word[1], float(word[2]), word.end()
        if letter in _KNOWN:
            # The firmware keeps the number in one byte, so M400 looks like a fraction to it.
            if value > 255:
                raise GcodeError(23)
            if value not in _KNOWN[letter]:
                raise GcodeError(20)
            block.commands.add(f"{letter}{value:g}")
        elif letter in "XYZFPS":
            block.values[letter] = value
        else:
            raise GcodeError(20)
    return block

"""Decides which classes of outline mean a glomerulus."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

from exine.core.errors import InputError
from exine.runtime.glomeruli.outlines import UNCLASSIFIED, Outline

Files = Sequence[list[Outline]]

_GLOMERULUS = re.compile(r"(?<![a-z])glom(s|erul(us|i|e|es|o|os))?(?![a-z])")
_NEGATION = re.compile(r"(?<![a-z])((no|not|false)(?![a-z])|(non?|not|peri|extra)[\W_]*glom)")
_TUFT = re.compile(r"(?<![a-z])tufts?(?![a-z])")
_NAMELESS = re.compile(r"unclassified|layer \d+")

log = logging.getLogger(__name__)


def of_classes(files: Files, asked: Sequence[str]) -> list[list[Outline]]:
    """The outlines of the classes asked for, or else all, if their classes are unambiguous."""
    if not asked:
        _check_all_are_glomeruli(files)
        return list(files)
    wanted = {name for each in asked for name in names_under(each, files)}
    for name in sorted(_names(files) - wanted):
        # An outline that is added in QuPath has no class until it is given one.
        if _means_glomerulus(name) or name == UNCLASSIFIED.casefold():
            log.warning("The class %r is not named with --class, so it is no glomerulus.", name)
    return [[each for each in outlines if each.label.casefold() in wanted] for outlines in files]


def names_under(asked: str, files: Files) -> set[str]:
    """As in QuPath, `Glomerulus` takes in `Glomerulus: Sclerotic`."""
    return {name for name in _names(files) if f"{name}:".startswith(f"{asked.casefold()}:")}


def listing(files: Files) -> str:
    counts = Counter(each.label for outlines in files for each in outlines)
    return ", ".join(f"{name!r} ({count})" for name, count in counts.most_common(20))


def _check_all_are_glomeruli(files: Files) -> None:
    names = _names(files)
    if all(map(_means_glomerulus, names)):
        return
    if len(names) > 1:
        raise InputError(
            f"The outlines have several classes: {listing(files)}. "
            "Name each one that means a glomerulus with --class."
        )
    [name] = names
    if _NEGATION.search(name):
        raise InputError(
            f"The only class is {listing(files)}. If it is meant, name it with --class."
        )
    if not _NAMELESS.fullmatch(name):
        log.warning("The only class, %s, is taken to mean a glomerulus.", listing(files))


def _means_glomerulus(name: str) -> bool:
    """A "sclerotic glomerulus" is one. A "non-glomerulus" or a "glomerular tuft" is not."""
    return bool(_GLOMERULUS.search(name)) and not (_NEGATION.search(name) or _TUFT.search(name))


def _names(files: Files) -> set[str]:
    return {each.label.casefold() for outlines in files for each in outlines}

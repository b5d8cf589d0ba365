"""Keeps a verdict in the bundle's card, so that it travels with the model and is read before use.

The card is no part of a model's identity, and teaching the model further drops the verdict.
"""

from pathlib import Path

from exine.core.errors import InputError
from exine.core.files import write_synced
from exine.runtime.inference.bundle import CARD, Bundle, read_bundle
from exine.runtime.pollen.model import use_model
from exine.runtime.pollen.settings import TASK
from exine.runtime.web.teaching.verdict import Verdict

_HEADING = "\n## Verdict: "
_REFUSED = ("worse", "check totals")


def in_words(verdict: Verdict) -> str:
    drums = [
        f"{each.name}: {each.now} grains now, about {each.new:.0f} with the draft."
        for each in verdict.drums
    ]
    return "\n".join([verdict.advice, *(f"- {line}" for line in (*verdict.reasons, *drums))])


def write_verdict(folder: Path, verdict: Verdict) -> None:
    card = read_bundle(folder, TASK).card.partition(_HEADING)[0]
    card += f"{_HEADING}{verdict.outcome}\n\n{in_words(verdict)}\n"
    write_synced(folder / CARD, card.encode())


def is_refused(verdict: Verdict) -> bool:
    """Whether `use_unless_refused` would refuse a model with this verdict."""
    return verdict.outcome in _REFUSED


def use_unless_refused(folder: Path, data_dir: Path) -> Bundle:
    outcome, _, words = read_bundle(folder, TASK).card.partition(_HEADING)[2].partition("\n")
    if outcome in _REFUSED:
        raise InputError(
            f"The model in {folder} was not installed, because of its verdict.\n{words.strip()}\n",
            command_hint="To install it all the same, add --despite-verdict.",
        )
    return use_model(folder, data_dir)

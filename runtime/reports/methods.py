"""Says in words what a report's values rest on."""

import numpy as np

from exine.runtime.counts.statuses import BASES, NOTES, Basis, Flag, FlowBasis
from exine.runtime.reports.curves import Curves
from exine.runtime.reports.origin import place_of

_SENTENCES = {
    Flag.SIMULATED: "SIMULATED: values come from the virtual microscope, not from air.",
    FlowBasis.TRAP_METER: "Hirst-type trap, with the flow read on the trap's own meter.",
    FlowBasis.NOMINAL: "Where a drum had no flow reading, 10 L/min was assumed.",
    FlowBasis.STATED_VOLUME: "Timed samples rest on their stated volumes of air.",
    Flag.IMPORTED: "Imported values rest on the method and flow of their source.",
    Flag.OTHER_EDGES: "Some values were counted over times that do not line up with the intervals.",
    Flag.UNDER_10_PERCENT: "Of some slides, under 10 % of the deposit was read.",
    Flag.LOWER_BOUND: "Some values are lower bounds, as grains lay too thickly to separate.",
    Flag.EDGES_UNCHECKED: "In some slides' files, nobody has checked where the tape lies.",
    Flag.MISSES_UNCHECKED: "Not every audit checked whole fields for grains that were missed.",
}
_BASES = {
    Basis.REVIEWED.value: "reviewed grain by grain",
    Basis.AUDITED.value: "corrected by an audit of a random sample",
    Basis.AUTOMATIC.value: "without an audit or a review on record",
}


def provenance(curves: Curves) -> str:
    notes, origins = curves.notes, _origins(curves)
    sentences = [sentence for note, sentence in _SENTENCES.items() if note in notes]
    if len(origins) == 1:
        sentences.append(f"All values are {next(iter(origins))}.")
    elif origins:
        sentences.append(f"Of the values: {'; '.join(f'{n} {it}' for it, n in origins.items())}.")
    sentences.append(curves.makers.sentence(curves.first_day, curves.last_day))
    if place := place_of(curves.site):
        sentences.append(f"The trap stands at {place}.")
    clock = curves.site
    return " ".join([*sentences, f"Days begin at {clock.day_start_hour:02}:00, {clock.timezone}."])


def _origins(curves: Curves) -> dict[str, int]:
    """How many values came about in each way, by the words for it."""
    cells = curves.cells[np.isfinite(curves.values)]
    by_eye, imported = (
        (cells["notes"] >> NOTES.index(flag) & 1) > 0 for flag in (Flag.MANUAL, Flag.IMPORTED)
    )
    has = {basis: cells["basis"] == BASES.index(basis) for basis in _BASES}
    is_reviewed = has[Basis.REVIEWED.value]
    origins = {words: has[basis] & ~by_eye & ~imported for basis, words in _BASES.items()}
    origins["from slides that were counted by eye"] = by_eye & is_reviewed
    for basis in (Basis.AUDITED.value, Basis.AUTOMATIC.value):
        origins[f"partly counted by eye, and partly {_BASES[basis]}"] = by_eye & has[basis]
    origins["imported from a table"] = imported & is_reviewed
    for basis in (Basis.AUDITED.value, Basis.AUTOMATIC.value):
        origins[f"imported from a table, and {_BASES[basis]}"] = imported & has[basis]
    return {words: int(which.sum()) for words, which in origins.items() if which.any()}

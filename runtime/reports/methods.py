"""Says in words what a report's values rest on."""

from exine.runtime.counts.statuses import Basis, Flag, FlowBasis
from exine.runtime.reports.curves import Curves

_SENTENCES = {
    Flag.SIMULATED: "SIMULATED: values come from the virtual microscope, not from air.",
    FlowBasis.TRAP_METER: "Hirst-type trap, with the flow read on the trap's own meter.",
    FlowBasis.NOMINAL: "Where a drum had no flow reading, 10 L/min was assumed.",
    FlowBasis.STATED_VOLUME: "Timed samples rest on their stated volumes of air.",
    Flag.MANUAL: "Some slides were counted by eye.",
    Flag.IMPORTED: "Imported values rest on the method and flow of their source.",
    Flag.OTHER_EDGES: "Some values were counted over times that do not line up with the intervals.",
    Flag.UNDER_10_PERCENT: "Of some slides, under 10 % of the deposit was read.",
    Flag.LOWER_BOUND: "Some values are lower bounds, as grains lay too thickly to separate.",
    Flag.MISSES_UNCHECKED: "Not every audit checked whole fields for grains that were missed.",
}
_BASES = {
    Basis.REVIEWED.value: "reviewed grain by grain",
    Basis.AUDITED.value: "corrected by an audit of a random sample",
    Basis.AUTOMATIC.value: "without an audit or a review on record",
}


def provenance(curves: Curves) -> str:
    notes, bases = curves.notes, curves.bases
    sentences = [sentence for note, sentence in _SENTENCES.items() if note in notes]
    if len(bases) == 1:
        sentences.append(f"All values are {_BASES[next(iter(bases))]}.")
    elif bases:
        parts = (f"{bases[basis]} {words}" for basis, words in _BASES.items() if basis in bases)
        sentences.append(f"Of the values: {'; '.join(parts)}.")
    clock = curves.site
    return " ".join([*sentences, f"Days begin at {clock.day_start_hour:02}:00, {clock.timezone}."])

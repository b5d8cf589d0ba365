"""The stretches of time that readings stand for."""

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.runtime.counts.evidence import Evidence, SlideEvidence
from exine.runtime.counts.tape import SECONDS_PER_MM, Piece, Span

# An impactor that changes its plate at 10:02 still takes hourly samples.
SHARE_INSIDE = 0.9


def span_read(piece: Piece, reading: SlideEvidence) -> Span:
    """Bands and random fields stand for the tape between them. A sweep, only for its length."""
    if reading.pattern in ("bands", "random"):
        return piece.span
    return piece.span_of(float(reading.rects[:, 0].min()), float(reading.rects[:, 2].max()))


def spans_of(evidence: Evidence) -> list[Span]:
    spans = [each.span for each in evidence.rulings] + [each.span for each in evidence.samples]
    spans += [*evidence.pump_off, *evidence.other_incidents]
    for drum in evidence.drums:
        spans += [Span(drum.tape.start_s, drum.tape.stop_s), *drum.tape.twice_exposed]
        for piece, reading in drum.readings:
            spans += [piece.span, span_read(piece, reading)]
    return spans


def is_too_coarse(reading: SlideEvidence, interval_edges_s: Floats) -> bool:
    """A count by eye cannot resolve intervals that are shorter than its stretches."""
    if reading.tallies is None:
        return False
    longest_s = (reading.rects[:, 2] - reading.rects[:, 0]).max() * SECONDS_PER_MM
    return bool(longest_s * SHARE_INSIDE > np.median(np.diff(interval_edges_s)))


def apportioned(
    reading: SlideEvidence, edges_mm: Floats, interval: NDArray[np.intp]
) -> tuple[dict[str, Floats], NDArray[np.bool_]]:
    """A count by eye by segment, and the segments whose stretch reaches into another interval."""
    if reading.tallies is None:
        return {}, np.zeros(len(interval), bool)
    x0_mm, x1_mm = reading.rects[:, 0], reading.rects[:, 2]
    shares = np.abs(np.diff(edges_mm[:, None].clip(x0_mm, x1_mm), axis=0)) / (x1_mm - x0_mm)
    is_cut = (shares > 0) & ((interval[:, None] == interval) @ shares < SHARE_INSIDE)
    return {label: shares @ tally for label, tally in reading.tallies.items()}, is_cut.any(axis=1)

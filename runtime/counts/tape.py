"""The Hirst trap: from a place on the tape to a time, and from an area to a volume of air."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from exine.core.arrays import Floats
from exine.core.geometry import DEPOSIT_WIDTH_MM, PIECE_LENGTH_MM, Rect
from exine.runtime.counts.clock import HOUR_S
from exine.runtime.counts.statuses import Meter

TAPE_MM_PER_H = 2.0
SECONDS_PER_MM = HOUR_S / TAPE_MM_PER_H
DEPOSIT_MM2_PER_S = DEPOSIT_WIDTH_MM / SECONDS_PER_MM
TURN_S = 168 * HOUR_S
NOMINAL_FLOW_L_MIN = 10.0

OneOrMany = TypeVar("OneOrMany", float, Floats)


# A rotameter's own resistance makes it read 10 L/min when about 13 flow.
USUAL_FLOWS_L_MIN = {Meter.TRAP: (9.0, 11.0), Meter.RESISTANCE_FREE: (9.0, 18.0)}


def is_usual_flow(flow_l_min: float, meter: Meter) -> bool:
    low, high = USUAL_FLOWS_L_MIN[meter]
    return low <= flow_l_min <= high


def air_m3_per_mm2(flow_l_min: float) -> float:
    return 0.06 * flow_l_min / (DEPOSIT_WIDTH_MM * TAPE_MM_PER_H)


class Span(NamedTuple):
    start_s: float
    end_s: float

    def meets(self, other: "Span") -> bool:
        return max(self.start_s, other.start_s) < min(self.end_s, other.end_s)


@dataclass(frozen=True)
class Tape:
    """What one drum carried."""

    start_s: float
    stop_s: float
    start_mark_mm: float = 0.0
    """How far into piece 0 the exposure begins."""

    @property
    def span(self) -> Span:
        return Span(self.start_s, self.stop_s)

    @property
    def first_turn(self) -> Span:
        return Span(self.start_s, min(self.stop_s, self.start_s + TURN_S))

    @property
    def twice_exposed(self) -> list[Span]:
        """The times whose deposits lie on top of each other."""
        if self.stop_s <= self.start_s + TURN_S:
            return []
        return [Span(self.start_s, self.stop_s - TURN_S), Span(self.start_s + TURN_S, self.stop_s)]

    @property
    def piece_count(self) -> int:
        length_mm = (self.first_turn.end_s - self.start_s) / SECONDS_PER_MM + self.start_mark_mm
        return math.ceil(round(length_mm / PIECE_LENGTH_MM, 9))


@dataclass(frozen=True)
class Piece:
    """48 mm of a tape as it lies in the holder."""

    tape: Tape
    number: int
    is_reversed: bool = False

    @property
    def leading_edge_s(self) -> float:
        along_tape_mm = PIECE_LENGTH_MM * self.number - self.tape.start_mark_mm
        return self.tape.start_s + along_tape_mm * SECONDS_PER_MM

    def time_s(self, x_mm: OneOrMany) -> OneOrMany:
        return self.leading_edge_s + self._mirrored(x_mm) * SECONDS_PER_MM

    def x_mm(self, time_s: OneOrMany) -> OneOrMany:
        return self._mirrored((time_s - self.leading_edge_s) / SECONDS_PER_MM)

    def _mirrored(self, x_mm: OneOrMany) -> OneOrMany:
        return PIECE_LENGTH_MM - x_mm if self.is_reversed else x_mm

    def span_of(self, x0_mm: float, x1_mm: float) -> Span:
        """When this stretch was exposed. It is empty if it lies outside the drum's time."""
        start_s, end_s = self.tape.first_turn
        on_piece = (min(max(x_mm, 0), PIECE_LENGTH_MM) for x_mm in (x0_mm, x1_mm))
        times = sorted(min(max(round(self.time_s(x), 3), start_s), end_s) for x in on_piece)
        return Span(*times)

    @cached_property
    def span(self) -> Span:
        return self.span_of(0, PIECE_LENGTH_MM)

    @cached_property
    def deposit(self) -> Rect:
        ends_mm = (min(max(round(self.x_mm(end), 6), 0.0), PIECE_LENGTH_MM) for end in self.span)
        x0_mm, x1_mm = sorted(ends_mm)
        return Rect(x0_mm, 0.0, x1_mm, DEPOSIT_WIDTH_MM)

"""Where a slide's deposit lies in a picture, and the way from that picture to the slide."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from exine.core.arrays import Floats
from exine.core.errors import InputError
from exine.core.findings import Candidate
from exine.core.geometry import Rect
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.scans.scans import CandidateRow

MAX_SLANT_DEG = 10.0
_FARTHEST_PX = 1e8
_DIGITS = 9


@dataclass(frozen=True)
class Placement:
    """Upright, the tape runs across the picture, and its width downwards from the corner."""

    corner_px: tuple[float, float]
    """The deposit's corner at which its time begins. It may lie outside the picture."""
    turn_deg: float = 0.0
    """Clockwise about that corner: any quarter turns, and a slant of up to MAX_SLANT_DEG."""
    is_reversed: bool = False
    """Whether time runs to the left, before the turn."""

    def __post_init__(self) -> None:
        if not all(abs(number) < _FARTHEST_PX for number in (*self.corner_px, self.turn_deg)):
            raise InputError("The deposit's corner and turn must be ordinary numbers.")
        if abs(math.remainder(self.turn_deg, 90)) > MAX_SLANT_DEG:
            raise InputError(
                f"A turn of {self.turn_deg:g} degrees cannot be read: the tape must lie within "
                f"{MAX_SLANT_DEG:g} degrees of the picture's rows or columns."
            )

    def __str__(self) -> str:
        quarters = round(self.turn_deg / 90) + 2 * self.is_reversed
        way = ("to the right", "downwards", "to the left", "upwards")[quarters % 4]
        slant_deg = round(math.remainder(self.turn_deg, 90), 2)
        slant = f", slanted by {slant_deg:g} degrees" if slant_deg else ""
        return f"begins at {self.corner_px[0]:.0f},{self.corner_px[1]:.0f} and runs {way}{slant}"


class GivenPlacement(NamedTuple):
    """What a person says of a placement. The rest stays as it was stored or proposed."""

    corner_px: tuple[float, float] | None = None
    turn_deg: float | None = None
    is_reversed: bool | None = None

    def over(self, base: Placement, slide: Slide, um_per_px: float) -> Placement:
        """Another direction alone leaves the edges where they are."""
        turn_deg = base.turn_deg if self.turn_deg is None else self.turn_deg
        is_reversed = base.is_reversed if self.is_reversed is None else self.is_reversed
        length_px = slide.deposit.width_mm * 1000 / um_per_px * (is_reversed - base.is_reversed)
        turn, (x_px, y_px) = math.radians(base.turn_deg), base.corner_px
        other_px = x_px + length_px * math.cos(turn), y_px + length_px * math.sin(turn)
        return Placement(self.corner_px or other_px, turn_deg, is_reversed)


NOTHING_GIVEN = GivenPlacement()


class HourLine(NamedTuple):
    hour: int
    """By the site's clock."""
    ends_px: Floats
    """2 x 2, from one edge of the deposit to the other."""


@dataclass(frozen=True)
class SlideFrame:
    """Turns and then shifts a source's millimetres into the slide's.

    A scan plans its fields and tells their grains apart in the source, where fields lie square.
    Only what is stored is moved. A field is stored square to the slide, with its true centre and
    area, which leaves an hour's area right to a few thousandths of a mm2.
    """

    rotation_deg: float
    shift_mm: tuple[float, float]

    @classmethod
    def of(cls, placement: Placement, slide: Slide, um_per_px: float) -> "SlideFrame":
        # The slide keeps its logged direction, so the other one is half a turn.
        is_turned = placement.is_reversed != is_logged_reversed(slide)
        turned = cls(math.remainder(180 * is_turned - placement.turn_deg, 360), (0, 0))
        corner_mm = turned.to_slide_mm(np.array(placement.corner_px) * um_per_px / 1000)
        x_mm, y_mm = (_start_mm(slide, is_turned) - corner_mm).round(_DIGITS).tolist()
        return replace(turned, shift_mm=(x_mm, y_mm))

    def placement(self, slide: Slide, um_per_px: float) -> Placement:
        is_turned = (-self.rotation_deg + 45) % 360 >= 180
        x_px, y_px = (self.to_source_mm(_start_mm(slide, is_turned)) * 1000 / um_per_px).tolist()
        turn_deg = math.remainder(180 * is_turned - self.rotation_deg, 360)
        corner_px = round(x_px, 3) + 0.0, round(y_px, 3) + 0.0
        return Placement(
            corner_px, round(turn_deg, 6) + 0.0, is_turned != is_logged_reversed(slide)
        )

    def is_at(self, other: "SlideFrame") -> bool:
        """Whether the two agree to well within a pixel."""
        turn_deg = math.remainder(self.rotation_deg - other.rotation_deg, 360)
        return abs(turn_deg) < 1e-5 and math.dist(self.shift_mm, other.shift_mm) < 1e-5

    @property
    def _matrix(self) -> Floats:
        cos, sin = (round(of(math.radians(self.rotation_deg)), 15) for of in (math.cos, math.sin))
        return np.array([[cos, -sin], [sin, cos]])

    @property
    def is_sideways(self) -> bool:
        return round(self.rotation_deg / 90) % 2 == 1

    def to_slide_mm(self, points_mm: Floats) -> Floats:
        return np.asarray(points_mm @ self._matrix.T + self.shift_mm)

    def to_source_mm(self, points_mm: Floats) -> Floats:
        return np.asarray((points_mm - self.shift_mm) @ self._matrix)

    def fields_on_slide(self, fields: Sequence[Rect]) -> list[Rect]:
        low, high = np.hsplit(np.array(fields, float).reshape(-1, 4), 2)
        centres = self.to_slide_mm((low + high) / 2)
        halves = (high - low)[:, :: -1 if self.is_sideways else 1] / 2
        moved = np.hstack([centres - halves, centres + halves]).round(_DIGITS)
        return [Rect(*row) for row in moved.tolist()]

    def candidate_on_slide(self, candidate: Candidate) -> Candidate:
        x_mm, y_mm = self.to_slide_mm(np.array([candidate.x_mm, candidate.y_mm])).tolist()
        width_um, height_um = (candidate.width_um, candidate.height_um)[:: 1 - 2 * self.is_sideways]
        return replace(candidate, x_mm=x_mm, y_mm=y_mm, width_um=width_um, height_um=height_um)

    def candidate_in_source(self, stored: CandidateRow) -> CandidateRow:
        x_mm, y_mm = self.to_source_mm(np.array([stored.x_mm, stored.y_mm])).tolist()
        return replace(stored, x_mm=x_mm, y_mm=y_mm)

    def outline_mm(self, deposit: Rect) -> Floats:
        """The deposit's four corners in the source, in order around it."""
        x0, y0, x1, y1 = deposit
        return self.to_source_mm(np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], float))


def is_logged_reversed(slide: Slide) -> bool:
    return bool(slide.piece and slide.piece.is_reversed)


def _start_mm(slide: Slide, is_turned: bool) -> Floats:
    x0, y0, x1, y1 = slide.deposit
    return np.array([x1 if is_logged_reversed(slide) else x0, y1 if is_turned else y0])


def outline_px(placement: Placement, slide: Slide, um_per_px: float) -> Floats:
    """The deposit's four corners in the picture, in order around it."""
    return SlideFrame.of(placement, slide, um_per_px).outline_mm(slide.deposit) * 1000 / um_per_px


def hour_edges_s(slide: Slide, step_h: int = 1) -> Floats:
    """The edges of the site's intervals, over all the days that the slide touches."""
    clock = slide.site.clock
    return clock.edges_s(clock.day_of(slide.span.start_s), clock.day_of(slide.span.end_s), step_h)


def hour_lines(placement: Placement, slide: Slide, um_per_px: float) -> list[HourLine]:
    """Where each full hour crosses the deposit in the picture. A timed sample has none."""
    if slide.piece is None:
        return []
    frame, lines = SlideFrame.of(placement, slide, um_per_px), []
    for time_s in hour_edges_s(slide).tolist():
        if slide.span.start_s <= time_s <= slide.span.end_s:
            ends_mm = np.array([(slide.piece.x_mm(time_s), y_mm) for y_mm in slide.deposit[1::2]])
            ends_px = frame.to_source_mm(ends_mm) * 1000 / um_per_px
            lines.append(HourLine(slide.site.clock.local(time_s).hour, ends_px))
    return lines

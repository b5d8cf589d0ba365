"""The facts from which a site's concentrations follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.geometry import Rect
from exine.runtime.counts.audit_estimate import Correction
from exine.runtime.counts.imported import Records, during
from exine.runtime.counts.statuses import TOTAL, Meter
from exine.runtime.counts.tape import Piece, Span, Tape

_SLIVER_MM = 1e-6


class Unseen(NamedTuple):
    """The candidates of a slide that an audit speaks for, because nobody has labelled them."""

    correction: Correction
    points: Floats
    """Candidates x 4: the centre, the stratum, and 1 if the model takes it for pollen."""


@dataclass(frozen=True)
class SlideEvidence:
    """What the scan of one slide has found so far, or a person by eye."""

    pattern: str
    rects: Floats
    """Fields x 4, as in Rect."""
    is_read: NDArray[np.bool_]
    is_unreadable: NDArray[np.bool_]
    grains_mm: Mapping[str, Floats]
    """For each label, grains x 2: the centres of the pollen that read fields own."""
    undecided_mm: Floats
    """Those of the grains that no person has labelled."""
    known_taxa: frozenset[str] | None
    """None where a person has named every grain."""
    is_simulated: bool = False
    unseen: Unseen | None = None
    """These are in neither `grains_mm` nor `undecided_mm`."""
    tallies: Mapping[str, Floats] | None = None
    """Of a count by eye: for each label, the grains in each of the rects."""
    is_reviewed: bool = False
    """A person has labelled all that the model took for pollen, which vouches for the gaps too."""

    @property
    def taxa(self) -> set[str]:
        audited = self.unseen.correction.taxa if self.unseen else ()
        return {*(self.known_taxa or ()), *self.grains_mm, *audited, *(self.tallies or ())}

    def within(self, deposit: Rect) -> "SlideEvidence":
        """Without the glass around the deposit, which saw no air."""
        x0_mm, y0_mm, x1_mm, y1_mm = deposit

        def inside(points: Floats) -> Floats:
            x_mm, y_mm = points[:, 0], points[:, 1]
            is_inside = (x_mm >= x0_mm) & (x_mm < x1_mm) & (y_mm >= y0_mm) & (y_mm < y1_mm)
            return points.compress(is_inside, axis=0)

        grains_mm = {label: inside(centres) for label, centres in self.grains_mm.items()}
        rects = self.rects.clip((x0_mm, y0_mm) * 2, (x1_mm, y1_mm) * 2)
        unseen = self.unseen._replace(points=inside(self.unseen.points)) if self.unseen else None
        undecided_mm = inside(self.undecided_mm)
        return replace(
            self, rects=rects, grains_mm=grains_mm, undecided_mm=undecided_mm, unseen=unseen
        )

    def areas_mm2(self, edges_mm: Floats) -> Floats:
        """Stretches x 3: the planned, read and unreadable area between edges in x."""
        low = np.minimum(edges_mm[:-1], edges_mm[1:])[:, None]
        high = np.maximum(edges_mm[:-1], edges_mm[1:])[:, None]
        x0, y0, x1, y1 = np.ascontiguousarray(self.rects.T)
        widths = np.minimum(x1, high)
        widths -= np.maximum(x0, low)
        widths *= widths >= _SLIVER_MM
        kinds = np.stack([np.ones_like(self.is_read), self.is_read, self.is_unreadable])
        areas: Floats = widths @ (kinds * (y1 - y0)).T
        return areas


@dataclass(frozen=True)
class DrumEvidence:
    tape: Tape
    flows_l_min: Mapping[Meter, Sequence[float]]
    readings: Sequence[tuple[Piece, SlideEvidence]]


@dataclass(frozen=True)
class SampleEvidence:
    span: Span
    air_m3: float
    deposit: Rect
    reading: SlideEvidence | None


class HoursDecision(NamedTuple):
    span: Span
    withdrawn: bool


@dataclass(frozen=True)
class Evidence:
    drums: Sequence[DrumEvidence]
    samples: Sequence[SampleEvidence]
    pump_off: Sequence[Span]
    """An incident that outlasts its drum holds for the next one too."""
    other_incidents: Sequence[Span]
    rulings: Sequence[HoursDecision]
    """Withdrawals and restorations, oldest first."""
    imported: Mapping[str, Records] = field(default_factory=dict)

    @property
    def readings(self) -> list[SlideEvidence]:
        of_tape = [reading for drum in self.drums for _, reading in drum.readings]
        return of_tape + [sample.reading for sample in self.samples if sample.reading]

    @property
    def taxa(self) -> set[str]:
        """Those that a model could name, and every label that a grain has."""
        return (set(self.imported) - {TOTAL}).union(*(each.taxa for each in self.readings))

    @property
    def exposures(self) -> list[Span]:
        of_tape = [Span(drum.tape.start_s, drum.tape.stop_s) for drum in self.drums]
        of_tables = [
            Span(int(records["start_s"].min()), int(records["end_s"].max()))
            for records in self.imported.values()
        ]
        return of_tape + of_tables + [sample.span for sample in self.samples]

    def during(self, period: Span) -> "Evidence":
        """Without the drums, slides and samples that were exposed at other times."""
        drums = [
            replace(drum, readings=[each for each in drum.readings if each[0].span.meets(period)])
            for drum in self.drums
            if period.meets(Span(drum.tape.start_s, drum.tape.stop_s))
        ]
        samples = [sample for sample in self.samples if sample.span.meets(period)]
        return replace(self, drums=drums, samples=samples, imported=during(self.imported, period))

    def without_simulated(self) -> "Evidence":
        """As if the virtual microscope's scans had not been made."""
        drums = [
            replace(drum, readings=[each for each in drum.readings if not each[1].is_simulated])
            for drum in self.drums
        ]
        samples = [
            replace(each, reading=None) if each.reading and each.reading.is_simulated else each
            for each in self.samples
        ]
        real = {
            taxon: records[~records["is_simulated"]] for taxon, records in self.imported.items()
        }
        kept = {taxon: records for taxon, records in real.items() if len(records)}
        return replace(self, drums=drums, samples=samples, imported=kept)

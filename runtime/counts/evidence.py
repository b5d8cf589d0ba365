"""The facts from which a site's concentrations follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.geometry import Rect
from exine.core.labels import TOTAL_SPORES
from exine.runtime.counts.audit_estimate import Correction
from exine.runtime.counts.imported import Records, during
from exine.runtime.counts.statuses import TOTAL, Meter
from exine.runtime.counts.tape import SECONDS_PER_MM, Piece, Span, Tape
from exine.runtime.taxa.files import read_taxa
from exine.runtime.taxa.taxon_list import TaxonList

PLANNED, READ, UNREADABLE = range(3)
"""The columns of `SlideEvidence.areas_mm2`."""

_SLIVER_MM = 1e-6
# An impactor that changes its plate at 10:02 still takes hourly samples.
SHARE_INSIDE = 0.9


class UnlabelledCandidates(NamedTuple):
    """The candidates of a slide that nobody has labelled, and whose grains an audit estimates."""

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
    automatic_mm: Floats
    """Grains x 2: the centres of the grains that no person has labelled."""
    known_taxa: frozenset[str] | None
    """The taxa that could have been found. None, for any, where a person named every grain."""
    is_simulated: bool = False
    unlabelled: UnlabelledCandidates | None = None
    """The audited candidates, which are in neither `grains_mm` nor `automatic_mm`."""
    counts_by_eye: Mapping[str, Floats] | None = None
    """Of a count by eye: for each label, the grains in each of the rects."""
    is_reviewed: bool = False
    """A person has labelled all that the model took for pollen, which vouches for the gaps too."""
    has_unchecked_edges: bool = False
    """It was read from a file, where nobody has confirmed the proposed place of the deposit."""
    crowded_fields: Sequence[int] = ()
    """The rows of `rects` in which grains lay too thickly to separate."""
    read_shares: Floats | float = 1.0
    """For each field that was read, how much of its area that was."""
    lit_shares: Floats | float = 1.0
    """For each field, how much of it lies in the field of view, and so was planned."""

    @property
    def taxa(self) -> set[str]:
        audited = self.unlabelled.correction.found_taxa if self.unlabelled else ()
        return {*(self.known_taxa or ()), *self.grains_mm, *audited, *(self.counts_by_eye or ())}

    def within(self, deposit: Rect) -> "SlideEvidence":
        """The slide without the glass around the deposit, which saw no air."""
        x0_mm, y0_mm, x1_mm, y1_mm = deposit

        def inside(points: Floats) -> Floats:
            x_mm, y_mm = points[:, 0], points[:, 1]
            is_inside = (x_mm >= x0_mm) & (x_mm < x1_mm) & (y_mm >= y0_mm) & (y_mm < y1_mm)
            return points.compress(is_inside, axis=0)

        grains_mm = {label: inside(centres) for label, centres in self.grains_mm.items()}
        rects = self.rects.clip((x0_mm, y0_mm) * 2, (x1_mm, y1_mm) * 2)
        unlabelled = (
            self.unlabelled._replace(points=inside(self.unlabelled.points))
            if self.unlabelled
            else None
        )
        automatic_mm = inside(self.automatic_mm)
        return replace(
            self, rects=rects, grains_mm=grains_mm, automatic_mm=automatic_mm, unlabelled=unlabelled
        )

    def areas_mm2(self, edges_mm: Floats) -> Floats:
        """Stretches x 3: the planned, read and unreadable area between edges in x."""
        low = np.minimum(edges_mm[:-1], edges_mm[1:])[:, None]
        high = np.maximum(edges_mm[:-1], edges_mm[1:])[:, None]
        x0, y0, x1, y1 = np.ascontiguousarray(self.rects.T)
        widths = np.minimum(x1, high)
        widths -= np.maximum(x0, low)
        widths *= widths >= _SLIVER_MM
        read = self.is_read * self.read_shares
        planned = np.ones_like(read) * self.lit_shares
        kinds = np.stack([planned, read, planned * (self.is_read | self.is_unreadable) - read])
        areas: Floats = widths @ (kinds * (y1 - y0)).T
        return areas

    def is_crowded(self, edges_mm: Floats) -> NDArray[np.bool_] | bool:
        """For each stretch between edges in x, whether a crowded field reaches into it."""
        if not self.crowded_fields:
            return False
        is_crowded = np.isin(np.arange(len(self.rects)), self.crowded_fields)
        return replace(self, is_read=is_crowded).areas_mm2(edges_mm)[:, READ] > 0

    def span_read(self, piece: Piece) -> Span:
        """The time that the slide stands for. A sweep covers only its length, other plans all."""
        if self.pattern in ("bands", "random"):
            return piece.span
        return piece.span_of(float(self.rects[:, 0].min()), float(self.rects[:, 2].max()))

    def is_too_coarse(self, deposit: Rect, interval_lengths_s: Floats) -> bool:
        """Whether this is a count by eye whose stretches are longer than its intervals."""
        if self.counts_by_eye is None:
            return False
        longest_s = np.diff(self.rects[:, ::2].clip(*deposit[::2])).max() * SECONDS_PER_MM
        return bool(longest_s * SHARE_INSIDE > np.median(interval_lengths_s))

    def apportioned(
        self, edges_mm: Floats, interval: NDArray[np.intp], is_exposed: NDArray[np.bool_]
    ) -> tuple[dict[str, Floats], NDArray[np.bool_]]:
        """A count by eye by segment, and which segments' stretches reach into another interval.

        A stretch's grains lie on the part of it that saw air. If no part did, they are spread over
        its segments, whose status withholds them.
        """
        if self.counts_by_eye is None:
            return {}, np.zeros(len(interval), bool)
        x0_mm, x1_mm = self.rects[:, 0], self.rects[:, 2]
        lengths_mm = np.abs(np.diff(edges_mm[:, None].clip(x0_mm, x1_mm), axis=0))
        lengths_mm *= lengths_mm >= _SLIVER_MM
        exposed_mm = lengths_mm * is_exposed[:, None]
        lengths_mm = np.where(exposed_mm.any(axis=0), exposed_mm, lengths_mm)
        shares = lengths_mm / lengths_mm.sum(axis=0).clip(_SLIVER_MM)
        is_cut = (shares > 0) & ((interval[:, None] == interval) @ shares < SHARE_INSIDE)
        return {label: shares @ it for label, it in self.counts_by_eye.items()}, is_cut.any(axis=1)


@dataclass(frozen=True)
class DrumEvidence:
    tape: Tape
    flows_l_min: Mapping[Meter, Sequence[float]]
    slides: Sequence[tuple[Piece, SlideEvidence]]
    spore_slides: Sequence[tuple[Piece, SlideEvidence]] = ()
    """The slides on which a person counted spores, each with the area examined for them."""


@dataclass(frozen=True)
class SampleEvidence:
    span: Span
    air_m3: float
    deposit: Rect
    slide: SlideEvidence | None
    spore_slide: SlideEvidence | None = None


class HoursDecision(NamedTuple):
    span: Span
    withdrawn: bool


@dataclass(frozen=True)
class Evidence:
    """All the facts of one site and period, from which every concentration is computed.

    It holds no connection and is never changed, so any thread may use it.
    """

    drums: Sequence[DrumEvidence]
    samples: Sequence[SampleEvidence]
    pump_off: Sequence[Span]
    """An incident that outlasts its drum holds for the next one too."""
    other_incidents: Sequence[Span]
    decisions: Sequence[HoursDecision]
    """Withdrawals and restorations, oldest first."""
    imported: Mapping[str, Records] = field(default_factory=dict)
    imported_taxa: frozenset[str] = frozenset()
    """All that the site has imported, for any time."""
    taxon_list: TaxonList = field(default_factory=read_taxa)

    @property
    def taxa(self) -> set[str]:
        """The taxa that were imported, that a model could name, or that a grain has."""
        slides = [*self._slides, *self.of_spores()._slides]
        taxa = (set(self.imported) - {TOTAL}).union(*(slide.taxa for slide in slides))
        return taxa | {TOTAL_SPORES} if any(map(self.taxon_list.is_spore, taxa)) else taxa

    @property
    def series_names(self) -> set[str]:
        """The taxa, and those of their relatives for which "any other taxon" cannot stand."""
        counted = {label for it in self._slides for label in it.counts_by_eye or it.grains_mm}
        return self.taxon_list.with_sums(self.taxa) | self.taxon_list.descendants(counted)

    def stand_ins(self, names: Sequence[str]) -> dict[str, str]:
        """For each name, the taxon to work out: a parent of one child alone has its series."""
        present, ancestors = self.taxa | self.imported_taxa, self.taxon_list.ancestors
        stand_ins = {}
        for name in names:
            below = self.taxon_list.descendants([name]) & present
            topmost = [child for child in below if below.isdisjoint(ancestors(child))]
            stand_ins[name] = topmost[0] if len(topmost) == 1 and name not in present else name
        return stand_ins

    @property
    def _slides(self) -> list[SlideEvidence]:
        slides = [slide for drum in self.drums for _, slide in drum.slides]
        return slides + [sample.slide for sample in self.samples if sample.slide]

    def of_spores(self) -> "Evidence":
        """The evidence with the counts of spores in the place of the pollen."""
        drums = [replace(drum, slides=drum.spore_slides) for drum in self.drums]
        samples = [replace(sample, slide=sample.spore_slide) for sample in self.samples]
        return replace(self, drums=drums, samples=samples)

    @property
    def exposures(self) -> list[Span]:
        of_tape = [drum.tape.span for drum in self.drums]
        of_tables = [
            Span(int(records["start_s"].min()), int(records["end_s"].max()))
            for records in self.imported.values()
        ]
        return of_tape + of_tables + [sample.span for sample in self.samples]

    @property
    def spans(self) -> list[Span]:
        """Every stretch of time at whose ends something changes."""
        spans = [each.span for each in self.decisions] + [each.span for each in self.samples]
        spans += [*self.pump_off, *self.other_incidents]
        for drum in self.drums:
            spans += [drum.tape.span, *drum.tape.twice_exposed]
            for piece, slide in drum.slides:
                spans += [piece.span, slide.span_read(piece)]
        return spans

    def during(self, period: Span) -> "Evidence":
        """The evidence without the drums, slides and samples that were exposed at other times."""
        drums = [
            replace(
                drum,
                slides=[each for each in drum.slides if each[0].span.meets(period)],
                spore_slides=[each for each in drum.spore_slides if each[0].span.meets(period)],
            )
            for drum in self.drums
            if period.meets(drum.tape.span)
        ]
        samples = [sample for sample in self.samples if sample.span.meets(period)]
        return replace(self, drums=drums, samples=samples, imported=during(self.imported, period))

    def without_simulated(self) -> "Evidence":
        """The evidence as if the virtual microscope's scans had not been made."""
        drums = [
            replace(drum, slides=[each for each in drum.slides if not each[1].is_simulated])
            for drum in self.drums
        ]
        samples = [
            replace(each, slide=None) if each.slide and each.slide.is_simulated else each
            for each in self.samples
        ]
        real = {
            taxon: records[~records["is_simulated"]] for taxon, records in self.imported.items()
        }
        kept = {taxon: records for taxon, records in real.items() if len(records)}
        return replace(self, drums=drums, samples=samples, imported=kept)

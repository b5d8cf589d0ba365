"""Cuts a site's time wherever anything changes, and notes what is known of each segment."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.labels import UNIDENTIFIED
from exine.runtime.counts.audit_estimate import day_numbers
from exine.runtime.counts.audit_variance import SourceCounts
from exine.runtime.counts.evidence import (
    PLANNED,
    READ,
    SHARE_INSIDE,
    DrumEvidence,
    Evidence,
    SampleEvidence,
    SlideEvidence,
)
from exine.runtime.counts.statuses import NOTES, TOTAL, Flag, FlowBasis, Meter, Status
from exine.runtime.counts.tape import (
    DEPOSIT_MM2_PER_S,
    NOMINAL_FLOW_L_MIN,
    Piece,
    Span,
    air_m3_per_mm2,
    is_usual_flow,
)

STATUS_CODE = {status: code for code, status in enumerate(Status)}


class ReviewState(NamedTuple):
    """What decides a value's basis. Each array is above zero in the rows that have it."""

    evidence: NDArray[Any]
    """Grains, a count by eye, or a review of the whole slide."""
    automatic: NDArray[Any]
    """Grains that rest on the model alone."""
    audited: NDArray[Any]
    estimated: NDArray[Any]
    """Grains that an audit estimates."""
    unnamed: NDArray[Any]
    """Unidentified grains, or a count by eye, which may have left taxa out."""


class Timeline:
    """A site's evidence laid out in time, as arrays with one row for each segment.

    A segment lies in one interval, hour and slide. The constructor fills the arrays, and
    `strata.pool` reads them. Each report builds its own, in the thread that asked for it.
    """

    def __init__(
        self,
        evidence: Evidence,
        taxa: Sequence[str],
        interval_edges_s: Floats,
        hour_edges_s: Floats,
        band_edges_s: Floats | None,
    ) -> None:
        """`band_edges_s` is the 2 h grid, or None if the intervals cannot be made of it."""
        self._taxa, self._taxon_list = taxa, evidence.taxon_list
        self._interval_edges_s = interval_edges_s
        self._interval_lengths_s = np.diff(interval_edges_s)
        self._hour_edges_s, self._band_edges_s = hour_edges_s, band_edges_s
        cuts = np.array(evidence.spans, float).ravel()
        self.edges_s = np.unique(np.concatenate([interval_edges_s, hour_edges_s, cuts]))
        self.duration_s = np.diff(self.edges_s)
        self.interval = np.searchsorted(interval_edges_s, self.edges_s[:-1], "right") - 1
        size = len(self.duration_s)
        self.status = np.full(size, STATUS_CODE[Status.NO_SAMPLE])
        self.stratum = np.arange(size)
        """Segments with the same number are pooled."""
        self.areas_mm2 = np.zeros((size, 3))
        """Segments x 3: the planned, read and unreadable area."""
        self.even_share_mm2 = np.zeros(size)
        """What would be planned here if the slide's fields were spread evenly."""
        self.deposit_mm2 = self.duration_s * DEPOSIT_MM2_PER_S
        self.air_m3_per_mm2 = np.full((size, 2), np.nan)
        """Segments x 2: by the trap's own meter, and by a resistance-free one."""
        self.counts = np.zeros((size, len(taxa)))
        self.rounding = np.zeros_like(self.counts)
        """What makes whole grains of a divided count by eye, without changing their sum."""
        self.review = ReviewState(*np.zeros((len(ReviewState._fields), size)))
        self.sources = SourceCounts(list(taxa), evidence.taxon_list)
        self.is_unknown = np.zeros((size, len(taxa)), bool)
        self.is_lumped = np.zeros_like(self.is_unknown)
        """The taxon's grains may be among those that were named only as its parent."""
        self.notes = np.zeros((size, len(NOTES)), bool)

        is_withdrawn = np.zeros(size, bool)
        for span, withdrawn in evidence.decisions:
            is_withdrawn[self._during(span)] = withdrawn
        self._is_exposed = np.ones(size, bool)
        for span in evidence.pump_off:
            self._is_exposed[self._during(span)] = False
        for drum in evidence.drums:
            self._add_drum(drum)
        self.status[~self._is_exposed] = STATUS_CODE[Status.TRAP_OFF]
        for span in evidence.other_incidents:
            self._note(span, Flag.INCIDENT)
        for sample in evidence.samples:
            self._add_sample(sample)
            # A deposit cannot be divided in time.
            is_withdrawn[self._during(sample.span)] = is_withdrawn[self._during(sample.span)].any()
        self.status[is_withdrawn] = STATUS_CODE[Status.WITHDRAWN]

    def _during(self, span: Span) -> slice:
        return slice(*self.edges_s.searchsorted(span).tolist())

    def _mark(self, span: Span, status: Status) -> None:
        self.status[self._during(span)] = STATUS_CODE[status]

    def _note(self, span: Span, note: Flag | FlowBasis) -> None:
        self.notes[self._during(span), NOTES.index(note)] = True

    def _add_drum(self, drum: DrumEvidence) -> None:
        self._mark(drum.tape.span, Status.NOT_SCANNED)
        self._add_flows(drum, drum.tape.span)
        for piece, slide in drum.slides:
            self._mark(piece.span, Status.OUTSIDE_PLAN)
            self._add_piece(piece, slide)
        for span in drum.tape.twice_exposed:
            self._mark(span, Status.TWICE_EXPOSED)

    def _add_flows(self, drum: DrumEvidence, span: Span) -> None:
        own, free = (drum.flows_l_min.get(meter) for meter in (Meter.TRAP, Meter.RESISTANCE_FREE))
        flows_l_min = fmean(own or [NOMINAL_FLOW_L_MIN]), fmean(free or [np.nan])
        self.air_m3_per_mm2[self._during(span)] = [air_m3_per_mm2(flow) for flow in flows_l_min]
        self._note(span, FlowBasis.TRAP_METER if own else FlowBasis.NOMINAL)
        if not own:
            self._note(span, Flag.FLOW_ASSUMED)
        for meter, flows in drum.flows_l_min.items():
            if not all(is_usual_flow(flow, meter) for flow in flows):
                self._note(span, Flag.ODD_FLOW)

    def _add_piece(self, piece: Piece, slide: SlideEvidence) -> None:
        span = slide.span_read(piece)
        here = self._during(span)
        if here.start == here.stop:
            return
        cell_edges_s = self._band_edges_s if slide.pattern == "bands" else self._hour_edges_s
        lengths_s = self._interval_lengths_s.take(np.unique(self.interval[here]), mode="clip")
        if cell_edges_s is None or slide.is_too_coarse(piece.deposit, lengths_s):
            self._mark(span, Status.TOO_COARSE)
            return
        self._mark(span, Status.COUNTED)
        edges_s = self.edges_s[here.start : here.stop + 1]
        cells = np.searchsorted(cell_edges_s, edges_s[:-1], "right")
        # A band stands for two hours, which may reach onto the next slide.
        first_of_cell = here.start + np.searchsorted(cells, cells)
        self.stratum[here] = -1 - cells if slide.pattern == "bands" else first_of_cell
        by_eye, is_cut = slide.apportioned(
            piece.x_mm(edges_s), self.interval[here], self._is_exposed[here]
        )
        self.notes[here, NOTES.index(Flag.OTHER_EDGES)] = is_cut
        slide = slide.within(piece.deposit)
        self.areas_mm2[here] = slide.areas_mm2(piece.x_mm(edges_s))
        self.notes[here, NOTES.index(Flag.LOWER_BOUND)] = slide.is_crowded(piece.x_mm(edges_s))
        self.even_share_mm2[here] = self.areas_mm2[here, PLANNED].sum() * self._shares(here)
        self._add_taxa(here, slide, by_eye, piece)
        if by_eye:
            running = np.floor(self.counts[here].cumsum(axis=0).round(6) + 0.5)
            self.rounding[here] = np.diff(running, axis=0, prepend=0) - self.counts[here]

    def _add_sample(self, sample: SampleEvidence) -> None:
        if sample.slide is None:
            self._mark(sample.span, Status.NOT_SCANNED)
            return
        self._mark(sample.span, Status.TOO_COARSE)
        start_s, end_s = sample.span
        after = int(self._interval_edges_s.searchsorted((start_s + end_s) / 2, "right"))
        if not 0 < after < len(self._interval_edges_s):
            return
        home_start_s, home_end_s = self._interval_edges_s[after - 1 : after + 1]
        inside = Span(max(start_s, home_start_s), min(end_s, home_end_s))
        if inside.end_s - inside.start_s < SHARE_INSIDE * (end_s - start_s):
            return
        self._mark(inside, Status.COUNTED)
        self._note(inside, FlowBasis.STATED_VOLUME)
        here, deposit = self._during(inside), sample.deposit
        slide = sample.slide.within(deposit)
        shares = self._shares(here)
        self.stratum[here] = here.start
        self.areas_mm2[here] = shares[:, None] * slide.areas_mm2(np.array(deposit[::2]))
        self.notes[here, NOTES.index(Flag.LOWER_BOUND)] = slide.is_crowded(np.array(deposit[::2]))
        self.deposit_mm2[here] = shares * deposit.area_mm2
        self.air_m3_per_mm2[here, 0] = sample.air_m3 / deposit.area_mm2
        by_eye = {label: shares * it.sum() for label, it in (slide.counts_by_eye or {}).items()}
        self._add_taxa(here, slide, by_eye, None)

    def _shares(self, here: slice) -> Floats:
        shares: Floats = self.duration_s[here] / self.duration_s[here].sum()
        return shares

    def _add_taxa(
        self, here: slice, slide: SlideEvidence, by_eye: dict[str, Floats], piece: Piece | None
    ) -> None:
        """Adds a slide's grains. Without a piece x is no time, so all go to the first segment."""
        size = here.stop - here.start
        inner_edges_s = self.edges_s[here][1:] if piece else np.empty(0)
        self.notes[here, NOTES.index(Flag.SIMULATED)] = slide.is_simulated
        self.notes[here, NOTES.index(Flag.EDGES_UNCHECKED)] = slide.has_unchecked_edges

        def by_segment(points: Floats, kinds: int = 1) -> Floats:
            """Counts points by segment, and by kind (a point's third number) if there are any."""
            times_s = points[:, 0] if piece is None else piece.time_s(points[:, 0])
            cells = inner_edges_s.searchsorted(times_s, "right") * kinds
            if kinds > 1:
                cells += points[:, 2].astype(int)
            return np.bincount(cells, None, size * kinds).astype(float)

        counts = {label: by_segment(centres) for label, centres in slide.grains_mm.items()}
        counts |= by_eye
        counts[TOTAL] = sum(counts.values(), np.zeros(size))
        self.notes[here, NOTES.index(Flag.MANUAL)] = is_manual = slide.counts_by_eye is not None
        self.review.evidence[here] = counts[TOTAL] + is_manual + slide.is_reviewed
        self.review.automatic[here] = by_segment(slide.automatic_mm)
        self.review.unnamed[here] = counts.get(UNIDENTIFIED, 0) + is_manual
        taxon_list, with_children = self._taxon_list, dict(counts)
        for label, own in counts.items():
            for whole in taxon_list.sums_with(label):
                with_children[whole] = with_children.get(whole, 0) + own
        for column, taxon in enumerate(self._taxa):
            if taxon in with_children:
                self.counts[here, column] = with_children[taxon]
        found = [label for label, own in counts.items() if own.any()]
        if lumped := taxon_list.descendants(found) - taxon_list.with_sums(slide.taxa):
            self.is_lumped[here] = [taxon in lumped for taxon in self._taxa]
        if slide.unlabelled is not None:
            audit, points = slide.unlabelled
            strata = len(audit.is_measured)
            unlabelled = by_segment(points, strata).reshape(size, strata)
            days = day_numbers(audit.day_starts_s, self.edges_s[here])
            amounts = audit.source_amounts(days, unlabelled, counts, self.areas_mm2[here, READ])
            self.counts[here] += self.sources.add(audit, here.start, amounts)
            accepted = by_segment(points[points[:, 3] > 0])
            self.review.audited[here] = 1
            self.review.estimated[here] = accepted + amounts @ audit.rates.grains[:, 0]
            self.notes[here, NOTES.index(Flag.MISSES_UNCHECKED)] = not audit.covers_misses
        if slide.known_taxa is not None:
            known = taxon_list.with_sums(slide.known_taxa | {TOTAL, UNIDENTIFIED})
            self.is_unknown[here] = [taxon not in known for taxon in self._taxa]
            if slide.unlabelled is not None:
                self.is_unknown[here] = audit.is_unknown(
                    days, self._taxa, slide.known_taxa, taxon_list
                )

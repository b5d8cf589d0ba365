"""Loads the facts of one site and period."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, Table, and_, func, select

from exine.runtime.counts.evidence import DrumEvidence, Evidence, HoursDecision, SampleEvidence
from exine.runtime.counts.statuses import Meter
from exine.runtime.counts.tape import TURN_S, Span, Tape
from exine.runtime.store.audit.answers import AuditAnswersCache
from exine.runtime.store.counts.imported import imported_ends_s, imported_taxa, load_imported
from exine.runtime.store.counts.readers import ReaderChoice
from exine.runtime.store.counts.slide_evidence import load_slide_evidence
from exine.runtime.store.drums.drums import Drum, drums_where
from exine.runtime.store.drums.flows import flows_of
from exine.runtime.store.drums.slides import Slide, slides_where
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.sites import Site
from exine.runtime.store.tables import drums, incidents, samples, withdrawals

_DRUM_END_S = func.coalesce(drums.c.stop_s, drums.c.start_s + TURN_S)


def sampled_span(connection: Connection, site: Site) -> Span | None:
    """From the site's first exposure or imported value to its last."""
    of_drums = select(func.min(drums.c.start_s), func.max(_DRUM_END_S))
    of_samples = select(func.min(samples.c.start_s), func.max(samples.c.end_s))
    ends = imported_ends_s(connection, site) + [
        end
        for query, table in ((of_drums, drums), (of_samples, samples))
        for end in connection.execute(query.where(table.c.site_id == site.id)).one()
        if end is not None
    ]
    return Span(min(ends), max(ends)) if ends else None


def load_evidence(
    connection: Connection, site: Site, period: Span, choice: ReaderChoice | None = None
) -> Evidence:
    """The readings in force and the imported values, or only the chosen reader's readings."""
    start_s, end_s = period
    audits = AuditAnswersCache(connection)
    imported = {} if choice else load_imported(connection, site, period)
    is_chosen = [choice.is_slide] if choice else []
    is_drum = (drums.c.site_id == site.id) & (drums.c.start_s < end_s) & (start_s < _DRUM_END_S)
    of_drum = defaultdict(list)
    for slide in slides_where(connection, is_drum, *is_chosen):
        if slide.span.meets(period):
            of_drum[slide.drum].append(slide)
    drum_evidence = [
        _drum(connection, drum, of_drum[drum.name], choice)
        for drum in drums_where(connection, is_drum)
    ]
    timed = slides_where(
        connection, samples.c.site_id == site.id, _meets(samples, period), *is_chosen
    )
    sample_evidence = [
        SampleEvidence(
            slide.span, slide.air_m3, slide.deposit, *load_slide_evidence(audits, slide, choice)
        )
        for slide in timed
        if slide.air_m3 is not None
    ]
    # A sample that reaches past the period is withdrawn by a decision on that part too.
    reach = [start_s, end_s, *(end for slide in timed for end in slide.span)]
    decisions = _decisions(connection, site, Span(min(reach), max(reach)))
    # A count by eye is shared out over all of its exposed tape, which may reach past the period.
    reach += [end for mounted in of_drum.values() for slide in mounted for end in slide.span]
    pump_off = _incidents(connection, site, Span(min(reach), max(reach)), pump_off=True)
    others = _incidents(connection, site, period, pump_off=False)
    of_site = imported_taxa(connection, site) if imported else frozenset()
    return Evidence(
        drum_evidence,
        sample_evidence,
        pump_off,
        others,
        decisions,
        imported,
        of_site,
        taxa_of(connection),
    )


def _decisions(connection: Connection, site: Site, period: Span) -> list[HoursDecision]:
    query = select(withdrawals).where(withdrawals.c.site_id == site.id, _meets(withdrawals, period))
    rows = connection.execute(query.order_by(withdrawals.c.id))
    return [HoursDecision(Span(row.start_s, row.end_s), row.withdrawn) for row in rows]


def _incidents(connection: Connection, site: Site, period: Span, *, pump_off: bool) -> list[Span]:
    query = select(incidents).join(drums).where(drums.c.site_id == site.id)
    query = query.where(incidents.c.pump_off == pump_off, _meets(incidents, period))
    return [Span(row.start_s, row.end_s) for row in connection.execute(query)]


def _meets(table: Table, period: Span) -> ColumnElement[bool]:
    return and_(table.c.start_s < period.end_s, table.c.end_s > period.start_s)


def _drum(
    connection: Connection, drum: Drum, mounted: Sequence[Slide], choice: ReaderChoice | None
) -> DrumEvidence:
    tape = Tape(drum.start_s, drum.start_s + TURN_S) if drum.stop_s is None else drum.tape
    flows_l_min = defaultdict(list)
    for flow in flows_of(connection, drum.id):
        flows_l_min[Meter(flow.meter)].append(flow.flow_l_min)
    # A drum's audits are dropped with it, since a year of dirty tape's would take 200 MB.
    audits = AuditAnswersCache(connection)
    read = [(it.piece, *load_slide_evidence(audits, it, choice)) for it in mounted if it.piece]
    of_pollen = [(piece, pollen) for piece, pollen, _ in read if pollen]
    of_spores = [(piece, spores) for piece, _, spores in read if spores]
    return DrumEvidence(tape, flows_l_min, of_pollen, of_spores)

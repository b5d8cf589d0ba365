"""Which models counted a site's days."""

from collections import defaultdict
from datetime import date

from sqlalchemy import Connection, exists, func, select

from exine.core.geometry import PIECE_LENGTH_MM
from exine.runtime.counts.clock import DAY_S, days_from
from exine.runtime.counts.tape import TURN_S, Span
from exine.runtime.store.scans.rescans import scan_in_force
from exine.runtime.store.sites import Site
from exine.runtime.store.tables import drums, manual_counts, samples, scans, slides

_EDGE_S = drums.c.start_s + (slides.c.piece - drums.c.start_mark_mm / PIECE_LENGTH_MM) * DAY_S
_STOP_S = func.coalesce(drums.c.stop_s, drums.c.start_s + TURN_S)
_START_S = func.coalesce(samples.c.start_s, func.max(drums.c.start_s, _EDGE_S))
_END_S = func.coalesce(samples.c.end_s, func.min(_STOP_S, _EDGE_S + DAY_S))
_IS_BY_EYE = exists().where(manual_counts.c.slide_id == slides.c.id, manual_counts.c.is_in_force)
_SCANS = (
    select(_START_S, _END_S, scans.c.model_identity)
    .select_from(slides.outerjoin(drums).outerjoin(samples))
    .join(scans, scans.c.id == scan_in_force())
    .where(~_IS_BY_EYE, _START_S < _END_S)
)


def models_by_day(
    connection: Connection, site: Site, period: Span, *, with_simulated: bool = True
) -> dict[date, list[str]]:
    """The identities of the models behind each day's scans. A count by eye has none."""
    query = _SCANS.where(func.coalesce(drums.c.site_id, samples.c.site_id) == site.id)
    query = query.where(period.end_s > _START_S, period.start_s < _END_S)
    if not with_simulated:
        query = query.where(~scans.c.is_simulated)
    clock, models = site.clock, defaultdict(set)
    for start_s, end_s, identity in connection.execute(query):
        for day in days_from(clock.day_of(start_s + 0.5), clock.day_of(end_s - 0.5)):
            models[day].add(identity)
    return {day: sorted(identities) for day, identities in models.items()}

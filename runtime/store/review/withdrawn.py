"""Lists the hours that are withdrawn now, after all withdrawals and restorations."""

from typing import NamedTuple

from sqlalchemy import select

from exine.runtime.counts.tape import Span
from exine.runtime.store.database import Store
from exine.runtime.store.sites import Site
from exine.runtime.store.tables import journal, withdrawals


class Withdrawal(NamedTuple):
    span: Span
    who: str
    why: str


def withdrawn_hours(store: Store, site: Site, period: Span) -> list[Withdrawal]:
    """The withdrawn parts of the period, in order of time. The latest decision holds."""
    query = (
        select(*withdrawals.c["start_s", "end_s", "withdrawn"], *journal.c["who", "why"])
        .join(journal, journal.c.id == withdrawals.c.journal_id)
        .where(withdrawals.c.site_id == site.id)
        .where(withdrawals.c.start_s < period.end_s, withdrawals.c.end_s > period.start_s)
    )
    with store.reading() as connection:
        rows = connection.execute(query.order_by(withdrawals.c.id)).all()
    found: list[Withdrawal] = []
    for start_s, end_s, is_withdrawn, who, why in rows:
        found = [
            each._replace(span=rest)
            for each in found
            for rest in (
                Span(each.span.start_s, min(each.span.end_s, start_s)),
                Span(max(each.span.start_s, end_s), each.span.end_s),
            )
            if rest.start_s < rest.end_s
        ]
        if is_withdrawn:
            span = Span(max(start_s, period.start_s), min(end_s, period.end_s))
            found.append(Withdrawal(span, who, why))
    return sorted(found)

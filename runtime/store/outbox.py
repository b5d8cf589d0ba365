"""The days that the server has yet to get, and the state of the link to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from exine.runtime.counts.clock import YEARS, SiteClock
from exine.runtime.store.database import Store
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.sites import IS_REAL_SITE, Site
from exine.runtime.store.tables import changed_spans, sites, sync_days, sync_link
from exine.runtime.store.triggers import QUEUE_EVERYTHING

_QUEUE_DAY = insert(sync_days).prefix_with("OR REPLACE").values(is_queued=True)
_SETTLE_DAY = update(sync_days).where(
    sync_days.c.site_id == bindparam("site"), sync_days.c.day == bindparam("date")
)


class SiteDay(NamedTuple):
    site_id: int
    day: date


@dataclass(frozen=True)
class Link:
    """The one row of `sync_link`: what the station knows of its exchange with the server."""

    needs_everything: bool
    """Every day is to be queued again."""
    was_restored: bool
    batch_number: int
    """The number of the last batch that was sent."""
    acknowledged: dict[str, Any] | None
    """The last batch that the server is known to have."""
    unanswered: list[str]
    """The ids of later batches, which it may have."""
    held_days: int
    last_success_s: int | None
    last_error: str | None
    method_version: int
    """The method in which the server has the days that are not queued."""
    sync_format: int
    """The format in which it has them."""
    taxon_list: str
    """The fingerprint of the taxon list by which they were named."""


def read_link(connection: Connection) -> Link:
    return Link(*connection.execute(select(sync_link)).one()[1:])


def change_link(connection: Connection, **values: Any) -> None:
    connection.execute(update(sync_link).values(values))


def note_restored(store: Store) -> None:
    """Call it when the database was put back from a backup, before the next sync."""
    with store.writing() as connection:
        change_link(connection, was_restored=True)


def note_versions(connection: Connection, method_version: int, sync_format: int) -> None:
    """Has every day sent again if a version or the taxon list has changed since the last sync.

    Only the process that sends may call it. Otherwise a sender from before an upgrade, which is
    still running, would empty the queue with its old figures.
    """
    link = read_link(connection)
    versions = {
        "method_version": method_version,
        "sync_format": sync_format,
        "taxon_list": taxa_of(connection).fingerprint,
    }
    if any(getattr(link, name) != version for name, version in versions.items()):
        change_link(connection, needs_everything=True, **versions)


def queue_changed_days(connection: Connection) -> None:
    """Only the one process that sends may call it, since `settle` trusts that nobody else did."""
    if read_link(connection).needs_everything:
        connection.exec_driver_sql(QUEUE_EVERYTHING)
        connection.execute(update(sync_days).values(is_queued=True, refusal=None))
        change_link(connection, needs_everything=False)
    if days := _changed_days(connection):
        connection.execute(_QUEUE_DAY, [each._asdict() for each in days])
    connection.execute(delete(changed_spans))


def waiting_days(connection: Connection) -> dict[SiteDay, str | None]:
    """Each day that the server lacks, with the reason if it has refused it."""
    query = select(sync_days)
    if not read_link(connection).needs_everything:
        query = query.where(sync_days.c.is_queued)
    queued = {SiteDay(row.site_id, row.day): row.refusal for row in connection.execute(query)}
    return queued | dict.fromkeys(_changed_days(connection))


def settle(connection: Connection, refusals: Mapping[SiteDay, str | None]) -> None:
    """A day without a refusal has arrived. A refused one stays in the queue."""
    rows = [
        {"site": site_id, "date": day, "is_queued": refusal is not None, "refusal": refusal}
        for (site_id, day), refusal in refusals.items()
    ]
    if rows:
        connection.execute(_SETTLE_DAY, rows)


def days_of_span(clock: SiteClock, start_s: float, end_s: float) -> Iterator[date]:
    first, last = clock.day_of(start_s), clock.day_of(end_s - 1e-3)
    days = (first + timedelta(days=number) for number in range((last - first).days + 1))
    return (day for day in days if day.year in YEARS)


def _changed_days(connection: Connection) -> set[SiteDay]:
    real_sites = connection.execute(select(sites).where(IS_REAL_SITE))
    clocks = {row.id: Site(*row).clock for row in real_sites}
    return {
        SiteDay(site_id, day)
        for site_id, start_s, end_s in connection.execute(select(changed_spans))
        if site_id in clocks
        for day in days_of_span(clocks[site_id], start_s, end_s)
    }

"""The state of the network: its sites, stations, users and revisions."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from typing import Any

from sqlalchemy import Connection, Row, func, select

from exine.runtime.counts.clock import days_from
from exine.runtime.counts.values import is_checked
from exine.runtime.network.server.site_report import clock_of
from exine.runtime.network.server.tables import (
    batches,
    days,
    in_force,
    revisions,
    sites,
    stations,
    users,
)
from exine.runtime.network.server.visibility import Visibility

RECENT_DAYS = 30
MAX_REVISIONS = 10_000


@dataclass(frozen=True)
class StationState:
    name: str
    last_contact: datetime | None
    is_revoked: bool
    clone_seen: datetime | None
    """When a second machine last tried to use its token."""


@dataclass(frozen=True)
class DailyTotal:
    day: date
    grains_per_m3: float | None


@dataclass(frozen=True)
class SiteState:
    name: str
    timezone: str
    day_start_hour: int
    visibility: str
    first_day: date | None
    last_sampled: datetime | None
    """The end of the last interval that has a value."""
    completeness: float | None
    """The share of `recent` that has a daily value, shown or not."""
    recent: list[DailyTotal]
    """The 30 days up to the last that was counted to its end, or as many as the site has run."""
    station: StationState | None
    """Like `held_days`, only for those who are logged in."""
    held_days: int | None


@dataclass(frozen=True)
class RevisionEntry:
    revision: int
    day: date
    received: datetime | None
    station: str
    state: str
    """`in-force`, `held` or `superseded`."""
    total_grains_per_m3: float | None
    basis: str | None
    method_version: int
    """Of the method by which the station worked out these figures."""


def site_states(connection: Connection, *, is_user: bool) -> list[SiteState]:
    query = select(sites).order_by(sites.c.key)
    if not is_user:
        query = query.where(sites.c.visibility != Visibility.PRIVATE.value)
    return [
        site_state(connection, site, is_user=is_user) for site in connection.execute(query).all()
    ]


def site_state(connection: Connection, site: Row[Any], *, is_user: bool) -> SiteState:
    clock = clock_of(site)
    summary = select(
        func.min(revisions.c.exposed_from_s),
        func.max(revisions.c.counted_until_s),
        func.count(days.c.held_revision_id),
    )
    of_site = days.c.site_id == site.id
    start_s, end_s, held = connection.execute(summary.select_from(in_force).where(of_site)).one()
    recent, completeness = [], None
    if start_s is not None and end_s is not None:
        last = max(clock.day_of(end_s) - timedelta(days=1), clock.day_of(start_s))
        first = max(last - timedelta(days=RECENT_DAYS - 1), clock.day_of(start_s))
        totals = select(days.c.day, revisions.c.total_per_m3, revisions.c.basis)
        totals = totals.select_from(in_force).where(of_site, days.c.day.between(first, last))
        rows = connection.execute(totals).all()
        sees_all = is_user or site.visibility == Visibility.PUBLIC_ALL.value
        shown = {row.day: row.total_per_m3 for row in rows if sees_all or is_checked(row.basis)}
        recent = [DailyTotal(day, shown.get(day)) for day in days_from(first, last)]
        completeness = sum(row.total_per_m3 is not None for row in rows) / len(recent)
    return SiteState(
        name=site.name,
        timezone=site.timezone,
        day_start_hour=site.day_start_hour,
        visibility=site.visibility,
        first_day=None if start_s is None else clock.day_of(start_s),
        last_sampled=None if end_s is None else clock.local(end_s),
        completeness=completeness,
        recent=recent,
        station=station_states(connection, id=site.station_id)[0] if is_user else None,
        held_days=held if is_user else None,
    )


def station_states(connection: Connection, **only: int) -> list[StationState]:
    rows = connection.execute(select(stations).filter_by(**only).order_by(stations.c.key))
    return [
        StationState(row.name, _utc(row.last_contact_s), not row.token_hash, _utc(row.clone_seen_s))
        for row in rows
    ]


def user_names(connection: Connection) -> list[str]:
    return list(connection.scalars(select(users.c.name).order_by(users.c.key)))


def revisions_of(
    connection: Connection,
    site: Row[Any],
    first: date | None,
    last: date | None,
    limit: int = MAX_REVISIONS,
) -> list[RevisionEntry]:
    """The revisions of a site's days, the newest first."""
    of_day = (days.c.site_id == revisions.c.site_id) & (days.c.day == revisions.c.day)
    query = (
        select(revisions, batches.c.received_s, batches.c.method_version, stations.c.name)
        .add_columns(days.c.revision_id, days.c.held_revision_id)
        .select_from(revisions.join(batches).join(stations).join(days, of_day))
        .where(revisions.c.site_id == site.id)
        .where(revisions.c.day.between(first or date.min, last or date.max))
    )
    return [
        RevisionEntry(
            revision=row.id,
            day=row.day,
            received=_utc(row.received_s),
            station=row.name,
            state={row.revision_id: "in-force", row.held_revision_id: "held"}.get(
                row.id, "superseded"
            ),
            total_grains_per_m3=row.total_per_m3,
            basis=row.basis,
            method_version=row.method_version,
        )
        for row in connection.execute(query.order_by(revisions.c.id.desc()).limit(limit))
    ]


def _utc(seconds: int | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, timezone.utc)

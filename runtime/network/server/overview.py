"""The state of the network: its sites, stations, users and revisions."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from typing import Any

from packaging.version import InvalidVersion, Version
from sqlalchemy import Connection, Row, Select, bindparam, func, select

from exine.runtime.counts.clock import days_from
from exine.runtime.counts.values import is_checked
from exine.runtime.network.server.site_report import as_site, of_end_day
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
from exine.runtime.network.sync.station_facts import VERSION
from exine.runtime.store.site_details import DETAILS

RECENT_DAYS = 30
MAX_REVISIONS = 10_000
SILENT_AFTER = timedelta(days=1)

_COPIED = ("name", "timezone", "day_start_hour", "visibility", *DETAILS)
_TOTALS = (
    select(days.c.day, *revisions.c["total_per_m3", "basis", "is_simulated"])
    .add_columns(revisions.c.is_total_lower_bound)
    .select_from(in_force)
    .where(days.c.site_id == bindparam("site"), revisions.c.has_daily_value)
    .where(days.c.day.between(bindparam("first"), bindparam("last")))
)


@dataclass(frozen=True)
class StationState:
    name: str
    last_contact: datetime | None
    is_revoked: bool
    clone_seen: datetime | None
    """When a second machine last tried to use its token."""
    software: str | None
    model: str | None
    last_audit: datetime | None
    is_silent: bool
    is_behind: bool
    """Its software is older than the server's."""


@dataclass(frozen=True)
class DailyTotal:
    day: date
    grains_per_m3: float | None = None
    basis: str | None = None
    """It is there if any taxon has a value to show, even where there is no total."""
    is_simulated: bool = False
    is_lower_bound: bool = False

    @property
    def is_automatic(self) -> bool:
        return self.basis is not None and not is_checked(self.basis)


@dataclass(frozen=True)
class SiteState:
    name: str
    timezone: str
    day_start_hour: int
    visibility: str
    latitude: float | None
    longitude: float | None
    height_m: float | None
    description: str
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


def visible_sites(*, is_user: bool) -> Select[Any]:
    query = select(sites).order_by(sites.c.key)
    return query if is_user else query.where(sites.c.visibility != Visibility.PRIVATE.value)


def site_states(connection: Connection, *, is_user: bool, **only: int) -> list[SiteState]:
    """It reads only the first and the last days, however many years there are."""
    of_site = days.c.site_id == sites.c.id
    query = visible_sites(is_user=is_user).filter_by(**only)
    rows = connection.execute(
        query.add_columns(
            of_end_day(revisions.c.exposed_from_s, of_site, is_last=False).label("start_s"),
            of_end_day(revisions.c.counted_until_s, of_site, is_last=True).label("end_s"),
        )
    ).all()
    held = select(days.c.site_id, func.count()).where(days.c.held_revision_id.is_not(None))
    held_days = {row[0]: row[1] for row in connection.execute(held.group_by(days.c.site_id))}
    of_station = _station_states(connection)
    states = []
    for site in rows:
        clock = as_site(site).clock
        recent, completeness = _recent(connection, site, is_user=is_user)
        states.append(
            SiteState(
                **{name: getattr(site, name) for name in _COPIED},
                first_day=None if site.start_s is None else clock.day_of(site.start_s),
                last_sampled=None if site.end_s is None else clock.local(site.end_s),
                completeness=completeness,
                recent=recent,
                station=of_station[site.station_id] if is_user else None,
                held_days=held_days.get(site.id, 0) if is_user else None,
            )
        )
    return states


def _recent(
    connection: Connection, site: Row[Any], *, is_user: bool
) -> tuple[list[DailyTotal], float | None]:
    if site.start_s is None or site.end_s is None:
        return [], None
    clock = as_site(site).clock
    last = max(clock.day_of(site.end_s) - timedelta(days=1), clock.day_of(site.start_s))
    first = max(last - timedelta(days=RECENT_DAYS - 1), clock.day_of(site.start_s))
    rows = connection.execute(_TOTALS, {"site": site.id, "first": first, "last": last}).all()
    sees_all = is_user or site.visibility == Visibility.PUBLIC_ALL.value
    shown = {row.day: DailyTotal(*row) for row in rows if sees_all or is_checked(row.basis)}
    recent = [shown.get(day) or DailyTotal(day) for day in days_from(first, last)]
    return recent, len(rows) / len(recent)


def station_states(connection: Connection) -> list[StationState]:
    return list(_station_states(connection).values())


def _station_states(connection: Connection) -> dict[int, StationState]:
    now = datetime.now(timezone.utc)
    states = {}
    for row in connection.execute(select(stations).order_by(stations.c.key)):
        contact = _utc(row.last_contact_s)
        states[row.id] = StationState(
            name=row.name,
            last_contact=contact,
            is_revoked=not row.token_hash,
            clone_seen=_utc(row.clone_seen_s),
            software=row.software,
            model=row.model,
            last_audit=_utc(row.last_audit_s),
            is_silent=bool(row.token_hash) and (contact is None or now - contact > SILENT_AFTER),
            is_behind=row.software is not None and _is_older(row.software),
        )
    return states


def _is_older(software: str) -> bool:
    """Than the server's. What follows a + names a commit, and has no order."""
    try:
        return Version(Version(software).public) < Version(Version(VERSION).public)
    except InvalidVersion:
        return True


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

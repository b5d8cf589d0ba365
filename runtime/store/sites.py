"""Sites: the places where traps stand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, insert, select, update

from exine.core.errors import InputError
from exine.runtime.counts.clock import SiteClock, known_zones
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.names import free_name, id_of, name_key
from exine.runtime.store.site_details import checked_details
from exine.runtime.store.tables import drums, samples, sites, slides

REFERENCE_SITE = "(reference slides)"
"""Every slide needs a site. Reference slides have this one, which is never reported or synced."""
IS_REAL_SITE = sites.c.name != REFERENCE_SITE


@dataclass(frozen=True)
class Site:
    id: int
    name: str
    timezone: str
    day_start_hour: int
    latitude: float | None = None
    longitude: float | None = None
    height_m: float | None = None
    description: str = ""

    @property
    def clock(self) -> SiteClock:
        return SiteClock(ZoneInfo(self.timezone), self.day_start_hour)

    @property
    def is_real(self) -> bool:
        return self.name != REFERENCE_SITE


def add_site(
    store: Store,
    name: str,
    timezone: str,
    *,
    day_start_hour: int = 0,
    details: Mapping[str, Any] | None = None,
    by: Signature = UNEXPLAINED,
) -> Site:
    """`details` holds any of the fields of SiteDetails."""
    values = {"timezone": zone_name(timezone), "day_start_hour": _hour(day_start_hour)}
    given = checked_details(dict(details or {}))
    values |= {key: value for key, value in given.items() if value not in (None, "")}
    with store.writing() as connection:
        row = insert(sites).values(name=_free_name(connection, name), **values)
        site = site_by_id(connection, journal.inserted_id(connection, row))
        journal.log(connection, site.id, by, "add", f"site {site.name}", values)
    return site


def correct_site(
    store: Store,
    name: str,
    *,
    by: Signature,
    new_name: str | None = None,
    timezone: str | None = None,
    day_start_hour: int | None = None,
    details: Mapping[str, Any] | None = None,
) -> Site:
    """Corrects a site. A new zone moves the days' edges, but no instant that was logged.

    In `details`, None erases a number, and what is left out stays.
    """
    with store.writing() as connection:
        site = site_by_name(connection, name)
        values = {
            "name": None if new_name is None else _free_name(connection, new_name, site.id),
            "timezone": None if timezone is None else zone_name(timezone),
            "day_start_hour": None if day_start_hour is None else _hour(day_start_hour),
        }
        changes = journal.apply_changes(connection, sites, site.id, values)
        for key, value in checked_details({**vars(site), **(details or {})}).items():
            if value != getattr(site, key):
                changes[key] = [getattr(site, key), value]
                connection.execute(update(sites).filter_by(id=site.id).values({key: value}))
        journal.log_correction(connection, site.id, by, f"site {site.name}", changes)
        return site_by_id(connection, site.id)


def get_site(store: Store, name: str) -> Site:
    """Any site, that of the reference slides too, whose grains can be reviewed."""
    with store.reading() as connection:
        return site_by_id(connection, id_of(connection, sites, name))


def list_sites(store: Store) -> list[Site]:
    """The real sites. The server hears of no other."""
    query = select(sites).where(IS_REAL_SITE).order_by(sites.c.name)
    with store.reading() as connection:
        return [Site(*row) for row in connection.execute(query)]


def site_by_name(connection: Connection, name: str) -> Site:
    """A real site: one that can have drums, samples and concentrations."""
    _check_real(name)
    return site_by_id(connection, id_of(connection, sites, name))


def reference_site(connection: Connection) -> Site:
    """The site of the reference slides, which is made when it is first needed."""
    row = insert(sites).values(name=REFERENCE_SITE, timezone="UTC", day_start_hour=0)
    connection.execute(row.prefix_with("OR IGNORE"))
    return site_by_id(connection, id_of(connection, sites, REFERENCE_SITE))


def site_by_id(connection: Connection, site_id: int) -> Site:
    return Site(*connection.execute(select(sites).where(sites.c.id == site_id)).one())


def check_sole_exposure(
    connection: Connection, site: Site, start_s: int, end_s: int | None
) -> None:
    """Refuses a drum or sample, just written, whose time overlaps another's at the site."""
    until_s = float("inf") if end_s is None else end_s
    if until_s <= start_s:
        raise InputError(
            f"The end, {site.clock.text(until_s)}, is not after the start, "
            f"{site.clock.text(start_s)}."
        )
    on_drums = select("drum " + drums.c.name, drums.c.start_s, drums.c.stop_s).where(
        drums.c.site_id == site.id,
        drums.c.start_s < until_s,
        drums.c.stop_s.is_(None) | (drums.c.stop_s > start_s),
    )
    as_samples = (
        select("sample " + slides.c.name, samples.c.start_s, samples.c.end_s)
        .join_from(samples, slides)
        .where(samples.c.site_id == site.id, samples.c.start_s < until_s, samples.c.end_s > start_s)
    )
    found = connection.execute(on_drums.union_all(as_samples).limit(3)).all()
    if len(found) > 1:
        spans = (
            f"{name} ({site.clock.text(start)} to {site.clock.text(end) if end else 'no stop yet'})"
            for name, start, end in found
        )
        raise InputError(
            f"These would overlap at {site.name}: {' and '.join(spans)}. "
            "Correct the times, or give a second trap a site of its own."
        )


def zone_name(name: str) -> str:
    zones = {zone.lower(): zone for zone in known_zones()}
    if name.strip().lower() not in zones:
        raise InputError(f"{name!r} is not a time zone. Give one like Europe/Madrid or UTC.")
    return zones[name.strip().lower()]


def _free_name(connection: Connection, name: str, own_id: int | None = None) -> str:
    _check_real(name)
    return free_name(connection, sites, name, own_id)


def _check_real(name: str) -> None:
    if name_key(name) == REFERENCE_SITE:
        raise InputError(
            f"{REFERENCE_SITE} is kept for slides that only teach. It has no concentrations."
        )


def _hour(hour: int) -> int:
    if hour not in range(24):
        raise InputError(f"A day must begin at a whole hour from 0 to 23, not at {hour}.")
    return hour

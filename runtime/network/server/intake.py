"""The server's side of the sync protocol: one chain of batches for each station."""

import time
from http import HTTPStatus
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection, Row, exists, func, insert, select, update
from starlette.exceptions import HTTPException

from exine.runtime.counts.clock import known_zones
from exine.runtime.network.server.history import Revision, store_revision
from exine.runtime.network.server.tables import batches, days, revisions, sites, stations
from exine.runtime.network.sync import versions
from exine.runtime.network.sync.protocol import (
    Batch,
    DayRecord,
    Hello,
    Position,
    Receipt,
    Welcome,
)
from exine.runtime.store.engine import Database
from exine.runtime.store.names import name_key
from exine.runtime.store.site_details import DETAILS

_CLONED = (
    "Another machine has sent batches with this station's token, so one may be a clone of the "
    "other: give this one a station and token of its own. If this one was restored from a backup "
    "or replaces the other, run `exine sync rejoin`."
)


def greet(database: Database, station: Row[Any], hello: Hello) -> Welcome:
    """Compares the station's idea of its history with the server's."""
    with database.writing() as connection:
        head = _head(connection, station.id)
        known = hello.acknowledged
        known_id = known and known.id
        is_in_step = (head and head.id) in (known_id, *hello.unanswered)
        common = _batch(connection, station.id, known_id) if known_id else None
        # The server was rebuilt, or restored from a backup of its own.
        is_behind = bool(known and not common and (head is None or head.number < known.number))
        has_diverged = not (is_in_step or is_behind)
        is_refused = has_diverged and not hello.was_restored
        if not is_refused:
            _describe_sites(connection, station.id, hello)
            facts = hello.model_dump(include={"software", "model", "last_audit_s"})
            _note(connection, station.id, last_contact_s=int(time.time()), **facts)
        elif hello.insists:
            _note(connection, station.id, clone_seen_s=int(time.time()))
        if has_diverged and hello.was_restored:
            _protect(connection, station.id, after_batch=common.id if common else 0)
            _note(connection, station.id, clone_seen_s=None)
        welcome = Welcome(
            station=station.name,
            sites=[site.name for site in _sites(connection, station.id)],
            head=head,
            needs_everything=is_behind,
            held_days=_held_days(connection, station.id),
        )
    if is_refused:
        raise HTTPException(HTTPStatus.CONFLICT, _CLONED)
    return welcome


def receive(database: Database, station: Row[Any], batch: Batch) -> Receipt:
    """A batch that comes twice gets the same receipt, and one out of turn changes nothing."""
    checked = [_checked(record, batch.format) for record in batch.records]
    with database.writing() as connection:
        if earlier := _batch(connection, station.id, batch.id):
            return Receipt(refusals=earlier.refusals, held_days=_held_days(connection, station.id))
        head = _head(connection, station.id)
        if batch.after != (head and head.id):
            message = "This batch does not follow the server's newest. Begin again with a hello."
            raise HTTPException(HTTPStatus.PRECONDITION_FAILED, message)
        site_ids = {site.key: site.id for site in _sites(connection, station.id)}
        refusals = [_refusal(each, station.name, site_ids) for each in checked]
        now_s = int(time.time())
        values = {"number": batch.number, "batch_id": batch.id, "refusals": refusals}
        values |= {"method_version": batch.method_version, "received_s": now_s}
        values["software"] = batch.software
        added = insert(batches).values(station_id=station.id, **values)
        row_id = connection.execute(added.returning(batches.c.id)).scalar_one()
        for revision, refusal in zip(checked, refusals, strict=True):
            if isinstance(revision, Revision) and refusal is None:
                store_revision(connection, site_ids[name_key(revision.site)], row_id, revision)
        _note(connection, station.id, last_contact_s=now_s)
        return Receipt(refusals=refusals, held_days=_held_days(connection, station.id))


def first_fault(error: ValidationError) -> str:
    fault = error.errors(include_input=False)[0]
    place = ".".join(map(str, fault["loc"]))[:150] or "top level"
    return f"{place}: {fault['msg'].removeprefix('Value error, ')[:250]}."


def _checked(record: Any, its_format: int) -> Revision | str:
    """The record as a revision in today's format, or the reason to refuse it."""
    if its_format < versions.FORMAT:
        try:
            steps = record["steps"].items()
            converted = {step: versions.in_current_format(it, its_format) for step, it in steps}
        except (AttributeError, LookupError, TypeError, ValueError):
            return f"steps: this is not a record of sync format {its_format}."
        record = record | {"steps": converted}
    try:
        return Revision.of(DayRecord.model_validate(record))
    except ValidationError as error:
        return first_fault(error)


def _refusal(checked: Revision | str, station: str, site_ids: dict[str, int]) -> str | None:
    if isinstance(checked, str):
        return checked
    if name_key(checked.site) not in site_ids:
        return f"Station {station} may not write site {checked.site}."
    return None


def _head(connection: Connection, station_id: int) -> Position | None:
    query = select(batches).filter_by(station_id=station_id).order_by(batches.c.id.desc())
    row = connection.execute(query.limit(1)).first()
    return None if row is None else Position(number=row.number, id=row.batch_id)


def _batch(connection: Connection, station_id: int, batch_id: str) -> Row[Any] | None:
    query = select(batches).filter_by(station_id=station_id, batch_id=batch_id)
    return connection.execute(query).first()


def _sites(connection: Connection, station_id: int) -> list[Row[Any]]:
    return list(connection.execute(select(sites).filter_by(station_id=station_id)))


def _note(connection: Connection, station_id: int, **values: int | None) -> None:
    connection.execute(update(stations).filter_by(id=station_id).values(values))


def _describe_sites(connection: Connection, station_id: int, hello: Hello) -> None:
    is_empty = ~exists().where(days.c.site_id == sites.c.id)
    for site in hello.sites:
        own = update(sites).filter_by(station_id=station_id, key=name_key(site.name))
        connection.execute(own.values(site.model_dump(include=set(DETAILS))))
        if site.timezone in known_zones():
            clock = site.model_dump(include={"timezone", "day_start_hour"})
            connection.execute(own.where(is_empty).values(clock))


def _protect(connection: Connection, station_id: int, after_batch: int) -> None:
    """Marks the days that were revised after the backup was taken."""
    own_sites = select(sites.c.id).filter_by(station_id=station_id)
    newer = select(revisions.c.id).where(
        revisions.c.site_id.in_(own_sites), revisions.c.batch > after_batch
    )
    connection.execute(update(days).where(days.c.revision_id.in_(newer)).values(is_protected=True))


def _held_days(connection: Connection, station_id: int) -> int:
    query = select(func.count(days.c.held_revision_id)).select_from(days.join(sites))
    return connection.execute(query.where(sites.c.station_id == station_id)).scalar_one()

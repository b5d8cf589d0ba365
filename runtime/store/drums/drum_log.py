"""What was noted while a drum ran: flow readings and incidents."""

from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import Table, delete, insert, select

from exine.core.errors import InputError
from exine.runtime.counts.clock import DAY_S
from exine.runtime.counts.statuses import Meter
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.drums.doubts import OddPolicy, gathering_doubts
from exine.runtime.store.drums.drums import Drum, drum_by_name
from exine.runtime.store.drums.flows import FlowReading, flows_of, insert_flow
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.tables import flow_readings, incidents


@dataclass(frozen=True)
class Incident:
    id: int
    drum_id: int
    start_s: int
    end_s: int
    pump_off: bool
    note: str


@dataclass(frozen=True)
class DrumLog:
    drum: Drum
    flows: list[FlowReading]
    incidents: list[Incident]


def add_flow(
    store: Store,
    drum: str,
    flow_l_min: float,
    *,
    meter: Meter = Meter.TRAP,
    at: datetime | None = None,
    accept_odd: OddPolicy = False,
    by: Signature = UNEXPLAINED,
) -> FlowReading:
    with store.writing() as connection, gathering_doubts(accept_odd) as doubts:
        found = drum_by_name(connection, drum)
        at_s = None if at is None else found.site.clock.seconds(at)
        if at_s is not None:
            _check_during(found, at_s - DAY_S, at_s + DAY_S)
        reading = insert_flow(connection, found.id, flow_l_min, Meter(meter), at_s, doubts)
        subject = f"flow of drum {found.name}"
        journal.log(connection, found.site.id, by, "add", subject, asdict(reading))
    return reading


def add_incident(
    store: Store,
    drum: str,
    start: datetime,
    end: datetime,
    *,
    pump_off: bool,
    note: str = "",
    by: Signature = UNEXPLAINED,
) -> Incident:
    """Logs an incident. With `pump_off` its time gives no values; otherwise they are flagged."""
    with store.writing() as connection:
        found = drum_by_name(connection, drum)
        start_s, end_s = map(found.site.clock.seconds, (start, end))
        if end_s <= start_s:
            raise InputError("An incident must end after it starts.")
        _check_during(found, start_s, end_s)
        note = journal.checked_text(note)
        values = {"start_s": start_s, "end_s": end_s, "pump_off": pump_off, "note": note}
        row = insert(incidents).values(drum_id=found.id, **values)
        incident_id = journal.inserted_id(connection, row)
        journal.log(connection, found.site.id, by, "add", f"incident of drum {found.name}", values)
    return Incident(incident_id, found.id, start_s, end_s, pump_off, note)


def retract_flow(store: Store, drum: str, reading_id: int, *, by: Signature) -> None:
    _retract(store, drum, flow_readings, "flow", reading_id, by)


def retract_incident(store: Store, drum: str, incident_id: int, *, by: Signature) -> None:
    _retract(store, drum, incidents, "incident", incident_id, by)


def get_drum_log(store: Store, drum: str) -> DrumLog:
    with store.reading() as connection:
        found = drum_by_name(connection, drum)
        query = select(incidents).where(incidents.c.drum_id == found.id)
        noted = [Incident(*row) for row in connection.execute(query.order_by(incidents.c.start_s))]
        return DrumLog(found, flows_of(connection, found.id), noted)


def _retract(store: Store, drum: str, table: Table, kind: str, row_id: int, by: Signature) -> None:
    by.require_reason()
    with store.writing() as connection:
        found = drum_by_name(connection, drum)
        rows = connection.execute(select(table).where(table.c.drum_id == found.id))
        row = next((row for row in rows.all() if row.id == row_id), None)
        if row is None:
            raise InputError(
                f"Drum {found.name} has no {kind} {row_id}.", command_hint="See `exine drum show`."
            )
        connection.execute(delete(table).where(table.c.id == row_id))
        subject = f"{kind} of drum {found.name}"
        journal.log(connection, found.site.id, by, "retract", subject, row._asdict())


def _check_during(drum: Drum, start_s: int, end_s: int) -> None:
    if end_s <= drum.start_s or (drum.stop_s is not None and start_s >= drum.stop_s):
        clock = drum.site.clock
        until = "" if drum.stop_s is None else f" to {clock.text(drum.stop_s)}"
        raise InputError(
            f"That is outside the time of drum {drum.name}, from {clock.text(drum.start_s)}{until}."
        )

"""Drums: when each was on the trap. A time without an offset is the site's local time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from exine.core.errors import InputError
from exine.core.geometry import PIECE_LENGTH_MM
from exine.runtime.counts.clock import DAY_S, HOUR_S
from exine.runtime.counts.statuses import Meter
from exine.runtime.counts.tape import TURN_S, Tape
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.drums.doubts import OddPolicy, future_doubts, gathering_doubts
from exine.runtime.store.drums.flows import insert_flow
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.names import free_name, id_of
from exine.runtime.store.sites import Site, check_sole_exposure, site_by_name
from exine.runtime.store.tables import drums, flow_readings, incidents, sites, slides

# A script may log the weeks to come. A time further ahead has most likely a mistyped year.
_PLANNED_AHEAD_S = 366 * DAY_S


@dataclass(frozen=True)
class Drum:
    id: int
    name: str
    site: Site
    start_s: int
    stop_s: int | None
    """None while the drum is on the trap."""
    start_mark_mm: float

    @property
    def tape(self) -> Tape:
        if self.stop_s is None:
            raise InputError(
                f"Drum {self.name} has no stop time.",
                command_hint="Give it with `exine drum stop`.",
            )
        return Tape(self.start_s, self.stop_s, self.start_mark_mm)


def add_drum(
    store: Store,
    site: str,
    start: datetime,
    stop: datetime | None = None,
    *,
    name: str | None = None,
    flows_l_min: Sequence[float] = (),
    start_mark_mm: float = 0.0,
    accept_odd: OddPolicy = False,
    by: Signature = UNEXPLAINED,
) -> Drum:
    """Logs a drum. The flows are from the trap's own meter. `accept_odd` allows odd values."""
    with store.writing() as connection, gathering_doubts(accept_odd) as doubts:
        place = site_by_name(connection, site)
        start_s = place.clock.seconds(start)
        if name is None:
            name = f"{place.name}-{place.clock.local(start_s):%Y-%m-%d}"
        values = {
            "start_s": start_s,
            "stop_s": None if stop is None else place.clock.seconds(stop),
            "start_mark_mm": _start_mark(start_mark_mm),
        }
        name = free_name(connection, drums, name)
        connection.execute(insert(drums).values(name=name, site_id=place.id, **values))
        drum = drum_by_name(connection, name)
        _check_times(connection, drum, doubts)
        for flow_l_min in flows_l_min:
            insert_flow(connection, drum.id, flow_l_min, Meter.TRAP, None, doubts)
        details = {**values, "flows_l_min": list(flows_l_min)}
        journal.log(connection, place.id, by, "add", f"drum {name}", details)
    return drum


def stop_drum(
    store: Store,
    name: str,
    stop: datetime,
    *,
    flows_l_min: Sequence[float] = (),
    accept_odd: OddPolicy = False,
    by: Signature = UNEXPLAINED,
) -> Drum:
    with store.writing() as connection, gathering_doubts(accept_odd) as doubts:
        drum = drum_by_name(connection, name)
        if drum.stop_s is not None:
            raise InputError(
                f"Drum {drum.name} has a stop time, which only a correction changes.",
                command_hint="Use `exine drum correct`.",
            )
        stop_s = drum.site.clock.seconds(stop)
        journal.apply_changes(connection, drums, drum.id, {"stop_s": stop_s})
        drum = drum_by_name(connection, name)
        _check_times(connection, drum, doubts)
        for flow_l_min in flows_l_min:
            insert_flow(connection, drum.id, flow_l_min, Meter.TRAP, stop_s, doubts)
        details = {"stop_s": stop_s, "flows_l_min": list(flows_l_min)}
        journal.log(connection, drum.site.id, by, "stop", f"drum {drum.name}", details)
    return drum


def correct_drum(
    store: Store,
    name: str,
    *,
    by: Signature,
    new_name: str | None = None,
    site: str | None = None,
    start: datetime | None = None,
    stop: datetime | None = None,
    start_mark_mm: float | None = None,
    accept_odd: OddPolicy = False,
) -> Drum:
    with store.writing() as connection, gathering_doubts(accept_odd) as doubts:
        old = drum_by_name(connection, name)
        place = old.site if site is None else site_by_name(connection, site)
        values = {
            "name": None if new_name is None else free_name(connection, drums, new_name, old.id),
            "site_id": place.id,
            "start_s": None if start is None else place.clock.seconds(start),
            "stop_s": None if stop is None else place.clock.seconds(stop),
            "start_mark_mm": None if start_mark_mm is None else _start_mark(start_mark_mm),
        }
        changes = journal.apply_changes(connection, drums, old.id, values)
        (drum,) = drums_where(connection, drums.c.id == old.id)
        _check_times(connection, drum, doubts if start or stop else [])
        for site_id in sorted({old.site.id, place.id}):
            journal.log_correction(connection, site_id, by, f"drum {old.name}", changes)
    return drum


def put_drum_back(store: Store, name: str, *, by: Signature) -> Drum:
    """Takes away the stop time of a drum that was taken off by mistake and has no slides."""
    with store.writing() as connection:
        drum = drum_by_name(connection, name)
        if drum.stop_s is None:
            raise InputError(f"Drum {drum.name} is on the trap.")
        _check_uncut(connection, drum)
        connection.execute(update(drums).where(drums.c.id == drum.id).values(stop_s=None))
        check_sole_exposure(connection, drum.site, drum.start_s, None)
        change = {"stop_s": [drum.stop_s, None]}
        journal.log_correction(connection, drum.site.id, by, f"drum {drum.name}", change)
        return drum_by_name(connection, name)


def remove_drum(store: Store, name: str, *, by: Signature) -> None:
    """Removes a drum that was logged by mistake and has no slides."""
    by.require_reason()
    with store.writing() as connection:
        drum = drum_by_name(connection, name)
        _check_uncut(connection, drum)
        for table in (flow_readings, incidents):
            connection.execute(delete(table).where(table.c.drum_id == drum.id))
        connection.execute(delete(drums).where(drums.c.id == drum.id))
        journal.log(connection, drum.site.id, by, "remove", f"drum {drum.name}", {})


def get_drum(store: Store, name: str) -> Drum:
    with store.reading() as connection:
        return drum_by_name(connection, name)


def list_drums(store: Store, site: str | None = None) -> list[Drum]:
    with store.reading() as connection:
        if site is None:
            return drums_where(connection)
        return drums_where(connection, drums.c.site_id == id_of(connection, sites, site))


def drum_by_name(connection: Connection, name: str) -> Drum:
    return drums_where(connection, drums.c.id == id_of(connection, drums, name))[0]


def drums_where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Drum]:
    places = {row.id: Site(*row) for row in connection.execute(select(sites))}
    rows = connection.execute(select(drums).where(*conditions).order_by(drums.c.start_s))
    return [
        Drum(row.id, row.name, places[row.site_id], row.start_s, row.stop_s, row.start_mark_mm)
        for row in rows
    ]


def _check_uncut(connection: Connection, drum: Drum) -> None:
    if slide := connection.scalar(select(slides.c.name).where(slides.c.drum_id == drum.id)):
        raise InputError(f"Drum {drum.name} still has slides, such as {slide}.")


def _check_times(connection: Connection, drum: Drum, doubts: list[str]) -> None:
    check_sole_exposure(connection, drum.site, drum.start_s, drum.stop_s)
    doubts += future_doubts(drum.site, drum.stop_s or drum.start_s, _PLANNED_AHEAD_S)
    if drum.stop_s is not None and drum.tape.twice_exposed:
        duration_s = drum.stop_s - drum.start_s
        doubts.append(
            f"Drum {drum.name} would have run for {duration_s / HOUR_S:.2f} h, and one turn takes "
            f"168 h. Its first and last {(duration_s - TURN_S) / HOUR_S:.2f} h then share the same "
            "tape and give no values. Check the times."
        )


def _start_mark(start_mark_mm: float) -> float:
    if not abs(start_mark_mm) < PIECE_LENGTH_MM:
        raise InputError(f"The start mark must be within 48 mm, not at {start_mark_mm:g} mm.")
    return start_mark_mm

"""The revisions of a day, and which of them is in force."""

import hashlib
from dataclasses import dataclass
from datetime import date
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Connection, bindparam, insert, select, update

from exine.core.errors import InputError
from exine.runtime.counts.statuses import ANY_OTHER_TAXON, BASES, TOTAL, Flag, Status, Step
from exine.runtime.counts.values import is_checked, series_from_rows
from exine.runtime.network.server.accounts import named
from exine.runtime.network.server.database import packed, unpacked
from exine.runtime.network.server.tables import blocks, days, revisions, sites
from exine.runtime.network.server.visibility import Keep
from exine.runtime.network.sync.protocol import DayRecord
from exine.runtime.store.engine import Database

_NOTHING_KNOWN = (Status.NO_SAMPLE.value, Status.NOT_SCANNED.value)

_held = revisions.alias()
_DAY = (
    select(days, revisions.c.digest, _held.c.digest.label("held_digest"))
    .join(revisions, days.c.revision_id == revisions.c.id)
    .outerjoin(_held, days.c.held_revision_id == _held.c.id)
    .where(days.c.site_id == bindparam("site"), days.c.day == bindparam("date"))
)
_ADD_REVISION = insert(revisions).returning(revisions.c.id)


@dataclass(frozen=True)
class Revision:
    """A checked record, packed before the database is locked."""

    site: str
    clock: dict[str, Any]
    columns: dict[str, Any]
    blocks: dict[str, bytes]

    @classmethod
    def of(cls, record: DayRecord) -> "Revision":
        texts = {step.value: to_json(block) for step, block in sorted(record.steps.items())}
        digest = hashlib.sha256(to_json([record.exposed_s, record.taxa]) + b"".join(texts.values()))
        exposed_from_s, exposed_until_s = record.exposed_s or (None, None)
        columns = {
            "day": record.day,
            "digest": digest.hexdigest(),
            "taxa": record.taxa,
            "exposed_from_s": exposed_from_s,
            "exposed_until_s": exposed_until_s,
            "models": " ".join(record.models),
            **_summary(record),
        }
        clock = {"timezone": record.timezone, "day_start_hour": record.day_start_hour}
        return cls(record.site, clock, columns, {step: packed(it) for step, it in texts.items()})


def store_revision(connection: Connection, site_id: int, batch: int, new: Revision) -> None:
    """Puts a revision in force, or holds it if its day is protected. A repeat adds none."""
    day, digest = new.columns["day"], new.columns["digest"]
    old = connection.execute(_DAY, {"site": site_id, "date": day}).first()
    this_day = update(days).filter_by(site_id=site_id, day=day)
    in_step = {"is_protected": False, "held_revision_id": None}
    if old is None:
        if new.blocks:
            revision_id = _insert(connection, site_id, batch, new)
            row = {"site_id": site_id, "day": day, "revision_id": revision_id, **in_step}
            connection.execute(insert(days), row)
    elif digest == old.digest:
        connection.execute(this_day.values(in_step))
        if models := new.columns["models"]:  # exine 0.1.0 sent the same figures without them.
            connection.execute(update(revisions).filter_by(id=old.revision_id), {"models": models})
    elif not old.is_protected or _only_adds(connection, old.revision_id, new):
        revision_id = _insert(connection, site_id, batch, new)
        connection.execute(this_day.values(revision_id=revision_id, **in_step))
    else:
        if digest != old.held_digest:
            revision_id = _insert(connection, site_id, batch, new)
            connection.execute(this_day.values(held_revision_id=revision_id))
        return
    connection.execute(update(sites).filter_by(id=site_id), new.clock)


def settle_held_days(
    database: Database, site: str, keep: Keep, first: date | None, last: date | None
) -> int:
    """Keeps one side's version of the held days, and counts them. No revision is deleted."""
    with database.writing() as connection:
        held = update(days).where(
            days.c.site_id == named(connection, sites, site).id,
            days.c.held_revision_id.is_not(None),
            days.c.day.between(first or date.min, last or date.max),
        )
        if keep is Keep.STATION:
            held = held.values(revision_id=days.c.held_revision_id, is_protected=False)
        if not (count := connection.execute(held.values(held_revision_id=None)).rowcount):
            raise InputError(f"No day of {site} is held in that period.")
    return count


def _insert(connection: Connection, site_id: int, batch: int, new: Revision) -> int:
    values = {"site_id": site_id, "batch": batch, **new.columns}
    revision_id: int = connection.execute(_ADD_REVISION, values).scalar_one()
    if new.blocks:
        rows = [{"step": step, "zlib_json": body} for step, body in new.blocks.items()]
        connection.execute(insert(blocks).values(revision_id=revision_id), rows)
    return revision_id


def _only_adds(connection: Connection, revision_id: int, new: Revision) -> bool:
    """Whether every hour of which the old revision knew anything stays as it was."""
    query = select(blocks.c.zlib_json).filter_by(revision_id=revision_id, step=Step.HOUR.value)
    old_hours = connection.scalar(query)
    if old_hours is None or not new.blocks:
        return False
    before, after = unpacked(old_hours), unpacked(new.blocks[Step.HOUR.value])
    if before["edges_s"] != after["edges_s"]:
        return False
    for taxon, rows in before["series"].items():
        new_rows = after["series"].get(taxon, after["series"][ANY_OTHER_TAXON])
        for was, now in zip(series_from_rows(rows), series_from_rows(new_rows), strict=True):
            is_changed = was != now and was.status not in _NOTHING_KNOWN
            # Bands and long samples have values that their hours do not show.
            if is_changed or Status.TOO_COARSE.value in was.flags:
                return False
    return True


def _summary(record: DayRecord) -> dict[str, Any]:
    """It looks at every series, since an imported table may have taxa but no total."""
    valued = {
        step: [
            (end_s, row)
            for rows in block.series.values()
            for end_s, row in zip(block.edges_s[1:], rows, strict=True)
            if row.grains_per_m3 is not None
        ]
        for step, block in sorted(record.steps.items())
    }
    every = [row for rows in valued.values() for _, row in rows]
    finest: list[Any] = next(filter(None, valued.values()), [])
    daily = [row for _, row in valued.get(Step.DAY, ())]
    total = record.steps[Step.DAY].series[TOTAL][0] if record.steps else None
    basis = total and total.basis
    if daily and total and total.grains_per_m3 is None:
        basis = min((row.basis for row in daily), key=BASES.index)
    return {
        "counted_until_s": max((end_s for end_s, _ in finest), default=None),
        "total_per_m3": total and total.grains_per_m3,
        "is_total_lower_bound": bool(total and Flag.LOWER_BOUND.value in total.flags),
        "basis": basis,
        "has_daily_value": bool(daily),
        "has_checked_daily_value": any(is_checked(row.basis) for row in daily),
        "has_checked_value": any(map(is_checked, {row.basis for row in every})),
        "is_simulated": any(
            Flag.SIMULATED.value in it for it in {tuple(row.flags) for row in every}
        ),
    }

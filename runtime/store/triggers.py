"""All triggers of the station's database. Most queue a period for the server whenever a fact
behind its figures changes. They sit in the database so that no code can forget them.

Triggers are no part of a migration. They are dropped before and after each one, so even those that
v0001 takes from here have no effect, and opening a store installs those of `all_triggers`. So just
edit this file. A test fails until a new table is named in AFFECTED or in WITHOUT_FIGURES.
"""

from sqlalchemy import Connection

_DRUM = "coalesce({0}.stop_s, {0}.start_s + 168 * 3600)"
_EDGE = "drums.start_s + (48 * {row}.piece - drums.start_mark_mm) * 1800"


def _slide(row: str, source: str = "", condition: str = "1") -> list[str]:
    """A piece is 48 mm, and a millimetre 1800 s. An empty span is dropped."""
    edge = _EDGE.format(row=row)
    return [
        f"SELECT site_id, max(drums.start_s, round({edge} - 0.5)) AS start_s, "
        f"min({_DRUM.format('drums')}, round({edge} + 86400.49)) AS end_s "
        f"FROM {source} drums WHERE {condition} AND drums.id = {row}.drum_id",
        f"SELECT site_id, start_s, end_s FROM {source} samples "
        f"WHERE {condition} AND samples.id = {row}.sample_id",
    ]


_OWN_SPAN = "SELECT ROW.site_id AS site_id, ROW.start_s AS start_s, ROW.end_s AS end_s"
_OF_SLIDE = _slide("slides", "slides,", "slides.id = ROW.slide_id")
_OF_SCAN = _slide("slides", "scans, slides,", "scans.id = ROW.scan_id AND slides.id = slide_id")


def _audited_with(scan_ids: str) -> list[str]:
    """An answer on one slide corrects every slide of its audit."""
    return _slide(
        "slides",
        "audit_scans AS own, audit_scans AS other, scans, slides,",
        f"own.scan_id IN ({scan_ids}) AND other.audit_id = own.audit_id "
        "AND scans.id = other.scan_id AND slides.id = scans.slide_id",
    )[:1]


def _counted_by_eye_around(incident: str, source: str, condition: str) -> str:
    """A stopped pump moves the grains of a count by eye to the rest of their stretch, which is
    at most a day long."""
    return (
        f"SELECT drums.site_id AS site_id, max(drums.start_s, {incident}.start_s - 86400) "
        f"AS start_s, min({_DRUM.format('drums')}, {incident}.end_s + 86400) AS end_s "
        f"FROM {source}, drums WHERE {condition} AND {incident}.pump_off AND EXISTS (SELECT 1 "
        "FROM slides, manual_counts WHERE slides.drum_id = drums.id AND slide_id = slides.id)"
    )


# For each table, queries for the site_id, start_s and end_s whose figures rest on its ROW.
AFFECTED = {
    "drums": [
        f"SELECT ROW.site_id AS site_id, ROW.start_s AS start_s, {_DRUM.format('ROW')} AS end_s",
        # An incident may outlast its drum, and follows it to another site.
        "SELECT ROW.site_id AS site_id, start_s, end_s FROM incidents WHERE drum_id = ROW.id",
        _counted_by_eye_around(
            "incidents", "incidents", "incidents.drum_id = ROW.id AND drums.site_id = ROW.site_id"
        ),
    ],
    "flow_readings": [
        f"SELECT site_id, start_s, {_DRUM.format('drums')} AS end_s "
        "FROM drums WHERE id = ROW.drum_id"
    ],
    "incidents": [
        "SELECT site_id, ROW.start_s AS start_s, ROW.end_s AS end_s "
        "FROM drums WHERE id = ROW.drum_id",
        _counted_by_eye_around(
            "ROW", "drums AS own", "own.id = ROW.drum_id AND drums.site_id = own.site_id"
        ),
    ],
    "samples": [_OWN_SPAN],
    # Turning a slide round moves its audit's answers to other days.
    "slides": _slide("ROW") + _audited_with("SELECT id FROM scans WHERE slide_id = ROW.id"),
    "scans": _OF_SLIDE + _audited_with("SELECT id FROM scans WHERE slide_id = ROW.slide_id"),
    "manual_counts": _OF_SLIDE,
    "audit_scans": _OF_SCAN,
    "audit_sheets": _audited_with("SELECT scan_id FROM audit_scans WHERE audit_id = ROW.audit_id"),
    "field_checks": _audited_with("ROW.scan_id"),
    "label_decisions": _audited_with("SELECT scan_id FROM candidates WHERE id = ROW.candidate_id"),
    "imported_series": [_OWN_SPAN],
    "fields": _OF_SCAN,
    "candidates": _OF_SCAN,
    "withdrawals": [
        _OWN_SPAN,
        # A sample is withdrawn as a whole.
        "SELECT site_id, start_s, end_s FROM samples "
        "WHERE site_id = ROW.site_id AND start_s < ROW.end_s AND end_s > ROW.start_s",
    ],
}
# `sites` has a trigger of its own, and a grain is added together with its label.
WITHOUT_FIGURES = {"appearances", "journal", "added_grains", "derived_weeks"}
WITHOUT_FIGURES |= {"changed_spans", "sync_days", "sync_link", "teachings", "former_names"}
WITHOUT_FIGURES |= {"looked_for"}  # It has no end in time, so it calls `renew_all_figures`.

APPEND_ONLY = ("journal", "label_decisions", "withdrawals")

_ROWS = {"insert": ["NEW"], "update": ["OLD", "NEW"], "delete": ["OLD"]}


def _queue(query: str) -> str:
    return (
        "INSERT INTO changed_spans (site_id, start_s, end_s) "
        f"SELECT site_id, start_s, end_s FROM ({query}) WHERE start_s < end_s "
        "ON CONFLICT DO NOTHING"
    )


def queue_triggers(table: str) -> list[str]:
    """The statements that create the table's triggers."""
    return [
        f"CREATE TRIGGER {table}_queue_{verb} AFTER {verb} ON {table} BEGIN "
        + "".join(
            f"{_queue(query.replace('ROW.', f'{row}.'))}; "
            for row in rows
            for query in AFFECTED[table]
        )
        + "END"
        for verb, rows in _ROWS.items()
    ]


SITE_TRIGGER = (
    "CREATE TRIGGER sites_queue_update AFTER update OF id, name, timezone, day_start_hour "
    "ON sites BEGIN UPDATE sync_link SET needs_everything = 1; DELETE FROM derived_weeks; END"
)

# BEFORE, since a span that is queued already is not inserted again. No week lasts eight days.
CACHE_TRIGGER = (
    "CREATE TRIGGER changed_spans_uncache BEFORE INSERT ON changed_spans BEGIN "
    "DELETE FROM derived_weeks WHERE site_id = NEW.site_id AND end_s > NEW.start_s "
    "AND start_s > NEW.start_s - 8 * 86400 AND start_s < NEW.end_s; END"
)

# Every day that differs from `no-sample` lies in one of these.
QUEUE_EVERYTHING = _queue(
    f"SELECT site_id, start_s, {_DRUM.format('drums')} AS end_s FROM drums "
    "UNION SELECT site_id, start_s, end_s FROM samples "
    "UNION SELECT site_id, start_s, end_s FROM withdrawals "
    "UNION SELECT site_id, start_s, end_s FROM imported_series "
    "UNION SELECT site_id, incidents.start_s, end_s FROM incidents JOIN drums ON drums.id = drum_id"
)


def all_triggers() -> list[str]:
    """The statements that create every trigger."""
    append_only = [
        f"CREATE TRIGGER {table}_no_{verb} BEFORE {verb} ON {table} "
        f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
        for table in APPEND_ONLY
        for verb in ("update", "delete")
    ]
    queueing = [statement for table in AFFECTED for statement in queue_triggers(table)]
    return [*append_only, *queueing, SITE_TRIGGER, CACHE_TRIGGER]


def has_current_triggers(connection: Connection) -> bool:
    return set(_stored_triggers(connection).values()) == set(all_triggers())


def install_triggers(connection: Connection) -> None:
    """Replaces the triggers. Facts may have changed unnoticed, so all days count as changed."""
    drop_triggers(connection)
    for statement in all_triggers():
        connection.exec_driver_sql(statement)
    renew_all_figures(connection)


def renew_all_figures(connection: Connection) -> None:
    """Empties the cache, and has every day sent again."""
    connection.exec_driver_sql("UPDATE sites SET id = id")  # Fires SITE_TRIGGER.


def drop_triggers(connection: Connection) -> None:
    for name in _stored_triggers(connection):
        connection.exec_driver_sql(f'DROP TRIGGER "{name}"')


def _stored_triggers(connection: Connection) -> dict[str, str]:
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
    return {row.name: row.sql for row in connection.exec_driver_sql(query)}

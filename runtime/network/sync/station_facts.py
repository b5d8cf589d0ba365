"""What a station says of itself in a hello, for the server's list of stations."""

from importlib.metadata import version
from typing import Any

from sqlalchemy import Connection, select

from exine.runtime.store.audit.answers import AuditAnswers
from exine.runtime.store.tables import audit_scans, journal, scans

VERSION = version("exine")


def station_facts(connection: Connection) -> dict[str, Any]:
    newest_scan = select(scans.c.model_identity).order_by(scans.c.id.desc()).limit(1)
    audits = select(journal.c.id, journal.c.at_s).order_by(journal.c.id.desc())
    drawn = connection.execute(audits.where(journal.c.id.in_(select(audit_scans.c.audit_id)))).all()
    answered_s = (it.at_s for it in drawn if AuditAnswers(connection, it.id).is_answered)
    return {
        "software": VERSION,
        "model": connection.scalar(newest_scan),
        "last_audit_s": next(answered_s, None),
    }

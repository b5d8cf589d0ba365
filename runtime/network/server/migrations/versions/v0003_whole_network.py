"""Sites' places, stations' software, and what a day holds besides its total."""

import json
import zlib
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# Places in a row of the sync formats 1 and 2.
_VALUE, _BASIS, _FLAGS = 4, 13, 14
_BASES = ("automatic", "audited", "reviewed")
_MARKS = ("has_daily_value", "has_checked_daily_value", "has_checked_value", "is_simulated")


def upgrade() -> None:
    for name in ("latitude", "longitude", "height_m"):
        op.add_column("sites", sa.Column(name, sa.Double))
    op.add_column("sites", sa.Column("description", sa.String, nullable=False, server_default=""))
    op.add_column("stations", sa.Column("software", sa.String))
    op.add_column("stations", sa.Column("model", sa.String))
    op.add_column("stations", sa.Column("last_audit_s", sa.BigInteger))
    op.execute("UPDATE stations SET software = '0.1.0' WHERE last_contact_s IS NOT NULL")
    software = sa.Column("software", sa.String, nullable=False, server_default="0.1.0")
    op.add_column("batches", software)
    op.add_column("revisions", sa.Column("models", sa.String, nullable=False, server_default=""))
    for name in _MARKS:
        op.add_column("revisions", sa.Column(name, sa.Boolean, nullable=False, server_default="0"))
    held = sa.text("held_revision_id IS NOT NULL")
    op.create_index(
        "ix_days_held", "days", ["held_revision_id"], sqlite_where=held, postgresql_where=held
    )
    connection = op.get_bind()
    revisions = sa.Table("revisions", sa.MetaData(), autoload_with=connection)
    of_revision = sa.text("SELECT step, zlib_json FROM blocks WHERE revision_id = :id")
    for number in connection.scalars(sa.text("SELECT DISTINCT revision_id FROM blocks")).all():
        stored = connection.execute(of_revision, {"id": number})
        steps = {step: json.loads(zlib.decompress(packed)) for step, packed in stored}
        connection.execute(revisions.update().filter_by(id=number), _summary(steps))


def _summary(steps: dict[str, Any]) -> dict[str, Any]:
    valued = {
        step: [
            (end_s, row)
            for rows in block["series"].values()
            for end_s, row in zip(block["edges_s"][1:], rows, strict=True)
            if row[_VALUE] is not None
        ]
        for step, block in sorted(steps.items())
    }
    every = [row for rows in valued.values() for _, row in rows]
    finest = next(filter(None, valued.values()), [])
    summary = {
        "counted_until_s": max((end_s for end_s, _ in finest), default=None),
        "has_daily_value": bool(valued["day"]),
        "has_checked_daily_value": any(row[_BASIS] != "automatic" for _, row in valued["day"]),
        "has_checked_value": any(row[_BASIS] != "automatic" for row in every),
        "is_simulated": any("simulated" in row[_FLAGS] for row in every),
    }
    if valued["day"] and steps["day"]["series"]["total"][0][_VALUE] is None:
        summary["basis"] = min((row[_BASIS] for _, row in valued["day"]), key=_BASES.index)
    return summary

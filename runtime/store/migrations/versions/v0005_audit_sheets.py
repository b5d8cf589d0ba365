"""An audit's sheets, and what lets it be read without a look at every rejected candidate."""

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_MEMBER = np.dtype([("id", "<i8"), ("stratum", "<i4"), ("turn", "<i4")])


def upgrade() -> None:
    op.create_table(
        "audit_sheets",
        sa.Column("audit_id", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("label", sa.String, nullable=False),
        sa.Column("grains", sa.JSON, nullable=False),
        sa.Column("passed", sa.JSON),
        sa.Column("checks_shown", sa.Integer, nullable=False),
        sa.Column("checks_found", sa.Integer, nullable=False),
        sa.ForeignKeyConstraint(["audit_id"], ["journal.id"], name="fk_audit_sheets_audit_id"),
        sa.PrimaryKeyConstraint("audit_id", "number", name="pk_audit_sheets"),
    )
    is_labelled = sa.text("person_label IS NOT NULL")
    columns = ["scan_id", "id", "person_label", "replaced", "owner_field", "x_mm"]
    op.create_index("ix_candidates_labelled", "candidates", columns, sqlite_where=is_labelled)
    op.add_column(
        "audit_scans", sa.Column("centres_mm", sa.LargeBinary, nullable=False, server_default="")
    )
    run = op.get_bind().exec_driver_sql
    for row_id, scan_id in run("SELECT rowid, scan_id FROM audit_scans").all():
        members = run("SELECT members FROM audit_scans WHERE rowid = ?", (row_id,)).scalar_one()
        found = run("SELECT id, x_mm, y_mm FROM candidates WHERE scan_id = ?", (scan_id,))
        centre_of = {grain_id: centre for grain_id, *centre in found}
        ids = np.frombuffer(members, _MEMBER)["id"].tolist()
        centres_mm = np.array([centre_of[grain_id] for grain_id in ids], "<f8").tobytes()
        run("UPDATE audit_scans SET centres_mm = ? WHERE rowid = ?", (centres_mm, row_id))

"""Whether a field was too crowded to separate. Earlier scans did not look, and stay unflagged."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("fields", sa.Column("is_crowded", sa.Boolean, nullable=False, server_default="0"))
    columns = ["scan_id", "number", "is_crowded"]
    op.create_index("ix_fields_crowded", "fields", columns, sqlite_where=sa.text("is_crowded IS 1"))

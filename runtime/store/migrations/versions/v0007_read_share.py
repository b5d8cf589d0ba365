"""How much of a field was lit, and read. Earlier fields were read wholly or not at all."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for name in ("read_share", "lit_share"):
        op.add_column("fields", sa.Column(name, sa.Float, nullable=False, server_default="1"))
    columns = ["scan_id", "number", "read_share", "lit_share"]
    op.create_index("ix_fields_partial", "fields", columns, sqlite_where=sa.text("read_share < 1"))

"""Which network made a scan's embeddings."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column(
        "scans", sa.Column("embedding_network", sa.String, nullable=False, server_default="")
    )

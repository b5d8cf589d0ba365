"""The version of the method by which a station worked out a batch's figures."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    column = sa.Column("method_version", sa.Integer, nullable=False, server_default="1")
    op.add_column("batches", column)

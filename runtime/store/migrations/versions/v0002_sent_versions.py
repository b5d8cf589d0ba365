"""The versions of the method and of the sync format in which the server has the days."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("method_version", "sync_format"):
        op.add_column("sync_link", sa.Column(name, sa.Integer, nullable=False, server_default="1"))

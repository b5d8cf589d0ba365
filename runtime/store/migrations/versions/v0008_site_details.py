"""A site's place, height and description."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for name in ("latitude", "longitude", "height_m"):
        op.add_column("sites", sa.Column(name, sa.Float))
    op.add_column("sites", sa.Column("description", sa.String, nullable=False, server_default=""))

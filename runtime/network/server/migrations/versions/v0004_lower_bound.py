"""Notes the days whose total is a lower bound. exine 0.1.0 knew of none."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    column = sa.Column("is_total_lower_bound", sa.Boolean, nullable=False, server_default="0")
    op.add_column("revisions", column)

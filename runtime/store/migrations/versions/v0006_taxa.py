"""The taxa that a site looks for, and the taxon list that the server last heard of.

Stored names stay as they were typed. They are looked up in the taxon list whenever they are read.
"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column(
        "sync_link", sa.Column("taxon_list", sa.String, nullable=False, server_default="")
    )
    op.create_table(
        "looked_for",
        sa.Column("site_id", sa.Integer, nullable=False),
        sa.Column("start_s", sa.Integer, nullable=False),
        sa.Column("taxa", sa.JSON, nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="fk_looked_for_site_id"),
        sa.PrimaryKeyConstraint("site_id", "start_s", name="pk_looked_for"),
    )

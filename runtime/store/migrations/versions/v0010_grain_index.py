"""An index of the grains, so that a report does not read all the debris."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    is_grain = sa.text("coalesce(person_label, model_label) != 'not-pollen'")
    op.create_index("ix_candidates_grains", "candidates", ["scan_id"], sqlite_where=is_grain)

"""Indexes that keep reports and pages from reading all the debris and all the fields."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    is_grain = sa.text("coalesce(person_label, model_label) != 'not-pollen'")
    columns = ["scan_id", "id", "person_label", "replaced", "owner_field", "x_mm", "y_mm"]
    op.create_index(
        "ix_candidates_grains", "candidates", [*columns, "model_label"], sqlite_where=is_grain
    )
    op.drop_index("ix_fields_unreadable", "fields")
    op.create_index(
        "ix_fields_unreadable",
        "fields",
        ["scan_id", "number", "unreadable_because"],
        sqlite_where=sa.text("unreadable_because IS NOT NULL"),
    )
    has_none = sa.text("crop_count = 0")
    op.create_index(
        "ix_appearances_without_crops", "appearances", ["candidate_id"], sqlite_where=has_none
    )

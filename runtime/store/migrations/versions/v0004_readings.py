"""A slide may have several counts by eye. Each earlier count is in force, as it was."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

# The journal says who entered a count, and when. A renamed slide's entry is found by its numbers.
_COPY = """
INSERT INTO manual_counts (slide_id, area_mm2, edges_mm, counts, reader, read_on, is_in_force)
SELECT slide_id, area_mm2, edges_mm, counts, coalesce(who, 'unknown'), date(at_s, 'unixepoch'), 1
FROM former_manual_counts JOIN slides ON slides.id = slide_id
LEFT JOIN journal ON journal.id = coalesce(
    (SELECT max(id) FROM journal WHERE action = 'count' AND subject = 'slide ' || slides.name),
    (SELECT max(id) FROM journal
     WHERE action = 'count' AND json_extract(details, '$.counts') = json(counts))
)
ORDER BY slide_id
"""


def upgrade() -> None:
    op.rename_table("manual_counts", "former_manual_counts")
    op.create_table(
        "manual_counts",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("slide_id", sa.Integer, nullable=False),
        sa.Column("area_mm2", sa.Float, nullable=False),
        sa.Column("edges_mm", sa.JSON, nullable=False),
        sa.Column("counts", sa.JSON, nullable=False),
        sa.Column("spore_area_mm2", sa.Float),
        sa.Column("reader", sa.String(collation="NOCASE"), nullable=False),
        sa.Column("read_on", sa.Date),
        sa.Column("is_in_force", sa.Boolean, nullable=False),
        sa.ForeignKeyConstraint(["slide_id"], ["slides.id"], name="fk_manual_counts_slide_id"),
        sa.PrimaryKeyConstraint("id", name="pk_manual_counts"),
        sqlite_autoincrement=True,
    )
    op.execute(_COPY)
    op.drop_table("former_manual_counts")
    op.create_index("ix_manual_counts_slide_id", "manual_counts", ["slide_id"])
    op.create_index(
        "ix_manual_counts_in_force",
        "manual_counts",
        ["slide_id"],
        unique=True,
        sqlite_where=sa.text("is_in_force IS 1"),
    )

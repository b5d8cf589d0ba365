"""The database. Columns that end in `_s` are seconds since 1970 in UTC.

A change here needs a migration in `migrations/versions/`.
"""

from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Date,
    Float,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    UniqueConstraint,
    func,
    literal_column,
)
from sqlalchemy.schema import SchemaItem
from sqlalchemy.types import JSON

from exine.core.labels import NOT_POLLEN

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


def _table(name: str, *items: SchemaItem) -> Table:
    """Ids are never used again, because the journal and the pictures' paths refer to them."""
    key = Column("id", Integer, primary_key=True)
    return Table(name, metadata, key, *items, sqlite_autoincrement=True)


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _name() -> Column[Any]:
    return _required("name", String(collation="NOCASE"), unique=True)


def _part_of(name: str, table: str, *, index: bool = True) -> Column[Any]:
    return Column(name, ForeignKey(f"{table}.id"), nullable=False, index=index)


sites = _table(
    "sites",
    _name(),
    _required("timezone", String),
    _required("day_start_hour", Integer),
    # These four are described by site_details.SiteDetails.
    Column("latitude", Float),
    Column("longitude", Float),
    Column("height_m", Float),
    _required("description", String, server_default=""),
)

drums = _table(
    "drums",
    _name(),
    _part_of("site_id", "sites"),
    _required("start_s", Integer),
    Column("stop_s", Integer),
    _required("start_mark_mm", Float),
)

flow_readings = _table(
    "flow_readings",
    _part_of("drum_id", "drums"),
    _required("flow_l_min", Float),
    _required("meter", String),
    Column("at_s", Integer),
)

incidents = _table(
    "incidents",
    _part_of("drum_id", "drums"),
    _required("start_s", Integer),
    _required("end_s", Integer),
    _required("pump_off", Boolean),
    _required("note", String),
)

samples = _table(
    "samples",
    _part_of("site_id", "sites"),
    _required("start_s", Integer),
    _required("end_s", Integer),
    _required("air_m3", Float),
    _required("width_mm", Float),
    _required("height_mm", Float),
)

# A slide carries either a piece of a drum's tape or a timed sample.
slides = _table(
    "slides",
    _name(),
    Column("drum_id", ForeignKey("drums.id")),
    Column("piece", Integer),
    _required("is_reversed", Boolean),
    Column("sample_id", ForeignKey("samples.id"), unique=True),
    Column("slot", Integer, unique=True),
    UniqueConstraint("drum_id", "piece"),
)

scans = _table(
    "scans",
    _part_of("slide_id", "slides"),
    _required("finished", Boolean),
    _required("is_simulated", Boolean),
    _required("started_s", Integer),
    _required("pattern", String),
    _required("model_identity", String),
    _required("taxa", JSON),
    # One array rather than a row a field: a year's report reads over half a million of them.
    _required("field_rects", LargeBinary),
    _required("settings_json", String),
    _required("plan_json", String),
    _required("embedding_network", String, server_default=""),
)

fields = Table(
    "fields",
    metadata,
    Column("scan_id", ForeignKey("scans.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("visit", Integer),
    _required("stack_z_um", Float),
    Column("tape_z_um", Float),
    Column("unreadable_because", String),
    Column("picture_path", String),
    Column("is_crowded", Boolean, nullable=False, server_default="0"),
    Column("read_share", Float, nullable=False, server_default="1"),
    Column("lit_share", Float, nullable=False, server_default="1"),
    sqlite_with_rowid=False,
)
# SQLite prefers these to the primary key only if they hold every column that a query names.
Index(
    "ix_fields_partial",
    *fields.c["scan_id", "number", "read_share", "lit_share"],
    sqlite_where=fields.c.read_share < 1,
)
Index(
    "ix_fields_crowded",
    *fields.c["scan_id", "number", "is_crowded"],
    sqlite_where=fields.c.is_crowded.is_(True),
)
Index(
    "ix_fields_unreadable",
    *fields.c["scan_id", "number", "unreadable_because"],
    sqlite_where=fields.c.unreadable_because.is_not(None),
)

candidates = _table(
    "candidates",
    _part_of("scan_id", "scans"),
    _required("seen_in_field", Integer),
    _required("owner_field", Integer),
    _required("replaced", Boolean),
    _required("x_mm", Float),
    _required("y_mm", Float),
    _required("z_um", Float),
    _required("width_um", Float),
    _required("height_um", Float),
    _required("model_label", String),
    _required("score", Float),
    Column("person_label", String),  # A copy of the newest row in label_decisions.
)
# Grains and reviews lie scattered among rejects, so their indexes hold all that reports read.
_READ = candidates.c["scan_id", "id", "person_label", "replaced", "owner_field", "x_mm"]
Index("ix_candidates_labelled", *_READ, sqlite_where=candidates.c.person_label.is_not(None))

LABEL = func.coalesce(candidates.c.person_label, candidates.c.model_label)
"""A candidate's label in force."""
IS_GRAIN = LABEL != literal_column(f"'{NOT_POLLEN}'")  # noqa: SIM300
"""Spelt out, since SQLite uses a partial index only for the very same expression."""
Index("ix_candidates_grains", *_READ, *candidates.c["y_mm", "model_label"], sqlite_where=IS_GRAIN)

# Apart from the candidates, so that a report does not page through embeddings.
appearances = Table(
    "appearances",
    metadata,
    Column("candidate_id", ForeignKey("candidates.id"), primary_key=True),
    _required("path", String),
    _required("offset_bytes", Integer),
    _required("size_bytes", Integer),
    _required("crop_count", Integer),
    _required("sharpest_crop", Integer),
    _required("crop_um_per_px", Float),
    _required("crop_spacing_um", Float),
    _required("embedding", LargeBinary),
)
HAS_NO_CROPS = appearances.c.crop_count == literal_column("0")
Index("ix_appearances_without_crops", appearances.c.candidate_id, sqlite_where=HAS_NO_CROPS)

# Triggers keep the next three tables append-only.
journal = _table(
    "journal",
    _part_of("site_id", "sites"),
    _required("at_s", Integer),
    _required("who", String),
    _required("why", String),
    _required("action", String),
    _required("subject", String),
    _required("details", JSON),
)

label_decisions = _table(
    "label_decisions",
    _part_of("journal_id", "journal"),
    _part_of("candidate_id", "candidates"),
    Column("label", String),
)

withdrawals = _table(
    "withdrawals",
    _part_of("journal_id", "journal", index=False),
    _part_of("site_id", "sites"),
    _required("start_s", Integer),
    _required("end_s", Integer),
    _required("withdrawn", Boolean),
)

# An audit goes by its entry in the journal. `members` is an array of audit.answers.MEMBER.
audit_scans = Table(
    "audit_scans",
    metadata,
    Column("audit_id", ForeignKey("journal.id"), primary_key=True),
    Column("scan_id", ForeignKey("scans.id"), primary_key=True, index=True),
    _required("read_mm2", Float),
    _required("fields", JSON),  # [number, mm2] for each that was drawn.
    _required("members", LargeBinary),
    # The members' x and y, as one array: a report would read up to half a million rows a week.
    _required("centres_mm", LargeBinary, server_default=""),
)

# Its columns are described by audit.answers.AuditSheet.
audit_sheets = Table(
    "audit_sheets",
    metadata,
    Column("audit_id", ForeignKey("journal.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("label", String),
    _required("grains", JSON),
    Column("passed", JSON(none_as_null=True)),
    _required("checks_shown", Integer),
    _required("checks_found", Integer),
)

field_checks = Table(
    "field_checks",
    metadata,
    Column("scan_id", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    ForeignKeyConstraint(["scan_id", "number"], ["fields.scan_id", "fields.number"]),
)

added_grains = Table(
    "added_grains", metadata, Column("candidate_id", ForeignKey("candidates.id"), primary_key=True)
)

# A row is one reading by eye. A slide with none in force rests on its scan.
manual_counts = _table(
    "manual_counts",
    _part_of("slide_id", "slides"),
    _required("area_mm2", Float),
    _required("edges_mm", JSON),
    _required("counts", JSON),
    Column("spore_area_mm2", Float),
    _required("reader", String(collation="NOCASE")),
    Column("read_on", Date),
    _required("is_in_force", Boolean),
)
Index(
    "ix_manual_counts_in_force",
    manual_counts.c.slide_id,
    unique=True,
    sqlite_where=manual_counts.c.is_in_force.is_(True),
)

# What a site's readers look for, on the slides exposed from `start_s` until the next row's.
looked_for = Table(
    "looked_for",
    metadata,
    Column("site_id", ForeignKey("sites.id"), primary_key=True),
    Column("start_s", Integer, primary_key=True),
    _required("taxa", JSON),
)

imported_series = Table(
    "imported_series",
    metadata,
    Column("site_id", ForeignKey("sites.id"), primary_key=True),
    Column("taxon", String, primary_key=True),
    Column("part", Integer, primary_key=True),
    _required("start_s", Integer),
    _required("end_s", Integer),
    _required("records", LargeBinary),
)

derived_weeks = Table(
    "derived_weeks",
    metadata,
    Column("site_id", ForeignKey("sites.id"), primary_key=True),
    Column("start_s", Integer, primary_key=True),
    Column("kind", String, primary_key=True),
    _required("end_s", Integer),
    _required("made_by", String),
    _required("content", LargeBinary),
)

# The identities name model bundles, and NULL the shipped one. See store.review.teachings.Teaching.
teachings = _table(
    "teachings",
    _required("identity", String),
    Column("base_identity", String),
    Column("former_identity", String),
    _required("comparison", JSON),
    _required("events", JSON),
)

# What a scan held before a teaching named its grains anew, for taking it back.
former_names = Table(
    "former_names",
    metadata,
    Column("teaching_id", ForeignKey("teachings.id"), primary_key=True),
    Column("scan_id", ForeignKey("scans.id"), primary_key=True),
    _required("model_identity", String),
    _required("taxa", JSON),
    _required("verdicts", JSON),  # [id, label, score] for each candidate.
)

# Filled by the triggers in triggers.py, and turned into days by `exine sync`.
changed_spans = Table(
    "changed_spans",
    metadata,
    Column("site_id", ForeignKey("sites.id"), primary_key=True),
    Column("start_s", Integer, primary_key=True),
    Column("end_s", Integer, primary_key=True),
    sqlite_with_rowid=False,
)

# A day stays after it is sent: when a site's clock changes, the server's old days must go too.
sync_days = Table(
    "sync_days",
    metadata,
    Column("site_id", ForeignKey("sites.id"), primary_key=True),
    Column("day", Date, primary_key=True),
    _required("is_queued", Boolean),
    Column("refusal", String),
    sqlite_with_rowid=False,
)

# One row. Its columns are described by store.outbox.Link.
sync_link = _table(
    "sync_link",
    _required("needs_everything", Boolean),
    _required("was_restored", Boolean),
    _required("batch_number", Integer),
    Column("acknowledged", JSON),
    _required("unanswered", JSON),
    _required("held_days", Integer),
    Column("last_success_s", Integer),
    Column("last_error", String),
    _required("method_version", Integer, server_default="1"),
    _required("sync_format", Integer, server_default="1"),
    _required("taxon_list", String, server_default=""),
)

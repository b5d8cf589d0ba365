"""The server's database. A change here needs a migration in `migrations/versions/`."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    text,
)
from sqlalchemy.types import JSON

from exine.runtime.store import tables as of_a_station

metadata = MetaData(naming_convention=of_a_station.metadata.naming_convention)


def _id() -> Column[Any]:
    return Column("id", Integer, primary_key=True)


def _names() -> tuple[Column[Any], Column[Any]]:
    """`key` is the name as it is compared."""
    return Column("name", String, nullable=False), Column(
        "key", String, nullable=False, unique=True
    )


users = Table(
    "users",
    metadata,
    _id(),
    *_names(),
    Column("password_hash", String, nullable=False),
    Column("token_hash", String, unique=True),
)

stations = Table(
    "stations",
    metadata,
    _id(),
    *_names(),
    Column("token_hash", String, unique=True),  # NULL once it is revoked.
    Column("last_contact_s", BigInteger),
    Column("clone_seen_s", BigInteger),
    # These three are as the station's last hello gave them.
    Column("software", String),
    Column("model", String),
    Column("last_audit_s", BigInteger),
)

sites = Table(
    "sites",
    metadata,
    _id(),
    *_names(),
    Column("station_id", ForeignKey("stations.id"), nullable=False),
    Column("visibility", String, nullable=False),
    Column("timezone", String, nullable=False),
    Column("day_start_hour", Integer, nullable=False),
    Column("latitude", Double),
    Column("longitude", Double),
    Column("height_m", Double),
    Column("description", String, nullable=False, server_default=""),
)

# A station's batches form one chain, in the order of `id`.
batches = Table(
    "batches",
    metadata,
    _id(),
    Column("station_id", ForeignKey("stations.id"), nullable=False),
    Column("number", Integer, nullable=False),
    Column("batch_id", String, nullable=False),
    Column("received_s", BigInteger, nullable=False),
    Column("refusals", JSON, nullable=False),
    Column("method_version", Integer, nullable=False, server_default="1"),
    Column("software", String, nullable=False, server_default="0.1.0"),
    Index("ix_batches_batch_id", "batch_id", "station_id", unique=True),
    Index("ix_batches_station_id", "station_id", "id"),
)

# Never deleted, and its figures never change. The columns from `counted_until_s` on spare the
# network's page the blocks.
revisions = Table(
    "revisions",
    metadata,
    _id(),
    Column("site_id", ForeignKey("sites.id"), nullable=False),
    Column("day", Date, nullable=False),
    Column("batch", ForeignKey("batches.id"), nullable=False),
    Column("digest", String, nullable=False),
    Column("taxa", JSON, nullable=False),
    Column("exposed_from_s", BigInteger),
    Column("exposed_until_s", BigInteger),
    Column("counted_until_s", BigInteger),
    Column("total_per_m3", Double),
    Column("basis", String),
    Column("has_daily_value", Boolean, nullable=False, server_default="0"),
    Column("has_checked_daily_value", Boolean, nullable=False, server_default="0"),
    Column("has_checked_value", Boolean, nullable=False, server_default="0"),
    Column("is_simulated", Boolean, nullable=False, server_default="0"),
    Column("is_total_lower_bound", Boolean, nullable=False, server_default="0"),
    Column("models", String, nullable=False, server_default=""),  # With spaces between them.
    Index("ix_revisions_site_id", "site_id", "day"),
)

# A revision without blocks says that nothing is logged for its day any more.
blocks = Table(
    "blocks",
    metadata,
    Column("revision_id", ForeignKey("revisions.id"), primary_key=True),
    Column("step", String, primary_key=True),
    Column("zlib_json", LargeBinary, nullable=False),
)

_IS_HELD = text("held_revision_id IS NOT NULL")
days = Table(
    "days",
    metadata,
    Column("site_id", ForeignKey("sites.id"), primary_key=True),
    Column("day", Date, primary_key=True),
    Column("revision_id", ForeignKey("revisions.id"), nullable=False),
    # The site's station does not know the revision in force, so it may only add to it.
    Column("is_protected", Boolean, nullable=False),
    Column("held_revision_id", ForeignKey("revisions.id")),
    Index("ix_days_held", "held_revision_id", sqlite_where=_IS_HELD, postgresql_where=_IS_HELD),
)

in_force = days.join(revisions, days.c.revision_id == revisions.c.id)

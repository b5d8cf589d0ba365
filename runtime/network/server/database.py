"""Opens the server's database: a SQLite file, or PostgreSQL by URL."""

import zlib
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic_core import from_json
from sqlalchemy import URL, exc, make_url

from exine.core.errors import InputError
from exine.runtime.network.sync import versions
from exine.runtime.store.engine import Database

DATABASE_NAME = "exine-server.sqlite"


def open_database(
    data_dir: Path, postgres_url: str | None = None, *, create: bool = True
) -> Database:
    url = _postgres(postgres_url) if postgres_url else _sqlite(data_dir, create)
    return Database(url, "exine.runtime.network.server.migrations", data_dir.expanduser())


def packed(json: bytes) -> bytes:
    """Compresses a protocol.Block's JSON, with the sync format's version as its first key."""
    return zlib.compress(b'{"format":%d,%b' % (versions.FORMAT, json.removeprefix(b"{")), 4)


def unpacked(zlib_json: bytes) -> dict[str, Any]:
    """A stored protocol.Block in today's sync format. It was checked when it came."""
    block = from_json(zlib.decompress(zlib_json))
    return versions.in_current_format(block, block.pop("format", 1))


def _sqlite(folder: Path, create: bool) -> URL:
    path = folder.expanduser().absolute() / DATABASE_NAME
    if not path.exists():
        if not create:
            raise InputError(
                f"There is no server's database in {path.parent}. Check --data-dir or "
                "--database-url, or begin with `exine server station add`."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)  # It holds the hashes of passwords.
    return URL.create("sqlite", database=str(path))


def _postgres(text: str) -> URL:
    refusal = InputError("The database's URL must be like postgresql://user@host/name.")
    try:
        url = make_url(text.strip())
    except (exc.ArgumentError, ValueError):
        raise refusal from None
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise refusal
    if not find_spec("psycopg"):
        raise InputError("PostgreSQL needs its driver: install exine with the extra `postgres`.")
    return url.set(drivername="postgresql+psycopg")

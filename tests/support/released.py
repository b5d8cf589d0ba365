"""What a station and a server stored and said with exine 0.1.0, for tests of upgrades.

tests/upgrade/released/make.py made it, and shows what it holds. In short, at the site `roof`:

- Drum W15 has two scanned days with different taxa, and an answered audit.
- W16-0 was scanned twice, named by a taught head and also counted by eye. W16-1 and W16-2 were only
  counted by eye, and W16-2 has not reached the server. W17 is still running.
- The samples P1 and P2 were scanned on the virtual microscope, and P2 only in part.

`Mühle` has imported days. Taxa stand as they were typed: Gramineae beside Poaceae, Betula pendula,
the misspelt Qercus and Ambrosai, and the spores Alternaria and Cladosporium.
"""

import json
import lzma
import sqlite3
import subprocess
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import pytest
from alembic import command, config
from sqlalchemy import MetaData, create_engine, insert, make_url, select

from support.commands import InProcess
from support.network import POSTGRES, Hub, empty_postgres

FOLDER = Path(__file__).parents[1] / "upgrade/released"
COMMIT = "4b497a4"
JOINED = {"Gramineae": "Poaceae", "Betula pendula": "Betula"}
SPORES = ("Alternaria", "Cladosporium")


@cache
def recorded(name):
    """`facts`: what its commands and its server's API reported. `sync`: its messages."""
    return json.loads(lzma.decompress((FOLDER / f"{name}.json.xz").read_bytes()))


class Released:
    """A fresh copy of the folders. Nothing is migrated until it is opened."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-xf", "-", "-C", folder], input=_archive(), check=True)
        self.folder, self.config = folder, folder / "station.toml"
        self.data_dir, self.server_dir = folder / "station", folder / "server"
        self.backups = folder / "backups"
        self.exine = InProcess(self.data_dir)

    def add_networks(self):
        """Completes the data folder's taught models from git's history, or skips the test."""
        for name in ("describer.onnx", "detector.onnx", "judge.onnx"):
            show = ["git", "show", f"{COMMIT}:runtime/pollen/shipped/{name}"]
            shown = subprocess.run(show, cwd=FOLDER, capture_output=True)
            if shown.returncode:
                pytest.skip(f"needs a clone that has commit {COMMIT}")
            for model in ("model", "taught-model"):
                (self.data_dir / model / name).write_bytes(shown.stdout)

    @contextmanager
    def serving(self, backend="sqlite"):
        """Today's server on the released database. The station syncs with it from then on."""
        with ExitStack() as stack:
            url = stack.enter_context(self.in_postgres()) if backend == "postgres" else None
            hub = stack.enter_context(_ReleasedHub(self.server_dir, url))
            path = self.data_dir / "sync.json"
            path.write_text(json.dumps(json.loads(path.read_text()) | {"url": hub.url}))
            yield hub

    @contextmanager
    def in_postgres(self):
        """The URL of a PostgreSQL database of version 1, with the rows of the server's file."""
        with empty_postgres(POSTGRES) as url:
            source = create_engine(f"sqlite:///{self.server_dir}/exine-server.sqlite")
            target = create_engine(make_url(url).set(drivername="postgresql+psycopg"))
            with source.begin() as reading, target.begin() as writing:
                migrate_to_version_1(writing, "exine.runtime.network.server:migrations")
                tables = MetaData()
                tables.reflect(reading, only=lambda name, _: name != "alembic_version")
                for table in tables.sorted_tables:
                    rows = reading.execute(select(table)).mappings().all()
                    writing.execute(insert(table), rows)
                    if "id" in table.c:
                        last_id = f"SELECT setval('{table}_id_seq', max(id)) FROM {table}"
                        writing.exec_driver_sql(last_id)
            source.dispose()
            target.dispose()
            yield url


class _ReleasedHub(Hub):
    def rebuild(self):
        server = recorded("facts")["server"]
        self.token, self.reader_token = server["station_token"], server["reader_token"]


@pytest.fixture
def released(tmp_path):
    return Released(tmp_path / "released")


def migrate_to_version_1(connection, script_location):
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", script_location)
    command.upgrade(settings, "0001")


def rows_in(database):
    """The rows of each table of a SQLite file, as dicts. It does not migrate the file."""
    with closing(sqlite3.connect(database)) as connection:
        connection.row_factory = sqlite3.Row
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        return {
            name: list(map(dict, connection.execute(f"SELECT * FROM {name}")))
            for (name,) in tables.fetchall()
        }


def assert_holds(today, then, place=""):
    """Today's JSON has every value of the recorded one. It may have more keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in today, f"{place}: {key} is gone"
            assert_holds(today[key], value, f"{place}/{key}")
    elif isinstance(then, list):
        assert len(today) == len(then), place
        for index, pair in enumerate(zip(today, then, strict=True)):
            assert_holds(*pair, f"{place}/{index}")
    else:
        assert today == (pytest.approx(then) if isinstance(then, float) else then), place


def assert_serves(hub, path, then):
    """The server gives what it did, but a taxon that had several names has their sum."""
    today = hub.get(f"/api/v1/{path}").json()
    if not path.startswith("counts"):
        assert_holds(today, then, path)
        return
    assert_holds(today, then | {"intervals": today["intervals"]}, path)
    rows, parts = {(it["start"], it["taxon"]): it for it in today["intervals"]}, defaultdict(list)
    for row in then["intervals"]:
        parts[row["start"], JOINED.get(row["taxon"], row["taxon"])].append(row)
    assert {key for key in rows if key[1] != "total-spores"} == set(parts)
    for (start, taxon), old in parts.items():
        row, values = rows[start, taxon], [it["grains_per_m3"] for it in old]
        if taxon in SPORES and row["status"] == "taxon-unknown":
            assert not any(values), (path, start, taxon)  # It was a zero where nobody looked.
        elif len(old) == 1:
            assert_holds(row, old[0] | {"taxon": taxon}, f"{path}/{start}/{taxon}")
        else:
            known = [value for value in values if value is not None]
            assert row["grains_per_m3"] == (pytest.approx(sum(known)) if known else None)


@cache
def _archive():
    return lzma.decompress((FOLDER / "folders.tar.xz").read_bytes())

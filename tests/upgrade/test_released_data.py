"""Today's code finds every fact that exine 0.1.0 stored."""

import json
import lzma
from copy import deepcopy
from pathlib import Path

import pytest
from sqlalchemy import create_engine

from exine.runtime.counts.method import METHOD_VERSION
from exine.runtime.network.server.database import open_database
from exine.runtime.pollen.model import PollenModel
from exine.runtime.store.database import Store
from exine.runtime.store.scans.pictures import read_field_picture, sharpest_crop
from exine.runtime.taxa.files import read_taxa
from support.commands import InProcess
from support.network import BACKENDS
from support.released import assert_holds, assert_serves, migrate_to_version_1, recorded, rows_in

FACTS = recorded("facts")
# Tables and `table.column`s that an upgrade changes. A migration that rewrites or moves facts adds
# them here, and has a test of its own that finds them in their new form.
CHANGED_BY_UPGRADES = {"alembic_version", "derived_weeks", "sync_link.needs_everything"}
CHANGED_BY_UPGRADES |= {"revisions.counted_until_s", "revisions.basis"}


def assert_rows_are_kept(then, today):
    for table in then.keys() - CHANGED_BY_UPGRADES:
        assert then[table], f"The fixture has no row in {table}"
        columns = [it for it in then[table][0] if f"{table}.{it}" not in CHANGED_BY_UPGRADES]
        old, new = ({tuple(row[it] for it in columns) for row in x[table]} for x in (then, today))
        assert old <= new, table


def assert_reports_every_fact(exine, config):
    for line, then in FACTS["station"]["commands"].items():
        today = exine.json(line.replace("station.toml", str(config)))
        if "folder" in then:  # The calibration's, which lies in another place today.
            then = {key: value for key, value in then.items() if key != "folder"}
        assert_holds(today, then, line)


def test_every_row_of_both_databases_is_kept(released):
    files = released.data_dir / "exine.sqlite", released.server_dir / "exine-server.sqlite"
    before = list(map(rows_in, files))
    Store(released.data_dir).close()
    open_database(released.server_dir).close()
    for then, file in zip(before, files, strict=True):
        today = rows_in(file)
        assert today["alembic_version"] != then["alembic_version"]
        assert_rows_are_kept(then, today)


def test_the_commands_report_every_fact(released):
    assert_reports_every_fact(released.exine, released.config)
    assert "reviewer" in released.exine("web user list")


def test_the_figures_change_only_with_the_method_version(released):
    today = {line: released.exine.json(line) for line in FACTS["station"]["figures"]}
    record = Path(__file__).with_name(f"figures-of-method-{METHOD_VERSION}.json.xz")
    if not record.exists():
        record.write_bytes(lzma.compress(json.dumps(today).encode()))
        pytest.fail(f"The method is new. Commit {record.name} in place of the former one.")
    then = json.loads(lzma.decompress(record.read_bytes()))
    assert_holds(today, then, "Raise METHOD_VERSION, since this has changed: ")


def test_the_backup_is_restored(released, tmp_path):
    exine = InProcess(tmp_path / "restored")
    exine(f"restore {released.backups}")
    assert_reports_every_fact(exine, tmp_path / "restored/station.toml")
    assert not (tmp_path / "restored/before-upgrade").exists()


def test_the_pictures_open(released):
    rows = rows_in(released.data_dir / "exine.sqlite")
    kept_fields = [row for row in rows["fields"] if row["picture_path"]]
    assert kept_fields
    with Store(released.data_dir) as store:
        for row in rows["appearances"]:
            assert sharpest_crop(store, row["candidate_id"])[0].std() > 0
        for row in kept_fields:
            assert read_field_picture(store, row["scan_id"], row["number"]).std() > 0


def test_the_taught_model_names_grains_as_it_did(released):
    released.add_networks()
    model = PollenModel(released.data_dir / "model", device="cpu")
    grains = FACTS["station"]["commands"]["grain list --slide W16-0"]
    by_model = {grain["id"]: grain["label"] for grain in grains if grain["by"] == "model"}
    assert {"Betula", "Poaceae"} <= set(by_model.values())
    with Store(released.data_dir) as store:
        assert {it: model.name(*sharpest_crop(store, it)).label for it in by_model} == by_model


def test_the_taught_model_can_be_taught_more_and_keeps_its_own_networks(released, tmp_path):
    released.add_networks()
    old = PollenModel(released.data_dir / "model", device="cpu")
    released.exine(f"model teach --reviewed --model {old.bundle.folder} --out {tmp_path}/more")
    new = PollenModel(tmp_path / "more", device="cpu")
    assert new.bundle.manifest.graphs == old.bundle.manifest.graphs
    assert set(map(read_taxa().canonical, old.taxa)) <= set(new.taxa)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_server_serves_what_it_did(released, backend):
    with released.serving(backend) as hub:
        server = deepcopy(FACTS["server"])
        # exine 0.1.0 saw no value in Mühle's days, which have no total: see test_released_network.
        for mill in (server["api"]["sites"][0], server["commands"]["server site list"][0]):
            for key in ("last_sampled", "completeness", "recent"):
                assert not mill.pop(key, None)
        for revision in server["api"]["revisions?site=Mühle"]:
            del revision["basis"]
        for path, then in server["api"].items():
            assert_serves(hub, path, then)
        exine = InProcess(released.server_dir)
        option = f" --database-url '{hub.postgres_url}'" if hub.postgres_url else ""
        for line, then in server["commands"].items():
            assert_holds(exine.json(line + option), then, line)


@pytest.mark.parametrize(
    ("file", "migrations"),
    [
        ("station/exine.sqlite", "exine.runtime.store:migrations"),
        ("server/exine-server.sqlite", "exine.runtime.network.server:migrations"),
    ],
)
def test_the_first_migration_builds_the_released_tables(released, file, migrations):
    query = "SELECT name, sql FROM sqlite_master WHERE type != 'trigger' AND sql NOT NULL"

    def definitions(connection):
        rows = connection.exec_driver_sql(query)
        return {name: {line.strip(", \t") for line in sql.splitlines()} for name, sql in rows}

    engines = create_engine("sqlite://"), create_engine(f"sqlite:///{released.folder / file}")
    with engines[0].begin() as built, engines[1].begin() as stored:
        migrate_to_version_1(built, migrations)
        assert definitions(built) == definitions(stored)
    for engine in engines:
        engine.dispose()

"""A released server's days in today's network pages, and the way back from an upgrade."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from sqlalchemy import select

from exine.runtime.network.server.database import open_database, unpacked
from exine.runtime.network.server.history import Revision
from exine.runtime.network.server.tables import blocks, revisions
from exine.runtime.network.sync.protocol import DayRecord
from exine.runtime.store.database import Store
from support.network import BACKENDS, POSTGRES
from support.released import COMMIT, FOLDER, assert_holds, recorded

FACTS = recorded("facts")
# Runs commands with the exine on PYTHONPATH, and prints what each one gave.
RUN = """
import json, shlex, sys
from typer.testing import CliRunner
from exine.cli.main import app

results = [CliRunner().invoke(app, shlex.split(line)) for line in sys.argv[1:]]
print(json.dumps([str(it.exception) if it.exit_code else json.loads(it.stdout) for it in results]))
"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_stored_days_are_summed_up_as_new_ones_are(released, backend):
    with released.serving(backend) as hub, hub.database.reading() as connection:
        for row in connection.execute(select(revisions)).mappings().all():
            stored = connection.execute(select(blocks).filter_by(revision_id=row["id"]))
            record = {"site": "any", "timezone": "UTC", "day_start_hour": 0, "exposed_s": None}
            record |= {"day": row["day"], "taxa": row["taxa"]}
            record["steps"] = {it.step: unpacked(it.zlib_json) for it in stored}
            new = Revision.of(DayRecord.model_validate(record)).columns
            for key in new.keys() - {"digest", "exposed_from_s", "exposed_until_s"}:
                assert row[key] == new[key], (row["day"], key)
        mill = hub.site("Mühle")
        assert (mill["last_sampled"][:7], mill["station"]["is_behind"]) == ("2025-04", True)
        assert ",exine 0.1.0," in hub.get("/api/v1/export").text


@pytest.fixture(scope="module")
def run_released(tmp_path_factory):
    """Runs commands with the released code, from git's history."""
    folder = tmp_path_factory.mktemp("released-code")
    command = ["git", "archive", COMMIT, "--", ".", ":!*.onnx", ":!tests", ":!docs"]
    archive = subprocess.run(command, cwd=FOLDER.parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone that has commit {COMMIT}")
    subprocess.run(["tar", "-xf", "-", "-C", folder], input=archive.stdout, check=True)

    def run(*lines):
        environment = os.environ | {"PYTHONPATH": str(folder / "src")}
        command = [sys.executable, "-c", RUN, *(f"{line} --json" for line in lines)]
        return json.loads(subprocess.check_output(command, env=environment, cwd=folder))

    return run


def test_the_released_code_opens_the_copies_and_the_upgrade_can_be_repeated(released, run_released):
    def upgrade():
        Store(released.data_dir).close()
        open_database(released.server_dir).close()

    upgrade()
    upgraded = shutil.copytree(released.server_dir, released.folder / "upgraded")
    for folder, name in ((released.data_dir, "exine"), (released.server_dir, "exine-server")):
        for file in folder.glob(f"{name}.sqlite*"):
            file.unlink()
        shutil.copy(folder / f"before-upgrade/{name}-0001.sqlite", folder / f"{name}.sqlite")
    station = FACTS["station"]["figures"] | {"drum list": FACTS["station"]["commands"]["drum list"]}
    then = {f"{line} --data-dir {released.data_dir}": it for line, it in station.items()}
    for line, it in FACTS["server"]["commands"].items():
        then[f"{line} --data-dir {released.server_dir}"] = it
    refusal, *today = run_released(f"server site list --data-dir {upgraded}", *then)
    assert "newer exine" in refusal
    assert_holds(today, list(then.values()))
    upgrade()
    assert_holds(released.exine.json("drum list"), station["drum list"])


@pytest.mark.skipif(not POSTGRES, reason="needs EXINE_TEST_POSTGRES")
def test_the_released_code_opens_a_restored_dump(released, run_released, tmp_path):
    with released.in_postgres() as url:
        dump, schema = tmp_path / "exine.sql", url.rpartition("%3D")[2]
        subprocess.run(["pg_dump", "--schema", schema, "--file", dump, POSTGRES], check=True)
        open_database(tmp_path, url).close()
        restore = ["--single-transaction", "-c", f"DROP SCHEMA {schema} CASCADE", "-f", dump]
        subprocess.run(["psql", "-q", "-v", "ON_ERROR_STOP=1", *restore, POSTGRES], check=True)
        then = FACTS["server"]["commands"]
        assert run_released(*(f"{line} --database-url {url}" for line in then)) == [*then.values()]
        open_database(tmp_path, url).close()

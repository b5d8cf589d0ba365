from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from exine.cli.main import app
from exine.runtime.network.server import accounts, tables
from exine.runtime.network.server.database import open_database
from exine.runtime.store.engine import StoreError
from exine.runtime.web.kit.serving import Listening
from support.commands import InProcess
from support.network import serving

PASSWORD = "Blütenstaub 2026"


def test_the_migrations_build_the_tables_as_defined(hub):
    with hub.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_newer_database_is_refused(tmp_path):
    with open_database(tmp_path) as database, database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9000'")
    with pytest.raises(StoreError, match="newer exine"):
        open_database(tmp_path)


def test_of_batches_that_race_one_wins(hub):
    def send(number):
        batch = {"format": 1, "number": 1, "id": f"{number:032x}", "after": None, "records": []}
        return hub.post("batches", json=batch).status_code

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(send, range(6))) == [200] + [412] * 5


def test_the_commands(hub):
    run = InProcess(hub.folder)
    run.runner.env["EXINE_DATABASE_URL"] = hub.postgres_url
    run("server station add hill --site pier --site 'Old Town'")
    run("server site add ridge --station hill")
    run("server site set pier --visibility public --station lab")
    run("server station revoke hill")
    assert [each["is_revoked"] for each in run.json("server station list")] == [True, False]
    assert "pier lab public" in " ".join(run("server site list").split())
    assert run("server station token hill").startswith("exine_")
    assert "already a site named 'roof'" in run.refusal("server station add third --site ROOF")
    assert "no station named 'third'" in run.refusal("server station token third")
    assert "No day of roof is held" in run.refusal("server site settle roof --keep station")
    assert "10 to 200 characters" in run.refusal("server user add anna")
    run("server user remove r")
    assert (run.json("server user list"), hub.get("/api/v1/sites").status_code) == ([], 401)
    assert "postgresql://user@host" in run.refusal("server site list --database-url mysql://a/b")
    assert "Cannot listen" in run.refusal(f"server --port {hub.url.rpartition(':')[2]}")


def test_a_mistyped_folder_is_noticed(tmp_path):
    assert "no server's database" in InProcess(tmp_path / "typo").refusal(
        "server station revoke lab"
    )
    assert not (tmp_path / "typo").exists()


def test_it_listens_on_loopback_without_a_certificate(tmp_path):
    assert (Listening(0).address, Listening(0).host_names) == ("127.0.0.1", {"127.0.0.1"})
    assert Listening(0, certificate=tmp_path).address == "0.0.0.0"
    (tmp_path / "pem").write_text("no")
    refusal = InProcess(tmp_path).refusal(f"server --host 127.0.0.1 --certificate {tmp_path}/pem")
    assert "not a matching pair" in refusal


def test_a_session_ends_on_logout_and_with_its_password(hub):
    run = InProcess(hub.folder)
    run.runner.env["EXINE_DATABASE_URL"] = hub.postgres_url
    run.runner.invoke(app, ["server", "user", "add", "Anna"], input=f"{PASSWORD}\n")

    def log_in():
        form = {"name": "anna ", "password": PASSWORD.replace("ü", "u\u0308")}
        response = requests.post(f"{hub.url}/login", form, allow_redirects=False)
        assert "HttpOnly" in response.headers["Set-Cookie"]
        return response.cookies

    def reads(cookies):
        return requests.get(f"{hub.url}/site?name=roof", cookies=cookies).ok

    first, second = log_in(), log_in()
    requests.post(f"{hub.url}/logout", cookies=first)
    assert (reads(first), reads(second)) == (False, True)
    accounts.set_password(hub.database, "anna", "another password")
    assert not reads(second)


def test_logins_are_rate_limited(tmp_path):
    with serving("sqlite", tmp_path) as hub:
        accounts.add_user(hub.database, "anna", PASSWORD)
        forms = [{"name": f"nobody {n}", "password": "guess"} for n in range(10)]
        forms.append({"name": "anna", "password": PASSWORD})
        answers = [requests.post(f"{hub.url}/login", form) for form in forms]
    assert [answer.status_code for answer in answers] == [401] * 10 + [429]
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 300

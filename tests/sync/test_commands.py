import json
import os
import random
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
import trustme

from exine.cli.main import app
from exine.runtime.network.sync.client import UnavailableError
from exine.runtime.store.review.decisions import label_grains
from support.commands import InProcess
from support.network import Hub, grain_ids, serving, sync
from support.notify import Manager
from support.relay import Relay

TOKEN = "exine_" + "a" * 43

# Imports once and forks for each line, since starting Python would take most of the time.
FORKER = """
import os, sys
import exine.runtime.network.sync.service
from exine.cli.main import app
for _ in sys.stdin:
    if not (child := os.fork()):
        app(["sync", "--watch", "--every-s", "1"])
    print(child, flush=True)
    print(os.waitpid(child, 0)[1], flush=True)
"""


@contextmanager
def started(exine, manager, *arguments):
    environment = exine.environment | manager.environment
    command = [exine.program, *map(str, arguments)]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            manager.until("READY=1")
            yield process
        finally:
            process.kill()


def typed(run, line, text):
    result = run.runner.invoke(app, line.split(), input=text)
    return result.stdout if result.exit_code == 0 else str(result.exception)


def test_a_station_and_its_server_as_services(exine, site_store, slides, tmp_path):
    run, folder = InProcess(site_store.data_dir), tmp_path / "server"
    token = run(f"server station add lab --site roof --data-dir {folder}")
    with (
        Manager() as of_server,
        Manager() as of_sync,
        started(exine, of_server, "server", "--port", 0, "--data-dir", folder) as server,
    ):
        url = server.stderr.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        assert url in typed(run, f"sync connect {url}", f"\ufeff {token.strip()} \r\n")
        assert (site_store.data_dir / "sync.json").stat().st_mode & 0o777 == 0o600
        with started(exine, of_sync, "sync", "--watch") as station:
            assert "WATCHDOG=1" in of_sync.until("STATUS=In step")
            assert "Another `exine sync`" in run.refusal("sync")
            for process, manager in ((station, of_sync), (server, of_server)):
                manager.until("WATCHDOG=1")
                process.terminate()
                manager.until("STOPPING=1")
                assert process.wait(30) == 0
                assert token.strip() not in process.stderr.read()
    (site,) = run.json(f"server site list --data-dir {folder}")
    assert site["last_sampled"] == "2026-04-09T00:00:00+00:00"
    assert run.json("sync status")["queued_days"] == 0
    assert token.strip().encode() not in b"".join(map(type(folder).read_bytes, folder.iterdir()))


def test_kills_at_random_moments(exine, site_store, slides, tmp_path):
    """EXINE_TEST_KILLS makes it longer."""
    chance, reached = random.Random(0), threading.Event()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        serving("sqlite", tmp_path / "server") as hub,
        Relay(hub.url) as relay,
        subprocess.Popen([sys.executable, "-c", FORKER], env=exine.environment, **pipes) as forker,
    ):
        hub.connect(site_store, url=relay.url)
        for number in range(int(os.environ.get("EXINE_TEST_KILLS", 8))):
            label_grains(
                site_store,
                grain_ids(site_store, chance.choice(slides)),
                ("Acer", "Alnus", "Olea", "Pinus", "Salix")[number % 5],
            )
            relay.mend()
            reached.clear()
            setattr(relay, ("on_hello", "on_batch")[number % 2], lambda it: reached.set() or it())
            print(file=forker.stdin, flush=True)
            child = int(forker.stdout.readline())
            was_reached = reached.wait(30)
            threading.Event().wait(chance.uniform(0, 0.06))
            os.kill(child, 9)
            assert (int(forker.stdout.readline()), was_reached) == (9, True)
        sync(site_store)
        hub.assert_equals(site_store)
        assert hub.site()["station"]["clone_seen"] is None


def test_one_run_says_what_it_did(hub, site_store, slides, tmp_path):
    run = InProcess(site_store.data_dir)
    assert "exine sync connect" in run.refusal("sync")
    typed(run, f"sync connect {hub.url}/", TOKEN)
    assert "missing, wrong or revoked" in run.refusal("sync")
    assert "revoked" in run("sync status")
    typed(run, f"sync connect {hub.url}", hub.token)
    assert run.json("sync")["sent_days"] == 3
    run("site correct roof --new-name tower --why moved")
    assert "may not write site tower" in run.refusal("sync")
    assert "after" in run.refusal(f"sync --data-dir {tmp_path}/other rejoin")


@pytest.mark.parametrize(
    ("line", "token", "answer"),
    [
        ("http://pollen.example", TOKEN, "plain HTTP would show the token"),
        ("http://127.0.0.1.example", TOKEN, "plain HTTP would show the token"),
        ("http://pollen.example --allow-http", TOKEN, "now sends to"),
        ("http://[::1]:8470", TOKEN, "now sends to"),
        ("pollen.example", TOKEN, "valid URL"),
        (f"https://me:{TOKEN}@pollen.example", TOKEN, "address alone"),
        ("https://pollen.example", f"{TOKEN} and more", "not a token"),
    ],
)
def test_connect_checks_its_input_and_calls_nobody(site_store, line, token, answer):
    said = typed(InProcess(site_store.data_dir), f"sync connect {line}", token)
    assert answer in said
    assert TOKEN not in said


def test_newer_settings_are_refused(site_store):
    settings = {"version": 2, "url": "https://pollen.example", "token": TOKEN}
    (site_store.data_dir / "sync.json").write_text(json.dumps(settings))
    assert "Upgrade" in InProcess(site_store.data_dir).refusal("sync")


def test_certificates_are_verified(site_store, slides, tmp_path):
    authority, pair, trusted = trustme.CA(), tmp_path / "pair.pem", tmp_path / "authority.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    authority.cert_pem.write_to_path(trusted)
    with Hub(tmp_path / "server", host="127.0.0.1", certificate=pair) as hub:
        hub.connect(site_store)
        with pytest.raises(UnavailableError, match="No trusted connection"):
            sync(site_store)
        hub.connect(site_store, ca_file=trusted)
        assert sync(site_store) == 3

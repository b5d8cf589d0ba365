"""A real server on loopback, on SQLite and, with EXINE_TEST_POSTGRES, on PostgreSQL."""

import json
import os
import secrets
import threading
from contextlib import contextmanager
from itertools import zip_longest

import pytest
import requests
from sqlalchemy import create_engine, insert, make_url

from exine.core.systemd import Notifier
from exine.runtime.network.server import accounts, tables
from exine.runtime.network.server.app import create_app
from exine.runtime.network.server.database import open_database
from exine.runtime.network.sync import service
from exine.runtime.network.sync.settings import SyncSettings
from exine.runtime.reports.counts import count_intervals
from exine.runtime.reports.export import records
from exine.runtime.store.scans.scans import latest_scan, scan_candidates
from exine.runtime.web.kit.serving import Listening, Service
from support import site_store

STEPS = ("1h", "2h", "3h", "day")
POSTGRES = os.environ.get("EXINE_TEST_POSTGRES")
BACKENDS = ["sqlite", "postgres"] if POSTGRES else ["sqlite"]


@contextmanager
def empty_postgres(url):
    """The URL of a schema that lasts as long as the block."""
    schema, url = f"exine_{secrets.token_hex(8)}", make_url(url)
    engine = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
        try:
            own = url.update_query_dict({"options": f"-csearch_path={schema}"})
            yield own.render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE")
    engine.dispose()


class Hub:
    """A server with the station `lab`, which writes the sites `roof` and `field`, and a reader."""

    def __init__(self, folder, postgres_url=None, **listening):
        self.folder, self.postgres_url = folder, postgres_url
        self.database = open_database(folder, postgres_url)
        self.app = create_app(self.database)
        self.service = Service(self.app, Listening(0, **listening), Notifier({}))
        self.url = self.service.url
        self.thread = threading.Thread(target=self.service.run)
        self.thread.start()
        self.rebuild()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.service.should_exit = True
        self.thread.join()
        self.database.close()

    def rebuild(self):
        with self.database.writing() as connection:
            for table in reversed(tables.metadata.sorted_tables):
                connection.execute(table.delete())
            connection.execute(insert(tables.users).values(name="r", key="r", password_hash=""))
        self.token = accounts.add_station(self.database, "lab", ["roof", "field"])
        self.reader_token = accounts.renew_user_token(self.database, "r")

    def connect(self, store, **settings):
        service.connect(store, SyncSettings(**{"url": self.url, "token": self.token, **settings}))

    def get(self, path, *, public=False, **query):
        headers = {} if public else {"Authorization": f"Bearer {self.reader_token}"}
        return requests.get(self.url + path, query, headers=headers, allow_redirects=False)

    def json(self, name, **query):
        response = self.get(f"/api/v1/{name}", **query)
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, name, token=None, headers=(), **options):
        headers = {"Authorization": f"Bearer {token or self.token}", **dict(headers)}
        return requests.post(f"{self.url}/api/v1/sync/{name}", headers=headers, **options)

    def counts(self, step="day", site="roof", **query):
        return self.json("counts", site=site, step=step, **query)["intervals"]

    def totals(self, **query):
        """Each day's count or, where it has no value, its status."""
        rows = self.counts(taxon="total", **query)
        return [row["count"] if row["status"] == "counted" else row["status"] for row in rows]

    def site(self, name="roof"):
        return next(site for site in self.json("sites") if site["name"] == name)

    def assert_equals(self, store, site="roof", first=None, last=None, taxa=(), steps=STEPS):
        for step in steps:
            own = count_intervals(store, site, step, first_day=first, last_day=last, taxa=taxa)
            served = self.counts(step, site, taxon=taxa, **{"from": first, "to": last})
            for pair in zip_longest(served, json.loads(json.dumps(list(records(own))))):
                assert pair[0] == pair[1], (step, *pair)


@contextmanager
def serving(backend, folder):
    if backend == "sqlite":
        with Hub(folder) as hub:
            yield hub
    else:
        with empty_postgres(POSTGRES) as url, Hub(folder, url) as hub:
            yield hub


@pytest.fixture(scope="session", params=BACKENDS)
def running_hub(request, tmp_path_factory):
    with serving(request.param, tmp_path_factory.mktemp("server")) as hub:
        yield hub


@pytest.fixture
def hub(running_hub):
    running_hub.rebuild()
    return running_hub


def sync(store):
    return service.sync_once(store, sleep=lambda _: None)


def scan(store, slide, grains=(), **options):
    """In four fields, which is quick."""
    return site_store.scan(store, slide, grains, site_store.sweeps(1, 1.8, 12), **options)


def grain_ids(store, slide):
    return [each.id for each in scan_candidates(store, latest_scan(store, slide.id).id)]

"""Station and server are the installed commands, on loopback. The year is one of the store of
[reports](#reports), audits included, and the server has 50 such sites for the readings. It uses the
PostgreSQL database in `EXINE_TEST_POSTGRES`, in which it makes and drops a schema, or else SQLite.
"""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

import requests
from sqlalchemy import func, insert, literal, select

from exine.runtime.network.server import accounts
from exine.runtime.network.server.database import open_database
from exine.runtime.network.server.tables import blocks, days, revisions, sites
from exine.runtime.network.sync.service import connect
from exine.runtime.network.sync.settings import SyncSettings
from exine.runtime.store.database import Store
from filled_store import SITE, fill
from measuring import interleaved_s, run_exine, served, time_row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.network import empty_postgres

STATIONS = 50
READINGS = [
    ("A site's year by the day, JSON", "/api/v1/counts?site=site+{}", 15, 0.2),
    ("The same as CSV", "/api/v1/counts?site=site+{}&format=csv", 15, None),
    ("A site's year by the hour, JSON", "/api/v1/counts?site=site+{}&step=1h", 1, None),
    ("A site's page", "/site?name=site+{}", 5, None),
    ("The network's page", "/", 5, None),
]


def copy_the_site(database):
    """Gives every other station the same year, inside the database."""
    for number in range(1, STATIONS):
        accounts.add_station(database, f"station {number}", [f"site {number}"])
    with database.writing() as connection:
        _, *others = connection.scalars(select(sites.c.id).order_by(sites.c.id))
        last_id = connection.scalar(select(func.max(revisions.c.id)))
        for number, site_id in enumerate(others, 1):
            for table, key in ((revisions, "id"), (blocks, "revision_id"), (days, "revision_id")):
                new = {key: table.c[key] + number * last_id, "site_id": literal(site_id)}
                rows = select(*(new.get(column.name, column) for column in table.c))
                connection.execute(
                    insert(table).from_select(table.c, rows.where(table.c[key] <= last_id))
                )
        connection.exec_driver_sql("ANALYZE")


def reading_s(session, url, rounds):
    """Of another site each time."""
    urls = (url.format(number) for number in range(1, STATIONS))
    return interleaved_s(lambda: session.get(next(urls)).raise_for_status(), rounds=rounds)[0]


def rows(bench):
    folder, postgres_url = bench.scratch, os.environ.get("EXINE_TEST_POSTGRES", "")
    kind = "PostgreSQL" if postgres_url else "SQLite"
    fill(folder, weeks=52)
    with ExitStack() as stack:
        postgres_url = postgres_url and stack.enter_context(empty_postgres(postgres_url))
        database = stack.enter_context(open_database(folder, postgres_url or None))
        environment = {"EXINE_DATABASE_URL": postgres_url}
        url = stack.enter_context(served("server", "--data-dir", folder, env=environment))
        token = accounts.add_station(database, "station 0", [SITE])
        with Store(folder) as store:
            connect(store, SyncSettings(url=url, token=token))
        sync_s = run_exine("sync", "--data-dir", folder).seconds
        yield time_row(f"Sync a year of 20 taxa at all four steps, to {kind}", sync_s, under_s=30)
        copy_the_site(database)
        accounts.add_user(database, "reader", "only for this benchmark")
        session = stack.enter_context(requests.Session())
        session.headers["Authorization"] = f"Bearer {accounts.renew_user_token(database, 'reader')}"
        for work, path, rounds, under_s in READINGS:
            yield time_row(work, reading_s(session, url + path, rounds), under_s)

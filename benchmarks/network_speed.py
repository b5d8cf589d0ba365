"""Station and server are the installed commands, on loopback. The year is one of the store of
[reports](#reports), audits included, and the server has 50 sites for the readings, each with that
year ten times over. It uses the PostgreSQL database in `EXINE_TEST_POSTGRES`, in which it makes and
drops a schema, or else SQLite.
"""

import os
import sys
from collections import defaultdict
from contextlib import ExitStack
from datetime import timedelta
from itertools import product
from pathlib import Path

import requests
from pydantic_core import to_json
from sqlalchemy import func, insert, literal, select

from exine.runtime.network.server import accounts
from exine.runtime.network.server.database import open_database, packed, unpacked
from exine.runtime.network.server.site_report import as_site
from exine.runtime.network.server.tables import blocks, days, revisions, sites
from exine.runtime.network.sync.service import connect
from exine.runtime.network.sync.settings import SyncSettings
from exine.runtime.store.database import Store
from filled_store import SITE, fill
from measuring import interleaved_s, run_exine, served, time_row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.network import empty_postgres

STATIONS = 50
YEARS = 10
YEAR = "&from={first}&to={last}"
READINGS = [
    ("A site's year by the day, JSON", "/api/v1/counts?site=site+{}" + YEAR, 15),
    ("The same as CSV", "/api/v1/counts?site=site+{}&format=csv" + YEAR, 15),
    ("A site's year by the hour, JSON", "/api/v1/counts?site=site+{}&step=1h" + YEAR, 1),
    ("A site's page", "/site?name=site+{}", 5),
    ("The network's page", "/network", 5),
    ("The table of all sites", "/table", 5),
    ("The bulletin of all sites", "/bulletin?automatic=yes", 5),
    ("The same with every site's page", "/bulletin?automatic=yes&site_pages=yes", 1),
    ("The list of stations", "/stations", 5),
    ("The public list of sites", "/pollen", 5),
    ("A site's public page", "/pollen?site=site+{}", 5),
    ("Its embedded form", "/embed?site=site+{}", 5),
]


def add_earlier_years(database):
    """Moves copies of the year back in time. They have only the step that the pages read."""
    with database.writing() as connection:
        query = select(revisions, blocks.c.zlib_json).join(blocks).where(blocks.c.step == "day")
        year = connection.execute(query.order_by(revisions.c.day)).mappings().all()
        clock, new = as_site(connection.execute(select(sites)).one()).clock, defaultdict(list)
        copies = product(range(1, YEARS), year)
        for number, (back, row) in enumerate(copies, max(it["id"] for it in year) + 1):
            day = row["day"] - timedelta(days=back * len(year))
            edges_s = list(map(round, clock.period_s(day, day)))
            times = dict(zip(("exposed_from_s", "exposed_until_s"), edges_s, strict=True))
            moved = {"id": number, "day": day, "counted_until_s": edges_s[1], **times}
            block = packed(to_json(unpacked(row["zlib_json"]) | {"edges_s": edges_s}))
            new[revisions].append({key: moved.get(key, row[key]) for key in revisions.c.keys()})  # noqa: SIM118
            new[blocks].append({"revision_id": number, "step": "day", "zlib_json": block})
            new[days].append({"site_id": row["site_id"], "day": day, "revision_id": number})
        for table, rows in new.items():
            defaults = {"is_protected": False} if table is days else {}
            connection.execute(insert(table), [defaults | row for row in rows])
    return {"first": year[0]["day"], "last": year[-1]["day"]}


def copy_the_site(database):
    """Gives every other station the same days, inside the database, and publishes them."""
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
        # Under another clock than their own, the days would be gaps.
        zone = connection.scalar(select(sites.c.timezone).order_by(sites.c.id))
        connection.execute(sites.update().values(visibility="public-all", timezone=zone))
        connection.exec_driver_sql("ANALYZE")


def reading_s(session, url, rounds, period):
    """Of another site each time."""
    urls = (url.format(number, **period) for number in range(1, STATIONS))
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
        yield time_row(f"Sync a year of 20 taxa at all four steps, to {kind}", sync_s)
        period = add_earlier_years(database)
        copy_the_site(database)
        accounts.add_user(database, "reader", "only for this benchmark")
        session = stack.enter_context(requests.Session())
        session.headers["Authorization"] = f"Bearer {accounts.renew_user_token(database, 'reader')}"
        for work, path, rounds in READINGS:
            yield time_row(work, reading_s(session, url + path, rounds, period))

import gzip
import secrets
import socket
from datetime import date

import pytest
import requests
from pydantic_core import to_jsonable_python

from exine.runtime.network.server import accounts
from exine.runtime.network.sync.protocol import MAX_BODY_BYTES, MAX_JSON_BYTES, MAX_RECORDS
from exine.runtime.network.sync.records import day_records
from exine.runtime.network.sync.versions import FORMAT
from exine.runtime.store.sites import get_site
from support.network import scan

GZIP = {"Content-Encoding": "gzip"}


def batch(*records, **changes):
    head = {"format": FORMAT, "number": 1, "id": secrets.token_hex(16), "after": None}
    return head | {"records": records, **changes}


def refusal(response):
    return f"{response.status_code} {response.json()['detail']}"


@pytest.fixture
def record(site_store):
    scan(site_store, site_store.slides()[0], [5])
    site = get_site(site_store, "roof")
    with site_store.reading() as connection:
        (made,) = day_records(connection, site, [date(2026, 4, 6)], with_simulated=False)
    return to_jsonable_python(made)


def test_tokens(hub, record):
    for token in ("wrong", "é", hub.reader_token):
        assert refusal(hub.post("batches", token, json=batch(record))).startswith("401 The token")
    assert requests.post(f"{hub.url}/api/v1/sync/hello").status_code == 401
    as_reader = {"Authorization": f"Bearer {hub.token}"}
    assert requests.get(f"{hub.url}/api/v1/sites", headers=as_reader).status_code == 401
    accounts.revoke_station(hub.database, "LAB")
    assert "revoked" in refusal(hub.post("batches", json=batch(record)))
    assert hub.totals() == []
    token = accounts.renew_station_token(hub.database, "lab")
    assert hub.post("batches", token, json=batch(record)).json()["refusals"] == [None]


def test_another_station_s_site(hub, record):
    token = accounts.add_station(hub.database, "other", ["pier"])
    receipt = hub.post("batches", token, json=batch(record, record | {"site": "pier"})).json()
    assert receipt["refusals"] == ["Station other may not write site roof.", None]
    assert (hub.totals(), hub.totals(site="pier")) == ([], [1])


def test_malformed_bodies(hub):
    for body, headers, expected in [
        (b"{", {}, "400 The body is not JSON"),
        (b"\xff", {}, "400 The body is not JSON"),
        (b"[" * 100_000, {}, "400 The body is not JSON: recursion"),
        (b'{"format": NaN}', {}, "400 The body is not JSON"),
        (b"[]", {}, f"400 This server reads sync format {FORMAT}"),
        (b'{"format": 999}', {}, f"400 This server reads sync format {FORMAT}"),
        (b'{"format": 1}', {}, "422 number: Field required"),
        (b"{}", GZIP, "400 The body is not gzip"),
        (gzip.compress(b"{}")[:-3], GZIP, "400 The body is not one whole"),
        (b"{}", {"Content-Encoding": "br"}, "415"),
        (gzip.compress(bytes(MAX_JSON_BYTES + 1), 1), GZIP, "413 Decompressed, the body is over"),
        (iter([bytes(MAX_BODY_BYTES + 1)]), {}, "413 The body is over 4,000,000 bytes"),
    ]:
        assert refusal(hub.post("batches", data=body, headers=headers)).startswith(expected)
    assert "at most 100" in refusal(hub.post("batches", json=batch(*[{}] * (MAX_RECORDS + 1))))
    assert "422 number" in refusal(hub.post("batches", json=batch(number=2**70)))


@pytest.mark.parametrize(("length", "status"), [(MAX_BODY_BYTES + 1, b"413"), (1000, b"401")])
def test_a_refusal_does_not_wait_for_the_body(hub, length, status):
    with socket.create_connection(("127.0.0.1", int(hub.url.rpartition(":")[2])), 30) as link:
        head = f"Host: localhost\r\nContent-Length: {length}"
        link.sendall(f"POST /api/v1/sync/batches HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert link.recv(100).split()[1] == status


def test_each_bad_record_is_refused_by_itself(hub, record):
    day = record["steps"]["day"]
    row = day["series"]["total"][0]

    def with_day(**changes):
        return record | {"steps": record["steps"] | {"day": day | changes}}

    def with_value(column, value):
        return with_day(
            series=day["series"] | {"total": [[*row[:column], value, *row[column + 1 :]]]}
        )

    faults = {
        "dictionary": 7,
        "time zone": record | {"timezone": "../../etc/passwd"},
        "printable": record | {"site": "a\0b"},
        "do not lie on": record | {"day": "2026-05-06"},
        "year 1": record | {"day": "0001-01-01"},
        "a series for": record | {"taxa": ["Olea"]},
        "has the steps": record | {"steps": {"day": day}},
        "at most 4 entries": record | {"steps": dict.fromkeys("abcde", 0)},
        "at most 503 entries": with_day(series={str(taxon): [[]] for taxon in range(504)}),
        "must rise": with_day(edges_s=day["edges_s"][::-1]),
        "one row for each": with_day(series=day["series"] | {"total": []}),
        "only there": with_value(0, "trap-off"),
        "where it is counted": with_value(4, None),
        "valid number": with_value(5, "=1+1"),
        "pattern": with_value(14, ["=1+1"]),
    }
    *refusals, last = hub.post("batches", json=batch(*faults.values(), record)).json()["refusals"]
    assert [word for word, text in zip(faults, refusals, strict=True) if word not in text] == []
    assert (last, hub.totals()) == (None, [1])


def test_bad_queries(hub):
    for query, expected in [
        ({"site": "nowhere"}, "404 There is no site"),
        ({"site": "a\0"}, "400 A name needs"),
        ({"step": "5m"}, "422 step"),
        ({"from": "6/4/26"}, "422 from"),
        ({"from": "2026-04-02", "to": "2026-04-01"}, "400 The period ends"),
        ({"from": "0001-01-01", "to": "9999-12-31"}, "400 The year 1"),
        ({"from": "2000-01-01", "to": "2029-01-01", "step": "1h", "taxon": [*"abcdefghi"]}, "400"),
        ({"revision": 2**31 - 1}, "400 roof has no revision"),
    ]:
        assert refusal(hub.get("/api/v1/counts", **{"site": "roof"} | query)).startswith(expected)


def test_foreign_hosts_and_origins(hub):
    assert "a.example is not" in refusal(requests.get(hub.url, headers={"Host": "a.example:80"}))
    for headers in (
        {"Origin": "http://a.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert requests.post(f"{hub.url}/logout", headers=headers).status_code == 403
    assert requests.post(f"{hub.url}/logout", headers={"Origin": hub.url}).status_code == 200
    assert requests.post(f"{hub.url}/login", bytes(5000)).status_code == 413

import re
import subprocess

import pytest

from exine.core.errors import InputError
from exine.runtime.station.control.status import Fault, StationStatus, publish_state
from exine.runtime.store import journal, sites
from exine.runtime.store.drums import drums
from exine.runtime.store.drums.mounting import cut_drum
from exine.runtime.web.kit.serving import Listening
from exine.runtime.web.pages import users
from exine.runtime.web.pages.access import allowed_hosts
from exine.runtime.web.pages.app import PAGES
from support.commands import InProcess
from support.pages import SCRIPT, Client, links, scan_drawn, serving
from support.site_store import at

ODD = "<i>\"a' & b/?#%"
PASSWORD = "a long password"
ROUTES = [(it.path.replace("{grain_id}", "1"), *it.methods) for each in PAGES for it in each.routes]


def test_names_stay_text_and_every_link_leads_to_a_page_of_this_station(web, site_store):
    sites.add_site(site_store, ODD, "UTC")
    drum = drums.add_drum(site_store, ODD, at("2026-04-06"), at("2026-04-07"), name=ODD)
    grains = scan_drawn(
        site_store, cut_drum(site_store, drum.name, first_slot=1)[0], ["Betula"] * 3
    )
    web.submit("/name", name=ODD)
    web.submit("/taxa/add", name=ODD, kind="tree")
    web.label(grains, ODD)
    due, seen = ["/", f"/grain/{grains[0]}", "/station/state", "/station/holder"], set()
    while due:
        path = due.pop(0)
        if (kind := re.sub(r"=[^&]*", "", path)) not in seen and "site=roof" not in path:
            seen.add(kind)
            assert path.startswith("/"), path
            response = web.get(path)
            assert response.status_code == 200, (path, response.text)
            assert "default-src 'self'" in response.headers["content-security-policy"]
            if "html" in response.headers["content-type"]:
                assert '<i>"' not in response.text, path
                assert not re.search(r"<style| style=|<script>| on\w+=", response.text), path
                due += links(response.text)
    assert len(seen) > 35


def test_no_route_fails_on_odd_values(web, site_store):
    scan_drawn(site_store, site_store.slides(name="W")[0], ["Betula"])
    asked = "start end label size after skip before first last year month percent hours number"
    typed = "grains grain start stop end flow since teaching x_px y_px x_mm candidates fields"
    typed += " stretches area_mm2 piece day_start_hour action slide_1 incident_start incident_end"
    for value in ("", "-1", "nan", "9" * 30, "0001-01-01", "9999-12-31T23:59", "\0"):
        for path, method in ROUTES:
            query = {"name": "W-0" if "slide" in path else "W", "drum": "W", "scan": 1}
            query |= dict.fromkeys(asked.split() if method == "GET" else (), value)
            form = dict.fromkeys(typed.split() if method == "POST" else (), value)
            query = {"number": 0} | query
            response = web.request(method, path, params=query, data=form, headers=SCRIPT)
            assert response.status_code < 500, (path, value, response.text)


def test_other_sites_and_hosts_are_turned_away(web):
    for headers in ({"Origin": "http://example.org"}, {"Sec-Fetch-Site": "same-site"}):
        assert (
            web.post("/station/command", data={"action": "start"}, headers=headers).status_code
            == 403
        )
    assert web.get("/", headers={"Host": "example.org"}).status_code == 400
    assert web.post("/grains/label", data={"grains": "1 " * 200_000}).status_code == 413
    # Through a proxy, loopback is open to others.
    assert web.get("/drums", headers={"X-Forwarded-For": "192.0.2.1", **SCRIPT}).status_code == 401


@pytest.mark.parametrize(
    "listening", [Listening(0, "0.0.0.0"), Listening(0, names=["lab.example"])]
)
def test_no_other_address_without_a_user(tmp_path, listening):
    with pytest.raises(InputError, match="exine web user add"):
        allowed_hosts(listening, tmp_path)
    users.set_password(tmp_path, "Ana", PASSWORD)
    hosts = allowed_hosts(listening, tmp_path)
    assert ("192.0.2.7" in hosts, "example.org" in hosts) == (True, False)


def test_with_a_user_everything_needs_the_login_and_is_signed_with_it(site_store):
    users.set_password(site_store.data_dir, "Ana", PASSWORD)
    assert (site_store.data_dir / "web-users.json").stat().st_mode & 0o077 == 0
    with serving(site_store.data_dir, names=["lab.example"]) as web:
        for path, method in ROUTES:
            assert web.request(method, path, headers=SCRIPT).status_code == 401, path
        assert web.get("/", allow_redirects=False).headers["location"] == "/login"
        assert "do not match" in web.refusal("/login", name="Ana", password="wrong")
        web.submit("/login", name="ana", password=PASSWORD)
        web.submit("/name", name="Somebody else")
        web.submit("/drums/change", start="2026-04-06T12:00")
        assert journal.history(site_store, 1)[-1].who == "Ana"
        InProcess(site_store.data_dir)("web user remove ANA")
        assert web.get("/drums", headers=SCRIPT).status_code == 401


def test_the_page_stays_up_to_say_what_is_broken(tmp_path):
    def count_slots():
        raise InputError("station.toml cannot be used: there is no setting 'prot'.")

    (tmp_path / "exine.sqlite").write_text("not a database" * 100)
    with serving(tmp_path, count_slots) as web:
        text = web.text("/")
        assert re.search("Not running .* no setting 'prot'.* file is not a database", text)
        assert web.get("/drums").status_code == 503
        assert "not running" in web.refusal("/station/command", action="start")
        (tmp_path / "control").mkdir()
        publish_state(
            tmp_path, StationStatus(faults=[Fault("instrument", "No stage.", "Plug it in.")])
        )
        assert "No stage. Plug it in." in web.text("/station/state")


def test_the_demo_keeps_out_of_a_real_station(site_store):
    command = f"demo --serve --port 0 --data-dir {site_store.data_dir}"
    assert "own data" in InProcess(site_store.data_dir).refusal(command)


@pytest.mark.parametrize("command", ["web", "demo --serve"])
def test_the_installed_commands_serve_on_loopback_and_end_cleanly(exine, tmp_path, command):
    line = [exine.program, *command.split(), "--port", "0"]
    environment = exine.environment | {"EXINE_CONFIG": str(tmp_path / "absent.toml")}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(line, env=environment, **output) as process:
        try:
            with Client(re.search(r"http://127.0.0.1:\d+", process.stdout.readline())[0]) as web:
                assert ("absent.toml" if command == "web" else "Slot 1 demo-0-0") in web.text("/")
        finally:
            process.terminate()
        assert "Traceback" not in process.stdout.read()
    assert process.returncode == 0

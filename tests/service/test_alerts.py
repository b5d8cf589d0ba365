import json
from datetime import datetime, timedelta, timezone

import pytest
from apprise.plugins.custom_json import NotifyJSON

from exine.cli.main import app
from exine.runtime.network.sync import service as sync
from exine.runtime.network.sync.settings import SyncSettings
from exine.runtime.station.control.status import Fault, StationStatus
from exine.runtime.station.service.alerts import Alerts, read_addresses
from exine.runtime.station.service.housekeeping import Housekeeping
from exine.runtime.station.service.persistent_state import PersistentState
from exine.runtime.station.service.settings import ServiceSettings
from exine.runtime.store import outbox
from exine.runtime.store.drums import drums
from support.commands import InProcess
from support.wound_clock import wind_clock

UNPLUGGED, FULL = Fault("instrument", "Unplugged.", "Plug it in."), Fault("disk", "Full.", "")


class Days:
    """The default settings, on a monotonic clock that the test winds on."""

    def __init__(self, station, monkeypatch):
        self.settings = ServiceSettings(config=station.config, data_dir=station.data_dir)
        self._ahead_s = 0
        modules = (
            "exine.runtime.station.service.alerts",
            "exine.runtime.station.service.housekeeping",
        )
        wind_clock(monkeypatch, lambda: self._ahead_s, *modules)
        self.restart()

    def restart(self):
        self.persistent = PersistentState(self.settings.data_dir)
        self.alerts = Alerts(self.settings, self.persistent)
        self.housekeeping = Housekeeping(self.settings, self.persistent)

    def pass_with(self, seconds, *faults):
        self._ahead_s += seconds
        self.alerts.update(StationStatus(faults=list(faults)), {})
        self.alerts.send()

    def faults(self):
        self.housekeeping.run_once()
        with self.persistent.locked() as saved:
            return [*saved.faults]


@pytest.fixture
def days(station, monkeypatch):
    return Days(station, monkeypatch)


def test_a_fault_that_comes_and_goes_over_restarts_is_two_messages(days, listener):
    for _ in range(20):
        days.pass_with(100, UNPLUGGED)
        days.restart()
        days.pass_with(100)
    assert listener.bodies == ["Unplugged. Plug it in."]
    days.pass_with(300)
    days.pass_with(300)
    assert listener.bodies == ["Unplugged. Plug it in.", "Over: Unplugged."]


def test_a_second_message_waits_for_a_minute(days, listener):
    days.pass_with(0, UNPLUGGED)
    days.pass_with(1, UNPLUGGED, FULL)
    assert len(listener.bodies) == 1
    days.pass_with(60, UNPLUGGED, FULL)
    assert len(listener.bodies) == 2


def test_what_a_dead_link_kept_back_arrives_as_one_message(days, listener):
    listener.status = 500
    days.pass_with(0, UNPLUGGED)
    days.pass_with(1000)
    assert days.faults() == ["alerts"]
    days.restart()
    listener.status = 200
    days.pass_with(1)
    assert listener.bodies == ["Unplugged. Plug it in.\n\nOver: Unplugged."]
    assert days.faults() == []


@pytest.mark.parametrize("longest", [1024, 2000, 4096], ids=["Pushover", "Discord", "Telegram"])
def test_a_backlog_arrives_once_within_the_services_limit(days, listener, monkeypatch, longest):
    monkeypatch.setattr(NotifyJSON, "body_maxlen", longest)
    news = {str(number): f"Alert {number}. {'Words. ' * 40}End." for number in range(39)}
    days.alerts.update(StationStatus(), {**news, "long": "Traceback " * 500})
    listener.takes = lambda body: len(body) <= longest and len(listener.bodies) < 2
    days.alerts.send()
    assert days.faults() == ["alerts"]
    listener.takes = lambda body: len(body) <= longest
    days.pass_with(1000)
    assert listener.heard("Alert") == list(news.values())
    assert "".join(listener.bodies).count("Traceback") == 500
    assert days.faults() == []


def test_an_alert_that_comes_while_a_full_backlog_is_sent_is_not_lost(days, listener):
    days.alerts.update(StationStatus(), {str(number): f"Alert {number}." for number in range(50)})

    def takes(body):
        days.alerts.update(StationStatus(faults=[UNPLUGGED]), {})
        return True

    listener.takes = takes
    days.alerts.send()
    days.pass_with(60, UNPLUGGED)
    assert listener.heard("Alert") == [f"Alert {number}." for number in range(10, 50)]
    assert listener.heard("Unplugged") == ["Unplugged. Plug it in."]


def test_a_drum_is_overdue_after_seven_days(station, days):
    now = datetime.now(timezone.utc)
    with station.store() as store:
        drums.add_drum(store, "roof", now - timedelta(days=7, minutes=1), name="W", accept_odd=True)
        assert days.faults() == ["drum"]
        drums.stop_drum(store, "W", now - timedelta(hours=1), accept_odd=True)
    assert days.faults() == []


def test_counts_that_wait_for_hours_are_a_fault_until_a_sync(station, days):
    with station.store() as store:
        sync.connect(store, SyncSettings(url="http://127.0.0.1", token="t" * 30))
        assert days.faults() == []
        days.pass_with(7 * 3600)
        assert days.faults() == ["sync"]
        days.restart()
        assert days.faults() == ["sync"]
        with store.writing() as connection:
            outbox.change_link(connection, last_success_s=1)
    assert days.faults() == []


def test_restarts_do_not_put_off_the_fault_of_counts_that_wait(station, days):
    with station.store() as store:
        sync.connect(store, SyncSettings(url="http://127.0.0.1", token="t" * 30))
    for faults in ([], [], ["sync"]):
        days.restart()
        days.pass_with(2.5 * 3600)
        assert days.faults() == faults


def test_a_damaged_persistent_state_pauses_the_station(station):
    (station.data_dir / "control").mkdir()
    (station.data_dir / "control/memory.json").write_bytes(b"\0\xff")
    with PersistentState(station.data_dir).locked() as saved:
        assert saved.hold.phase == "paused"


def test_addresses_are_kept_secret_and_can_be_tried(station, listener):
    command = InProcess(station.data_dir)
    command("alerts remove 1")
    assert "no address yet" in command.refusal("alerts test")
    assert command.runner.invoke(app, ["alerts", "add"], input="me@example.org\n").exit_code
    assert not command.runner.invoke(app, ["alerts", "add"], input=listener.address).exit_code
    assert read_addresses(station.data_dir) == [listener.address]
    assert (station.data_dir / "alerts.txt").stat().st_mode & 0o077 == 0
    assert "secret" not in command("alerts list")
    command("alerts test")
    assert listener.heard("This is a test")
    listener.status = 403
    assert "address 1" in command.refusal("alerts test")


def test_the_persistent_state_keeps_its_released_keys(tmp_path):
    path = tmp_path / "control/memory.json"
    path.parent.mkdir()
    released = {
        "troubles": {"7": {"slot": 2, "fruitless_tries": 1, "is_suspect": True, "aside": None}},
        "owes_word_of_holder": True,
        "inboxes": {"ab": {"told": {"disk": "Over."}, "unsent": ["Full."]}},
    }
    path.write_text(json.dumps(released))
    with PersistentState(tmp_path).locked() as saved:
        saved.is_running = True
    assert json.loads(path.read_text()).items() >= {**released, "is_running": True}.items()

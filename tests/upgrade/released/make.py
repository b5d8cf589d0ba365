"""Makes the files in this folder. It runs with the source of exine 0.1.0, and with no other:

    mkdir old && git archive 4b497a4 | tar -x -C old
    PYTHONPATH=old/src:old/tests python tests/upgrade/released/make.py tests/upgrade/released

All pictures are drawn, and this script gives every label. The files stand for what users have
stored, so they are never made again to suit a change. tests/support/released.py reads them.
"""

import gzip
import io
import json
import lzma
import os
import shlex
import sqlite3
import sys
import tarfile
import tempfile
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import requests
from exine.runtime.learning import applying, refit
from exine.runtime.server import accounts
from exine.runtime.server.app import create_app
from exine.runtime.server.database import open_database
from exine.runtime.station.plan import ScanSettings, plan_scan
from exine.runtime.station.slide_scan import SlideScan
from exine.runtime.store.slides import get_slide
from exine.runtime.store.whole_fields import get_whole_field
from exine.runtime.webkit.serving import Listening, Service
from typer.testing import CliRunner

from exine.cli.main import app
from exine.core.errors import StoppedError
from exine.core.findings import Candidate, FieldResult
from exine.core.systemd import Notifier
from exine.runtime.pollen.model import load_model
from exine.runtime.station.config import read_config
from exine.runtime.station.instrument import open_instrument
from exine.runtime.store import scans, tables, teachings
from exine.runtime.store.database import Store
from exine.runtime.store.journal import Signature
from support import drawn_crops
from support.relay import Relay

STATION, SERVER = Path("station"), Path("server")
PASSWORD = "a password for tests"
BY = Signature("", "fixture")
# What is drawn for a label: the kind of particle, its size in um, and the order of the colours.
LOOKS = {
    "Betula": ("grain", 22, (0, 1, 2)),
    "Betula pendula": ("grain", 23, (0, 1, 2)),
    "Poaceae": ("grain", 34, (2, 1, 0)),
    "Gramineae": ("grain", 33, (2, 1, 0)),
    "Qercus": ("grain", 28, (1, 0, 2)),
    "Alternaria": ("grain", 14, (1, 2, 0)),
    "not-pollen": ("bubble", 20, (0, 1, 2)),
}
# The two days of the audited drum have different taxa.
PLANTED = {
    "W15-0": {"Betula": 16, "Betula pendula": 3, "Qercus": 3, "not-pollen": 8},
    "W15-1": {"Poaceae": 14, "Gramineae": 5, "Alternaria": 4, "not-pollen": 8},
    "W16-0": {"Betula": 4, "Poaceae": 2, "not-pollen": 2},
}
IMPORTED = """date,Betula,Gramineae,Poaceae,Betula pendula,Ambrosai,Alternaria,Cladosporium
2025-04-01,120,3,,10,0,40,900
2025-04-02,80.5,,4,12,1,55,1200
2025-04-03,NA,2,5,0,0,NA,700
2025-04-05,0,0,0,0,0,0,0
"""
IMPORTED_HOURS = """taxon,from,to,value
Corylus,2026-02-10 00:00,2026-02-10 03:00,14
Corylus,2026-02-10 03:00,2026-02-10 06:00,22.5
"""
true_labels = {}


def exine(line, typed=None, data_dir=STATION):
    environment = {"EXINE_DATA_DIR": str(data_dir), "EXINE_USER": "fixture"}
    result = CliRunner(env=environment).invoke(app, shlex.split(line), input=typed)
    assert result.exit_code == 0, (line, result.output, result.exception)
    return result.stdout


def answer(line, data_dir=STATION):
    return json.loads(exine(f"{line} --json", data_dir=data_dir))


def set_up_the_microscope():
    exine("init --virtual --yes --config station.toml")
    config = Path("station.toml")
    text = config.read_text().replace("1280", "320").replace("1024", "256")
    text += "\n[virtual.camera]\nwidth_px = 320\nheight_px = 256\num_per_px = 0.25\n"
    config.write_text(text.replace("um_per_px = 0.25", "um_per_px = 1.0"))
    exine("calibrate --config station.toml --yes")
    for plot in STATION.glob("calibration*/*/*.png"):
        if plot.name != "flat-field.png":
            plot.unlink()  # They are large, and nothing reads them.


def log_the_drums():
    for line in (
        "site add roof --timezone Europe/Madrid",
        "site add Mühle --timezone Europe/Berlin --day-start-hour 6",
        "drum add --site roof --name W15 --start 2026-04-06T00:30 --flow 10.1",
        "drum flow W15 13.2 --meter resistance-free",
        "drum incident W15 --start 2026-04-06T02:00 --end 2026-04-06T03:30 --pump-off --note fuse",
        "drum stop W15 --at 2026-04-08T00:00 --flow 9.9",
        "drum correct W15 --start 2026-04-06T00:00 --why 'misread the log'",
        "drum cut W15",
        "slide correct W15-1 --direction reversed --why 'the arrow points left'",
        "drum add --site roof --name W16 --start 2026-04-13T00:00 --stop 2026-04-16T00:00",
        "drum cut W16",
        "drum add --site roof --name W17 --start 2026-04-20T09:00 --flow 10",
        "hours withdraw --site roof --from 2026-04-07T08:00 --to 2026-04-07T11:00 --why insect",
        "hours restore --site roof --from 2026-04-07T10:00 --to 2026-04-07T11:00 --why clean",
    ):
        exine(line)
    for slot in (1, 2):
        exine(
            f"sample add --site roof --name P{slot} --slot {slot} --air-m3 2.4 --width-mm 3 "
            f"--height-mm 2 --start 2026-04-0{slot}T10:00 --end 2026-04-0{slot}T11:00"
        )


def scan_on_the_virtual_microscope(store):
    """P1 is scanned to its end, and P2 is stopped on the way."""

    def stop_early(done, total):
        if done >= 4:
            raise StoppedError

    exine("scan P1 --config station.toml")
    with open_instrument(read_config(Path("station.toml")), None) as instrument:
        scan = SlideScan(instrument, store, get_slide(store, "P2"), load_model(device="cpu"))
        with suppress(StoppedError), instrument.in_motion():
            scan.run(stop_early)


def record_drawn_scan(store, name, seed):
    """As a real microscope would store it: not marked as simulated, so the server gets it."""
    slide, random = get_slide(store, name), np.random.default_rng(seed)
    settings = ScanSettings(share=0.1, kept_field_share=0.1)
    plan = plan_scan(settings, slide.deposit, (2.08, 1.58), slide.id)
    model_scan = scans.latest_scan(store, get_slide(store, "P1").id)
    conditions = json.loads(model_scan.settings_json) | {"is_simulated": False}
    scan_id = scans.start_scan(
        store,
        slide.id,
        pattern=settings.pattern,
        fields=plan.fields,
        plan_json=plan.model_dump_json(),
        settings_json=json.dumps(conditions),
        model_identity=model_scan.model_identity,
        taxa=[],
    )
    labels = [label for label, count in PLANTED[name].items() for _ in range(count)]
    owners = random.integers(0, len(plan.fields) - 1, len(labels))
    for number, rect in enumerate(plan.fields):
        found = []
        for label in np.array(labels)[owners == number].tolist():
            kind, size_um, channels = LOOKS[label]
            crop = drawn_crops.crop(kind, size_um, int(random.integers(10**6)), channels=channels)
            x_mm, y_mm = random.uniform(rect[:2], rect[2:]).tolist()
            true_labels[round(x_mm, 4)] = label
            is_rejected = label == "not-pollen" and random.random() < 0.6
            verdict = ("not-pollen", 0.2) if is_rejected else ("unidentified", 0.9)
            place = (number, x_mm, y_mm, -5000, size_um, size_um)
            found.append(Candidate(*place, *verdict, random.random(8), (crop,), 0, 0.5, 2))
        is_kept = number in plan.kept_fields
        whole = drawn_crops.field([("grain", 60, 50, 25)], um_per_px=2)[0] if is_kept else None
        fault = "a bubble" if number == len(plan.fields) - 1 else None
        result = FieldResult(number, -5000, -5000, fault, tuple(found), whole)
        scans.record_field(store, scan_id, result)
    scans.finish_scan(store, scan_id)


def grains_of(*slides):
    return [grain for slide in slides for grain in answer(f"grain list --slide {slide}")]


def audit_and_review(store):
    truth = {grain["id"]: true_labels[grain["x_mm"]] for grain in grains_of(*PLANTED)}
    audit = answer("audit draw W15 --size 40 --fields 4 --seed 1")
    for label in LOOKS:
        if ids := [str(each) for each in audit["drawn"] if truth[each] == label]:
            exine(f"audit answer {' '.join(ids)} --as '{label}'")
    for turn, (scan_id, number) in enumerate(audit["fields"]):
        if turn == 0:
            x_mm, y_mm = get_whole_field(store, scan_id, number).owned.centre_mm
            exine(f"audit add-grain {scan_id} {number} --x-mm {x_mm} --y-mm {y_mm} --as Betula")
        exine(f"audit check-field {scan_id} {number}")
    first, second, third = (grain["id"] for grain in grains_of("W16-0")[:3])
    exine(f"grain label {first} {second} --as '{truth[first]}'")
    exine(f"grain unlabel {second} --why 'not sure'")
    exine(f"grain label {third} --as Alnus")
    exine("grain undo")


def count_by_eye_and_import():
    # W16-0 has a scan too.
    exine("manual add W16-0 Betula=31 Gramineae=4 Poaceae=2 Alternaria=17 --area-mm2 86.4")
    exine(
        "manual add W16-1 'Betula pendula=0,3,9,14,8,2,0,0,1,0,0,0' "
        "Qercus=0,0,1,2,0,0,0,0,0,0,0,0 Cladosporium=5,9,20,41,33,8,2,0,0,1,4,6 --area-mm2 86.4"
    )
    Path("days.csv").write_text(IMPORTED)
    Path("hours.csv").write_text(IMPORTED_HOURS)
    exine("import days.csv --site Mühle --basis reviewed")
    exine("import hours.csv --site roof")


def teach(store):
    refit.refit(store, BY, lambda *_: None)
    [teaching] = teachings.list_teachings(store)
    # From 10 April on, which leaves the audited drum as it was drawn.
    applying.apply(store, teaching.id, 1775779200, BY, lambda *_: None)


@contextmanager
def running_server(messages):
    def recorded(name):
        def pass_on(deliver):
            status, headers, content = deliver()
            sent = json.loads(gzip.decompress(deliver.body))
            messages.append(
                {"name": name, "sent": sent, "status": status, "answer": json.loads(content)}
            )
            return status, headers, content

        return pass_on

    with open_database(SERVER) as database:
        service = Service(create_app(database), Listening(0), Notifier({}))
        thread = threading.Thread(target=service.run)
        thread.start()
        try:
            with Relay(service.url) as relay:
                relay.on_hello, relay.on_batch = recorded("hello"), recorded("batches")
                yield database, relay, service.url
        finally:
            service.should_exit = True
            thread.join()


def sync_twice():
    """Returns the messages, and what the server then tells its readers."""
    messages = []
    with running_server(messages) as (database, relay, url):
        token = accounts.add_station(database, "lab", ["roof", "Mühle"])
        accounts.add_user(database, "reader", PASSWORD)
        reader_token = accounts.renew_user_token(database, "reader")
        exine("server site set roof --visibility public", data_dir=SERVER)
        exine(f"sync connect {relay.url}", typed=token)
        exine("sync")
        exine("drum flow W16 9.8")  # The server gets a second revision of these days.
        exine("sync")
        as_station = {"Authorization": f"Bearer {token}"}
        newer = messages[0]["sent"] | {"format": 2}
        refusal = requests.post(f"{url}/api/v1/sync/hello", json=newer, headers=as_station)
        paths = ["sites"]
        for site in ("roof", "Mühle"):
            paths += [f"revisions?site={site}", f"counts?site={site}&step=day"]
        paths.append("counts?site=roof&step=2h&from=2026-04-06&to=2026-04-07")
        as_reader = {"Authorization": f"Bearer {reader_token}"}
        served = {x: requests.get(f"{url}/api/v1/{x}", headers=as_reader).json() for x in paths}
    sync = {
        "exchanges": messages,
        "refusal_of_a_newer_format": {"status": refusal.status_code, "answer": refusal.json()},
    }
    server = {
        "station_token": token,
        "reader_token": reader_token,
        "password": PASSWORD,
        "api": served,
        "commands": {
            line: answer(line, SERVER)
            for line in ("server station list", "server site list", "server user list")
        },
    }
    return sync, server


def station_facts():
    lines = ["site list", "drum list", "slide list", "slide holder", "sample list"]
    lines += [f"site history {site}" for site in ("roof", "Mühle")]
    lines += [f"drum show {drum}" for drum in ("W15", "W16", "W17")]
    lines += [f"grain list --slide {slide}" for slide in (*PLANTED, "P1", "P2")]
    lines += ["audit show W15", "manual show W16-0", "manual show W16-1"]
    lines.append("calibrate --show --config station.toml")
    figures = [f"report counts --site {site} --step day" for site in ("roof", "Mühle")]
    figures.append("report counts --site roof --step 3h --from 2026-02-10 --to 2026-02-10")
    return {
        "commands": {line: answer(line) for line in lines},
        "figures": {line: answer(line) for line in figures},
    }


def check_every_table_has_rows():
    with closing(sqlite3.connect(STATION / "exine.sqlite")) as database:
        for table in tables.metadata.tables:
            assert database.execute(f"SELECT * FROM {table}").fetchone(), table


def leave_out_the_networks():
    for network in list(Path().rglob("*.onnx")):
        network.unlink()
    [path] = Path("backups").glob("*/backup.json")
    backup = json.loads(path.read_text())
    backup["files"] = {k: v for k, v in backup["files"].items() if not k.endswith(".onnx")}
    path.write_text(json.dumps(backup))


def pack(target):
    """xz finds the files that the backup and the models repeat, so they cost nothing."""
    files = [Path("station.toml")]
    for folder in (STATION, SERVER, Path("backups")):
        files += [x for x in folder.rglob("*") if x.is_file() and not x.name.endswith("lock")]
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path in sorted(files, key=lambda path: (path.name, path)):
            assert str(Path.cwd()).encode() not in path.read_bytes(), path
            entry = tarfile.TarInfo(str(path))
            entry.size, entry.mode = path.stat().st_size, path.stat().st_mode & 0o777
            archive.addfile(entry, io.BytesIO(path.read_bytes()))
    target.write_bytes(lzma.compress(packed.getvalue(), preset=8))


def main(out):
    set_up_the_microscope()
    log_the_drums()
    with Store(STATION) as store:
        scan_on_the_virtual_microscope(store)
        # W16-0 is scanned twice, and the second scan holds.
        for seed, name in enumerate([*PLANTED, "W16-0"]):
            record_drawn_scan(store, name, seed)
        audit_and_review(store)
        count_by_eye_and_import()
        teach(store)
    exine("web user add reviewer", typed=PASSWORD)
    sync, server = sync_twice()
    exine("manual add W16-2 Betula=7 --area-mm2 43.2")  # This day still awaits the server.
    exine("report levels --site roof --from 2026-04-06 --to 2026-04-15")  # Fills the cache.
    exine("backup backups --config station.toml")
    facts = {"station": station_facts(), "server": server}
    check_every_table_has_rows()
    leave_out_the_networks()
    pack(out / "folders.tar.xz")
    for name, values in (("facts", facts), ("sync", sync)):
        text = json.dumps(values, ensure_ascii=False, indent=1)
        assert str(Path.cwd()) not in text
        (out / f"{name}.json.xz").write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(destination)

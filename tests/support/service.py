"""The whole service on a tiny virtual microscope, on a thread or in a process of its own."""

import json
import logging
import math
import multiprocessing
import os
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import product
from pathlib import Path
from types import SimpleNamespace

from exine.core.errors import DeviceError
from exine.core.systemd import Notifier, stop_on_signals
from exine.firmware_bridge.gpio.panel import GpioPanel
from exine.firmware_bridge.settings import GpioSettings
from exine.runtime.station.config import read_config
from exine.runtime.station.control.commands import Command, send
from exine.runtime.station.control.ownership import owning_station
from exine.runtime.station.control.status import read_state
from exine.runtime.station.instrument import open_instrument, virtual_microscope
from exine.runtime.station.scan.plan import ScanPlan
from exine.runtime.station.service import supervisor
from exine.runtime.station.service.alerts import write_addresses
from exine.runtime.station.service.settings import ServiceSettings
from exine.runtime.station.service.supervisor import Supervisor
from exine.runtime.store import sites
from exine.runtime.store.database import DATABASE_NAME, Store
from exine.runtime.store.drums import drums, mounting, slides
from exine.runtime.store.scans import scans
from support.bench import START, Oracle

# A frame between the first proof, which stores three fields, and the second.
IN_MID_SCAN = 96

_CAMERA = "width_px = 224\nheight_px = 193\num_per_px = 1.0"
_CONFIG = """
[stage]
x_travel_mm = [-69.0, -1.0]
y_travel_mm = [-109.0, -1.0]
z_travel_mm = [-5.3, -1.0]
backlash_x_um = 3
backlash_y_um = 3
backlash_z_um = 1
[camera]
driver = "virtual"
frames_per_s = 60
frame_delay_ms = 25
{camera}
[scan]
planes = 11
plane_spacing_um = 4
{scan}
[virtual.camera]
{camera}
[virtual.slide]
grains_per_mm2 = 60
rhythm = 0
bubbles_per_mm2 = 0
fibres_per_mm2 = 0
"""
_SLOT = "[[slots]]\nx_mm = -52.0\ny_mm = {}\nz_mm = -5.0\n"
_ONE_SWEEP = "share = 0.008\nfocus_search_um = 60"
_PLACING_MM = 0.002
QUICK = {
    "start_delay_s": 0,
    "first_retry_s": 0.05,
    "housekeeping_every_s": 0.3,
    "calm_s": 0,
    "alerts_apart_s": 0,
    "min_free_gb": 0.001,
}

# Each process is forked from one that has done the slow imports.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["exine.runtime.station.service.supervisor", "exine.runtime.network.sync.service"]
)


def until(condition, timeout_s=90):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "It never happened."
        time.sleep(0.03)
    return result


class Microscope:
    """Outlives each opening, like a real one. It stands in for the models too, with the truth."""

    def __init__(self, station):
        self.virtual = virtual_microscope(read_config(station.config))
        self.station, self._retrieve = station, self.virtual.camera.retrieve
        self._oracle = self._frozen = None
        self.camera_is_absent = self.camera_is_frozen = self.lamp_is_dead = False
        self.frames, self.at_frame = 0, {}
        """What happens when so many frames have been taken."""
        self.before_classifying = self.while_loading = lambda: None

    @contextmanager
    def open(self, config, cancel):
        with open_instrument(config, cancel, self.virtual) as instrument:
            if self.camera_is_absent:
                raise DeviceError("The camera does not exist.")
            header = SimpleNamespace(output=lambda pin: self.station.switch_lamp)
            panel = GpioPanel(GpioSettings(lamp_pin=7, lamp_warm_up_s=0), lambda: header)
            self._camera = SimpleNamespace(grab=self.virtual.camera.grab, retrieve=self._picture)
            self._config = config
            yield replace(instrument, camera=self._camera, panel=panel)

    def __call__(self, analysis, begun_with):
        self.while_loading()
        self._slot = SimpleNamespace(mechanics=self.virtual.mechanics)
        self.virtual.camera.retrieve = self._retrieve
        seen = SimpleNamespace(virtual=self._slot, config=self._config, camera=self.virtual.camera)
        self._oracle = oracle = Oracle(seen)
        classify = oracle.classify
        oracle.classify = lambda *arguments: self.before_classifying() or classify(*arguments)
        return oracle

    @property
    def faults(self):
        """By name, how to cause each and how to mend it."""
        port = self.virtual.port

        def switch(name):
            return [partial(setattr, self, name, is_on) for is_on in (True, False)]

        return {
            "unplugged": (port.unplug, lambda: Path(port.path).exists() or port.plug_in()),
            "restart": (port.power_cycle, bool),
            "limit": (port.hit_limit, bool),
            "frozen": switch("camera_is_frozen"),
            "lamp": switch("lamp_is_dead"),
        }

    def unload(self):
        pass

    def _picture(self):
        virtual = self.virtual
        self.frames += 1
        self.at_frame.pop(self.frames, lambda: None)()
        if self._oracle:
            y_mm = virtual.mechanics.true_mm(virtual.camera.exposed_s).y
            slot = sum(origin.y > y_mm for origin in virtual.slot_origins_mm[:-1])
            self._slot.slot_origins_mm = virtual.slot_origins_mm[slot:]
            self._slot.slides = virtual.slides[slot:]
        if not (self.camera_is_frozen and self._frozen is not None):
            self._frozen = virtual.camera.retrieve()
        return self._frozen // 20 if self.lamp_is_dead else self._frozen.copy()


class Station:
    def __init__(self, folder, slides=1, *, hours=0.5, scan=_ONE_SWEEP, slots=2):
        self.folder, self.data_dir = folder, folder / "data"
        self.config = folder / "station.toml"
        slot_tables = "".join(_SLOT.format(-16.0 - 15 * slot) for slot in range(slots))
        self.config.write_text(_CONFIG.format(camera=_CAMERA, scan=scan) + slot_tables)
        with self.store() as store:
            sites.add_site(store, "roof", "UTC")
        for number in range(1, slides + 1):
            self.load(number, number, hours)

    def store(self):
        return Store(self.data_dir)

    def load(self, number, slot, hours=0.5):
        """Slide `S<number>`, from a short drum of its own."""
        start, name = START + timedelta(days=number), f"D{number}"
        with self.store() as store:
            stop = start + timedelta(hours=hours)
            drums.add_drum(store, "roof", start, stop, name=name, flows_l_min=[10], accept_odd=True)
            mounting.add_slide(store, name, 0, name=f"S{number}", slot=slot)

    def switch_lamp(self, is_on):
        (self.folder / "lamp").write_text("on" if is_on else "off")

    @property
    def lamp(self):
        return (self.folder / "lamp").read_text()

    @property
    def state(self):
        return read_state(self.data_dir)

    def faults(self):
        return {fault.kind: fault.what for fault in self.state.faults}

    def send(self, action, **details):
        return send(self.data_dir, Command(action, **details))

    def wait_for(self, phase):
        return until(lambda: (state := self.state).phase == phase and state)

    def wait_until_finished(self):
        def is_finished():
            state = self.state
            return state.detail == "The holder is finished." and state

        return until(is_finished)

    def supervisor(self, microscope, **settings):
        values = {"config": self.config, "data_dir": self.data_dir, **QUICK, **settings}
        return Supervisor(ServiceSettings(**values), Notifier(), microscope.open, microscope)

    @contextmanager
    def running(self, microscope, **settings):
        service, stop = self.supervisor(microscope, **settings), threading.Event()
        thread = threading.Thread(target=service.run, args=[stop])
        thread.start()
        try:
            until(lambda: self.state.is_running)
            yield service
        finally:
            stop.set()
            thread.join()

    def start_process(self, prepare=None, environment=(), **settings):
        process = PROCESSES.Process(target=_serve, args=[self, prepare, environment, settings])
        process.daemon = True
        process.start()
        return process

    def fields_stored(self):
        return self.scalar("SELECT count(*) FROM fields")

    def scalar(self, query):
        """Much cheaper to poll than a Store."""
        with closing(sqlite3.connect(self.data_dir / DATABASE_NAME, timeout=30)) as connection:
            return connection.execute(query).fetchone()[0]

    def counted_and_planted(self, microscope, name):
        """The grains counted on a finished slide, and those truly in its whole plan.

        One within 2 um of the examined area's outline may rightly fall on either side, and is in
        neither number.
        """
        with self.store() as store:
            slide = slides.get_slide(store, name)
            scan = scans.latest_scan(store, slide.id)
            plan, stored = ScanPlan.model_validate_json(scan.plan_json), scans.recorded_fields
            read = [row.index for row in stored(store, scan.id) if not row.unreadable_because]
            assert scan.finished
            assert read == list(range(len(plan.fields))), (name, stored(store, scan.id))
            counted = scans.scan_candidates(store, scan.id)
        tape = microscope.virtual.slides[slide.slot - 1]
        near = {x for field in plan.fields for x in tape.grains_in(field.grown(_PLACING_MM))}
        on_edge = [grain for grain in near if not _is_well_inside(grain, plan.fields)]
        counted = [
            each
            for each in counted
            if all(math.dist(_place_mm(each), _place_mm(x)) > _PLACING_MM for x in on_edge)
        ]
        return len(counted), len(near) - len(on_edge)


def _place_mm(grain):
    return grain.x_mm, grain.y_mm


def _is_well_inside(grain, fields):
    corners = product(*((at - _PLACING_MM, at + _PLACING_MM) for at in _place_mm(grain)))
    return all(any(field.holds(*corner) for field in fields) for corner in corners)


def _serve(station, prepare, environment, settings):
    os.environ.update(environment, TMPDIR=str(station.folder))
    logging.disable()
    with stop_on_signals() as stop, owning_station(station.data_dir):
        microscope = Microscope(station)
        if prepare:
            prepare(microscope)
        station.supervisor(microscope, **settings).run(stop)


def hang_inference(microscope):
    microscope.before_classifying = lambda: microscope.frames > 70 and time.sleep(3600)


def hang_camera(microscope):
    microscope.at_frame[70] = lambda: time.sleep(3600)


def build_an_engine(microscope):
    supervisor._STOPPING_S = 0.2
    sign = Path(os.environ["TMPDIR"], "building")
    microscope.while_loading = lambda: sign.touch() or time.sleep(3600)


def linger_after_a_new_field(microscope):
    """So that a signal still finds the scan under way, however busy the machine is."""
    grab, fields_stored = microscope.virtual.camera.grab, microscope.station.fields_stored
    before = fields_stored()
    microscope.virtual.camera.grab = lambda: time.sleep(0.3 * (fields_stored() > before)) or grab()


class Listener(HTTPServer):
    """Takes apprise's json:// messages on loopback."""

    def __init__(self):
        self.bodies, self.status = [], 200
        self.takes = lambda body: True
        listener = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = listener.status if listener.takes(message["message"]) else 400
                if status == 200:
                    listener.bodies.append(message["message"])
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"json://127.0.0.1:{self.server_port}/secret-path"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def listen_to(self, station):
        write_addresses(station.data_dir, [self.address])

    def heard(self, words):
        return [line for body in self.bodies for line in body.split("\n\n") if words in line]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

"""What every stage must do.

With EXINE_TEST_PORT and EXINE_TEST_DRIVER this runs on a real controller, with any settings. It
moves x and y by up to 2 mm from where they are, and stores nothing. It moves z, and homes, only
with EXINE_TEST_MAY_MOVE_Z=1.
"""

import math
import os
import re
import time
from contextlib import ExitStack, closing

import pytest

from exine.core.clock import FastForwardClock, RealClock
from exine.core.errors import DeviceError, StoppedError
from exine.core.motion import Xyz
from exine.firmware_bridge.devices import Devices
from exine.firmware_bridge.interfaces import WaitGuard
from exine.firmware_bridge.settings import StageSettings
from support.header import STEP_DIR, Drives, Kernel
from support.micromanager import demo_settings
from support.stages import SERIAL, open_rig, record_writes

pytestmark = pytest.mark.controller

PORT = os.environ.get("EXINE_TEST_PORT")
MAY_MOVE_Z = not PORT or os.environ.get("EXINE_TEST_MAY_MOVE_Z") == "1"
STAND_INS = (*SERIAL, *(f"factory-{name}" for name in SERIAL), "step-dir", "micromanager")
STORES_SOMETHING = re.compile(rb"\$.*=|G10|G28\.1|G30\.1|M50[02]")
TRAVEL = {"x_travel_mm": (-5, 0), "y_travel_mm": (-5, 0), "z_travel_mm": (-3, 0.05)}

moves_z = pytest.mark.skipif(not MAY_MOVE_Z, reason="set EXINE_TEST_MAY_MOVE_Z=1 to move z")


class Subject:
    def __init__(self, settings, clock, opened, micromanager=None):
        self.guard, self.clock, self._opened = WaitGuard(), clock, opened
        self._settings, self._micromanager = settings, micromanager
        self.connect()

    def connect(self):
        self.devices = self._opened.enter_context(closing(Devices(self._micromanager)))
        self.stage = self.devices.stage(self._settings, self.clock, self.guard)
        self.can_home = self.stage.homing_obstacle() is None
        if self.can_home and MAY_MOVE_Z:
            self.stage.home()
        try:
            self.start_mm = self.stage.wait().position_mm
        except DeviceError as error:
            if "error:9" in str(error):
                pytest.skip("locked until it is homed: set EXINE_TEST_MAY_MOVE_Z=1")
            raise

    def inwards(self, x_mm=0.0, y_mm=0.0, z_mm=0.0):
        """A target that lies that far from the start, towards the middle of the travel."""
        low_mm, high_mm = self.stage.traits.travel_mm or (Xyz(-1e9, -1e9, -1e9), self.start_mm)
        axes = zip(self.start_mm, (x_mm, y_mm, z_mm), low_mm, high_mm, strict=True)
        return Xyz(*(at + math.copysign(by, (low + high) / 2 - at) for at, by, low, high in axes))

    def go(self, target_mm, speed_mm_s=None):
        self.stage.start_move(target_mm, speed_mm_s)
        return self.stage.wait().position_mm

    def is_near(self, position_mm, target_mm):
        axes = zip(position_mm, target_mm, self.stage.traits.steps_per_mm, strict=True)
        return all(abs(at - to) <= 0.5 / steps + 0.001 for at, to, steps in axes)


def _subject(kind, opened, monkeypatch, folder):
    if kind == "real":
        driver, baud = (
            os.environ.get("EXINE_TEST_DRIVER", "grbl"),
            os.environ.get("EXINE_TEST_BAUD"),
        )
        settings = StageSettings(driver=driver, port=PORT, baud=baud, **TRAVEL)
        return Subject(settings, RealClock(), opened)
    if kind == "micromanager":
        settings = StageSettings(driver=kind, **TRAVEL)
        return Subject(settings, RealClock(), opened, demo_settings(folder))
    if kind == "step-dir":
        clock = FastForwardClock()
        Drives(Kernel(monkeypatch, folder), clock)
        return Subject(StageSettings(driver=kind, step_dir=STEP_DIR, **TRAVEL), clock, opened)
    driver = kind.removeprefix("factory-")
    rig = opened.enter_context(open_rig(driver, factory=driver != kind))
    return Subject(StageSettings(driver=driver, port=rig.port.path, **TRAVEL), rig.clock, opened)


@pytest.fixture(params=["real"] if PORT else STAND_INS)
def subject(request, monkeypatch, tmp_path):
    sent = record_writes(monkeypatch)
    with ExitStack() as opened:
        subject = _subject(request.param, opened, monkeypatch, tmp_path)
        yield subject
        subject.guard.cancel.clear()
        subject.guard.tripped_because = None
        subject.stage.stop()
        assert subject.is_near(subject.go(subject.start_mm), subject.start_mm)
    assert not [line for line in sent if STORES_SOMETHING.search(line)]
    assert MAY_MOVE_Z or not [line for line in sent if re.search(rb"Z|\$H|G28", line)]


def test_it_tells_its_traits(subject):
    traits = subject.stage.traits
    assert min(*traits.steps_per_mm, *traits.dynamics.speed_mm_s) > 0
    assert min(traits.dynamics.acceleration_mm_s2) > 0


def test_it_arrives_where_it_was_sent(subject):
    for target_mm in (subject.inwards(0.4), subject.inwards(0.1, 0.3), subject.inwards(0, 0.3)):
        assert subject.is_near(subject.go(target_mm), target_mm)


def test_a_wait_outlasts_every_queued_move(subject):
    for target_mm in (subject.inwards(0.2), subject.inwards(0.2, 0.2), subject.inwards(0.4, 0.2)):
        began_s = subject.stage.start_move(target_mm, 2.0)
    arrival = subject.stage.wait()
    assert subject.is_near(arrival.position_mm, target_mm)
    assert began_s <= arrival.at_s <= subject.clock.now_s()


def test_a_move_to_where_it_is_changes_nothing(subject):
    assert subject.go(subject.start_mm) == subject.start_mm


def test_moves_shorter_than_a_step_add_up_without_drift(subject):
    step_mm = 1 / subject.stage.traits.steps_per_mm.x
    for number in range(1, 9):
        target_mm = subject.inwards(0.375 * step_mm * number)
        assert subject.is_near(subject.go(target_mm), target_mm)


@pytest.mark.parametrize("x_mm", [math.nan, math.inf])
def test_a_target_that_is_no_number_is_refused(subject, x_mm):
    with pytest.raises(DeviceError, match="cannot move"):
        subject.stage.start_move(subject.start_mm._replace(x=x_mm))
    assert subject.stage.wait().position_mm == subject.start_mm


def test_a_stop_forgets_the_queue_and_keeps_the_position(subject):
    far_mm = subject.inwards(2)
    subject.stage.start_move(far_mm, 0.2)
    if PORT:
        time.sleep(0.3)
    subject.stage.stop()
    at_mm = subject.stage.wait().position_mm
    assert min(far_mm.x, subject.start_mm.x) <= at_mm.x <= max(far_mm.x, subject.start_mm.x)
    assert subject.stage.wait().position_mm == at_mm
    assert at_mm[1:] == pytest.approx(subject.start_mm[1:], abs=0.001)


def test_a_request_to_stop_ends_a_wait(subject):
    subject.stage.start_move(subject.inwards(1), 0.2)
    subject.guard.cancel.set()
    with pytest.raises(StoppedError):
        subject.stage.wait()


def test_nothing_moves_while_the_guard_is_tripped(subject):
    subject.guard.tripped_because = "The door is open."
    subject.stage.halt()
    with pytest.raises(DeviceError, match="door"):
        subject.stage.start_move(subject.inwards(1))
    subject.stage.stop()
    subject.guard.tripped_because = None
    assert subject.stage.wait().position_mm == subject.start_mm


def test_it_can_be_closed_and_opened_again(subject):
    subject.devices.close()
    subject.connect()
    assert subject.is_near(subject.go(subject.inwards(0.1)), subject.inwards(0.1))


def test_it_homes_or_says_why_it_cannot(subject):
    if not subject.can_home:
        with pytest.raises(DeviceError, match="cannot home"):
            subject.stage.home()
    elif MAY_MOVE_Z:
        subject.go(subject.inwards(0.3, 0.3))
        subject.stage.home()
    else:
        pytest.skip("set EXINE_TEST_MAY_MOVE_Z=1 to home")
    assert subject.stage.wait().position_mm.z == subject.start_mm.z


@moves_z
def test_z_steps_through_planes_and_sweeps(subject):
    for plane in range(3):
        target_mm = subject.inwards(z_mm=0.04 - 0.004 * plane)
        assert subject.is_near(subject.go(target_mm), target_mm)
    assert subject.is_near(subject.go(subject.start_mm, 0.12), subject.start_mm)

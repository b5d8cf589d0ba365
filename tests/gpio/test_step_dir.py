from contextlib import closing
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest

from exine.core.clock import FastForwardClock
from exine.core.errors import DeviceError, InputError
from exine.core.motion import Xyz
from exine.core.settings import validated
from exine.firmware_bridge.devices import Devices
from exine.firmware_bridge.interfaces import WaitGuard
from exine.firmware_bridge.settings import Drive, StageSettings
from support.header import STEP_DIR, Drives, Kernel

TRAVEL = {"x_travel_mm": (-80, -1), "y_travel_mm": (-5, -1), "z_travel_mm": (-3, -1)}


@pytest.fixture
def rig(monkeypatch, tmp_path):
    kernel, clock = Kernel(monkeypatch, tmp_path), FastForwardClock()
    drives = Drives(kernel, clock)
    with closing(Devices()) as devices:
        settings = StageSettings(driver="step-dir", step_dir=STEP_DIR, **TRAVEL)
        stage = devices.stage(settings, clock, WaitGuard())
        yield SimpleNamespace(**locals())


def during_step(rig, number, act):
    step = rig.kernel.listeners[STEP_DIR["x"]["step_pin"]]

    def listen():
        step()
        if len(rig.drives.pulses) == number:
            act()

    rig.kernel.listeners[STEP_DIR["x"]["step_pin"]] = listen


def speeds_mm_s(rig):
    return 0.01 / np.diff([at_s for _, at_s, _ in rig.drives.pulses])


def test_homing_goes_z_first_and_never_lowers_it(rig):
    rig.stage.home()
    assert [axis for axis, _ in groupby(pulse[0] for pulse in rig.drives.pulses)] == list("zxy")
    assert min(steps for axis, _, steps in rig.drives.pulses if axis == "z") > -1200
    assert rig.drives.steps == {"x": -100, "y": -100, "z": -500}
    rig.stage.start_move(Xyz(-3.21, -1.5, -2.002))
    rig.stage.wait()
    assert rig.drives.steps == {"x": -321, "y": -150, "z": -1001}


def test_the_drives_start_and_end_disabled(rig):
    assert rig.kernel.history[STEP_DIR["enable_pin"]] == [1]
    rig.stage.home()
    assert rig.kernel.level(STEP_DIR["enable_pin"]) == 0
    rig.devices.close()
    assert {pin: levels[-1] for pin, levels in rig.kernel.history.items() if levels} == {
        **dict.fromkeys((11, 12, 16, 18, 21, 22), 0),
        7: 1,
    }


def test_a_move_ramps_up_and_down_within_its_limits(rig):
    rig.stage.start_move(Xyz(-60, 0, 0))
    rig.stage.wait()
    speeds = speeds_mm_s(rig)
    assert speeds.max() == pytest.approx(30)
    assert max(speeds[0], speeds[-1]) < 1
    assert np.abs(np.diff(speeds**2) / (2 * 0.01)).max() == pytest.approx(20, rel=0.01)


def test_a_halt_ramps_down_and_loses_no_step(rig):
    during_step(rig, 500, rig.stage.halt)
    rig.stage.start_move(Xyz(-60, 0, 0))
    with pytest.raises(DeviceError, match="halted"):
        rig.stage.wait()
    rig.stage.stop()
    assert len(rig.drives.pulses) == 1000
    assert speeds_mm_s(rig)[-1] < 1
    assert rig.stage.wait().position_mm.x == -10


def test_lost_time_is_not_made_up_in_a_burst(rig):
    during_step(rig, 3000, lambda: rig.clock.sleep_until(rig.clock.now_s() + 0.05))
    rig.stage.start_move(Xyz(-60, 0, 0))
    rig.stage.wait()
    assert speeds_mm_s(rig).max() < 30 * 1.26


def test_a_switch_ends_the_move_and_those_behind_it(rig):
    rig.stage.start_move(Xyz(5, 0, 0))
    rig.stage.start_move(Xyz(5, 0, -1))
    with pytest.raises(DeviceError, match="limit switch"):
        rig.stage.wait()
    assert rig.drives.steps == {"x": 0, "y": -250, "z": -1200}


def test_a_broken_z_wire_moves_nothing(rig):
    rig.kernel.readers[STEP_DIR["z"]["switch_pin"]] = lambda: 1
    with pytest.raises(DeviceError, match="broken wire"):
        rig.stage.home()
    assert not rig.drives.pulses


def test_without_its_z_switch_x_and_y_stay_still(rig):
    rig.kernel.readers[STEP_DIR["z"]["switch_pin"]] = lambda: 0
    with pytest.raises(DeviceError, match="did not find its z switch"):
        rig.stage.home()
    assert {axis for axis, _, _ in rig.drives.pulses} == {"z"}


def test_a_pace_that_python_cannot_keep_is_refused():
    with pytest.raises(InputError, match="can be 40 at most"):
        validated(Drive, {**STEP_DIR["x"], "speed_mm_s": 50}, "x")

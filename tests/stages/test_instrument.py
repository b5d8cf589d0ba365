"""Configuration, discovery and whole scans, on each kind of controller."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from exine.core.errors import DeviceError, InputError
from exine.core.settings import validated
from exine.firmware_bridge import access, discovery
from exine.firmware_bridge.stages import grbl
from exine.runtime.station.config import StationConfig
from exine.runtime.station.instrument import open_instrument, virtual_microscope
from support.bench import BARE_TAPE, merged, open_bench, small_config
from support.header import STEP_DIR
from support.stages import SERIAL, open_rig

REAL = {"virtual": None, "camera": {"driver": "v4l2", "device": "/dev/video0"}}


@pytest.mark.parametrize("driver", ["fluidnc", "marlin"])
def test_a_scan_counts_exactly(tmp_path, driver):
    config = small_config(stage={"driver": driver}, scan={"share": 0.003}, slide=BARE_TAPE)
    with open_bench(tmp_path, config, hours=1) as bench:
        bench.run()
        assert not bench.unreadable
        assert len(bench.counted) == len(bench.planted) > 0


@pytest.mark.parametrize(
    ("driver", "build", "reason"),
    [
        ("grbl", {"steps_per_mm": (800, 800, 250)}, "4 um, too coarse"),
        ("marlin", {"steps_per_mm": (800, 800, 2000)}, "3 um, too coarse"),
        ("fluidnc", {"grbl_settings": {1: 250}}, "let go"),
    ],
)
def test_a_stage_that_cannot_place_the_planes_is_refused(driver, build, reason):
    config = small_config(stage={"driver": driver}, virtual={"stage": build})
    with open_instrument(config) as instrument, pytest.raises(InputError, match=reason):
        instrument.stack_taker(config.scan)


def test_one_virtual_microscope_can_be_lost_and_opened_again():
    config = small_config()
    with closing(virtual_microscope(config)) as virtual:
        with (
            open_instrument(config, virtual=virtual) as instrument,
            pytest.raises(DeviceError, match="disconnected"),
            instrument.in_motion(),
        ):
            virtual.port.unplug()
        virtual.port.plug_in()
        with open_instrument(config, virtual=virtual) as instrument, instrument.in_motion():
            assert virtual.mechanics.target_mm == (-1, -1, -1)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (REAL, "give stage.port"),
        ({"stage": {"port": "/dev/ttyUSB0"}}, "a virtual station"),
        ({"stage": {"driver": "step-dir"}}, "go together"),
        ({**REAL, "stage": {"driver": "micromanager"}}, r"\[micromanager\]"),
        ({**REAL, "stage": {"driver": "step-dir", "step_dir": STEP_DIR}, "gpio": {"lamp_pin": 7}},
         "pin 7 is given twice"),
        ({"camera": {"driver": "v4l2"}}, "name the device"),
        ({"camera": {"driver": "csi", "device": "0"}}, "csi://0"),
        ({"camera": {"gain": 3}}, "only v4l2"),
        ({"gpio": {"trigger_pin": 7}}, "go together"),
        ({"gpio": {"lamp_brightness": 0.5}}, "needs lamp_pwm_hz"),
    ],
)  # fmt: skip
def test_devices_that_do_not_fit_together_are_refused(changes, reason):
    with pytest.raises(InputError, match=reason):
        validated(StationConfig, merged(small_config().model_dump(), changes), "It")


@pytest.mark.parametrize("driver", SERIAL)
def test_a_controller_is_identified_without_moving(driver, monkeypatch):
    if driver == "marlin":
        monkeypatch.setattr(grbl, "_BOOTLOADER_POLLS", 1)
        monkeypatch.setattr(grbl, "_RESET_TRY_S", 0.001)
    with open_rig(driver) as rig:
        found = discovery.identify_controller(rig.port.path)
        assert (found.driver, found.homing_obstacle) == (driver, None)
        assert rig.mechanics.idle_at_s < 0


def test_devices_are_listed_once_each_by_their_most_stable_name(tmp_path, monkeypatch):
    links = {
        "serial/by-id/usb-1a86-if00": "ttyUSB0",
        "serial/by-path/platform-2.1": "ttyUSB0",
        "serial/by-path/platform-2.2": "ttyUSB1",
        "v4l/by-id/usb-cam-video-index0": "video0",
        "v4l/by-id/usb-cam-video-index1": "video1",
    }
    for link, node in links.items():
        (tmp_path / node).touch()
        (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / link).symlink_to(f"../../{node}")
    (tmp_path / "ttyACM0").touch()
    by_id, _, by_path, camera, _ = (str(tmp_path / link) for link in links)
    assert discovery.serial_ports(tmp_path) == [by_id, by_path, str(tmp_path / "ttyACM0")]
    assert discovery.cameras(tmp_path) == [camera]

    assert access.device_problem(by_id, tmp_path) is None
    advice = access.device_problem(str(tmp_path / "ttyUSB0"), tmp_path)
    assert (advice.remedy, advice.is_fatal) == (f"Name it {by_id}.", False)
    assert "brltty" in access.device_problem(str(tmp_path / "ttyUSB7"), tmp_path).remedy
    assert access.device_problem(str(tmp_path / "video7"), tmp_path).remedy == "Check the cable."
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert "usermod -aG" in access.device_problem(by_id, tmp_path).remedy


def test_no_vendor_library_is_imported_until_its_device_is_opened():
    modules = "exine.runtime.station.instrument, exine.firmware_bridge.access"
    check = "assert not {'Jetson', 'jetson_utils', 'pymmcore'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; {check}"], check=True)

"""The V4L2 driver on the kernel's own test camera. Slow, and run only when it is named:

    sudo modprobe vivid n_devs=1 node_types=0x1
    EXINE_TEST_VIVID=/dev/video0 pytest -m vivid

It needs v4l2-ctl. The last test unplugs the camera, so load the module afresh for each run.
"""

import os
import subprocess
import time
from contextlib import closing

import pytest

from exine.core.clock import RealClock
from exine.core.errors import DeviceError
from exine.core.motion import Xyz
from exine.firmware_bridge import discovery
from exine.firmware_bridge.cameras.v4l2 import V4l2Camera, best_mode
from exine.firmware_bridge.settings import CameraSettings
from exine.firmware_bridge.stacks import StackRequest, SweepTaker
from exine.runtime.station.instrument import open_instrument
from support.bench import small_config
from support.stages import open_rig

DEVICE = os.environ.get("EXINE_TEST_VIVID")
pytestmark = [pytest.mark.vivid, pytest.mark.skipif(not DEVICE, reason="set EXINE_TEST_VIVID")]

BARS, BLACK, RED = 0, 5, 7
NO_TEXT = 2
MODE = {"width_px": 640, "height_px": 360, "frames_per_s": 10, "pixel_format": "YUYV"}


def control(**values):
    settings = ",".join(f"{name}={value}" for name, value in values.items())
    subprocess.run(["v4l2-ctl", "-d", DEVICE, "-c", settings], check=True)


def opened(**changes):
    values = {"driver": "v4l2", "device": DEVICE, "um_per_px": 1, "frame_delay_ms": 0}
    return closing(V4l2Camera(CameraSettings(**{**values, **MODE, **changes})))


def pictures(camera, count):
    return [(camera.grab(), camera.retrieve()) for _ in range(count)]


@pytest.fixture(autouse=True)
def _plain_scene():
    control(test_pattern=BARS, osd_text_mode=0, percentage_of_dropped_buffers=0)


def test_it_is_found_with_its_best_mode():
    assert discovery.stable_name(DEVICE) in discovery.cameras()
    mode = best_mode(DEVICE)
    assert mode.frames_per_s >= 25
    with opened(**mode._asdict()) as camera:
        assert pictures(camera, 1)[0][1].shape == (mode.height_px, mode.width_px, 3)


def test_old_frames_come_first_and_their_timestamps_give_them_away():
    control(test_pattern=BLACK)
    with opened() as camera:
        time.sleep(1)
        before_s = time.monotonic()
        control(test_pattern=RED)
        after_s = time.monotonic()
        frames = pictures(camera, 10)
    old = [picture[-1, -1] for at_s, picture in frames if at_s < before_s]
    new = [picture[-1, -1] for at_s, picture in frames if at_s > after_s + 0.2]
    assert len(old) >= 2
    assert len(new) >= 2
    assert all(max(pixel) < 30 for pixel in old)
    assert all(red > 200 and blue < 30 for red, _, blue in new)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"width_px": 1000, "height_px": 1000}, r"gives \d+ x \d+ pixels"),
        ({"frames_per_s": 500}, "frames a second in this mode"),
        ({"pixel_format": "MJPG"}, "no pixel_format MJPG"),
        ({"gain": 999}, r"takes \d+, and"),
        ({"white_balance_k": 5000}, "no such control"),
    ],
)
def test_what_the_camera_silently_changes_is_refused(changes, reason):
    with pytest.raises(DeviceError, match=reason), opened(**changes):
        pass


def test_a_real_station_sweeps_a_stack():
    small = {"travel_mm": (0.4, 0.4, 0.4), "grbl_settings": {27: 0.1}}
    travel = {f"{axis}_travel_mm": (-0.3, -0.1) for axis in "xyz"}
    with open_rig("grbl", clock=RealClock(), **small) as rig:
        camera = {"driver": "v4l2", "device": DEVICE, **MODE}
        stage = {"port": rig.port.path, **travel}
        config = small_config({"virtual": None}, camera=camera, stage=stage)
        with open_instrument(config) as instrument, instrument.in_motion():
            taker, request = (
                instrument.stack_taker(config.scan),
                StackRequest(Xyz(-0.2, -0.2, -0.2), 21, 2),
            )
            taker.approach(request)
            heights_um = [z_um for _, z_um in taker.take(request, None)]
    assert isinstance(taker, SweepTaker)
    assert len(heights_um) >= 15
    assert -221 <= heights_um[0] < -215 < -185 < heights_um[-1] <= -178


def test_a_missing_control_reads_as_none():
    with opened() as camera:
        assert camera.set_exposure_ms(3) is camera.set_white_balance_k(5000) is None


def test_a_frozen_picture_is_noticed():
    control(osd_text_mode=NO_TEXT)
    with opened() as camera, pytest.raises(DeviceError, match="frozen"):
        pictures(camera, 21)


def test_a_silent_camera_is_noticed():
    with opened() as camera:
        control(percentage_of_dropped_buffers=100)
        with pytest.raises(DeviceError, match="no frames"):
            pictures(camera, 10)


def test_an_unplugged_camera_is_noticed():
    with opened() as camera:
        subprocess.run(["v4l2-ctl", "-d", DEVICE, "-c", "disconnect=1"], check=False)
        with pytest.raises(DeviceError, match="no frames"):
            pictures(camera, 10)

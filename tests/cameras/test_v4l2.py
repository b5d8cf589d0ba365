"""The controls that the kernel's test camera lacks, on a stand-in for OpenCV's capture.

The stand-in clamps and reads back as OpenCV does on `vivid` (test_vivid.py). It shows that our own
logic is right, and nothing about any real camera.
"""

import queue
import time
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from exine.core.clock import RealClock
from exine.core.errors import DeviceError, InputError
from exine.core.motion import Xyz
from exine.firmware_bridge.cameras import wrappers
from exine.firmware_bridge.cameras.checks import FreezeWatch
from exine.firmware_bridge.cameras.v4l2 import V4l2Camera, best_mode
from exine.firmware_bridge.stacks import StackRequest
from exine.runtime.station.instrument import open_instrument
from support.bench import small_config
from support.stages import open_rig

CAMERA = {"driver": "v4l2", "device": "/dev/v4l/by-id/usb-camera"}


class Capture:
    def __init__(self):
        self.ranges = {
            cv2.CAP_PROP_FRAME_WIDTH: (320, 320),
            cv2.CAP_PROP_FRAME_HEIGHT: (257, 257),
            cv2.CAP_PROP_FPS: (60, 60),
            cv2.CAP_PROP_AUTO_EXPOSURE: (1, 3),
            cv2.CAP_PROP_EXPOSURE: (5, 160),
            cv2.CAP_PROP_AUTO_WB: (0, 1),
            cv2.CAP_PROP_WB_TEMPERATURE: (2800, 6500),
        }
        self.values = {control: high for control, (_, high) in self.ranges.items()}
        self.clock, self.exposures, self.is_open = time.monotonic, None, True
        self.shade = 0

    def isOpened(self):  # noqa: N802
        return self.is_open

    def release(self):
        self.is_open = False

    def set(self, control, value):
        if control in self.ranges:
            self.values[control] = np.clip(value, *self.ranges[control])

    def get(self, control):
        return self.values.get(control, -1)

    def grab(self):
        at_s, self.shade = self.exposures.get(timeout=5) if self.exposures else (self.clock(), 9)
        self.values[cv2.CAP_PROP_POS_MSEC] = 1000 * at_s
        return True

    def retrieve(self):
        return True, np.full((257, 320, 3), (0, 0, self.shade), np.uint8)


@pytest.fixture
def capture(monkeypatch):
    capture = Capture()
    monkeypatch.setattr(cv2, "VideoCapture", lambda device, api: capture)
    return capture


def real_config(port="/dev/serial/by-id/stage", **camera):
    return small_config({"virtual": None}, camera={**CAMERA, **camera}, stage={"port": port})


def test_exposure_and_white_balance_are_locked_and_read_back(capture):
    with closing(V4l2Camera(real_config(white_balance_k=5000).camera)) as camera:
        assert capture.get(cv2.CAP_PROP_AUTO_EXPOSURE) == 1
        assert capture.get(cv2.CAP_PROP_AUTO_WB) == 0
        assert capture.get(cv2.CAP_PROP_EXPOSURE) == 20
        assert capture.get(cv2.CAP_PROP_WB_TEMPERATURE) == 5000
        assert (camera.set_exposure_ms(100), camera.set_white_balance_k(9000)) == (16, 6500)


@pytest.mark.parametrize(
    ("control", "limits", "reason"),
    [
        (cv2.CAP_PROP_AUTO_EXPOSURE, (3, 3), "manual exposure"),
        (cv2.CAP_PROP_AUTO_WB, (1, 1), "manual white balance"),
        (cv2.CAP_PROP_EXPOSURE, (50, 160), "exposes for 5 ms"),
        (cv2.CAP_PROP_FRAME_WIDTH, (640, 640), "640 x 257"),
        (cv2.CAP_PROP_FPS, (5, 30), "30 frames a second"),
    ],
)
def test_a_camera_that_does_otherwise_is_refused_and_released(capture, control, limits, reason):
    capture.ranges[control] = limits
    with pytest.raises(DeviceError, match=reason):
        V4l2Camera(real_config().camera)
    assert not capture.is_open


@pytest.mark.parametrize("clock", [time.time, lambda: -100])
def test_timestamps_on_another_clock_are_refused(capture, clock):
    capture.clock = clock
    with pytest.raises(DeviceError, match="monotonic"):
        V4l2Camera(real_config().camera)


def test_a_frame_in_one_row_is_folded_and_a_broken_one_refused(capture):
    camera = V4l2Camera(real_config().camera)
    capture.retrieve = lambda: (True, np.zeros((1, 257 * 320 * 3), np.uint8))
    assert camera.retrieve().shape == (257, 320, 3)
    for frame in (None, np.zeros((1, 999), np.uint8)):
        capture.retrieve = lambda frame=frame: (frame is not None, frame)
        with pytest.raises(DeviceError, match="broken frame"):
            camera.retrieve()


class UsbCapture(Capture):
    """Has modes, each with a promised and a true rate, and begins in YUYV as OpenCV does."""

    def __init__(self, modes):
        super().__init__()
        self.modes, self.asked, self.now_s = modes, {}, 0

    def set(self, control, value):
        self.asked[control] = value
        names = {cv2.VideoWriter.fourcc(*name): name for name, *_ in self.modes}
        name = names.get(self.asked.get(cv2.CAP_PROP_FOURCC), "YUYV")
        self.mode = min(
            (mode for mode in self.modes if mode[0] == name),
            key=lambda mode: (
                abs(mode[1] - self.asked.get(cv2.CAP_PROP_FRAME_WIDTH, 0)),
                abs(mode[3] - self.asked.get(cv2.CAP_PROP_FPS, 0)),
            ),
        )
        self.values[cv2.CAP_PROP_FOURCC] = cv2.VideoWriter.fourcc(*name)
        controls = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FPS
        self.values |= zip(controls, self.mode[1:4], strict=True)

    def grab(self):
        self.now_s += 1 / self.mode[4]
        self.values[cv2.CAP_PROP_POS_MSEC] = 1000 * self.now_s
        return True


@pytest.mark.parametrize(
    ("others", "best"),
    [
        ([("MJPG", 2592, 1944, 15, 15), ("MJPG", 1920, 1080, 30, 30)], ("MJPG", 1920, 1080, 30)),
        ([("MJPG", 1920, 1080, 60, 41), ("MJPG", 1920, 1080, 30, 30)], ("MJPG", 1920, 1080, 30)),
        ([("MJPG", 1920, 1080, 30, 30), ("YUYV", 1920, 1080, 30, 30)], ("YUYV", 1920, 1080, 30)),
        ([("MJPG", 1920, 1080, 30, 8)], ("YUYV", 1280, 720, 10)),
    ],
)
def test_the_mode_is_chosen_by_its_measured_rate(monkeypatch, others, best):
    capture = UsbCapture([("YUYV", 2592, 1944, 3, 3), ("YUYV", 1280, 720, 10, 10), *others])
    monkeypatch.setattr(cv2, "VideoCapture", lambda device, api: capture)
    assert best_mode(CAMERA["device"]) == best
    assert not capture.is_open


def test_a_camera_that_is_not_there(tmp_path):
    with pytest.raises(DeviceError, match="cannot be opened"):
        V4l2Camera(real_config(device=str(tmp_path / "video0")).camera)


def test_only_a_picture_that_repeats_exactly_is_frozen():
    watch, picture = FreezeWatch("It"), np.full((64, 64, 3), 255, np.uint8)
    for _ in range(30):
        watch.passed(picture)
    picture[16, 16] = 0
    for level in range(30):
        picture[1, 1] = level
        watch.passed(picture)
    with pytest.raises(DeviceError, match="frozen"):
        [watch.passed(picture) for _ in range(10)]


@pytest.mark.parametrize("clock", [time.time, lambda: 0.0])
def test_a_triggered_cameras_timestamps_on_another_clock_are_refused(clock):
    stamps_s = (clock() for _ in range(1000))
    camera = SimpleNamespace(grab=lambda: next(stamps_s))
    with pytest.raises(DeviceError, match="monotonic clock"):
        wrappers.TriggeredCamera(camera, lambda: None, 2, RealClock()).grab()


def test_a_real_station_takes_a_stack_on_the_stages_trigger(capture, monkeypatch):
    monkeypatch.setattr(wrappers, "_LOST_PULSE_S", 0.02)
    with open_rig(
        "grbl", clock=RealClock(), travel_mm=(0.4, 0.4, 0.4), grbl_settings={27: 0.1}
    ) as rig:
        capture.exposures, pulses, say = queue.Queue(), [], rig.firmware.say
        capture.exposures.put((0, 99))

        def expose(text):
            if rig.firmware.interpreter.trigger_is_high:
                pulses.append(rig.motor_mm.z)
                # OpenCV throws the first frame away.
                if len(pulses) > 1:
                    capture.exposures.put((time.monotonic(), round(-1000 * rig.motor_mm.z)))
            say(text)

        rig.firmware.say = expose
        config = real_config(rig.port.path, trigger="stage")
        travel = {f"{axis}_travel_mm": (-0.3, -0.1) for axis in "xyz"}
        config = config.model_copy(update={"stage": config.stage.model_copy(update=travel)})
        with open_instrument(config) as instrument, instrument.in_motion():
            assert instrument.set_exposure_ms(3) == 3
            with pytest.raises(InputError, match="free-running"):
                instrument.stack_taker(config.scan.model_copy(update={"stack": "sweep"}))
            taker, request = (
                instrument.stack_taker(config.scan),
                StackRequest(Xyz(*[-0.2] * 3), 5, 2),
            )
            taker.approach(request)
            planes = list(taker.take(request, None))
    assert [picture[0, 0, 0] for picture, _ in planes] == [204, 202, 200, 198, 196]
    assert [z_um for _, z_um in planes] == pytest.approx([-204, -202, -200, -198, -196])
    assert not capture.is_open

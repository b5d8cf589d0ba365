"""On the real GStreamer, with its test source in place of NVIDIA's, which needs a Jetson."""

import time
from contextlib import closing

import pytest

from exine.core.errors import DeviceError
from exine.firmware_bridge.cameras import argus, gobject
from exine.firmware_bridge.settings import CameraSettings
from support.cameras import needed

MODE = {"width_px": 130, "height_px": 72, "um_per_px": 1, "frames_per_s": 60, "frame_delay_ms": 30}
SETTINGS = CameraSettings(driver="argus", device="csi://1", gain=2, **MODE)
RED = "videotestsrc is-live=true pattern=red {} ! video/x-raw,width=130,height=72 ! videoconvert"


@pytest.fixture(autouse=True)
def gstreamer():
    return needed(lambda: gobject.introspected("Gst", "1.0", "gir1.2-gstreamer-1.0"))


def test_frames_come_in_rgb_on_the_monotonic_clock_at_a_fixed_exposure(monkeypatch):
    asked, describe = [], argus.source_description
    monkeypatch.setattr(
        argus, "source_description", lambda *given: asked.append(describe(*given)) or RED.format("")
    )
    with closing(argus.ArgusCamera(SETTINGS)) as camera:
        assert camera.set_exposure_ms(0.5) == 0.5
        first_s, second_s = camera.grab(), camera.grab()
        assert time.monotonic() - 5 < first_s < second_s < time.monotonic()
        picture = camera.retrieve()
    assert (picture.shape, picture[-1, -1].tolist()) == ((72, 130, 3), [255, 0, 0])
    assert 'sensor-id=1 exposuretimerange="2000000 2000000" gainrange="2 2"' in asked[0]
    assert 'exposuretimerange="500000 500000"' in asked[1]


def test_a_stream_that_ends_is_an_error(monkeypatch):
    monkeypatch.setattr(argus, "source_description", lambda *_: RED.format("num-buffers=3"))
    with pytest.raises(DeviceError, match=r"sends no frames.* ribbon"):
        argus.ArgusCamera(SETTINGS)


def test_a_computer_without_the_source_is_told_so(gstreamer):
    gstreamer.init([])
    if gstreamer.ElementFactory.find("nvarguscamerasrc"):
        pytest.skip("this is a Jetson")
    with pytest.raises(DeviceError, match=r'no element "nvarguscamerasrc".* JetPack'):
        argus.ArgusCamera(SETTINGS)

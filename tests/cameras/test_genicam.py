"""On the real Aravis and the camera that it emulates in this process. Nothing uses the network."""

import sys
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from exine.core.clock import RealClock
from exine.core.errors import DeviceError
from exine.core.motion import Xyz
from exine.firmware_bridge import discovery
from exine.firmware_bridge.cameras import genicam
from exine.firmware_bridge.cameras.genicam import CameraClock, GenicamCamera
from exine.firmware_bridge.stacks import StackRequest
from exine.runtime.station.config import read_config
from exine.runtime.station.instrument import open_instrument
from support.bench import small_config
from support.cameras import needed
from support.commands import InProcess
from support.stages import open_rig

CAMERA = {"driver": "genicam", "device": "genicam://Fake_1", "height_px": 64, "width_px": 256}
# The emulated camera lacks these standard features, and reads its description from a file.
COLOUR_FEATURES = "".join(
    f'<Enumeration Name="{name}">'
    + "".join(f'<EnumEntry Name="{x}"><Value>{at}</Value></EnumEntry>' for at, x in enumerate(xs))
    + "<Value>0</Value></Enumeration>"
    for name, xs in {
        "ExposureAuto": ("Continuous", "Off"),
        "BalanceWhiteAuto": ("Continuous", "Off"),
        "BalanceRatioSelector": ("Red", "Green", "Blue"),
    }.items()
) + ('<Float Name="BalanceRatio"><Value>3.3</Value><Min>0.5</Min><Max>8</Max></Float>')


@pytest.fixture
def aravis():
    aravis = needed(genicam.library)
    for at in range(aravis.get_n_interfaces()):
        aravis.disable_interface(aravis.get_interface_id(at))
    aravis.enable_interface("Fake")
    return aravis


def config(port="/dev/serial/by-id/stage", **camera):
    return small_config({"virtual": None}, camera={**CAMERA, **camera}, stage={"port": port})


def opened(**camera):
    return closing(GenicamCamera(config(**camera).camera))


def test_the_automatics_are_off_and_the_controls_fixed(aravis, tmp_path, monkeypatch):
    plain = aravis.Camera.new("Fake_1").get_device().get_genicam_xml()[0]
    end = "</RegisterDescription>"
    (tmp_path / "camera.xml").write_text(plain.replace(end, COLOUR_FEATURES + end))
    aravis.set_fake_camera_genicam_filename(str(tmp_path / "camera.xml"))
    device = aravis.Camera.new("Fake_1")
    (tmp_path / "camera.xml").write_text(plain)
    device.set_string("GainAuto", "Continuous")
    monkeypatch.setattr(aravis.Camera, "new", lambda name: device)
    with opened(gain=3, exposure_ms=1.5) as camera:
        automatics = "ExposureAuto", "GainAuto", "BalanceWhiteAuto"
        assert [device.get_string(each) for each in automatics] == ["Off"] * 3
        assert (device.get_exposure_time(), device.get_gain()) == (1500, 3)
        assert tuple(device.get_region()) == (896, 992, 256, 64)
        assert device.get_float("BalanceRatio") == 1.6
        # A higher temperature means less blue, which was set last.
        assert camera.set_white_balance_k(7200) == 7200
        assert device.get_float("BalanceRatio") == pytest.approx(1.6 / 1.2)
        assert camera.set_exposure_ms(0.001) == 0.01


@pytest.mark.parametrize("rows", ["RGGB", "BGGR", "GRBG", "GBRG"])
def test_a_mosaics_name_gives_its_first_row(aravis, rows):
    levels = np.array([{"R": 200, "G": 100, "B": 20}[each] for each in rows], np.uint8)
    with opened(pixel_format=f"Bayer{rows[:2]}8") as camera:
        camera._buffer = SimpleNamespace(get_data=np.tile(levels.reshape(2, 2), (32, 128)).tobytes)
        assert camera.retrieve()[9, 9].tolist() == [200, 100, 20]


# The emulated camera begins BayerBG8 with red and BayerRG8 with blue, against the standard.
@pytest.mark.parametrize("pixel_format", ["BayerGR8", "BayerGB8"])
def test_a_mosaic_shows_the_colours_of_the_cameras_own_rgb(aravis, pixel_format):
    pictures = []
    for each in ("RGB8", pixel_format):
        with opened(pixel_format=each, exposure_ms=10) as camera:
            camera.grab()
            pictures.append(camera.retrieve().astype(int))
    assert np.abs(pictures[0] - pictures[1]).mean() < 5
    assert np.abs(pictures[0] - pictures[1][..., ::-1]).mean() > 30


def test_old_frames_keep_their_age_and_the_dropped_ones_leave_a_gap(aravis):
    with opened(pixel_format="Mono8") as camera:
        assert camera.grab() == pytest.approx(time.monotonic(), abs=1)
        kept = camera.retrieve()
        copy = kept.copy()
        while not camera._stream.get_statistics()[2]:
            time.sleep(0.05)
        time.sleep(0.2)
        woke_s = time.monotonic()
        stamps_s = [camera.grab() for _ in range(12)]
        assert not np.array_equal(camera.retrieve(), kept)
    assert np.array_equal(kept, copy)
    assert [each < woke_s - 0.1 for each in stamps_s] == [True] * 7 + [False] * 5


def test_broken_frames_are_passed_over_until_there_are_no_others(aravis, monkeypatch):
    with opened() as camera:
        camera._stream.push_buffer(aravis.Buffer.new_allocate(10))
        assert all(camera.grab() and camera.retrieve().shape == (64, 256, 3) for _ in range(12))
        assert camera._stream.get_statistics()[1]
        camera._camera.set_pixel_format_from_string("RGB8")
        monkeypatch.setattr(genicam, "_SILENCE_S", 0.5)
        with pytest.raises(DeviceError, match="only broken frames"):
            [camera.grab() for _ in range(20)]
        camera._stream.stop_thread(True)
        with pytest.raises(DeviceError, match="sends no frames"):
            [camera.grab() for _ in range(20)]
        camera._stream.start_thread()


@pytest.mark.parametrize(
    ("camera", "reason"),
    [
        ({"device": "genicam://Absent"}, "cannot be opened: .*not found"),
        ({"pixel_format": "Mono16"}, "exine reads BayerRG8"),
        ({"width_px": 4000}, "gives 2048 x 64"),
        ({"exposure_ms": 0.001, "gain": 50}, "takes 10, and camera.gain is 50"),
        ({"white_balance_k": 4000}, "no such control"),
        ({"trigger": "stage", "trigger_line": "Line3"}, "trigger inputs: Line0"),
    ],
)
def test_what_the_camera_cannot_do_is_refused(aravis, camera, reason):
    with pytest.raises(DeviceError, match=reason):
        opened(**camera)


def test_a_station_takes_a_stack_on_the_trigger(aravis):
    small = {"travel_mm": (0.4, 0.4, 0.4), "grbl_settings": {27: 0.1}}
    with open_rig("grbl", clock=RealClock(), **small) as rig:
        station = config(rig.port.path, trigger="stage")
        travel = {f"{axis}_travel_mm": (-0.3, -0.1) for axis in "xyz"}
        station = station.model_copy(update={"stage": station.stage.model_copy(update=travel)})
        with open_instrument(station) as instrument, instrument.in_motion():
            device = instrument.sensor._camera
            assert (device.get_string("TriggerMode"), device.get_trigger_source()) == (
                "On",
                "Line0",
            )
            taker, request = (
                instrument.stack_taker(station.scan),
                StackRequest(Xyz(*[-0.2] * 3), 5, 2),
            )
            taker.approach(request)
            assert len({plane.picture.tobytes() for plane in taker.take(request, None)}) == 5


@pytest.mark.parametrize("option", ["", "--camera genicam://", "--camera genicam://Fake_1"])
def test_init_finds_it_and_writes_a_mode_that_opens(aravis, tmp_path, monkeypatch, option):
    monkeypatch.setattr(discovery, "cameras", lambda *_: [])
    exine = InProcess(tmp_path)
    exine.runner.env["EXINE_CONFIG"] = str(tmp_path / "station.toml")
    with open_rig("grbl") as rig:
        exine(f"init --yes --port {rig.port.path} --objective 40x --slot -52,-20,-5 {option}")
    settings = read_config(tmp_path / "station.toml").camera
    assert settings.identity == "genicam genicam://Fake_1 BayerRG8 2048x2048 60/s"
    GenicamCamera(settings).close()


def test_a_missing_library_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "gi", None)
    with pytest.raises(DeviceError, match=r"apt install python3-gi gir1\.2-aravis"):
        opened()


@pytest.mark.parametrize("drift", [-1e-4, 1e-4])
def test_the_cameras_clock_gives_the_beat_and_its_drift_is_followed(drift):
    clock, true_s = CameraClock(), 500 + np.r_[np.arange(600), 10**6 + np.arange(600)] / 60
    arrived_s = true_s + np.random.default_rng(0).choice([0, 0, 0.0002, 0.004, 0.01], 1200)
    errors_s = list(map(clock.monotonic_s, true_s * (1 + drift), arrived_s)) - true_s
    assert np.abs(errors_s.reshape(2, -1)[:, 60:]).max() < 0.0005


def test_a_camera_without_a_clock_goes_by_arrival():
    clock = CameraClock()
    assert [clock.monotonic_s(0, at_s) for at_s in (5, 5.1, 5.2)] == [5, 5.1, 5.2]

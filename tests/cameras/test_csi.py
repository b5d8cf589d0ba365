"""On a stand-in for the compiled part of jetson-utils, which itself needs a Jetson."""

import os
import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from exine.core.errors import DeviceError
from exine.firmware_bridge.cameras.csi import CsiCamera
from exine.firmware_bridge.settings import CameraSettings

MODE = {"width_px": 128, "height_px": 72, "um_per_px": 1, "frames_per_s": 60, "frame_delay_ms": 30}
SETTINGS = CameraSettings(driver="csi", device="csi://0", **MODE)


class Library:
    """Frames share a ring of four slots, and are written only when the GPU is waited for."""

    def __init__(self):
        self.ring, self.pending = np.zeros((4, 72, 128, 3), np.uint8), []
        self.frames = self.sources = 0
        self.failures, self.age_s = [], 0

    def videoSource(self, uri, options):  # noqa: N802
        self.sources, self.began_s = self.sources + 1, time.monotonic() - 7
        return SimpleNamespace(Capture=self._capture, Close=lambda: None)

    def cudaDeviceSynchronize(self):  # noqa: N802
        while self.pending:
            frame = self.pending.pop(0)
            self.ring[frame % 4] = frame

    def cudaToNumpy(self, image):  # noqa: N802
        return self.ring[image.slot]

    def _capture(self, format, timeout):
        assert (format, timeout > 0) == ("rgb8", True)
        if self.failures:
            if error := self.failures.pop():
                raise error
            return None
        self.frames += 1
        self.pending.append(self.frames)
        stamp_ns = int((time.monotonic() - self.age_s - self.began_s) * 1e9)
        return SimpleNamespace(slot=self.frames % 4, timestamp=stamp_ns, width=128, height=72)


@pytest.fixture
def library(monkeypatch):
    monkeypatch.setitem(sys.modules, "jetson_utils_python", library := Library())
    return library


def test_each_of_21_planes_is_finished_and_a_copy(library):
    camera = CsiCamera(SETTINGS)
    planes = [camera.grab() and camera.retrieve() for _ in range(21)]
    assert [plane[0, 0, 0] for plane in planes] == list(range(11, 32))


def test_timestamps_are_moved_onto_the_monotonic_clock_and_keep_their_age(library):
    camera = CsiCamera(SETTINGS)
    library.age_s = 5
    assert camera.grab() == pytest.approx(time.monotonic() - 5, abs=1)


@pytest.mark.parametrize("failure", [None, Exception("videoSource failed to capture image")])
def test_a_failed_source_is_made_anew_once(library, failure):
    camera = CsiCamera(SETTINGS)
    library.failures = [failure]
    assert camera.grab() == pytest.approx(time.monotonic(), abs=1)
    assert library.sources == 2
    library.failures = [failure] * 2
    with pytest.raises(DeviceError, match="ribbon"):
        camera.grab()


def test_another_resolution_is_refused(library):
    with pytest.raises(DeviceError, match="128 x 72"):
        CsiCamera(SETTINGS.model_copy(update={"width_px": 100}))


def test_a_library_that_cannot_be_loaded_is_explained_in_its_own_words(monkeypatch, tmp_path):
    with pytest.raises(DeviceError, match=r"No module named .* built from"):
        CsiCamera(SETTINGS)
    (tmp_path / "jetson_utils_python.py").write_text("raise ImportError('built for numpy 1')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DeviceError, match="built for numpy 1"):
        CsiCamera(SETTINGS)


def test_frames_arrive_beside_the_real_package(library, monkeypatch):
    if not (checkout := os.environ.get("EXINE_TEST_JETSON_UTILS")):
        pytest.skip("set EXINE_TEST_JETSON_UTILS to a checkout of jetson-utils")
    names = [name for name in vars(Library) if not name.startswith("_")]
    sources = "".join(each.read_text() for each in Path(checkout).glob("python/bindings/*.cpp"))
    assert all(re.search(rf'(\{{ *|module, )"{name}"', sources) for name in names)
    library.__all__ = names
    monkeypatch.setitem(sys.modules, "torch", None)  # The package would load it, slowly.
    monkeypatch.syspath_prepend(Path(checkout, "python"))
    package = pytest.importorskip("jetson_utils", reason="its package needs termcolor and docker")
    with pytest.raises(TypeError, match="shape"):
        package.cudaToNumpy(SimpleNamespace(slot=0))
    camera = CsiCamera(SETTINGS)
    assert (camera.grab() and camera.retrieve()).shape == (72, 128, 3)

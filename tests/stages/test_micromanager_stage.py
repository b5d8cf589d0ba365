from contextlib import closing, contextmanager

import pytest

from exine.core.clock import RealClock
from exine.core.errors import DeviceError
from exine.core.motion import Xyz
from exine.firmware_bridge.devices import Devices
from exine.firmware_bridge.interfaces import WaitGuard
from exine.firmware_bridge.settings import StageSettings
from support.micromanager import demo_settings


@contextmanager
def opened(micromanager, z_travel_mm=(-0.2, 0.1)):
    travel = {"x_travel_mm": (0, 50), "y_travel_mm": (0, 20), "z_travel_mm": z_travel_mm}
    with closing(Devices(micromanager)) as devices:
        stage = devices.stage(
            StageSettings(driver="micromanager", **travel), RealClock(), WaitGuard()
        )
        yield stage, devices._core


@pytest.mark.parametrize(("towards_sample", "z_um"), [(1, -100), (-1, 100)])
def test_homing_takes_z_away_from_the_sample(tmp_path, towards_sample, z_um):
    with opened(demo_settings(tmp_path, focus_direction=towards_sample)) as (stage, core):
        stage.home()
        assert core.getPosition("Z") == z_um


def test_an_unknown_focus_direction_is_refused(tmp_path):
    settings = demo_settings(tmp_path, focus_direction=0)
    with pytest.raises(DeviceError, match="which way"), opened(settings):
        pass


@pytest.mark.parametrize(
    ("is_absolute", "z_travel_mm", "reason"),
    [(False, (-0.2, 0.1), "z_is_absolute"), (True, (0.1, 0.2), "outside z_travel_mm")],
)
def test_an_unknown_height_is_refused(tmp_path, is_absolute, z_travel_mm, reason):
    with opened(demo_settings(tmp_path, z_is_absolute=is_absolute), z_travel_mm) as (stage, core):
        with pytest.raises(DeviceError, match=reason):
            stage.home()
        assert core.getPosition("Z") == 0


def test_an_adapters_refusal_is_explained(tmp_path):
    with opened(demo_settings(tmp_path)) as (stage, _):
        with pytest.raises(DeviceError, match="out of range"):
            stage.start_move(Xyz(0, 0, 5))
        stage.start_move(Xyz(40, 0, 0))
        stage.halt()
        with pytest.raises(DeviceError, match="should be at"):
            stage.wait()


def test_a_missing_configuration_is_explained(tmp_path):
    settings = demo_settings(tmp_path)
    settings.config_file.unlink()
    with pytest.raises(DeviceError, match=r"could not load .*demo\.cfg"), opened(settings):
        pass

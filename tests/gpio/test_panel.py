"""Lamp, status light, trigger and door, through the real Jetson.GPIO."""

import gc
import sys
import threading

import pytest

from exine.core.errors import DeviceError, InputError, StoppedError
from exine.core.motion import Xyz
from exine.firmware_bridge.access import header_problems
from exine.firmware_bridge.gpio import header
from exine.firmware_bridge.gpio.panel import GpioPanel
from exine.firmware_bridge.settings import GpioSettings
from exine.runtime.station.instrument import open_instrument
from support.bench import small_config
from support.header import PWM_PIN, Kernel, import_library

LAMP, STATUS, DOOR, TRIGGER = 7, 11, 13, 16
WIRED = {"lamp_pin": LAMP, "status_pin": STATUS, "door_pin": DOOR}
DIMMED = {"lamp_pin": PWM_PIN, "lamp_pwm_hz": 20_000, "lamp_brightness": 0.25}


@pytest.fixture
def kernel(monkeypatch, tmp_path):
    kernel = Kernel(monkeypatch, tmp_path)
    kernel.door = threading.Event()
    kernel.readers[DOOR] = kernel.door.is_set
    return kernel


def work(instrument, act):
    with instrument.in_motion():
        act()


def test_outputs_start_off_and_are_on_only_in_motion(kernel):
    with open_instrument(small_config(gpio=WIRED)) as instrument:
        assert kernel.history[LAMP] == kernel.history[STATUS] == [0]
        with instrument.in_motion():
            assert kernel.level(LAMP) == kernel.level(STATUS) == 1
        assert kernel.level(LAMP) == kernel.level(STATUS) == 0
        instrument.panel.set_lamp(1)
    assert kernel.level(LAMP) == 0
    assert not kernel.opened_memory


@pytest.mark.parametrize("error", [KeyboardInterrupt, StoppedError, ZeroDivisionError, DeviceError])
def test_every_way_out_darkens_the_lamp(kernel, error):
    def fail():
        instrument.virtual.port.unplug()
        raise error

    with open_instrument(small_config(gpio=WIRED)) as instrument:
        with pytest.raises(error):
            work(instrument, fail)
        assert kernel.history[LAMP] == kernel.history[STATUS] == [0, 1, 0]


def test_the_lamp_is_dimmed_by_pwm(kernel):
    with open_instrument(small_config(gpio=DIMMED)) as instrument:
        assert (kernel.pwm_value("period"), kernel.pwm_value("duty_cycle")) == (50_000, 0)
        for _ in range(2):
            with instrument.in_motion():
                gc.collect(0)
                assert (kernel.pwm_value("duty_cycle"), kernel.pwm_value("enable")) == (12_500, 1)
            assert kernel.pwm_value("duty_cycle") == 0
        assert instrument.panel.set_lamp(0.3) == 77 / 256
        with pytest.raises(InputError, match="0 to 1"):
            instrument.panel.set_lamp(1.5)
    assert kernel.pwm_value("duty_cycle") == kernel.pwm_value("enable") == 0


def test_work_waits_for_the_lamp_to_warm_up(kernel):
    config = small_config(gpio={"lamp_pin": LAMP, "lamp_warm_up_s": 90})
    with open_instrument(config) as instrument, instrument.in_motion():
        assert instrument.clock.now_s() >= 90


def test_nothing_starts_while_the_door_is_open(kernel):
    kernel.door.set()
    with open_instrument(small_config(gpio=WIRED)) as instrument:
        with pytest.raises(DeviceError, match="door is open"):
            work(instrument, lambda: None)
        assert instrument.virtual.mechanics.idle_at_s < 0
    assert 1 not in kernel.history[LAMP]


@pytest.mark.parametrize("driver", ["grbl", "marlin"])
def test_an_opened_door_halts_the_stage_while_its_owner_is_busy(kernel, driver):
    def open_the_door():
        instrument.positioner.start_move(Xyz(-60, -100, -1))
        kernel.door.set()
        for _ in range(500):
            if mechanics.target_mm.x > -59 and not kernel.level(LAMP):
                break
            threading.Event().wait(0.01)
        assert mechanics.target_mm.x > -59
        assert not kernel.level(LAMP)
        # Shutting it again must not let the spoilt stack go on.
        kernel.door.clear()
        instrument.camera.grab()

    with open_instrument(small_config(gpio=WIRED, stage={"driver": driver})) as instrument:
        mechanics = instrument.virtual.mechanics
        with pytest.raises(DeviceError, match="door is open"):
            work(instrument, open_the_door)
        work(instrument, instrument.camera.grab)


def test_a_trigger_pulse(kernel):
    pins = header.Header()
    GpioPanel(GpioSettings(trigger_pin=TRIGGER), lambda: pins).pulse_trigger()
    assert kernel.history[TRIGGER] == [0, 1, 0]
    pins.close()


@pytest.mark.parametrize(
    ("gpio", "reason"),
    [
        ({"lamp_pin": 6}, "pin 6 cannot be used"),
        ({**DIMMED, "lamp_pin": 7}, "PWM is on pins"),
        ({"status_pin": 40}, "another program"),
    ],
)
def test_a_pin_that_cannot_be_used_is_explained(kernel, gpio, reason):
    kernel.busy.add(40)
    with pytest.raises(DeviceError, match=reason), open_instrument(small_config(gpio=gpio)):
        pass


def test_the_endless_wait_for_access_to_a_pwm_has_a_deadline(kernel, monkeypatch):
    monkeypatch.setattr(header, "PWM_ACCESS_S", 0.05)
    (kernel.pwm / "enable").unlink()
    with pytest.raises(DeviceError, match="gpio group"), open_instrument(small_config(gpio=DIMMED)):
        pass
    (kernel.pwm / "enable").write_text("0")


def test_the_librarys_failures_to_import_are_explained(monkeypatch):
    import_library(monkeypatch, is_writable=False)
    [problem] = header_problems(GpioSettings(**WIRED), None)
    assert "gpiochip0" in problem.remedy
    assert "gpio group" in problem.remedy
    import_library(monkeypatch, model="TOASTER")
    with pytest.raises(DeviceError, match="JETSON_MODEL_NAME"):
        header.Header()
    monkeypatch.setitem(sys.modules, "Jetson", None)
    with pytest.raises(DeviceError, match="pip install"):
        header.Header()


def test_a_pin_that_the_multiplexer_blocks_is_found(kernel):
    as_input, as_output = 0x50, 0x00
    settings = GpioSettings(**WIRED)
    [unread] = header_problems(settings, None)
    assert not unread.is_fatal
    kernel.set_pinmux({LAMP: as_input, STATUS: as_output, DOOR: as_input})
    [blocked] = header_problems(settings, None)
    assert "pin 7 " in blocked.what
    assert "devmem 0x2448030 w 0x0" in blocked.remedy
    kernel.set_pinmux({DOOR: as_input})
    assert not header_problems(settings, None)
    assert 1 not in kernel.history[LAMP]

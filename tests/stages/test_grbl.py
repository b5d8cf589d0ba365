import os
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exine.core.clock import RealClock
from exine.core.errors import DeviceError
from exine.core.motion import Xyz
from exine.firmware_bridge.stages import gcode_stage, grbl
from exine.firmware_bridge.stages.grbl_dialects import read_setup
from exine.firmware_bridge.stages.grbl_protocol import parse_settings, parse_status
from exine.firmware_bridge.virtual.grbl.dialects import DIALECTS, FACTORY_SETTINGS, listed
from support.stages import GRBL_FAMILY, open_rig, record_writes

each_dialect = pytest.mark.parametrize("driver", GRBL_FAMILY)


@each_dialect
@pytest.mark.parametrize(
    ("settings", "reason"), [({22: 0, 20: 0}, "switched off"), ({23: 4}, "towards the slide")]
)
def test_unsafe_homing_is_refused(driver, settings, reason):
    with open_rig(driver, grbl_settings=settings) as rig:
        with pytest.raises(DeviceError, match=reason):
            rig.homed()
        assert rig.mechanics.idle_at_s < 0


@pytest.mark.parametrize("driver", ["grblhal", "fluidnc"])
@pytest.mark.parametrize("phases", [{44: 3, 45: 4}, {44: 7, 45: 0}, {44: 4, 45: 1}, {44: 3, 45: 0}])
def test_z_must_home_first_and_every_axis_must_home(driver, phases):
    with open_rig(driver, grbl_settings=phases) as rig:
        assert "z must home alone" in rig.connect().homing_obstacle()


@pytest.mark.parametrize("release", ["v3.7.0", "v3.9.4", "v3.9.5-pre1", "v3.0.x (noGit)"])
def test_a_fluidnc_that_ignores_a_zero_dwell_is_waited_for(monkeypatch, release):
    info = (f"[VER:3.9 FluidNC {release}:]",)
    old = replace(DIALECTS["fluidnc"], build_info=info, waits_on_zero_dwell=False)
    monkeypatch.setitem(DIALECTS, "fluidnc", old)
    with open_rig("fluidnc") as rig:
        rig.homed().start_move(Xyz(-9, -9, -2))
        assert rig.stage.wait().position_mm == rig.motor_mm == (-9, -9, -2)


@each_dialect
def test_factory_settings_let_the_motors_go(driver):
    with open_rig(driver, factory=True) as rig:
        traits = rig.connect().traits
    assert (traits.holds_position, traits.travel_mm) == (False, None)


@pytest.mark.parametrize(
    ("settings", "low_mm", "high_mm"),
    [
        ({22: 5, 21: 0}, (-200, -200, -200), (0, 0, 0)),
        ({22: 5, 21: 1}, (-199, -199, -199), (-1, -1, -1)),
        ({22: 13, 21: 1, 23: 1}, (0, -199, -199), (199, 0, 0)),
    ],
)
def test_the_travel_of_grblhal_follows_its_homing_options(settings, low_mm, high_mm):
    values = {**FACTORY_SETTINGS, 20: 1, 44: 4, 45: 3, 46: 0, **settings}
    answers = {"$I": ["[FIRMWARE:grblHAL]"], "$$": listed(values, is_fluidnc=False)}
    assert read_setup(answers.__getitem__).traits.travel_mm == (low_mm, high_mm)


@each_dialect
def test_an_error_does_not_stick(driver):
    with open_rig(driver) as rig:
        with pytest.raises(DeviceError, match="error:20"):
            rig.homed()._command("M62 P0")
        rig.stage.start_move(Xyz(-2, -2, -2))
        assert rig.stage.wait().position_mm == (-2, -2, -2)


def test_nothing_moves_before_homing():
    with open_rig("grbl") as rig, pytest.raises(DeviceError, match="until it has been homed"):
        rig.connect().start_move(Xyz(-2, -2, -2))


def test_a_wait_that_a_reset_aborted_is_a_fault_although_it_says_ok():
    with open_rig("grbl") as rig:
        rig.homed().start_move(Xyz(-30, -1, -1))
        write = rig.stage._link.write
        rig.stage._link.write = lambda data: write(data + b"\x18")
        with pytest.raises(DeviceError, match="reset during a move"):
            rig.stage.wait()


def test_it_connects_to_a_controller_that_an_alarm_left_mute(monkeypatch):
    monkeypatch.setattr(grbl, "_BOOTLOADER_POLLS", 1)
    with open_rig("grbl") as rig:
        rig.port.hit_limit()
        assert rig.homed().wait().position_mm == (-1, -1, -1)


def test_a_reset_that_an_alarm_swallowed_is_sent_again():
    with open_rig("grbl", factory=True, clock=RealClock()) as rig:
        rig.connect()
        rig.port.hit_limit()
        with pytest.raises(DeviceError, match="limit switch"):
            rig.stage.wait()
        rig.stage.stop()
        assert not rig.firmware.interpreter.is_mute


@each_dialect
def test_the_trigger_pin_rises_only_at_the_target(driver):
    with open_rig(driver) as rig:
        rig.homed().start_move(Xyz(-5, -1, -1))
        levels, say = [], rig.firmware.say
        rig.firmware.say = lambda text: (
            levels.append((rig.firmware.interpreter.trigger_is_high, rig.motor_mm.x)),
            say(text),
        )
        rig.stage.pulse_trigger()
    assert levels == [(True, -5), (False, -5)]


def test_work_positions_are_read_and_inches_refused():
    with open_rig("grbl", grbl_settings={10: 0}) as rig:
        assert rig.homed().wait().position_mm == (-1, -1, -1)
    with open_rig("grbl", grbl_settings={13: 1}) as rig, pytest.raises(DeviceError, match="inch"):
        rig.connect()


def test_lines_are_short_fixed_point_and_end_in_lf_alone(monkeypatch):
    with open_rig("grbl", factory=True) as rig:
        rig.connect()
        sent = record_writes(monkeypatch)
        rig.stage.start_move(Xyz(1e-5, -123.456789, -1e-3), 1e-3)
    assert sent[-1] == b"G53G1X0.0000Y-123.4568Z-0.0010F0.060\n"


def test_a_move_that_is_slower_than_the_settings_say_gets_more_time(monkeypatch):
    with open_rig("grbl", factory=True, clock=RealClock()) as rig:
        rig.connect()
        monkeypatch.setattr(gcode_stage, "REPLY_S", 0.7)
        rig.firmware.machine.settings[110] = 3
        rig.stage.start_move(Xyz(0.1, 0, 0))
        assert rig.stage.wait().position_mm.x == 0.1


def test_a_move_that_never_ends_has_a_deadline(monkeypatch):
    with open_rig("grbl") as rig:
        rig.homed().start_move(Xyz(-1.01, -1, -1))
        monkeypatch.setattr(gcode_stage, "REPLY_S", 0.1)
        rig.stage.halt()
        with pytest.raises(DeviceError, match="did not finish"):
            rig.stage.wait()


def test_a_port_with_nothing_on_it(monkeypatch):
    monkeypatch.setattr(grbl, "_BOOTLOADER_POLLS", 1)
    monkeypatch.setattr(grbl, "_RESET_TRY_S", 0.001)
    near, far = os.openpty()
    with pytest.raises(DeviceError, match="baud rate"):
        grbl.GrblStage(os.ttyname(far), 115200, RealClock(), gcode_stage.WaitGuard())
    os.close(near)
    os.close(far)


@given(st.lists(st.sampled_from([*"<>|:,$=.-1 ²", "MPos:", "WCO:", "Idle", "nan"])).map("".join))
def test_noise_on_the_line_is_never_an_exception(text):
    status = parse_status(f"<{text}>")
    assert status is None or status.vectors_mm
    assert all(value >= 0 for value in parse_settings([f"${text}"]).values())


@each_dialect
def test_a_startup_line_that_homing_runs_does_not_make_a_move_in_inches(driver):
    with open_rig(driver) as rig:
        stage = rig.homed()
        stage.start_move(Xyz(-2, -2, -2))
        stage.wait()
        stage.home()
        # As `$N0=G20` does after every `$H`.
        list(rig.firmware.interpreter.carry_out("G20"))
        stage.start_move(Xyz(-1, -1, -0.3))
        assert stage.wait().position_mm.z == pytest.approx(-0.3, abs=0.001)


@pytest.mark.parametrize("driver", ["grbl", "grblhal"])
@pytest.mark.parametrize("line", ["G0Z-5", "G91 g1 z-1 f100", "G28", "G21G30"])
def test_homing_is_refused_if_a_startup_line_would_then_move(driver, line):
    with open_rig(driver) as rig:
        rig.firmware.machine.startup_lines = ["G21G54", line]
        with pytest.raises(DeviceError, match=r"Clear that line with \$N1=\."):
            rig.homed()
        assert rig.mechanics.idle_at_s < 0
        rig.firmware.machine.startup_lines[1] = ""
        rig.stage.home()

"""Each plane's stated height against the carriage's true one, and the time that a field takes."""

import numpy as np
import pytest

from exine.core.clock import FastForwardClock
from exine.core.errors import DeviceError
from exine.core.motion import Xyz
from exine.firmware_bridge.stacks import StackRequest
from exine.firmware_bridge.virtual.camera import CameraBuild, VirtualCamera
from exine.runtime.station.instrument import open_instrument
from support.bench import small_config


def take_fields(config, count=6, rows=(0,)):
    """The errors of all planes in um, the planes of each stack, and the seconds a field.

    `rows` are those whose errors are given, as shares of the height from the picture's middle.
    """
    readout_s = config.virtual.camera.readout_ms / 1000
    requests = [StackRequest(Xyz(-40 + 0.24 * i, -15, -5), 21, 2.0) for i in range(count + 1)]
    with open_instrument(config) as instrument, instrument.in_motion():
        taker, virtual = instrument.stack_taker(config.scan), instrument.virtual
        taker.approach(requests[0])
        errors_um, stacks, ends_s = [], [], []
        for request, following in zip(requests, [*requests[1:], None], strict=True):
            stacks.append([])
            for plane in taker.take(request, following):
                stated_um = (*np.multiply(request.centre_mm[:2], 1000), plane.z_um)
                for row in rows:
                    true_mm = virtual.mechanics.true_mm(virtual.camera.exposed_s + row * readout_s)
                    errors_um.append(np.multiply(true_mm, 1000) - stated_um)
                stacks[-1].append(plane.z_um)
            ends_s.append(instrument.clock.now_s())
    return np.array(errors_um), stacks, (ends_s[-1] - ends_s[0]) / count


@pytest.mark.parametrize("stack", ["sweep", "step"])
@pytest.mark.parametrize(("frames_per_s", "delay_ms"), [(60, 25), (30, 80), (120, 5)])
def test_planes_are_fresh_still_and_where_they_say(stack, frames_per_s, delay_ms):
    camera = {"frames_per_s": frames_per_s, "frame_delay_ms": delay_ms}
    config = small_config(scan={"stack": stack}, camera=camera, virtual={"camera": camera})
    errors_um, stacks, _ = take_fields(config)
    assert np.abs(errors_um[:, :2]).max() < 0.8
    # Half the backlash is the same in every plane.
    assert np.abs(errors_um[:, 2] + 0.5).max() < 0.3
    for heights_um in stacks:
        assert heights_um == pytest.approx(np.arange(-5020, -4979, 2), abs=1.05)


@pytest.mark.parametrize("stack", ["sweep", "step"])
@pytest.mark.parametrize(("frames_per_s", "delay_ms"), [(60, 25), (30, 80), (49.9, 33), (120, 9)])
def test_coarse_timestamps_and_a_rolling_shutter_lose_no_plane(stack, frames_per_s, delay_ms):
    camera = {"frames_per_s": frames_per_s, "frame_delay_ms": delay_ms}
    camera["readout_ms"] = 1000 / frames_per_s
    usb = {"camera": {**camera, "timestamp_step_ms": 4}}
    config = small_config(scan={"stack": stack}, camera=camera, virtual=usb)
    errors_um, stacks, _ = take_fields(config, 3, rows=(-0.5, 0.5))
    assert [len(heights_um) for heights_um in stacks] == [21] * 4
    assert np.abs(errors_um[:, :2]).max() < 0.8
    # In a sweep, the first and last rows lie half a plane from the middle one.
    assert np.abs(errors_um[:, 2] + 0.5).max() < {"step": 0.3, "sweep": 1.7}[stack]


@pytest.mark.parametrize(("driver", "stack"), [("grbl", "step"), ("marlin", "auto")])
@pytest.mark.parametrize(("promised", "true"), [(30, 27.3), (30, 31.5), (15, 15.3), (60, 55)])
def test_steps_follow_a_camera_that_is_off_its_promised_rate(driver, stack, promised, true):
    # `exine init` and `exine check` accept such a camera, and its driver wants the promised rate.
    camera = {"frames_per_s": promised, "frame_delay_ms": 1200 / promised}
    usb = {**camera, "frames_per_s": true, "readout_ms": 900 / promised, "timestamp_step_ms": 4}
    tables = {"stage": {"driver": driver}, "scan": {"stack": stack}, "virtual": {"camera": usb}}
    errors_um, stacks, _ = take_fields(small_config(camera=camera, **tables), 2)
    assert [len(heights_um) for heights_um in stacks[1:]] == [21] * 2
    assert np.abs(errors_um[:, :2]).max() < 0.8
    assert np.abs(errors_um[:, 2] + 0.5).max() < {"step": 0.3, "auto": 2}[stack]


@pytest.mark.parametrize(
    ("frames_per_s", "is_usb", "most_s"),
    [(60, False, 0.72), (60, True, 0.72), (30, True, 0.95), (120, True, 0.72)],
)
def test_a_stage_that_cannot_sweep_climbs_within_a_plane(frames_per_s, is_usb, most_s):
    camera = {"frames_per_s": frames_per_s, "readout_ms": is_usb * 1000 / frames_per_s}
    real = {"camera": {**camera, "timestamp_step_ms": 4 * is_usb}}
    config = small_config(stage={"driver": "marlin"}, camera=camera, virtual=real)
    errors_um, stacks, field_s = take_fields(config, 3, rows=(-0.5, 0, 0.5))
    assert [len(heights_um) for heights_um in stacks] == [21] * 4
    assert np.abs(errors_um[:, :2]).max() < 0.8
    assert np.abs(errors_um[:, 2] + 0.5).max() < (3 if is_usb else 2)
    assert np.abs(errors_um[1::3, 2] + 0.5).max() < 2
    assert field_s < most_s


def test_a_climb_allows_for_a_frame_delay_that_only_the_settling_times_hold():
    # As calibration finds them where frames come 80 ms later than the configuration says.
    stage = {"driver": "marlin", "settle_xy_ms": 140, "settle_z_ms": 100}
    config = small_config(stage=stage, virtual={"camera": {"frame_delay_ms": 105}})
    errors_um, stacks, _ = take_fields(config, 1)
    assert [len(heights_um) for heights_um in stacks] == [21] * 2
    assert np.abs(errors_um[:, 2] + 0.5).max() < 2


def test_a_real_camera_has_the_slowest_shutter_until_it_is_measured():
    camera = small_config().camera.model_copy(update={"driver": "v4l2", "frames_per_s": 50})
    assert camera.exposure_of_all_rows_ms == 22
    assert camera.model_copy(update={"readout_ms": 0}).exposure_of_all_rows_ms == 2


@pytest.mark.parametrize(
    ("lost", "counts"),
    [((), True), ((0, 9), True), ((4, 5), True), ((2, 9, 15), False), (range(1, 21, 2), False)],
)
def test_a_thin_stack_does_not_count(lost, counts):
    heights_um = np.delete(np.arange(-20.0, 21, 2), list(lost)).tolist()
    assert StackRequest(Xyz(0, 0, 0), 21, 2.0).is_covered_by(heights_um) == counts


def test_a_slow_z_axis_sweeps_with_every_second_frame():
    _, stacks, _ = take_fields(small_config(virtual={"stage": {"speed_mm_s": [10, 10, 0.1]}}), 1)
    assert np.diff(stacks[-1]) == pytest.approx([2] * 20, abs=0.01)


@pytest.mark.parametrize(("stack", "most_s"), [("sweep", 0.535), ("step", 1.2)])
def test_the_stage_moves_on_without_waiting_for_late_frames(stack, most_s):
    # Simulated seconds, which the computer's own speed does not change.
    assert take_fields(small_config(scan={"stack": stack}))[2] < most_s


def test_a_restart_during_the_last_sweep_is_noticed():
    config, request = small_config(), StackRequest(Xyz(-40, -15, -5), 21, 2.0)
    with open_instrument(config) as instrument:
        instrument.positioner.home()
        taker = instrument.stack_taker(config.scan)
        taker.approach(request)
        planes = taker.take(request, None)
        next(planes)
        instrument.virtual.port.power_cycle()
        with pytest.raises(DeviceError, match="restarted"):
            list(planes)


def test_the_virtual_camera_never_repeats_a_frame_of_bare_glass():
    build = CameraBuild(width_px=64, height_px=64)
    camera = VirtualCamera(build, lambda frame, at_s: None, FastForwardClock())
    assert len({camera.retrieve().tobytes() for _ in range(1000)}) == 1000

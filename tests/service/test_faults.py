"""A fault that passes ends with the true totals. One that stays ends with an alert and no zero."""

import time

import pytest

from exine.firmware_bridge.virtual.drawn_slide import DrawnSlide
from exine.firmware_bridge.virtual.slide import VirtualTape
from exine.runtime.reports.counts import count_intervals
from exine.runtime.store.drums import mounting
from support.service import IN_MID_SCAN, until


def assert_exact(station, microscope, *names):
    for name in names or ["S1"]:
        counted, planted = station.counted_and_planted(microscope, name)
        assert counted == planted > 0


def test_it_works_through_the_holder_and_what_is_loaded_later(station, microscope, listener):
    with station.running(microscope):
        station.wait_until_finished()
        until(lambda: listener.heard("Scanned: S1."))
        station.load(2, slot=2)
        until(lambda: listener.heard("Scanned: S1, S2."))
        assert station.lamp == "off"
    assert_exact(station, microscope, "S1", "S2")
    assert len(listener.bodies) == 2
    assert station.state.phase == "not-running"


@pytest.mark.parametrize("fault", ["power_cycle", "hit_limit"])
def test_it_homes_again_after_a_stage_fault(station, microscope, fault):
    microscope.at_frame[IN_MID_SCAN] = getattr(microscope.virtual.port, fault)
    with station.running(microscope):
        assert not station.wait_until_finished().faults
    assert not microscope.at_frame
    assert_exact(station, microscope)


@pytest.mark.parametrize(
    ("fault", "words"), [("unplugged", "stage"), ("frozen", "same picture"), ("lamp", "lamp")]
)
def test_a_lasting_fault_is_told_once_and_so_is_its_end(
    station, microscope, listener, fault, words
):
    microscope.at_frame[IN_MID_SCAN], mend = microscope.faults[fault]
    with station.running(microscope, first_retry_s=60):
        until(lambda: listener.heard(words))
        state = station.wait_for("fault")
        assert 0 < state.retry_in_s <= 60
        assert (state.waiting, state.set_aside, station.lamp) == (["S1"], [], "off")
        station.send("start")
        until(lambda: (station.state.retry_in_s or 0) > 60)
        assert len(listener.bodies) == 1
        mend()
        station.send("start")
        until(lambda: listener.heard("finished"))
    assert len(listener.heard("Over: ")) == 1
    assert_exact(station, microscope)


def test_a_lamp_that_dies_in_the_last_field_costs_no_field(station, microscope):
    with station.running(microscope):
        station.wait_until_finished()
        microscope.at_frame[2 * microscope.frames - 8] = microscope.faults["lamp"][0]
        station.send("retry", slide="S1", again=True)
        until(lambda: "lamp" in station.faults().get("instrument", ""))
        microscope.lamp_is_dead = False
        station.wait_until_finished()
    assert_exact(station, microscope)


@pytest.mark.parametrize(
    ("fault", "frame", "frames"),
    [("lamp", 1, 70), ("lamp", 49, 5), ("lamp", 60, 70), ("frozen", 45, 6)],
)
def test_a_brief_fault_of_lamp_or_camera_costs_no_field(station, microscope, fault, frame, frames):
    microscope.at_frame = dict(zip((frame, frame + frames), microscope.faults[fault], strict=True))
    with station.running(microscope):
        station.wait_until_finished()
    assert not microscope.at_frame
    assert_exact(station, microscope)


def test_a_camera_that_is_absent_at_boot_is_waited_for(station, microscope):
    microscope.camera_is_absent = True
    with station.running(microscope):
        assert "camera" in station.wait_for("fault").detail
        microscope.camera_is_absent = False
        station.wait_until_finished()
    assert_exact(station, microscope)


def test_a_fold_out_of_reach_is_missing_and_told(station, microscope, listener):
    station.load(2, slot=2, hours=2)
    fold = {"tape": VirtualTape(fold_um=400, fold_from_mm=2)}
    microscope.virtual.slides[1] = DrawnSlide(
        microscope.virtual.slides[1].recipe.model_copy(update=fold)
    )
    with station.running(microscope):
        until(lambda: listener.heard("The tape of S2 was not seen"))
    with station.store() as store:
        hours = [each for each in count_intervals(store, "roof", "1h") if each.start.day == 8]
    assert hours[0].count > 0
    assert hours[1].count is None


def test_an_empty_slot_is_set_aside_and_its_hours_are_missing(station, microscope, listener):
    station.load(2, slot=2)
    tape, microscope.virtual.slides[0] = microscope.virtual.slides[0], None
    with station.running(microscope):
        until(lambda: listener.heard("Scanned: S2. Set aside: S1."))
    assert len(listener.heard("Nothing came into focus")) == 1
    with station.store() as store:
        values = [each for each in count_intervals(store, "roof", "day") if each.area_mm2]
    assert {each.start.day for each in values} == {8}
    frames, microscope.virtual.slides[0] = microscope.frames, tape
    with station.running(microscope):
        [aside] = station.wait_until_finished().set_aside
        assert (aside.slide, aside.slot, microscope.frames) == ("S1", 1, frames)
        station.send("retry", slide="s1")
        until(lambda: listener.heard("Scanned: S1, S2."))
    assert_exact(station, microscope, "S1", "S2")


def test_a_slide_that_alone_fails_gives_way_and_is_set_aside(station, microscope):
    station.load(2, slot=2)

    def fail_in_the_first_slot():
        virtual = microscope.virtual
        if virtual.mechanics.true_mm(virtual.camera.exposed_s).y > virtual.slot_origins_mm[0].y:
            raise RuntimeError("no such layer")

    microscope.before_classifying = fail_in_the_first_slot
    with station.running(microscope):
        state = station.wait_until_finished()
    assert [(each.slide, each.why) for each in state.set_aside] == [("S1", "no such layer")]
    assert_exact(station, microscope, "S2")


def test_a_slide_in_a_slot_that_does_not_exist_is_set_aside(station, microscope):
    with station.store() as store:
        mounting.load_slide(store, "S1", 9)
    with station.running(microscope):
        assert "no slot 9" in station.wait_until_finished().set_aside[0].why
        with station.store() as store:
            mounting.load_slide(store, "S1", 2)
        until(lambda: not station.state.set_aside and station.fields_stored())


def test_a_broken_configuration_is_published_and_can_be_mended(station, microscope, listener):
    sound = station.config.read_text()
    station.config.write_text(sound.replace("planes =", "plains ="))
    with station.running(microscope, first_retry_s=60):
        assert "Did you mean 'planes'?" in station.wait_for("fault").detail
        until(lambda: listener.heard("plains"))
        station.config.write_text(sound)
        assert not station.wait_until_finished().faults


def test_the_clock_jumps_to_1970_and_back(station, microscope, monkeypatch):
    def jump():
        monkeypatch.setattr(time, "time", time.monotonic)
        monkeypatch.setattr(time, "time_ns", time.monotonic_ns)

    def jump_back():
        until(lambda: "clock" in station.faults())
        seen.append(station.state)
        monkeypatch.undo()

    seen, microscope.at_frame = [], {60: jump, IN_MID_SCAN: jump_back}
    with station.running(microscope):
        station.wait_until_finished()
        until(lambda: not station.faults())
    assert seen[0].phase == "scanning"
    assert 0 <= seen[0].heartbeat_age_s < 15
    assert_exact(station, microscope)

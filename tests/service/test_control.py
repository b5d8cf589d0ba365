import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import cv2
import numpy as np
import pytest

from exine.core.errors import InputError
from exine.runtime.station.control import commands
from exine.runtime.station.control.commands import Command, RefusedError
from exine.runtime.station.control.ownership import BusyError, owning_hardware
from exine.runtime.station.control.status import (
    Fault,
    StationStatus,
    publish_state,
    read_picture,
    read_state,
)
from exine.runtime.station.control.status_file import read_status_file, write_status_file
from exine.runtime.store.drums import mounting
from exine.runtime.store.scans import scans
from support.service import IN_MID_SCAN, until
from support.site_store import BY
from support.wound_clock import wind_clock


def true_mm(microscope):
    return microscope.virtual.mechanics.true_mm(microscope.virtual.clock.now_s())


@pytest.mark.parametrize(("action", "phase"), [("pause", "paused"), ("stop", "stopped")])
def test_a_hold_lasts_over_a_restart_and_costs_no_grain(station, microscope, action, phase):
    microscope.at_frame[70] = lambda: station.send(action)
    with station.running(microscope):
        assert station.wait_for(phase).waiting == ["S1"]
        assert station.lamp == "off"
        has_backed_away = true_mm(microscope).z > -1.1
        assert has_backed_away == (action == "pause")
    frames = microscope.frames
    with station.running(microscope):
        until(lambda: station.state.waiting)
        assert (station.state.phase, microscope.frames) == (phase, frames)
        station.send("start")
        station.wait_until_finished()
    counted, planted = station.counted_and_planted(microscope, "S1")
    assert counted == planted


def test_paused_is_said_once_the_stage_is_still_and_the_progress_stays(station, microscope):
    answers = []

    def rename_and_pause():
        with station.store() as store:
            mounting.correct_slide(store, "S1", new_name="Monday", by=BY)
        answers.append(caller.submit(pause))
        until(lambda: station.state.is_coming_to_rest)
        time.sleep(0.2)
        answers.append(answers[0].done())

    def pause():
        return commands.carry_out(station.data_dir, Command("pause")), true_mm(microscope)

    microscope.at_frame[IN_MID_SCAN] = rename_and_pause
    with ThreadPoolExecutor(1) as caller, station.running(microscope):
        state = station.wait_for("paused")
        assert (answers[0].result(), answers[1]) == (("Paused.", true_mm(microscope)), False)
        assert 0 < state.fields_done < state.fields_total
        station.send("start")
        station.wait_until_finished()
        assert not station.state.faults


def test_nothing_moves_after_a_pause_during_an_engine_build(station, microscope):
    microscope.while_loading = lambda: station.send("pause")
    before_mm = true_mm(microscope)
    with station.running(microscope):
        assert station.wait_for("paused").waiting == ["S1"]
        assert (true_mm(microscope), microscope.frames) == (before_mm, 0)


def test_a_scan_shows_its_progress_and_refuses_a_jog(station, microscope):
    seen = {}

    def look():
        seen["state"] = until(lambda: (state := station.state).slide_left_s and state)
        until(lambda: station.state.picture_number)
        with pytest.raises(RefusedError, match="Pause it first"):
            station.send("jog", x_mm=1)
        seen["picture"] = read_picture(station.data_dir)

    microscope.at_frame[IN_MID_SCAN] = look
    with station.running(microscope):
        station.wait_until_finished()
    state = seen["state"]
    assert (state.phase, state.slide, state.slot, state.fields_total) == ("scanning", "S1", 1, 7)
    assert 0 < state.fields_done < 7
    assert cv2.imdecode(np.frombuffer(seen["picture"], np.uint8), 1).shape == (193, 224, 3)


def test_a_slide_that_is_logged_out_is_no_longer_scanned(station, microscope):
    def unload():
        with station.store() as store:
            mounting.load_slide(store, "S1", None)
        time.sleep(1.1)

    microscope.at_frame[45] = unload
    with station.running(microscope):
        until(lambda: station.state.detail == "The holder is empty.")
    assert 0 < station.fields_stored() < 7


def test_the_stage_is_driven_to_a_grain_and_jogged_from_there(station, microscope):
    def move(action, **details):
        before = station.state.position_mm
        station.send(action, **details)
        until(lambda: station.state.position_mm != before)
        return np.subtract(true_mm(microscope), microscope.virtual.slot_origins_mm[0])

    with station.running(microscope):
        station.wait_until_finished()
        with station.store() as store:
            grain = scans.scan_candidates(store, 1)[0]
        at_mm = move("show-grain", grain_id=grain.id)
        assert at_mm[:2] == pytest.approx([grain.x_mm, grain.y_mm], abs=0.005)
        assert true_mm(microscope).z == pytest.approx(grain.z_um / 1000, abs=0.002)
        assert move("jog", x_mm=0.5) - at_mm == pytest.approx([0.5, 0, 0], abs=0.005)
        assert move("focus", z_um=20) - at_mm == pytest.approx([0.5, 0, 0.02], abs=0.005)
        with pytest.raises(RefusedError, match="beyond the stage's travel"):
            station.send("focus", z_um=-500)
        with pytest.raises(RefusedError, match="no grain 99999"):
            station.send("show-grain", grain_id=99999)
        with pytest.raises(RefusedError, match="not been set aside"):
            station.send("retry", slide="S1")
        assert station.lamp == "on"
        station.send("stop")
        until(lambda: station.lamp == "off" and station.state.position_mm is None)


def test_a_command_that_nobody_takes_is_taken_back(tmp_path, monkeypatch):
    with pytest.raises(RefusedError, match="not running"):
        commands.send(tmp_path, Command("jog", x_mm=1))
    commands.clear_commands(tmp_path)
    publish_state(tmp_path, StationStatus("idle", run_id="a", pid=os.getpid()))
    monkeypatch.setattr(commands, "FRESH_FOR_S", 0.05)
    with pytest.raises(RefusedError, match="taken back"):
        commands.send(tmp_path, Command("jog", x_mm=1))
    assert not list((tmp_path / "control/commands").iterdir())


@pytest.mark.parametrize(
    ("run_id", "age_s", "command", "is_executed"),
    [
        ("this", 0, asdict(Command("jog", x_mm=1)), True),
        ("this", 4, asdict(Command("jog", x_mm=1)), False),
        ("this", -100, asdict(Command("start")), False),
        ("former", 0, asdict(Command("start")), False),
        ("this", 0, {"action": "jog", "x_mm": "far"}, False),
        ("this", 0, {"action": "dance"}, False),
    ],
)
def test_the_command_of_a_sender_that_died(tmp_path, run_id, age_s, command, is_executed):
    commands.clear_commands(tmp_path)
    request, executed = tmp_path / "control/commands/9.command", []
    sent_s = time.monotonic() - age_s
    request.write_text(json.dumps({"run_id": run_id, "sent_s": sent_s, "command": command}))
    for _ in range(2):
        commands.answer_commands(tmp_path, "this", executed.append)
    assert len(executed) == is_executed


@pytest.mark.parametrize("move", [{"x_mm": float("nan")}, {"y_mm": 26}, {"z_um": -float("inf")}])
def test_a_wild_move_is_refused(move):
    with pytest.raises(InputError, match="at most"):
        Command("jog", **move)


def test_a_silent_service_reads_as_not_running(tmp_path, monkeypatch):
    fault = Fault("instrument", "Unplugged.", "Plug it in.")
    publish_state(tmp_path, StationStatus("scanning", slide="S1", faults=[fault], pid=os.getpid()))
    assert read_state(tmp_path).phase == "scanning"
    wind_clock(monkeypatch, lambda: 60, "exine.runtime.station.control.status")
    state = read_state(tmp_path)
    assert (state.phase, state.waiting, state.faults) == ("not-running", ["S1"], [fault])


def test_a_half_written_status_file_is_not_believed(tmp_path):
    path = tmp_path / "status"
    write_status_file(path, b"a long record", 100)
    write_status_file(path, b"short", 100)
    assert read_status_file(path) == b"short"
    path.write_bytes(path.read_bytes().replace(b"short", b"shore"))
    assert read_status_file(path) is None


def test_one_stage_has_one_owner_whatever_the_data_folder(tmp_path):
    stage = str(tmp_path / "port")
    with owning_hardware(tmp_path / "a", stage):
        with pytest.raises(BusyError, match=f"process {os.getpid()}"):
            owning_hardware(tmp_path / "b", stage).__enter__()
        with owning_hardware(tmp_path / "b", None):
            pass

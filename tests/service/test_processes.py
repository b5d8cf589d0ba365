"""Signals, hangs and kills, in real processes."""

import os
import re
import signal
import subprocess
import sys
import time

import pytest
import requests

from support import service
from support.commands import InProcess
from support.notify import Manager
from support.service import until


def finish(station, microscope):
    with station.running(microscope):
        assert not station.wait_until_finished().faults
    counted, planted = station.counted_and_planted(microscope, "S1")
    assert counted == planted > 0


@pytest.mark.parametrize("hang", [service.hang_inference, service.hang_camera])
def test_a_hang_ends_in_an_alert_and_a_restart(station, microscope, listener, hang):
    with Manager() as manager:
        process = station.start_process(hang, manager.environment, hang_s=3)
        manager.until("READY=1")
        manager.until("WATCHDOG=1")
        fed_s = time.monotonic()
        while not (message := manager.recv(4096).decode()).startswith("STATUS=fault"):
            fed_s = time.monotonic() if message == "WATCHDOG=1" else fed_s
        assert time.monotonic() - fed_s > 1.5
        process.join(60)
    assert (process.exitcode, station.lamp) == (os.EX_TEMPFAIL, "off")
    assert len(listener.heard("has hung on S1")) == 1
    assert (station.state.phase, [*station.faults()]) == ("not-running", ["hang"])
    finish(station, microscope)
    assert len(listener.heard("Over: The camera or the model has hung")) == 1


@pytest.mark.parametrize("hours", [2])
def test_kills_and_a_sigterm_cost_no_grain(station, microscope, listener):
    for number in (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM):
        stored = station.fields_stored()
        process = station.start_process(service.linger_after_a_new_field, calm_s=300)
        until(lambda stored=stored: station.fields_stored() > stored)
        until(lambda pid=process.pid: station.state.pid == pid and station.state.slide)
        os.kill(process.pid, number)
        process.join(60)
        assert not station.state.is_running
    assert (process.exitcode, station.lamp) == (0, "off")
    assert len(listener.heard("power cut or a crash")) == 1
    finish(station, microscope)


def test_a_sigterm_during_an_engine_build_is_no_hang(station, listener):
    process = station.start_process(service.build_an_engine)
    until((station.folder / "building").exists)
    process.terminate()
    process.join(60)
    assert (process.exitcode, station.faults(), listener.bodies) == (0, {}, [])


def test_the_command_owns_the_hardware_and_serves_metrics(station, exine):
    options = ["--config", station.config, "--data-dir", station.data_dir]
    command = [exine.program, "run", *options, "--metrics-port", "0", "--min-free-gb", "0.001"]
    configured = f"--config {station.config}"
    with Manager() as manager:
        environment = os.environ | manager.environment | {"JOURNAL_STREAM": "8:1"}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as run:
            try:
                manager.until("STATUS=idle: The holder is finished.")
                manager.until("WATCHDOG=1")
                said = next(line for line in run.stderr if "Metrics" in line)
                [port] = re.fullmatch(r"<6>Metrics are on 127.0.0.1 port (\d+).\n", said).groups()
                with requests.Session() as session:
                    session.trust_env = False
                    page = session.get(f"http://127.0.0.1:{port}/metrics", timeout=30).text
                for other in ("run", "scan", "check", "calibrate --yes"):
                    refusal = InProcess(station.data_dir).refusal(f"{other} {configured}")
                    assert f"in use by `exine run` (process {run.pid})" in refusal
                assert exine("control", "pause") == "Paused.\n"
                assert exine.json("status")["phase"] == "paused"
            finally:
                run.terminate()
            manager.until("STOPPING=1")
            assert run.wait(60) == 0
    assert 'exine_phase{phase="idle"} 1.0' in page
    assert 'exine_fault{kind="disk"} 0.0' in page
    assert "exine_sync_queued_days" not in page
    assert station.fields_stored() == 7


def test_once_ends_at_a_fault_and_says_why(station):
    command = InProcess(station.data_dir)
    run = f"run --once --no-metrics --min-free-gb 0.001 --config {station.config}"
    assert "station.toml.gone" in command.refusal(f"{run}.gone")
    assert "Fault (configuration)" in command("status")
    assert "not a model" in command.refusal(f"{run} --model {station.folder}")
    assert "hang_s" in command.refusal(f"{run} --hang-s nan")


def test_status_imports_nothing_slow(station):
    # Newer releases of typer import pydantic by themselves.
    script = (
        "import sys; from exine.cli.main import app; app(sys.argv[1:], standalone_mode=False); "
        "assert not {'numpy', 'sqlalchemy', 'exine.core.settings'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", script, "status", "--data-dir", station.data_dir]
    assert subprocess.check_output(command, text=True).startswith("not-running")

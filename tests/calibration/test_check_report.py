"""The file of `exine check --report`, above all when something fails."""

import base64
import json
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from exine.firmware_bridge.virtual.grbl.dialects import DIALECTS
from exine.runtime.station.config import VIRTUAL_STATION
from exine.runtime.station.service.alerts import write_addresses
from exine.runtime.station.setup.checks import computer, gpu
from exine.runtime.station.setup.checks.report import CheckReport
from exine.runtime.station.setup.checks.report_file import recorded_in
from support.commands import InProcess
from support.gpu import stand_in_gpu
from support.stages import open_rig

SMALL = "width_px = 160\nheight_px = 128\num_per_px = 2\n"


def write_station(folder, virtual_camera=""):
    reference = "width_px = 1280\nheight_px = 1024\num_per_px = 0.25\n"
    text = VIRTUAL_STATION.read_text().replace(reference, SMALL)
    (folder / "station.toml").write_text(f"{text}[virtual.camera]\n{SMALL}{virtual_camera}")
    return f"check --config {folder}/station.toml --report {folder}/report.json"


def read_report(folder):
    report = json.loads((folder / "report.json").read_text())
    return report, {each["part"]: each for each in report["checks"]}


def test_a_dim_lamp_is_reported_with_its_evidence_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("EXINE_SYNC_TOKEN", "hunter2")
    (tmp_path / "data").mkdir()
    write_addresses(tmp_path / "data", ["json://127.0.0.1/hunter2"])
    line = write_station(tmp_path, "lamp_rgb = [70, 40, 20]\ntimestamp_step_ms = 4\n")
    assert "To mend: light" in InProcess(tmp_path / "data").refusal(line)
    report, checks = read_report(tmp_path)
    assert (report["ending"], checks["light"]["status"]) == ("It ran to its end.", "failed")
    assert f"numpy {np.__version__}" in report["versions"]["packages"]
    dialogue = [each.partition(" ")[2] for each in report["controller_dialogue"]]
    assert {r"> b'$H\n'", r"< b'[VER:1.1h.20190830:]\r'"} <= {*dialogue}
    assert {*report["frame_timing"]["gaps_ms"][10:]} == {16, 20}
    assert len(report["sample_stack"]) == 21
    jpeg = base64.b64decode(report["sample_stack"][10]["picture"].partition(",")[2])
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert picture.max(axis=(0, 1))[::-1].tolist() == pytest.approx([70, 40, 20], abs=10)
    assert "~/data" in checks["disk"]["detail"]
    assert not any(secret in json.dumps(report) for secret in ("hunter2", str(tmp_path)))


def test_an_onnx_runtime_that_aborts_is_a_finding_and_the_checks_go_on(exine, tmp_path):
    aborting = "import os, resource\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
    (tmp_path / "onnxruntime.py").write_text(aborting + "os.write(2, b'Assertion')\nos.abort()")
    exine.environment["PYTHONPATH"] = ":".join([str(tmp_path), *sys.path])
    assert "To mend: engine." in exine.refusal(*write_station(tmp_path).split(), "--no-move")
    _, checks = read_report(tmp_path)
    assert "(Aborted): Assertion" in checks["engine"]["detail"]
    assert checks["stage"]["status"] == "ok"


def test_a_crash_or_a_bad_configuration_still_leaves_a_report(tmp_path, monkeypatch):
    exine, line = InProcess(tmp_path / "data"), write_station(tmp_path)
    monkeypatch.setattr(computer, "check_clock", lambda report: 1 / 0)
    assert exine.run(line).exit_code
    report, checks = read_report(tmp_path)
    assert ("ZeroDivisionError" in report["ending"], [*checks]) == (True, ["disk"])
    write_station(tmp_path, 'token = "hunter2"')
    assert "token" in exine.refusal(line)
    assert "cannot be used" in read_report(tmp_path)[0]["ending"]
    assert "hunter2" not in Path(tmp_path, "report.json").read_text()


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("rtsp://admin:hun@ter2@127.0.0.1/live", "rtsp://..."),
        ('rtsp://admin:hun"ter2@127.0.0.1/live', "rtsp://..."),
        ("http://127.0.0.1/video?user=admin&pwd=hunter2", "http://..."),
        ("genicam://Maker-Model-7", "genicam://Maker-Model-7"),
        ("csi://0", "csi://0"),
        ("/home/józef/camera", "~/camera"),
    ],
)
def test_a_password_or_an_owner_in_a_device_name_is_left_out(tmp_path, monkeypatch, name, shown):
    monkeypatch.setenv("HOME", "/home/józef")
    report = CheckReport()
    with recorded_in(tmp_path / "report.json", report):
        report.add("camera", f"{name}\ncannot be opened.", "failed")
    assert read_report(tmp_path)[1]["camera"]["detail"] == f"{shown}\ncannot be opened."


@pytest.mark.parametrize("driver", ["grblhal", "fluidnc"])
def test_a_controllers_network_and_passwords_are_left_out(tmp_path, monkeypatch, driver):
    # Over USB, grblHAL lists its passwords in the clear, and FluidNC names its wireless network.
    private = {
        "grblhal": ("$74=hunter2", "$75=20252026", "$330=hunter2", "$533=it's hunter2"),
        "fluidnc": ("[MSG:Mode=STA:SSID=hunter2:Status=Connected:IP=127.0.0.1:MAC=20252026]",),
    }[driver]
    dialect = DIALECTS[driver]
    monkeypatch.setitem(
        DIALECTS, driver, replace(dialect, build_info=(*dialect.build_info, *private))
    )
    with recorded_in(tmp_path / "report.json", CheckReport()), open_rig(driver) as rig:
        rig.connect()
    dialogue = " ".join(read_report(tmp_path)[0]["controller_dialogue"])
    assert not any(secret in dialogue for secret in ("hunter2", "20252026"))
    assert all(kept in dialogue for kept in ("[VER:", "$22=1", "$130=70.000"))


def test_another_file_is_never_replaced(tmp_path):
    line = write_station(tmp_path).replace("report.json", "station.toml")
    assert "not an earlier report" in InProcess(tmp_path / "data").refusal(line)


def test_the_gpu_checks_are_kept_with_their_speeds(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "_ROUNDS", 1)
    monkeypatch.setattr(gpu, "read_bundle", lambda *_, **__: SimpleNamespace(float_graph_files={}))
    report = CheckReport()
    with stand_in_gpu(tmp_path):
        gpu.check_gpu(tmp_path, report)
    assert report.findings[0][:2] == ("gpu", "ok")
    assert report.evidence["gpu"][0]["ms a call"] > 0

"""`exine scan` and `exine demo` as users run them, with the shipped model."""

import json
import shutil
import signal
import subprocess

import cv2
import numpy as np
import pytest

from exine.core.errors import InputError
from exine.runtime.station.config import VIRTUAL_STATION, read_config
from support.commands import InProcess

REFERENCE = VIRTUAL_STATION.read_text()


def test_drum_to_concentration(tmp_path):
    exine, config = InProcess(tmp_path / "data"), tmp_path / "station.toml"
    config.write_text(REFERENCE.replace("share = 0.10", "share = 0.01"))
    scan, report = f"scan --config {config}", "report counts --site roof --step 1h"
    exine("site add roof --timezone UTC")
    exine("drum add --site roof --name W1 --start 2026-04-06T12:00 --stop 2026-04-06T14:00")
    assert "holder is empty" in exine.refusal(scan)
    exine("drum cut W1 --first-slot 2")
    assert "17 fields" in exine(f"{scan} --dry-run")
    assert "not-scanned" in exine(report)
    assert "finished with 0 unreadable" in exine(scan)
    assert exine(report).count("simulated") == 2


def test_a_missing_configuration_and_a_slot_beyond_the_holder_come_with_a_remedy(tmp_path):
    exine = InProcess(tmp_path)
    assert "Run `exine init`" in exine.refusal(f"scan --config {tmp_path}/station.toml")
    exine("site add roof --timezone UTC")
    exine("drum add --site roof --name W --start 2026-03-23T12:00 --stop 2026-03-26T12:00")
    exine("drum cut W --first-slot 1")
    assert "Slide W-2 cannot be reached" in exine.refusal(f"scan --config {VIRTUAL_STATION}")


def test_a_piece_that_a_correction_left_unexposed_is_refused(tmp_path):
    exine = InProcess(tmp_path)
    exine("site add roof --timezone UTC")
    exine("drum add --site roof --name W1 --start 2026-04-06T12:00 --stop 2026-04-07T14:00")
    exine("drum cut W1 --first-slot 1")
    exine("drum correct W1 --stop 2026-04-07T11:00 --why misread")
    assert "outside its drum's time" in exine.refusal(f"scan W1-1 --config {VIRTUAL_STATION}")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("share =", "shares =", "scan: there is no setting 'shares'. Did you mean 'share'"),
        ("um_per_px = 0.25", "", "camera.um_per_px: Field required"),
        ("um_per_px = 0.25", "um_per_px = 0,25", "line 2"),
        ("um_per_px = 0.25", "um_per_px = nan", "um_per_px: Input should be a finite"),
        ("share = 0.10", "share = 10", "scan.share: Input should be less than or equal to 1"),
        ("[-5.3, -1.0]", "[-1.0, -5.3]", "z_travel_mm: give the lower end first"),
        ("version = 1", "version = 2", "reads version 1"),
    ],
)
def test_a_faulty_setting_is_named(tmp_path, old, new, cause):
    (tmp_path / "station.toml").write_text(REFERENCE.replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_config(tmp_path / "station.toml")


def test_a_configuration_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "station.toml").write_text(REFERENCE, encoding="utf-8-sig", newline="\r\n")
    assert read_config(tmp_path / "station.toml") == read_config(VIRTUAL_STATION)


def test_the_demo_survives_a_stop_and_a_kill_and_counts_what_was_planted(exine, tmp_path):
    arguments = ["demo", "--seed", "5", "--sweeps", "1", "--data-dir", str(exine.data_dir)]
    for stop, parting in ((signal.SIGINT, "again to resume"), (signal.SIGKILL, "")):
        with subprocess.Popen(
            [exine.program, *arguments], stderr=subprocess.PIPE, text=True
        ) as demo:
            next(line for line in demo.stderr if "fields" in line)
            demo.send_signal(stop)
            assert parting in demo.stderr.read()
        assert demo.returncode != 0
    hours = exine.json(*arguments)["hours"]
    assert len(hours) == 24
    planted = sum(hour["planted"] for hour in hours)
    assert planted > 100
    assert sum(abs(hour["counted"] - hour["planted"]) for hour in hours) <= 0.03 * planted
    shown = exine(*arguments, "--plot", tmp_path / "plot.png")
    assert "synthetic" in shown
    assert f"Total {planted}" in " ".join(shown.split())
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_counts_real_photographs_within_three_percent(real_data, exine):
    specimen = "--specimen", real_data / "pollen/fields/test", "--um-per-px", 0.21
    hours = exine.json("demo", *specimen)["hours"]
    assert sum(hour["planted"] for hour in hours) == 278
    assert sum(hour["counted"] for hour in hours) == pytest.approx(278, rel=0.03)


def test_a_single_small_photograph_gives_its_hour_a_concentration(tmp_path):
    picture = np.full((300, 500, 3), 200, np.uint8)
    cv2.imwrite(str(tmp_path / "a.png"), cv2.circle(picture, (250, 150), 6, (40, 40, 40), -1))
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [], "categories": []}
    (tmp_path / "annotations.json").write_text(json.dumps(coco))
    demo = f"demo --specimen {tmp_path} --um-per-px 0.25 --plot {tmp_path / 'plot.png'}"
    # With no grain, the upper limit is 3.689 of them in 0.125 x 0.075 mm.
    assert "00:00 0 0 0.01 0 0 to 18362" in " ".join(InProcess(tmp_path / "data")(demo).split())


def test_a_specimen_with_no_scale_or_a_broken_photograph_is_refused(tmp_path):
    exine, specimen = InProcess(tmp_path / "data"), f"demo --specimen {tmp_path}"
    assert "need their scale" in exine.refusal(specimen)
    assert "annotations.json" in exine.refusal(f"{specimen} --um-per-px 0.25")
    coco = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [], "categories": []}
    (tmp_path / "annotations.json").write_text(json.dumps(coco))
    shutil.copy(VIRTUAL_STATION, tmp_path / "a.jpg")
    assert "a.jpg" in exine.refusal(f"{specimen} --um-per-px 0.25")

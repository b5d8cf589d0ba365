import json
import os
import shutil

import pytest

from exine.runtime.pollen.model import SHIPPED
from exine.runtime.station.config import AnalysisSettings
from exine.runtime.station.service.backup import last_failure
from exine.runtime.station.service.models import ModelCache
from exine.runtime.store import outbox
from exine.runtime.store.scans import pictures, scans
from support.commands import InProcess
from support.service import IN_MID_SCAN, until


@pytest.fixture
def command(station):
    return InProcess(station.data_dir)


@pytest.fixture
def backup(station, command):
    for name in ("pictures/1/0-1.crops", "calibration/0001_2026-04-01/calibration.json"):
        (station.data_dir / name).parent.mkdir(parents=True)
        (station.data_dir / name).write_text(name)
    backups = station.folder / "backups"
    return backups / command.json(f"backup {backups} --config {station.config}")["folder"]


def test_a_backup_from_mid_scan_resumes_to_the_true_total(station, microscope, command):
    backups = station.folder / "backups"

    def back_up():
        # Fields are stored on another thread, a moment after their proof.
        with station.store() as store:
            until(lambda: scans.scan_candidates(store, 1))
        command(f"backup {backups}")

    microscope.at_frame[IN_MID_SCAN] = back_up
    with station.running(microscope):
        station.wait_until_finished()
        assert "Stop the services" in command.refusal(f"restore {backups} --replace")
    shutil.rmtree(station.data_dir)
    command(f"restore {backups}")
    assert 0 < station.fields_stored() < 7
    with station.store() as store, store.reading() as connection:
        assert outbox.read_link(connection).was_restored
        grains = scans.scan_candidates(store, 1)
        assert grains
        assert all(pictures.read_appearance(store, grain.id).crops for grain in grains)
    with station.running(microscope):
        assert "restored" in station.wait_for("paused").detail
        station.send("start")
        station.wait_until_finished()
    counted, planted = station.counted_and_planted(microscope, "S1")
    assert counted == planted


def test_it_holds_the_calibration_configuration_and_model(station, backup):
    assert (backup / "station.toml").read_text() == station.config.read_text()
    assert (backup / "calibration/0001_2026-04-01/calibration.json").is_file()
    [model] = backup.glob("former-models/*")
    assert (model / "detector.onnx").read_bytes() == (SHIPPED / "detector.onnx").read_bytes()
    assert backup.stat().st_mode & 0o077 == 0


def test_a_resumed_scan_gets_the_model_that_it_began_with(station, backup):
    [former] = backup.glob("former-models/*")
    models = ModelCache(backup, station.folder / "no such model")
    assert models(AnalysisSettings(device="cpu"), former.name).identity == former.name


def test_later_backups_share_pictures_and_old_ones_go(backup, command):
    (backup.parent / "holiday").mkdir()
    inode = (backup / "pictures/1/0-1.crops").stat().st_ino
    for _ in range(2):
        command(f"backup {backup.parent} --keep 2")
    kept = sorted(backup.parent.glob("[!.]*"))
    assert [each.name[:12] for each in kept] == ["exine-000002", "exine-000003", "holiday"]
    assert (kept[1] / "pictures/1/0-1.crops").stat().st_ino == inode


def test_a_store_is_replaced_only_when_told_and_unused_and_is_kept(station, backup, command):
    station.load(2, slot=2)
    assert "--replace" in command.refusal(f"restore {backup}")
    with station.store():
        assert "Stop the services" in command.refusal(f"restore {backup} --replace")
    replaced = command.json(f"restore {backup} --replace")["replaced"]
    assert len(command.json("slide list")) == 1
    assert len(InProcess(replaced).json("slide list")) == 2


def test_linked_pictures_are_backed_up_but_not_restored_over(station, backup, command):
    linked, elsewhere = station.data_dir / "pictures", station.folder / "other disk"
    linked.symlink_to(linked.rename(elsewhere))
    second = backup.parent / command.json(f"backup {backup.parent}")["folder"]
    assert (second / "pictures/1/0-1.crops").read_text() == "pictures/1/0-1.crops"
    assert "is a link or a mount" in command.refusal(f"restore {second} --replace")
    assert linked.resolve() == elsewhere
    assert not (station.data_dir / "replaced").exists()


def test_a_damaged_store_is_not_backed_up_but_can_be_restored(station, backup, command):
    os.truncate(station.data_dir / "exine.sqlite", 5000)
    assert "Cannot copy" in command.refusal(f"backup {backup.parent} --keep 1")
    command(f"restore {backup.parent} --replace")
    assert len(command.json("slide list")) == 1


@pytest.mark.parametrize("name", ["../outside", "{folder}/outside", "a/../../outside", "", "link"])
def test_restore_stays_within_its_folders(station, backup, name):
    listing, outside = backup / "backup.json", station.folder / "outside"
    values = json.loads(listing.read_text())
    outside.write_text(station.config.read_text())
    (backup / "link").symlink_to(outside)
    values["files"][name.format(folder=station.folder)] = values["files"]["station.toml"]
    listing.write_text(json.dumps(values))
    refusal = InProcess(station.folder / "new").refusal(f"restore {backup}")
    assert "not a file within" in refusal or "link is missing or damaged" in refusal
    assert not list(station.folder.glob("new/*"))


def test_damage_is_refused_unless_it_is_only_to_a_picture(station, backup):
    os.truncate(backup / "pictures/1/0-1.crops", 3)
    assert InProcess(station.folder / "a").json(f"restore {backup}")["damaged_pictures"] == 1
    elsewhere = InProcess(station.folder / "b")
    os.truncate(backup / "exine.sqlite", 4096)
    assert "exine.sqlite is missing or damaged" in elsewhere.refusal(f"restore {backup}")
    (backup / "backup.json").write_text('{"version": 2}')
    assert "Upgrade" in elsewhere.refusal(f"restore {backup}")
    (backup / "backup.json").write_text("[")
    assert "damaged" in elsewhere.refusal(f"restore {backup}")


def test_a_failed_backup_is_a_fault_until_one_succeeds(station, microscope, command):
    assert "outside the data folder" in command.refusal(f"backup {station.data_dir}/copies")
    with station.running(microscope):
        assert command.run(f"backup {station.folder}/unplugged/exine").exit_code
        assert "unplugged" in until(station.faults)["backup"]
        command(f"backup {station.folder}/backups")
        until(lambda: not station.faults())
    assert not last_failure(station.data_dir)

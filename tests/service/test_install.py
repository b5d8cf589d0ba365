import os
import pwd
import shlex
import shutil
import subprocess

import pytest
from typer.main import get_command

from exine.cli.main import app
from exine.runtime.station.service import install
from support.commands import InProcess


def settings_of(unit, key):
    lines = (line.partition("=") for line in unit.read_text().splitlines())
    return [word for name, _, value in lines if name == key for word in shlex.split(value)]


def test_the_units_are_fitted_to_this_computer(exine, tmp_path):
    data_dir, units = tmp_path / "100% pollen", tmp_path / "etc/systemd/system"
    options = "--user", "nobody", "--data-dir", data_dir, "--backup-dir", tmp_path / "copies"
    exine("install", "--root", tmp_path, *options)
    station, escaped = units / "exine-station.service", str(data_dir).replace("%", "%%")
    assert settings_of(station, "ExecStart") == [exine.program, "run"]
    assert settings_of(station, "User") == ["nobody"]
    assert escaped in settings_of(station, "ReadWritePaths")
    config = f"{pwd.getpwnam('nobody').pw_dir}/.config/exine/station.toml"
    assert {f"EXINE_DATA_DIR={escaped}", f"EXINE_CONFIG={config}"} < {
        *settings_of(station, "Environment")
    }
    assert settings_of(units / "exine-backup.service", "ExecStart")[-1] == f"{tmp_path}/copies"
    # Whoever makes room on a full disk may delete the cache, and the units must still start.
    cache = f"{pwd.getpwnam('nobody').pw_dir}/.cache/exine"
    for unit in (station, units / "exine-web.service"):
        assert f"EXINE_ENGINE_CACHE={cache}/engines" in settings_of(unit, "Environment")
        assert f"-{cache}" in settings_of(unit, "ReadWritePaths")
    assert (tmp_path / "etc/udev/rules.d/99-exine.rules").is_file()
    written = list(units.iterdir())
    assert len(written) == 5
    if shutil.which("systemd-analyze"):
        subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", *written], check=True)


@pytest.mark.parametrize("name", ["station", "sync", "web", "server", "backup"])
def test_each_unit_runs_a_command_that_exists(name):
    _, command, *arguments = settings_of(install.UNITS / f"exine-{name}.service", "ExecStart")
    assert get_command(app).commands[command].make_context(command, arguments).params


def test_what_a_unit_cannot_hold_is_refused(tmp_path):
    command, line = InProcess(tmp_path), f"install --root {tmp_path}"
    assert "not run as root" in command.refusal(f"{line} --user root")
    assert "no user" in command.refusal(f"{line} --user no-such-user")
    for folder in ("a\nUser=root", 'a"b', "$HOME"):
        assert "cannot name" in command.refusal(f"{line} --user nobody --data-dir '/{folder}'")
    within = f"--data-dir {tmp_path}/data --backup-dir {tmp_path}/data/copies"
    assert "outside the data folder" in command.refusal(f"{line} --user nobody {within}")
    assert not (tmp_path / "etc").exists()
    command(f"{line} --user nobody --server")
    assert [path.name for path in tmp_path.rglob("*.*")] == ["exine-server.service"]


def test_folders_are_made_and_then_the_units_started(tmp_path, monkeypatch):
    for program in (tmp_path / "systemctl", tmp_path / "udevadm"):
        program.write_text(f'#!/bin/sh\necho {program.name} "$@" >> {tmp_path}/calls\n')
        program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    user = pwd.struct_passwd(("me", "", os.getuid(), os.getgid(), "", f"{tmp_path}/home", ""))
    data_dir = tmp_path / "home/.local/share/exine"
    install.start_services(install.Installation(tmp_path, user, data_dir, tmp_path, None, False))
    calls = (tmp_path / "calls").read_text().splitlines()
    assert calls[0] == "systemctl daemon-reload"
    assert (
        calls[-2] == "systemctl enable exine-station.service exine-sync.service exine-web.service"
    )
    assert data_dir.is_dir()
    assert (tmp_path / "home/.cache/exine").is_dir()

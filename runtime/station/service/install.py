"""Fits the units of `systemd/` to this computer, and starts them."""

import grp
import os
import pwd
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from exine.core.errors import ExineError, InputError
from exine.runtime.station.service.backup import check_backup_dir

UNITS = Path(__file__).with_name("systemd")
_STATION = "exine-station.service", "exine-sync.service", "exine-web.service"
_BACKUP, _TIMER, _RULES = "exine-backup.service", "exine-backup.timer", "99-exine.rules"
_DEVICE_GROUPS = "dialout", "video", "gpio", "render"


@dataclass(frozen=True)
class Installation:
    program: Path
    user: pwd.struct_passwd
    data_dir: Path
    config: Path
    backup_dir: Path | None
    is_server: bool

    @property
    def cache(self) -> Path:
        """The user's own cache, so that engines are built once for service and command."""
        return Path(self.user.pw_dir, ".cache/exine")

    @property
    def enabled(self) -> list[str]:
        if self.is_server:
            return ["exine-server.service"]
        return [*_STATION, *([_TIMER] if self.backup_dir else [])]


def find_user(name: str | None) -> pwd.struct_passwd:
    """The services' user. By default whoever ran sudo, so their commands share the store."""
    name = name or os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    try:
        user = pwd.getpwnam(name)
    except KeyError:
        raise InputError(f"There is no user {name!r}.") from None
    if user.pw_uid == 0:
        raise InputError("The services must not run as root. Name their user with --user.")
    return user


def write_files(plan: Installation, root: Path) -> list[Path]:
    if plan.is_server and plan.backup_dir:
        raise InputError("The backup timer is a station's. Leave out --backup-dir.")
    if plan.backup_dir:
        check_backup_dir(plan.data_dir, plan.backup_dir)
    names = [*plan.enabled, *([_BACKUP] if plan.backup_dir else [])]
    texts = {root / "etc/systemd/system" / name: _fitted(name, plan) for name in names}
    if not plan.is_server:
        texts[root / "etc/udev/rules.d" / _RULES] = (UNITS / _RULES).read_text()
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        path.chmod(0o644)
    return list(texts)


def start_services(plan: Installation) -> None:
    # A unit may write only to folders that exist when it starts.
    for folder in filter(None, (plan.data_dir, plan.cache, plan.backup_dir)):
        _make_users_folder(folder, plan.user)
    _run("systemctl", "daemon-reload")
    if not plan.is_server:
        _run("udevadm", "control", "--reload")
        _run("udevadm", "trigger", "--subsystem-match=tty", "--subsystem-match=usb")
    _run("systemctl", "enable", *plan.enabled)
    # Sync and the page wait for a store, which a new station does not have yet.
    _run("systemctl", "restart", "--no-block", *plan.enabled)


def _fitted(name: str, plan: Installation) -> str:
    groups = {group.gr_name for group in grp.getgrall()}
    values = {
        "/usr/local/bin/exine": plan.program,
        "/var/lib/exine": plan.data_dir,
        "/var/cache/exine": plan.cache,
        "/var/backups/exine": plan.backup_dir,
        "/etc/exine/station.toml": plan.config,
        "User=exine": f"User={plan.user.pw_name}",
        "Groups=dialout video": f"Groups={' '.join(x for x in _DEVICE_GROUPS if x in groups)}",
    }
    pattern = "|".join(map(re.escape, values))
    return re.sub(pattern, lambda found: _escaped(values[found[0]]), (UNITS / name).read_text())


def _escaped(value: object) -> str:
    text = str(value)
    if not text.isprintable() or set(text) & set("\"'\\$"):
        raise InputError(f"A unit cannot name {text!r}. Avoid quotes, backslashes and $.")
    return text.replace("%", "%%")


def _make_users_folder(folder: Path, user: pwd.struct_passwd) -> None:
    if not folder.exists():
        _make_users_folder(folder.parent, user)
        folder.mkdir()
        os.chown(folder, user.pw_uid, user.pw_gid)


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ExineError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")

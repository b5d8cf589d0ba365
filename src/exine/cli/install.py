"""`exine install`: set up the systemd services."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from exine.cli.options import DEFAULT_CONFIG, DEFAULT_DATA_DIR
from exine.core.errors import InputError


def install(
    user: Annotated[
        str | None, typer.Option(help="The services' user, if not the one who ran sudo.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(envvar="EXINE_CONFIG", help="If not that user's usual file.")
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(envvar="EXINE_DATA_DIR", help="If not that user's usual folder.")
    ] = None,
    backup_dir: Annotated[
        Path | None, typer.Option(help="Back up there every day. Best on another disk.")
    ] = None,
    server: Annotated[
        bool, typer.Option("--server", help="A network's server, in place of a station.")
    ] = False,
    root: Annotated[
        Path | None, typer.Option(help="Only write the files, under this folder.")
    ] = None,
) -> None:
    """Install and start the systemd services. Run it with sudo."""
    from exine.runtime.station.service import install as installing

    program = Path(sys.argv[0]).absolute()
    if not root and os.geteuid() != 0:
        raise InputError(f"That needs root: sudo {program} install")
    if not root and not Path("/run/systemd/system").is_dir():
        raise InputError("systemd is not running here. To only write the files, give --root.")
    owner = installing.find_user(user)

    def chosen(given: Path | None, usual: Path) -> Path:
        return given.resolve() if given else owner.pw_dir / usual.relative_to(Path.home())

    plan = installing.Installation(
        program,
        owner,
        chosen(data_dir, DEFAULT_DATA_DIR),
        chosen(config, DEFAULT_CONFIG),
        backup_dir.resolve() if backup_dir else None,
        server,
    )
    for path in installing.write_files(plan, root or Path("/")):
        print(f"Wrote {path}")
    if not root:
        installing.start_services(plan)
        print(f"Started {', '.join(plan.enabled)} as {owner.pw_name}, on {plan.data_dir}.")
    if not (server or backup_dir):
        print("No daily backup was set up. Give --backup-dir for one.")

"""`exine backup` and `exine restore`."""

from pathlib import Path
from typing import Annotated

import typer

from exine.cli.options import DEFAULT_CONFIG, DEFAULT_DATA_DIR, AsJson, ConfigFile, DataDir
from exine.cli.printing import print_json


def backup(
    folder: Annotated[Path, typer.Argument(help="Gets one sub-folder for each backup.")],
    keep: Annotated[
        int, typer.Option(min=1, envvar="EXINE_BACKUPS_KEPT", help="Older ones are deleted.")
    ] = 7,
    config: ConfigFile = DEFAULT_CONFIG,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Copy the database, pictures, calibration, model and configuration, even during a scan."""
    from exine.runtime.station.service.backup import back_up

    made = back_up(data_dir, config.expanduser(), folder, keep)
    if as_json:
        print_json(made._asdict())
    else:
        print(f"{made.folder} holds {made.files} files; {made.new_bytes / 1e6:.1f} MB are new.")


def restore(
    folder: Annotated[Path, typer.Argument(help="A backup or, for the newest, its parent.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Move a store that is already there aside.")
    ] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Check a backup, and put it in the data folder."""
    from exine.runtime.station.service import restore as restoring
    from exine.runtime.station.service.backup import CONFIG_NAME

    done = restoring.restore(folder, data_dir, replace=replace)
    if as_json:
        print_json(done._asdict())
        return
    print(f"Restored {done.files} files from {done.backup}.")
    if done.damaged_pictures:
        print(f"{done.damaged_pictures} picture files were damaged. No count needs them.")
    if done.replaced:
        print(f"What was there is now in {done.replaced}.")
    if (config := data_dir.expanduser() / CONFIG_NAME).exists():
        print(f"The configuration of that day is {config}.")
    print("The station is paused. Compare `exine slide list` with the holder, then start it.")

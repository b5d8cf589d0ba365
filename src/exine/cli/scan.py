"""`exine scan`: scan the holder's slides once."""

from typing import Annotated

import typer

from exine.cli.options import DEFAULT_CONFIG, DEFAULT_DATA_DIR, ConfigFile, DataDir, ModelDir
from exine.cli.progress import field_progress, resumable


def scan(
    slides: Annotated[
        list[str] | None, typer.Argument(help="Without names, every slide in the holder.")
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    model: ModelDir = None,
    again: Annotated[bool, typer.Option("--again", help="Start a new scan of each slide.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and show the plans, and move nothing.")
    ] = False,
) -> None:
    """Scan slides, or resume where a scan stopped."""
    from exine.runtime.pollen.model import load_model, model_in_use
    from exine.runtime.station.config import read_config
    from exine.runtime.station.control.ownership import owning_hardware
    from exine.runtime.station.instrument import open_instrument
    from exine.runtime.station.scan.slide_scan import prepare_scans
    from exine.runtime.store.database import Store

    station = read_config(config)
    threads, device = station.analysis.threads, station.analysis.device
    loaded = load_model(model or model_in_use(data_dir), threads=threads, device=device)
    with (
        resumable() as cancel,
        owning_hardware(data_dir, station.real_stage),
        Store(data_dir, create=False) as store,
        open_instrument(station, cancel) as instrument,
    ):
        if instrument.virtual:
            typer.echo("The microscope is virtual, and its counts are flagged as simulated.")
        scans = prepare_scans(instrument, store, slides or [], loaded, again=again)
        for each in scans:
            typer.echo(each.describe())
        due = [each for each in scans if not each.is_finished]
        if dry_run or not due:
            return
        with instrument.in_motion():
            for each in due:
                with field_progress(each.slide.name) as show:
                    each.run(show)
                typer.echo(each.describe())

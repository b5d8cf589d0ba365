"""`exine scan`: scan the holder's slides once."""

from pathlib import Path
from typing import Annotated

import typer

from exine.cli.options import (
    DEFAULT_CONFIG,
    DEFAULT_DATA_DIR,
    ConfigFile,
    DataDir,
    FileScale,
    Insist,
    ModelDir,
)
from exine.cli.progress import field_progress, resumable
from exine.cli.scan_files import CornerPx, PictureDirection, TurnDeg, given_placement, scan_files
from exine.core.errors import InputError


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
    source: Annotated[
        Path | None,
        typer.Option("--from", help="Read a slide scanner's file or a folder, with no microscope."),
    ] = None,
    um_per_px: FileScale = None,
    insist: Insist = False,
    corner_px: CornerPx = None,
    turn_deg: TurnDeg = None,
    direction: PictureDirection = None,
    step_mm: Annotated[
        float | None, typer.Option(help="How far apart the photographs of a sweep were taken.")
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the overview, with the hours on it.")
    ] = None,
    threads: Annotated[
        int | None, typer.Option(min=1, max=64, help="Fields of a file to analyse at once.")
    ] = None,
) -> None:
    """Scan slides on the microscope or from files, or resume where a scan stopped."""
    if source is not None:
        if not slides or len(slides) > 1:
            raise InputError("Name the one slide that --from shows: `exine slide list` has them.")
        scan_files(
            slides[0],
            source,
            data_dir,
            given_placement(corner_px, turn_deg, direction),
            um_per_px=um_per_px,
            insist=insist,
            step_mm=step_mm,
            model=model,
            threads=threads,
            draw=draw,
            again=again,
            dry_run=dry_run,
        )
    elif insist or {um_per_px, corner_px, turn_deg, direction, step_mm, draw, threads} != {None}:
        raise InputError("That option is for a scan from files. Give the file with --from.")
    elif path := next((it for it in slides or () if Path(it).is_file()), None):
        raise InputError(f"{path} is a file. Write `exine scan SLIDE --from {path}`.")
    else:
        _scan_on_stage(slides or [], config, data_dir, model, again=again, dry_run=dry_run)


def _scan_on_stage(
    slides: list[str],
    config: Path,
    data_dir: Path,
    model: Path | None,
    *,
    again: bool,
    dry_run: bool,
) -> None:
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
        scans = prepare_scans(instrument, store, slides, loaded, again=again)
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
                if warning := each.unseen_tape_warning():
                    typer.echo(warning, err=True)

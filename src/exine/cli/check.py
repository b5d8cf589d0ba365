"""`exine check`: test each part of a station."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from exine.cli.options import DEFAULT_CONFIG, DEFAULT_DATA_DIR, AsJson, ConfigFile, DataDir
from exine.cli.printing import print_json
from exine.core.errors import DeviceError
from exine.core.systemd import stop_on_signals


def check(
    config: ConfigFile = DEFAULT_CONFIG,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    slot: Annotated[int, typer.Option(help="Holds any slide with particles on it.")] = 1,
    move: Annotated[bool, typer.Option(help="Whether the stage may home and move.")] = True,
    report_file: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE", help="Write a JSON file to send with a question."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try each part of the station, say how to mend what fails, and time a field."""
    from exine.runtime.station.config import read_config
    from exine.runtime.station.control.ownership import owning_hardware
    from exine.runtime.station.setup.checks.report import CheckReport, CheckResult
    from exine.runtime.station.setup.checks.report_file import recorded_in
    from exine.runtime.station.setup.checks.station import check_station

    def show(result: CheckResult) -> None:
        typer.echo(f"{result.status:10}{result.part:13}{result.detail}", err=as_json)

    report = CheckReport(show)
    with recorded_in(report_file, report) if report_file else nullcontext():
        station = read_config(config)
        with stop_on_signals() as cancel, owning_hardware(data_dir, station.real_stage):
            check_station(station, data_dir, report, slot if move else None, cancel)
    if report_file:
        typer.echo(f"Wrote {report_file}.", err=True)
    if as_json:
        print_json(report.summary())
    if report.failed:
        raise DeviceError(f"To mend: {', '.join(report.failed)}.")

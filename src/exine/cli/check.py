"""`exine check`: test each part of a station."""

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
    as_json: AsJson = False,
) -> None:
    """Try each part of the station, say how to mend what fails, and time a field."""
    from exine.runtime.station.config import read_config
    from exine.runtime.station.control.ownership import owning_hardware
    from exine.runtime.station.setup.checks.report import CheckReport, CheckResult
    from exine.runtime.station.setup.checks.station import check_station

    def show(result: CheckResult) -> None:
        typer.echo(f"{result.status:10}{result.part:13}{result.detail}", err=as_json)

    station, report = read_config(config), CheckReport(show)
    with stop_on_signals() as cancel, owning_hardware(data_dir, station.real_stage):
        check_station(station, data_dir, report, slot if move else None, cancel)
    if as_json:
        checks = [result._asdict() for result in report.findings]
        print_json({"checks": checks, "field_s": report.field_s, "slide_s": report.slide_s})
    if report.failed:
        raise DeviceError(f"To mend: {', '.join(report.failed)}.")

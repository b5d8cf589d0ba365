"""`exine calibrate`: measure the microscope."""

from typing import TYPE_CHECKING, Annotated

import typer

from exine.cli.options import DEFAULT_CONFIG, DEFAULT_DATA_DIR, AsJson, ConfigFile, DataDir
from exine.cli.printing import print_json, print_table
from exine.cli.prompts import AssumeYes, may_ask, parse_position, say
from exine.core.errors import DeviceError, InputError
from exine.core.systemd import stop_on_signals

if TYPE_CHECKING:
    from exine.calibration.record import SavedCalibration


def calibrate(
    config: ConfigFile = DEFAULT_CONFIG,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    slot: Annotated[int, typer.Option(help="Holds any slide with particles on it.")] = 1,
    holder: Annotated[
        list[int] | None,
        typer.Option(metavar="SLOT", help="Find the edges of the whole day's tape in this slot."),
    ] = None,
    micrometer: Annotated[
        int | None, typer.Option(metavar="SLOT", help="Holds a stage micrometer.")
    ] = None,
    micrometer_at: Annotated[
        str | None, typer.Option(metavar="X,Y,Z", help="Where the micrometer's ruling is, in mm.")
    ] = None,
    division_um: Annotated[float, typer.Option(help="The micrometer's finest division.")] = 10,
    keep: Annotated[
        bool, typer.Option("--keep", help="Only add slots or the micrometer to the calibration.")
    ] = False,
    show: Annotated[bool, typer.Option("--show", help="Print the calibration, and stop.")] = False,
    assume_yes: AssumeYes = False,
    as_json: AsJson = False,
) -> None:
    """Measure the microscope: light, dust, scale, rotation, backlash, delays and slots."""
    from exine.calibration.record import read_latest
    from exine.runtime.station.calibrated import calibration_dir
    from exine.runtime.station.config import read_config
    from exine.runtime.station.control.ownership import owning_hardware
    from exine.runtime.station.instrument import open_instrument
    from exine.runtime.station.setup import calibrating

    station = read_config(config)
    if show:
        if not (saved := read_latest(calibration_dir(data_dir, station))):
            raise InputError(f"There is no calibration in {data_dir}. Run `exine calibrate`.")
        _print(saved, as_json)
        return
    ruling_mm = parse_position(micrometer_at) if micrometer_at else None
    if may_ask(assume_yes):
        if not keep:
            say(f"Put a slide with particles on it, such as a day's tape, in slot {slot}.")
        if not (holder or micrometer or ruling_mm):
            holder = [n for n in range(1, len(station.slots) + 1) if _holds_tape(n)]
            question = "Which slot holds a stage micrometer? 0 for none"
            micrometer = typer.prompt(question, 0, err=True) or None
        typer.confirm("The stage will home and move. Is it clear?", abort=True, err=True)
    if micrometer is not None and not ruling_mm:
        ruling_mm = station.slot(micrometer).middle_mm
    request = calibrating.Request(
        None if keep else slot, tuple(holder or ()), ruling_mm, division_um
    )
    with (
        stop_on_signals() as cancel,
        owning_hardware(data_dir, station.real_stage),
        open_instrument(station, cancel) as instrument,
    ):
        saved, refusals = calibrating.calibrate(instrument, data_dir, request, say)
    _print(saved, as_json)
    if refusals:
        raise DeviceError("\n".join(refusals))


def _holds_tape(number: int) -> bool:
    return typer.confirm(
        f"Does slot {number} hold a whole day's tape, to find its edges?", err=True
    )


def _print(saved: "SavedCalibration", as_json: bool) -> None:
    values = saved.calibration.model_dump(mode="json")
    if as_json:
        print_json({**values, "folder": saved.folder})
        return
    shown = {key: values[key] for key in values if key not in ("version", "flat_sha256", "slots")}
    shown |= shown.pop("setup")
    shown |= {f"slot {n}, mm": each["origin_mm"] for n, each in values["slots"].items()}
    print_table(
        [{"What": key, "Value": "-" if shown[key] is None else shown[key]} for key in shown]
    )
    typer.echo(f"It is kept, with its plots, in {saved.folder}.")

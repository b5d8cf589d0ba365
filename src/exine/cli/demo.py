"""`exine demo`: scan a slide on the virtual microscope."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from exine.cli.options import AsJson, Device, DeviceChoice, ModelDir
from exine.cli.printing import print_json
from exine.cli.progress import field_progress, resumable
from exine.cli.web import DEFAULT_PORT
from exine.core.errors import InputError

if TYPE_CHECKING:
    from exine.runtime.station.demo.station import DemoHour, Specimen

_BAR_CELLS = 24


def demo(
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Which slide to draw.")] = 0,
    sweeps: Annotated[
        int, typer.Option(min=1, max=8, help="Strips to read along the tape. A real scan reads 8.")
    ] = 2,
    data_dir: Annotated[
        Path | None, typer.Option(help="Keep the results here, and resume from them.")
    ] = None,
    specimen: Annotated[
        Path | None, typer.Option(help="Photographs with a COCO annotations.json, to scan instead.")
    ] = None,
    um_per_px: Annotated[float | None, typer.Option(help="The specimen's scale.")] = None,
    model: ModelDir = None,
    device: DeviceChoice = "auto",
    plot: Annotated[
        Path | None, typer.Option(help="Where to save the plot.  [default: exine-demo.png]")
    ] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Run it as a station, and open its pages.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For --serve.")] = DEFAULT_PORT,
    as_json: AsJson = False,
) -> None:
    """Scan a day of tape on the virtual microscope, and compare the counts with the truth."""
    from exine.runtime.pollen.model import load_model
    from exine.runtime.station.demo.station import Specimen, demo_config, run_demo

    if (specimen is None) != (um_per_px is None):
        raise InputError("--specimen and --um-per-px go together: photographs need their scale.")
    photos = None if specimen is None or um_per_px is None else Specimen(specimen, um_per_px)
    if serve:
        if as_json or plot:
            raise InputError("--serve shows its results in the pages. Leave out --json and --plot.")
        _serve(seed, sweeps, data_dir, photos, model, device, port)
        return
    what = "real photographs, with made-up times" if photos else f"a synthetic slide (seed {seed})"
    typer.echo(f"Scanning {what} on the virtual microscope.", err=True)
    with ExitStack() as stack:
        result = run_demo(
            data_dir or Path(stack.enter_context(TemporaryDirectory())),
            demo_config(seed, sweeps=sweeps),
            load_model(model, device=device),
            specimen=photos,
            cancel=stack.enter_context(resumable()),
            on_progress=stack.enter_context(field_progress("Scanning")),
        )
    if as_json:
        print_json({"synthetic": not photos, "site": result.site, "hours": result.hours})
    else:
        _print_table(result.hours)
        plot = plot or Path("exine-demo.png")
    if plot:
        from exine.runtime.station.demo.plot import save_plot

        save_plot(result.hours, f"exine demo: {what}", plot)
        typer.echo(f"This was {what}. The plot is in {plot}.", err=as_json)


def _serve(
    seed: int,
    sweeps: int,
    kept_in: Path | None,
    photos: "Specimen | None",
    model: Path | None,
    device: Device,
    port: int,
) -> None:
    from exine.runtime.pollen.model import load_model, use_model
    from exine.runtime.station.demo import serving
    from exine.runtime.station.demo.station import demo_config, run_demo

    with TemporaryDirectory() as scratch:
        data_dir = (kept_in or Path(scratch)).expanduser()
        config = demo_config(seed, device, sweeps)
        serving.check_is_for_demos(data_dir)
        if model:
            use_model(model, data_dir)
        if photos:
            with resumable() as cancel, field_progress("Scanning") as show:
                loaded = load_model(model, device=device)
                run_demo(data_dir, config, loaded, specimen=photos, on_progress=show, cancel=cancel)
        else:
            serving.load_drawn_slide(data_dir, seed)
        with serving.virtual_station(data_dir, config, port) as pages:
            typer.echo(f"The demo station is at {pages.url}. Ctrl-C ends it.")
            if sys.stdout.isatty() and os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
                typer.launch(pages.url)
            pages.run_until_signalled()


def _print_table(hours: "list[DemoHour]") -> None:
    planted, counted = sum(hour.planted for hour in hours), sum(hour.counted for hour in hours)
    most = max([1, *(hour.counted for hour in hours)])
    typer.echo("UTC    Planted  Counted    mm2  Grains/m3  95 % limits")
    for hour in hours:
        value, limits = "-", "too little read"
        if hour.grains_per_m3 is not None:
            value, limits = f"{hour.grains_per_m3:.0f}", f"{hour.low:.0f} to {hour.high:.0f}"
        bar = "#" * round(_BAR_CELLS * hour.counted / most)
        typer.echo(
            f"{hour.start:%H:%M}  {hour.planted:7}  {hour.counted:7}  {hour.area_mm2:5.2f}  "
            f"{value:>9}  {limits:15} {bar}"
        )
    typer.echo(f"Total  {planted:7}  {counted:7}  {sum(hour.area_mm2 for hour in hours):5.2f}")

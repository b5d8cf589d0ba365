"""`exine sample`: timed samples."""

from typing import Annotated

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_record, print_records
from exine.cli.store_options import (
    MaybeTime,
    OnlySite,
    SiteName,
    Slot,
    Time,
    Who,
    Why,
    open_store,
    signed,
)

app = typer.Typer(help="Timed samples, as an impactor takes them.", no_args_is_help=True)

_AIR = typer.Option(help="The air that made the whole deposit.")
_WIDTH = typer.Option(help="The deposit's size along x.")
_HEIGHT = typer.Option(help="The deposit's size along y.")


@app.command()
def add(
    site: SiteName,
    start: Time,
    end: Time,
    air_m3: Annotated[float, _AIR],
    width_mm: Annotated[float, _WIDTH],
    height_mm: Annotated[float, _HEIGHT],
    name: Annotated[str | None, typer.Option(help="By default, the site and the start.")] = None,
    slot: Slot = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Add one deposit with its own start, end and volume of air."""
    from exine.runtime.reports.listings import slide_record
    from exine.runtime.store.drums.samples import add_sample

    with open_store(data_dir) as store:
        sample = add_sample(
            store,
            site,
            start,
            end,
            air_m3=air_m3,
            width_mm=width_mm,
            height_mm=height_mm,
            name=name,
            slot=slot,
            by=signed(who),
        )
        print_record(slide_record(store, sample), as_json)


@app.command("list")
def list_(
    site: OnlySite = None, data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False
) -> None:
    """List the timed samples."""
    from exine.runtime.reports.listings import slide_record
    from exine.runtime.store.drums.slides import list_slides

    with open_store(data_dir) as store:
        samples = [slide for slide in list_slides(store, site=site) if slide.piece is None]
        print_records([slide_record(store, sample) for sample in samples], as_json)


@app.command()
def correct(
    name: str,
    why: Why,
    start: MaybeTime = None,
    end: MaybeTime = None,
    air_m3: Annotated[float | None, _AIR] = None,
    width_mm: Annotated[float | None, _WIDTH] = None,
    height_mm: Annotated[float | None, _HEIGHT] = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Correct a timed sample. Every figure follows, without a new scan."""
    from exine.runtime.reports.listings import slide_record
    from exine.runtime.store.drums.samples import correct_sample

    with open_store(data_dir) as store:
        sample = correct_sample(
            store,
            name,
            by=signed(who, why),
            start=start,
            end=end,
            air_m3=air_m3,
            width_mm=width_mm,
            height_mm=height_mm,
        )
        print_record(slide_record(store, sample), as_json)

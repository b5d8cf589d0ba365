"""`exine scan --from` and `exine slide place`: slides that another instrument has pictured."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from exine.cli.options import DEFAULT_DATA_DIR, DataDir
from exine.cli.progress import field_progress, resumable
from exine.cli.store_options import Who, Why, open_store, signed
from exine.core.errors import InputError

if TYPE_CHECKING:
    from exine.runtime.scan_files.placement import GivenPlacement
    from exine.runtime.store.database import Store
    from exine.runtime.store.drums.slides import Slide
    from exine.runtime.store.journal import Signature

_NUMBER = r"\s*([+-]?\d+(?:\.\d*)?)\s*"

CornerPx = Annotated[
    str | None,
    typer.Option(metavar="X,Y", help="The deposit's corner at which its time begins, in pixels."),
]
TurnDeg = Annotated[
    float | None, typer.Option(help="How far the tape is turned clockwise about that corner.")
]
PictureDirection = Annotated[
    Literal["forward", "reversed"] | None,
    typer.Option(help="Forward if time runs to the right in the picture. By default, as logged."),
]


def given_placement(
    corner: str | None, turn_deg: float | None, direction: str | None
) -> "GivenPlacement":
    from exine.runtime.scan_files.placement import GivenPlacement

    corner_px = None
    if corner is not None:
        if not (numbers := re.fullmatch(f"{_NUMBER}[,;]{_NUMBER}", corner.strip("() "))):
            raise InputError(f"Write --corner-px as X,Y, such as 1200,850, not {corner!r}.")
        corner_px = float(numbers[1]), float(numbers[2])
    return GivenPlacement(corner_px, turn_deg, None if not direction else direction == "reversed")


def scan_files(
    name: str,
    path: Path,
    data_dir: Path,
    given: "GivenPlacement",
    *,
    um_per_px: float | None,
    insist: bool,
    step_mm: float | None,
    model: Path | None,
    threads: int | None,
    draw: Path | None,
    again: bool,
    dry_run: bool,
) -> None:
    from exine.runtime.pollen.model import load_model, model_in_use
    from exine.runtime.scan_files.drawing import save_placement
    from exine.runtime.scan_files.opening import open_source
    from exine.runtime.scan_files.placement import NOTHING_GIVEN, GivenPlacement
    from exine.runtime.station.scan.from_files.file_scan import FileScan
    from exine.runtime.store.drums.slides import get_slide

    with open_store(data_dir) as store:
        slide = get_slide(store, name)
        source = open_source(path, slide, um_per_px, insist=insist, step_mm=step_mm)
        loaded = load_model(model or model_in_use(data_dir))
        scan = FileScan(store, slide, source, loaded, given, again=again, threads=threads)
        typer.echo(scan.describe_source())
        if draw:
            save_placement(draw, source, scan.placement, slide)
        if scan.is_finished and given != NOTHING_GIVEN and not dry_run:
            whole = GivenPlacement(**vars(scan.placement))
            _place(store, slide, whole, signed(None, "The scan was repeated with other edges."))
            return
        if not (scan.is_finished or dry_run):
            with resumable() as cancel, field_progress(slide.name) as show:
                scan.run(show, cancel)
        typer.echo(scan.describe())
        if not scan.is_confirmed and not dry_run:
            typer.echo(
                "Every hour rests on those edges and that direction. Check them with --draw "
                f"FILE.jpg, then confirm or correct them with `exine slide place {slide.name}`."
            )


def place(
    name: str,
    corner_px: CornerPx = None,
    turn_deg: TurnDeg = None,
    direction: PictureDirection = None,
    why: Why = "",
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Confirm or correct where the deposit lies in a slide's file, without reading it again."""
    from exine.runtime.store.drums.slides import get_slide

    with open_store(data_dir) as store:
        given = given_placement(corner_px, turn_deg, direction)
        _place(store, get_slide(store, name), given, signed(who, why))


def _place(store: "Store", slide: "Slide", given: "GivenPlacement", by: "Signature") -> None:
    from exine.runtime.scan_files.stored import place_deposit

    placement, share = place_deposit(store, slide, given, by=by)
    typer.echo(f"{slide.name}: the deposit {placement}. The fields cover {share:.1%} of it.")
    if share < 0.99:
        typer.echo("If the file shows more of it, `exine scan --from` with --again reads that too.")

"""`exine slide`: slides of tape, and the holder."""

from typing import Annotated, Literal

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_record, print_records
from exine.cli.scan_files import place
from exine.cli.store_options import NewName, OnlySite, Slot, Who, Why, open_store, signed

app = typer.Typer(help="Slides of tape, and the holder.", no_args_is_help=True)

Direction = Literal["forward", "reversed"]
_DIRECTION = typer.Option(help="Forward if time runs with the stage's x.")
_DRUM = typer.Option(help="The drum's name.")
_PIECE = typer.Option(help="Which 48 mm of the tape, from 0.")
MaybeDirection = Annotated[Direction | None, _DIRECTION]


def _is_reversed(direction: Direction | None) -> bool | None:
    return None if direction is None else direction == "reversed"


@app.command()
def add(
    drum: Annotated[str, _DRUM],
    piece: Annotated[int, _PIECE],
    name: Annotated[str | None, typer.Option(help="By default, the drum and the piece.")] = None,
    direction: Annotated[Direction, _DIRECTION] = "forward",
    slot: Slot = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Add one slide. `drum cut` adds all of a drum's."""
    from exine.runtime.reports.listings import slide_record
    from exine.runtime.store.drums.mounting import add_slide

    is_reversed = direction == "reversed"
    with open_store(data_dir) as store:
        slide = add_slide(
            store, drum, piece, name=name, is_reversed=is_reversed, slot=slot, by=signed(who)
        )
        print_record(slide_record(store, slide), as_json)


@app.command("add-reference")
def add_reference(
    name: str,
    slot: Slot = None,
    width_mm: Annotated[float, typer.Option(help="The area to scan, along x.")] = 10,
    height_mm: Annotated[float, typer.Option(help="The area to scan, along y.")] = 10,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Add a slide of one taxon to teach from. It is in no report, and is never synced."""
    from exine.runtime.reports.listings import slide_record
    from exine.runtime.store.drums.samples import add_reference_slide

    with open_store(data_dir) as store:
        slide = add_reference_slide(
            store, name, width_mm=width_mm, height_mm=height_mm, slot=slot, by=signed(who)
        )
        print_record(slide_record(store, slide), as_json)


@app.command("list")
def list_(
    site: OnlySite = None,
    drum: Annotated[str | None, typer.Option(help="Only this drum's.")] = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """List the slides of tape, each with its real interval."""
    from exine.runtime.reports.listings import slide_record
    from exine.runtime.store.drums.slides import list_slides

    with open_store(data_dir) as store:
        slides = list_slides(store, site=site, drum=drum)
        print_records([slide_record(store, slide) for slide in slides if slide.piece], as_json)


@app.command()
def holder(data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """List what is loaded, slot by slot."""
    from exine.runtime.reports.listings import slide_record
    from exine.runtime.store.drums.slides import loaded_slides

    with open_store(data_dir) as store:
        print_records([slide_record(store, slide) for slide in loaded_slides(store)], as_json)


@app.command()
def load(
    name: str,
    slot: Annotated[int, typer.Option(help="From 1. Its former slide leaves the holder.")],
    direction: MaybeDirection = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Put a slide or a timed sample in the holder."""
    from exine.runtime.reports.listings import slide_record
    from exine.runtime.store.drums.mounting import load_slide

    with open_store(data_dir) as store:
        slide = load_slide(store, name, slot, is_reversed=_is_reversed(direction), by=signed(who))
        print_record(slide_record(store, slide), as_json)


@app.command()
def unload(name: str, who: Who = None, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Take a slide or a timed sample out of the holder."""
    from exine.runtime.store.drums.mounting import load_slide

    with open_store(data_dir) as store:
        print(f"Unloaded {load_slide(store, name, None, by=signed(who)).name}.")


@app.command()
def correct(
    name: str,
    why: Why,
    direction: MaybeDirection = None,
    drum: Annotated[str | None, _DRUM] = None,
    piece: Annotated[int | None, _PIECE] = None,
    new_name: NewName = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Correct a slide. If another is recorded as that piece, the two change places."""
    from exine.runtime.reports.listings import slide_record
    from exine.runtime.scan_files.stored import follow_correction
    from exine.runtime.store.database import transaction
    from exine.runtime.store.drums.mounting import correct_slide
    from exine.runtime.store.drums.slides import get_slide
    from exine.runtime.store.scans.consequences import slides_in_reach, tape_left_unread

    with open_store(data_dir) as opened, transaction(opened) as store:
        before = slides_in_reach(store, get_slide(store, name), drum)
        slide = correct_slide(
            store,
            name,
            by=signed(who, why),
            new_name=new_name,
            drum=drum,
            piece=piece,
            is_reversed=_is_reversed(direction),
        )
        sentences = follow_correction(store, before) + tape_left_unread(store, before)
        record = slide_record(store, slide)
    print_record(record, as_json)
    for sentence in sentences:
        typer.echo(sentence, err=True)


app.command()(place)


@app.command()
def remove(name: str, why: Why, who: Who = None, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Remove a slide or a timed sample that was logged by mistake and never scanned."""
    from exine.runtime.store.drums.mounting import remove_slide

    with open_store(data_dir) as store:
        remove_slide(store, name, by=signed(who, why))
    print(f"Removed {name}.")

"""`exine manual`: counts made by eye."""

from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_json, print_table
from exine.cli.store_options import Who, Why, day_option, open_store, signed
from exine.core.errors import InputError

if TYPE_CHECKING:
    from exine.runtime.store.database import Store

app = typer.Typer(help="Counts by eye, instead of a scan or to check one.", no_args_is_help=True)

SlideName = Annotated[str, typer.Argument(help="The slide's or the sample's name.")]
ReadingId = Annotated[
    int | None, typer.Option(help="Its id in `manual list`. By default the one in force.")
]


def _counts(texts: list[str]) -> dict[str, list[int]]:
    counts = {}
    for text in texts:
        taxon, _, numbers = text.rpartition("=")
        cells = [cell.strip() for cell in numbers.split(",")]
        if not taxon or taxon in counts or not all(it.isdecimal() and len(it) < 10 for it in cells):
            raise InputError(f"Give each taxon once, like Betula=12 or Betula=3,0,9: {text!r}.")
        counts[taxon] = list(map(int, cells))
    return counts


@app.command()
def add(
    slide: SlideName,
    counts: Annotated[
        list[str],
        typer.Argument(help="Betula=12 for the slide, or Betula=3,0,9,... for every 1, 2 or 3 h."),
    ],
    area_mm2: Annotated[float, typer.Option(help="Examined. 4 sweeps of 0.45 mm are 86.4.")],
    spore_area_mm2: Annotated[
        float | None, typer.Option(help="Examined for spores, if that is another area.")
    ] = None,
    hours: Annotated[
        int | None, typer.Option(help="Of a stretch, if the number of counts leaves it open.")
    ] = None,
    reader: Annotated[str | None, typer.Option(help="Who counted, if not --who.")] = None,
    read_on: Annotated[date | None, day_option("--read-on", "By default today.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Keep it for comparison, and change no figure.")
    ] = False,
    corrects: Annotated[int | None, typer.Option(help="Overwrite the reading of this id.")] = None,
    why: Why = "",
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Enter a slide's pollen, its spores or both. Unless it is a check, it goes in force."""
    from exine.runtime.reports.readings import outcome, reading_in_force
    from exine.runtime.store.counts.manual import add_manual_count
    from exine.runtime.store.drums.slides import get_slide

    if check and corrects is not None:
        raise InputError("Leave out --check: a correction does not change what is in force.")
    with open_store(data_dir) as store:
        found = get_slide(store, slide)
        former = reading_in_force(store, found)
        count = add_manual_count(
            store,
            slide,
            _counts(counts),
            area_mm2=area_mm2,
            spore_area_mm2=spore_area_mm2,
            stretch_h=hours,
            reader=reader,
            read_on=read_on,
            is_check=check,
            corrects=corrects,
            by=signed(who, why),
        )
        print(outcome(store, found, count, former))
    if former and count.is_in_force and former.id != count.id:
        print("If it was meant as a check count, put the other back with `exine manual use`.")


@app.command("list")
def list_readings(
    slide: SlideName, data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False
) -> None:
    """List a slide's readings: its scan and its counts by eye."""
    from exine.runtime.reports.readings import slide_readings
    from exine.runtime.store.drums.slides import get_slide

    with open_store(data_dir) as store:
        readings = slide_readings(store, get_slide(store, slide))
    if as_json:
        print_json(readings)
        return
    print_table(
        [
            {"id": it.id or "scan", "reader": it.reader, "read on": it.read_on, "mm2": it.area_mm2}
            | {"grains": it.grains if it.has_pollen else None, "spores": it.spores}
            | {"in force": "yes" if it.is_in_force else ""}
            for it in readings
        ]
    )
    for reading in readings:
        if reading.withheld:
            print(f"\n{reading.withheld_text}")


@app.command()
def use(
    slide: SlideName,
    reading: Annotated[str, typer.Argument(help="Its id in `manual list`, or scan.")],
    why: Why,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Choose the reading on which a slide's figures rest."""
    from exine.runtime.store.counts.manual import put_in_force

    is_id = reading.isdecimal() and len(reading) < 10
    if not is_id and reading.casefold() != "scan":
        raise InputError(f"Give an id from `exine manual list`, or scan, not {reading!r}.")
    with open_store(data_dir) as store:
        put_in_force(store, slide, int(reading) if is_id else None, by=signed(who, why))
        print(_in_force(store, slide))


@app.command()
def show(
    slide: SlideName,
    reading: ReadingId = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Show the numbers of a count by eye."""
    from exine.runtime.store.counts.manual import get_manual_count

    with open_store(data_dir) as store:
        count = get_manual_count(store, slide, reading)
        state = _in_force(store, slide)
    if as_json:
        print_json(count)
    elif count is None:
        print(f"No count by eye is in force. {state}")
    else:
        print(f"Reading {count.id} by {count.reader}: {count.area_mm2:g} mm2 examined.")
        if count.spore_area_mm2:
            print(f"Spores were counted on {count.spore_area_mm2:g} mm2.")
        stretches = enumerate(count.edges_mm[:-1])
        print_table(
            [
                {"from mm": mm} | {name: it[n] for name, it in count.counts.items()}
                for n, mm in stretches
            ]
        )
        print(f"\n{state}")


@app.command()
def retract(
    slide: SlideName,
    why: Why,
    reading: ReadingId = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Take a count by eye back. If it was in force, the slide's scan holds again."""
    from exine.runtime.store.counts.manual import retract_manual_count

    with open_store(data_dir) as store:
        retract_manual_count(store, slide, reading=reading, by=signed(who, why))
        print(f"Retracted the count of {slide}. {_in_force(store, slide)}")


def _in_force(store: "Store", slide: str) -> str:
    from exine.runtime.reports.readings import state_text
    from exine.runtime.store.drums.slides import get_slide

    return state_text(store, get_slide(store, slide))

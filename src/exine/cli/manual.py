"""`exine manual`: counts made by eye."""

from typing import Annotated

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_json, print_table
from exine.cli.store_options import Who, Why, open_store, signed
from exine.core.errors import InputError

app = typer.Typer(help="Counts by eye, for when the scanner is down.", no_args_is_help=True)

SlideName = Annotated[str, typer.Argument(help="The slide's or the sample's name.")]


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
    why: Why = "",
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Enter all the pollen of a slide. It holds even if the slide is scanned."""
    from exine.runtime.store.counts.manual import add_manual_count

    with open_store(data_dir) as store:
        count = add_manual_count(
            store, slide, _counts(counts), area_mm2=area_mm2, by=signed(who, why)
        )
    print(f"Stored {sum(map(sum, count.counts.values()))} grains for {slide}.")


@app.command()
def show(slide: SlideName, data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """Show a slide's manual count."""
    from exine.runtime.store.counts.manual import get_manual_count

    with open_store(data_dir) as store:
        count = get_manual_count(store, slide)
    if as_json:
        print_json(count)
    elif count is None:
        print("None.")
    else:
        print(f"{count.area_mm2:g} mm2 examined.")
        stretches = enumerate(count.edges_mm[:-1])
        print_table(
            [
                {"from mm": mm} | {name: it[n] for name, it in count.counts.items()}
                for n, mm in stretches
            ]
        )


@app.command()
def retract(
    slide: SlideName, why: Why, who: Who = None, data_dir: DataDir = DEFAULT_DATA_DIR
) -> None:
    """Take a manual count back, so that the slide's scan holds."""
    from exine.runtime.store.counts.manual import retract_manual_count

    with open_store(data_dir) as store:
        retract_manual_count(store, slide, by=signed(who, why))
    print(f"Retracted the count of {slide}.")

"""`exine audit`: draw a drum's random sample, and answer it."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from exine.cli import decisions
from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_json, print_table
from exine.cli.store_options import Who, day_option, open_store, signed

if TYPE_CHECKING:
    from exine.runtime.store.audit.audits import Audit

app = typer.Typer(help="Correct a drum's figures by a random sample.", no_args_is_help=True)

DrumName = Annotated[str, typer.Argument(help="The drum's name.")]
Scan = Annotated[int, typer.Argument(help="The scan, as `audit show` gives it before the colon.")]
Field = Annotated[int, typer.Argument(help="The field, as it gives it after the colon.")]


def _print(audit: "Audit", as_json: bool) -> None:
    if as_json:
        print_json(audit)
        return
    answered, checked = (
        len(audit.drawn) - len(audit.unanswered),
        len(audit.fields) - len(audit.unchecked),
    )
    print(f"Audit of {audit.drum}: {'in force' if audit.is_in_force else 'not yet in force'}.")
    print(f"Answered: {answered} of {len(audit.drawn)}, drawn from {audit.candidates} candidates.")
    print(f"Checked: {checked} of {len(audit.fields)} whole fields.")
    left: dict[str, Sequence[object]] = {
        "To answer": audit.unanswered,
        "To check": [f"{scan_id}:{number}" for scan_id, number in audit.unchecked],
        "Not covered until a new draw": audit.slides_left_out,
        "Not covered, since their pictures were purged": audit.slides_purged,
    }
    for title, items in left.items():
        if items:
            print(f"{title}:", *items)
    if audit.open_sheets:
        print(
            f"Sheets to look over in the web page: {audit.open_sheets} of {audit.sheets}. "
            "Their tiles are among those to answer, but go much faster there."
        )


@app.command()
def draw(
    drum: DrumName,
    size: Annotated[int, typer.Option(help="How many candidates.")] = 300,
    sheets: Annotated[int, typer.Option(help="How many sheets of 60, for the web page.")] = 30,
    fields: Annotated[int, typer.Option(help="How many whole fields, at most.")] = 100,
    seed: Annotated[int | None, typer.Option(help="For a draw that can be repeated.")] = None,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Draw the sample. One that still awaits answers is shown instead."""
    from exine.runtime.store.audit.audits import draw_audit

    with open_store(data_dir) as store:
        audit = draw_audit(
            store, drum, size=size, sheets=sheets, whole_fields=fields, seed=seed, by=signed(who)
        )
    _print(audit, as_json)


@app.command()
def more(
    drum: DrumName,
    day: Annotated[date, day_option("--day", "The day whose limits are too wide.")],
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Add questions about one day to a finished audit."""
    from exine.runtime.store.audit.audits import drawn_audit
    from exine.runtime.store.audit.more import ask_more

    with open_store(data_dir) as store:
        ask_more(store, drum, day, by=signed(who))
        _print(drawn_audit(store, drum), as_json)


@app.command()
def cancel(drum: DrumName, who: Who = None, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Drop a draw that awaits answers. The labels that were given stay."""
    from exine.runtime.store.audit.audits import cancel_audit

    with open_store(data_dir) as store:
        cancel_audit(store, drum, by=signed(who))
    print(f"The draw of {drum} is cancelled.")


@app.command()
def show(drum: DrumName, data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False) -> None:
    """Show how far the audit has got, and what is left."""
    from exine.runtime.store.audit.audits import drawn_audit

    with open_store(data_dir) as store:
        _print(drawn_audit(store, drum), as_json)


@app.command()
def pictures(
    drum: DrumName,
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Save the pictures of what is left to answer and to check."""
    from exine.runtime.store.audit.audits import save_audit_pictures

    with open_store(data_dir) as store:
        print(f"Saved {save_audit_pictures(store, drum, out)} pictures in {out}.")


@app.command()
def field(
    scan: Scan, number: Field, data_dir: DataDir = DEFAULT_DATA_DIR, as_json: AsJson = False
) -> None:
    """Show a whole field's area, and what was found in it."""
    from exine.runtime.store.review.whole_fields import get_whole_field

    with open_store(data_dir) as store:
        found = get_whole_field(store, scan, number)
    if as_json:
        print_json({**vars(found), "slide": found.slide.name})
    else:
        print("x from {0:.4f} to {2:.4f} mm, y from {1:.4f} to {3:.4f} mm.".format(*found.owned))
        print_table([vars(mark) for mark in found.marks])


@app.command("add-grain")
def add(
    scan: Scan,
    number: Field,
    x_mm: Annotated[float, typer.Option(help="Of its centre, on the slide.")],
    y_mm: Annotated[float, typer.Option(help="Of its centre, on the slide.")],
    label: Annotated[str, typer.Option("--as", help="A taxon, or unidentified.")],
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Add a grain that the model missed in a whole field."""
    from exine.runtime.store.review.whole_fields import add_grain

    with open_store(data_dir) as store:
        print(f"It is grain {add_grain(store, scan, number, x_mm, y_mm, label, by=signed(who))}.")


@app.command("check-field")
def check(
    scan: Scan,
    number: Field,
    undo: Annotated[bool, typer.Option("--undo", help="Mark it as not checked.")] = False,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Say that no missed grain is left in a whole field."""
    from exine.runtime.store.review.whole_fields import check_field

    with open_store(data_dir) as store:
        check_field(store, scan, number, checked=not undo, by=signed(who))
    print(f"Field {scan}:{number} is {'not ' * undo}checked.")


app.command("answer", help="Label drawn candidates. It is the same as `grain label`.")(
    decisions.label
)

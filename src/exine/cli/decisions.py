"""`exine grain` and `exine hours`: people's decisions."""

from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_records
from exine.cli.store_options import (
    References,
    SiteName,
    Who,
    Why,
    open_store,
    signed,
    slide_and_taxon,
    time_option,
)

grain_app = typer.Typer(help="List, label and export the grains of a scan.", no_args_is_help=True)
hours_app = typer.Typer(help="Withdraw and restore hours.", no_args_is_help=True)

GrainIds = Annotated[list[int], typer.Argument(help="Ids from `grain list`.")]
From = Annotated[datetime, time_option("--from")]
To = Annotated[datetime, time_option("--to")]


@grain_app.command("list")
def list_(
    slide: Annotated[str, typer.Option(help="The slide's or the sample's name.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """List a slide's candidates, rejected ones too."""
    from exine.runtime.reports.listings import grain_records
    from exine.runtime.store.drums.slides import get_slide

    with open_store(data_dir) as store:
        print_records(grain_records(store, get_slide(store, slide)), as_json)


@grain_app.command()
def label(
    grains: GrainIds,
    label: Annotated[str, typer.Option("--as", help="A taxon, unidentified or not-pollen.")],
    why: Why = "",
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Label grains. No model overrules this."""
    from exine.runtime.store.review.decisions import label_grains

    with open_store(data_dir) as store:
        stored = label_grains(store, grains, label, by=signed(who, why))
    print(f"Labelled {len(set(grains))} as {stored}.")


@grain_app.command()
def unlabel(
    grains: GrainIds, why: Why = "", who: Who = None, data_dir: DataDir = DEFAULT_DATA_DIR
) -> None:
    """Give grains their model's label back."""
    from exine.runtime.store.review.decisions import label_grains

    with open_store(data_dir) as store:
        label_grains(store, grains, None, by=signed(who, why))
    print(f"Gave {len(set(grains))} back to the model.")


@grain_app.command()
def undo(why: Why = "", who: Who = None, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Take back your last labelling. Run it again for the one before."""
    from exine.runtime.store.review.undo import undo_labels

    with open_store(data_dir) as store:
        undone = undo_labels(store, by=signed(who, why))
    print(f"Gave {len(undone.restored)} their earlier label back.")


@grain_app.command()
def export(
    out: Annotated[Path, typer.Option(help="A new folder, or a new file that ends in .zip.")],
    reference: References = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Write the labelled grains' crops and a table of them, for `model teach` elsewhere."""
    from exine.export.crop_export import export_crops

    with open_store(data_dir) as store:
        rows, left_out = export_crops(store, out, [*map(slide_and_taxon, reference or ())])
    crops = sorted(Counter(row.label for row in rows).items())
    print_records([{"label": name, "crops": count} for name, count in crops], as_json)
    if left_out:
        typer.echo(f"Left out {left_out} whose pictures were purged or are damaged.", err=True)


@hours_app.command()
def withdraw(
    site: SiteName,
    start: From,
    end: To,
    why: Why,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Take a stretch of time out of every figure."""
    from exine.runtime.store.review.decisions import withdraw_hours

    with open_store(data_dir) as store:
        withdraw_hours(store, site, start, end, by=signed(who, why))
    print(f"Withdrew {start.isoformat()} to {end.isoformat()}.")


@hours_app.command()
def restore(
    site: SiteName,
    start: From,
    end: To,
    why: Why,
    who: Who = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Bring withdrawn time back, all of it or a part."""
    from exine.runtime.store.review.decisions import restore_hours

    with open_store(data_dir) as store:
        restore_hours(store, site, start, end, by=signed(who, why))
    print(f"Restored {start.isoformat()} to {end.isoformat()}.")

"""`exine report`."""

import sys
from typing import Annotated

import typer

from exine.cli import report_views as views
from exine.cli.ledger_options import FirstDay, LastDay, SiteName, Taxa, open_store
from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_table
from exine.core.errors import InputError
from exine.runtime.counts.statuses import Step

app = typer.Typer(help="Figures derived from the store.", no_args_is_help=True)
for command in (
    views.curve,
    views.rhythm,
    views.calendar,
    views.levels,
    views.schemes,
    views.bulletin,
    views.season,
):
    app.command()(command)


@app.command()
def counts(
    site: SiteName,
    step: Annotated[Step, typer.Option(help="The length of an interval.")] = Step.HOUR,
    first_day: FirstDay = None,
    last_day: LastDay = None,
    taxa: Taxa = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV and nothing else.")] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Report concentrations, with counts, volumes, limits and flags."""
    from exine.runtime.reports import export
    from exine.runtime.reports.counts import stream_intervals
    from exine.runtime.store.sites import get_site

    if as_csv and as_json:
        raise InputError("Choose one of --csv and --json.")
    with open_store(data_dir) as store:
        place = get_site(store, site)
        rows = stream_intervals(
            store,
            site,
            step,
            first_day=first_day,
            last_day=last_day,
            taxa=taxa or (),
            most_rows=None if as_csv or as_json else export.MAX_TABLE_ROWS,
        )
    if as_csv:
        export.write_csv(rows, place.name, sys.stdout)
    elif as_json:
        heading = {"site": place.name, "timezone": place.timezone, "step": step.value}
        sys.stdout.buffer.writelines(export.json_parts(rows, heading))
    else:
        print_table(export.table_lines(list(rows)))

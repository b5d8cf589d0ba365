"""`exine server site`."""

from typing import Annotated

import typer

from exine.cli.ledger_options import FirstDay, LastDay, NewName
from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_records
from exine.cli.server_options import DatabaseUrl, opened, time_text
from exine.runtime.network.server.visibility import Keep, Visibility

app = typer.Typer(help="The sites, and who may write and read each.", no_args_is_help=True)


@app.command()
def add(
    name: str,
    station: Annotated[str, typer.Option(help="The station that writes it.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
    database_url: DatabaseUrl = None,
) -> None:
    """Let a station write one more site, under the name that it has there."""
    from exine.runtime.network.server import accounts

    with opened(data_dir, database_url) as database:
        accounts.add_site(database, name, station)


@app.command("set")
def set_(
    name: str,
    visibility: Annotated[
        Visibility | None, typer.Option(help="public shows only audited and reviewed values.")
    ] = None,
    station: Annotated[str | None, typer.Option(help="Hand it to another station.")] = None,
    new_name: NewName = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    database_url: DatabaseUrl = None,
) -> None:
    """Make a site public or private, hand it over, or rename it."""
    from exine.runtime.network.server.accounts import change_site

    with opened(data_dir, database_url) as database:
        change_site(database, name, new_name=new_name, station=station, visibility=visibility)


@app.command()
def settle(
    name: str,
    keep: Annotated[Keep, typer.Option(help="Whose version is to be in force.")],
    first_day: FirstDay = None,
    last_day: LastDay = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    database_url: DatabaseUrl = None,
) -> None:
    """Decide the days on which a restored station and the server disagree."""
    from exine.runtime.network.server.history import settle_held_days

    with opened(data_dir, database_url) as database:
        print(f"Settled {settle_held_days(database, name, keep, first_day, last_day)} days.")


@app.command("list")
def list_(
    data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None, as_json: AsJson = False
) -> None:
    """List the sites."""
    from exine.runtime.network.server.overview import site_states

    with opened(data_dir, database_url) as database, database.reading() as connection:
        states = site_states(connection, is_user=True)
    records = [
        {
            "name": site.name,
            "station": site.station and site.station.name,
            "visibility": site.visibility,
            "last_sampled": time_text(site.last_sampled),
            "held_days": site.held_days,
        }
        for site in states
    ]
    print_records(records, as_json)

"""`exine server station`, `site` and `user`: they edit the database, even while it is served."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_records
from exine.cli.services import read_secret
from exine.cli.store_options import FirstDay, LastDay, NewName
from exine.runtime.network.server.visibility import Keep, Visibility

if TYPE_CHECKING:
    from exine.runtime.store.engine import Database

DatabaseUrl = Annotated[
    str | None,
    typer.Option(envvar="EXINE_DATABASE_URL", help="PostgreSQL, in place of the SQLite file."),
]

station_app = typer.Typer(help="The machines that send figures.", no_args_is_help=True)
site_app = typer.Typer(help="The sites, and who may write and read each.", no_args_is_help=True)
user_app = typer.Typer(help="The people who may read everything.", no_args_is_help=True)


def _open_database(data_dir: Path, database_url: str | None, *, create: bool = False) -> "Database":
    """Opens the server's database. Few commands create it, so that a mistyped folder is noticed."""
    from exine.runtime.network.server.database import open_database

    return open_database(data_dir, database_url, create=create)


def _time_text(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None


def _print_token(token: str) -> None:
    typer.echo("Keep this token safe. It is not shown again.", err=True)
    print(token)


@station_app.command("add")
def add_station(
    name: str,
    sites: Annotated[
        list[str] | None, typer.Option("--site", help="A new site that it writes. Repeatable.")
    ] = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    database_url: DatabaseUrl = None,
) -> None:
    """Add a station, and print its token."""
    from exine.runtime.network.server import accounts

    with _open_database(data_dir, database_url, create=True) as database:
        _print_token(accounts.add_station(database, name, sites or ()))


@station_app.command("token")
def station_token(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Print a new token. The old one stops working."""
    from exine.runtime.network.server import accounts

    with _open_database(data_dir, database_url) as database:
        _print_token(accounts.renew_station_token(database, name))


@station_app.command()
def revoke(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Stop its token from working. What it has sent stays."""
    from exine.runtime.network.server import accounts

    with _open_database(data_dir, database_url) as database:
        accounts.revoke_station(database, name)


@station_app.command("list")
def list_stations(
    data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None, as_json: AsJson = False
) -> None:
    """List the stations, with their software, model and last audit."""
    from exine.runtime.network.server.overview import station_states

    with _open_database(data_dir, database_url) as database, database.reading() as connection:
        states = station_states(connection)
    records = [
        vars(each)
        | {
            name: _time_text(getattr(each, name))
            for name in ("last_contact", "clone_seen", "last_audit")
        }
        for each in states
    ]
    print_records(records, as_json)


@user_app.command("add")
def add_user(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from exine.runtime.network.server import accounts

    with _open_database(data_dir, database_url, create=True) as database:
        accounts.add_user(database, name, read_secret("Password", twice=True))


@user_app.command()
def password(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Change a password, which ends the user's sessions and token."""
    from exine.runtime.network.server import accounts

    with _open_database(data_dir, database_url) as database:
        accounts.set_password(database, name, read_secret("Password", twice=True))


@user_app.command("token")
def user_token(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Print a token with which a script reads as this user. The old one stops working."""
    from exine.runtime.network.server import accounts

    with _open_database(data_dir, database_url) as database:
        _print_token(accounts.renew_user_token(database, name))


@user_app.command()
def remove(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Remove a user."""
    from exine.runtime.network.server import accounts

    with _open_database(data_dir, database_url) as database:
        accounts.remove_user(database, name)


@user_app.command("list")
def list_users(
    data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None, as_json: AsJson = False
) -> None:
    """List the users."""
    from exine.runtime.network.server.overview import user_names

    with _open_database(data_dir, database_url) as database, database.reading() as connection:
        print_records([{"name": name} for name in user_names(connection)], as_json)


@site_app.command("add")
def add_site(
    name: str,
    station: Annotated[str, typer.Option(help="The station that writes it.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
    database_url: DatabaseUrl = None,
) -> None:
    """Let a station write one more site, under the name that it has there."""
    from exine.runtime.network.server import accounts

    with _open_database(data_dir, database_url) as database:
        accounts.add_site(database, name, station)


@site_app.command("set")
def set_site(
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

    with _open_database(data_dir, database_url) as database:
        change_site(database, name, new_name=new_name, station=station, visibility=visibility)


@site_app.command()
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

    with _open_database(data_dir, database_url) as database:
        print(f"Settled {settle_held_days(database, name, keep, first_day, last_day)} days.")


@site_app.command("list")
def list_sites(
    data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None, as_json: AsJson = False
) -> None:
    """List the sites."""
    from exine.runtime.network.server.overview import site_states

    with _open_database(data_dir, database_url) as database, database.reading() as connection:
        states = site_states(connection, is_user=True)
    records = [
        {
            "name": site.name,
            "station": site.station and site.station.name,
            "visibility": site.visibility,
            "last_sampled": _time_text(site.last_sampled),
            "held_days": site.held_days,
        }
        for site in states
    ]
    print_records(records, as_json)

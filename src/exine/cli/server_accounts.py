"""`exine server station` and `user`. They work on the database, also while it is served."""

from typing import Annotated

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_records
from exine.cli.server_options import DatabaseUrl, opened, time_text
from exine.cli.services import read_secret

station_app = typer.Typer(help="The machines that send figures.", no_args_is_help=True)
user_app = typer.Typer(help="The people who may read everything.", no_args_is_help=True)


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

    with opened(data_dir, database_url, create=True) as database:
        _print_token(accounts.add_station(database, name, sites or ()))


@station_app.command("token")
def station_token(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Print a new token. The old one stops working."""
    from exine.runtime.network.server import accounts

    with opened(data_dir, database_url) as database:
        _print_token(accounts.renew_station_token(database, name))


@station_app.command()
def revoke(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Stop its token from working. What it has sent stays."""
    from exine.runtime.network.server import accounts

    with opened(data_dir, database_url) as database:
        accounts.revoke_station(database, name)


@station_app.command("list")
def list_stations(
    data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None, as_json: AsJson = False
) -> None:
    """List the stations."""
    from exine.runtime.network.server.overview import station_states

    with opened(data_dir, database_url) as database, database.reading() as connection:
        states = station_states(connection)
    records = [
        vars(each)
        | {"last_contact": time_text(each.last_contact), "clone_seen": time_text(each.clone_seen)}
        for each in states
    ]
    print_records(records, as_json)


@user_app.command("add")
def add_user(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from exine.runtime.network.server import accounts

    with opened(data_dir, database_url, create=True) as database:
        accounts.add_user(database, name, read_secret("Password", twice=True))


@user_app.command()
def password(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Change a password, which ends the user's sessions and token."""
    from exine.runtime.network.server import accounts

    with opened(data_dir, database_url) as database:
        accounts.set_password(database, name, read_secret("Password", twice=True))


@user_app.command("token")
def user_token(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Print a token with which a script reads as this user. The old one stops working."""
    from exine.runtime.network.server import accounts

    with opened(data_dir, database_url) as database:
        _print_token(accounts.renew_user_token(database, name))


@user_app.command()
def remove(
    name: str, data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None
) -> None:
    """Remove a user."""
    from exine.runtime.network.server import accounts

    with opened(data_dir, database_url) as database:
        accounts.remove_user(database, name)


@user_app.command("list")
def list_users(
    data_dir: DataDir = DEFAULT_DATA_DIR, database_url: DatabaseUrl = None, as_json: AsJson = False
) -> None:
    """List the users."""
    from exine.runtime.network.server.overview import user_names

    with opened(data_dir, database_url) as database, database.reading() as connection:
        print_records([{"name": name} for name in user_names(connection)], as_json)

"""Stations, which write with a token, and users, who read with a password or a token."""

import hashlib
import secrets
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, delete, insert, select, update

from exine.core.errors import InputError
from exine.runtime.network.server.tables import days, sites, stations, users
from exine.runtime.network.server.visibility import Visibility
from exine.runtime.store.engine import Database
from exine.runtime.store.names import clean_name, name_key
from exine.runtime.web.kit.logins import hash_password


def find(connection: Connection, table: Table, name: str) -> Row[Any] | None:
    return connection.execute(select(table).where(table.c.key == name_key(name))).first()


def named(connection: Connection, table: Table, name: str) -> Row[Any]:
    if (row := find(connection, table, name)) is None:
        kind = table.name.removesuffix("s")
        raise InputError(f"There is no {kind} named {name!r}. See `exine server {kind} list`.")
    return row


def _name_columns(
    connection: Connection, table: Table, name: str, own_id: int | None = None
) -> Any:
    """The columns for a name, which no other row may have."""
    if (other := find(connection, table, name)) and other.id != own_id:
        raise InputError(f"There is already a {table.name.removesuffix('s')} named {other.name!r}.")
    return {"name": clean_name(name), "key": name_key(name)}


def account_by_token(connection: Connection, table: Table, token: str) -> Row[Any] | None:
    return connection.execute(select(table).where(table.c.token_hash == _hashed(token))).first()


def add_station(database: Database, name: str, site_names: Sequence[str]) -> str:
    """Adds a station with its sites, and returns its token, of which only a hash is kept."""
    with database.writing() as connection:
        connection.execute(insert(stations).values(_name_columns(connection, stations, name)))
        station = named(connection, stations, name)
        for site in site_names:
            _insert_site(connection, site, station.id)
        return _new_token(connection, stations, name)


def renew_station_token(database: Database, name: str) -> str:
    """Returns a new token. The old one stops working, which also shuts out a clone."""
    with database.writing() as connection:
        return _new_token(connection, stations, name, clone_seen_s=None)


def revoke_station(database: Database, name: str) -> None:
    with database.writing() as connection:
        _change(connection, stations, name, token_hash=None)


def add_site(database: Database, name: str, station: str) -> None:
    with database.writing() as connection:
        _insert_site(connection, name, named(connection, stations, station).id)


def change_site(
    database: Database,
    name: str,
    *,
    new_name: str | None = None,
    station: str | None = None,
    visibility: Visibility | None = None,
) -> None:
    with database.writing() as connection:
        site = named(connection, sites, name)
        values = {} if new_name is None else _name_columns(connection, sites, new_name, site.id)
        if visibility is not None:
            values["visibility"] = visibility.value
        if station is not None:
            values["station_id"] = named(connection, stations, station).id
            if values["station_id"] != site.station_id:
                of_site = update(days).filter_by(site_id=site.id)
                connection.execute(of_site.values(is_protected=True, held_revision_id=None))
        if not values:
            raise InputError("Give --new-name, --station or --visibility.")
        connection.execute(update(sites).filter_by(id=site.id).values(values))


def add_user(database: Database, name: str, password: str) -> None:
    password_hash = hash_password(password)
    with database.writing() as connection:
        values = _name_columns(connection, users, name)
        connection.execute(insert(users).values(password_hash=password_hash, **values))


def set_password(database: Database, name: str, password: str) -> None:
    password_hash = hash_password(password)
    with database.writing() as connection:
        _change(connection, users, name, password_hash=password_hash, token_hash=None)


def renew_user_token(database: Database, name: str) -> str:
    with database.writing() as connection:
        return _new_token(connection, users, name)


def remove_user(database: Database, name: str) -> None:
    with database.writing() as connection:
        connection.execute(delete(users).filter_by(id=named(connection, users, name).id))


def password_hash_of(database: Database, name: str) -> str | None:
    try:
        with database.reading() as connection:
            return str(named(connection, users, name).password_hash)
    except InputError:
        return None


def _insert_site(connection: Connection, name: str, station_id: int) -> None:
    # Its station will bring its own clock.
    values = {"visibility": Visibility.PRIVATE.value, "timezone": "UTC", "day_start_hour": 0}
    values |= _name_columns(connection, sites, name)
    connection.execute(insert(sites).values(station_id=station_id, **values))


def _change(connection: Connection, table: Table, name: str, **values: Any) -> None:
    connection.execute(update(table).filter_by(id=named(connection, table, name).id).values(values))


def _new_token(connection: Connection, table: Table, name: str, **values: Any) -> str:
    token = f"exine_{secrets.token_urlsafe(32)}"
    _change(connection, table, name, token_hash=_hashed(token), **values)
    return token


def _hashed(token: str) -> str:
    """A token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode()).hexdigest()

"""Who is asking, and what they may have. These are the routes' dependencies."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy import Connection, Row, Table

from exine.runtime.network.server.accounts import account_by_token, find
from exine.runtime.network.server.tables import sites, stations, users
from exine.runtime.network.server.visibility import Visibility
from exine.runtime.store.engine import Database

_Token = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


Db = Annotated[Database, Depends(_database)]


def unauthorised(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _account(database: Database, table: Table, token: _Token) -> Row[Any]:
    with database.reading() as connection:
        row = account_by_token(connection, table, token.credentials) if token else None
    if row is None:
        kind = table.name.removesuffix("s")
        raise unauthorised(
            f"The token is missing, wrong or revoked. `exine server {kind} token` makes a new one."
        )
    return row


def _station(database: Db, token: _Token) -> Row[Any]:
    return _account(database, stations, token)


def _user(request: Request, database: Db, token: _Token) -> str | None:
    name: str | None = (
        _account(database, users, token).name
        if token
        else request.app.state.logins.user_of(request)
    )
    request.state.user = name
    return name


Station = Annotated[Row[Any], Depends(_station)]
User = Annotated[str | None, Depends(_user)]


def _logged_in(user: User) -> str:
    if user is None:
        raise unauthorised("This is not public. Log in, or send a user's token.")
    return user


LoggedIn = Annotated[str, Depends(_logged_in)]


def readable_site(connection: Connection, name: str, user: str | None) -> Row[Any]:
    """To the public, a private site and one that does not exist look the same."""
    site = find(connection, sites, name)
    if user is None and (site is None or site.visibility == Visibility.PRIVATE.value):
        raise unauthorised("There is no public site of that name. Log in, or send a user's token.")
    if site is None:
        raise HTTPException(404, f"There is no site named {name!r}.")
    return site


def sees_only_checked(site: Row[Any], user: str | None) -> bool:
    return user is None and site.visibility != Visibility.PUBLIC_ALL.value

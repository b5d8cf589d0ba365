"""Who gets in: anybody on this computer while there is no user, and otherwise only a user."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote

from fastapi import APIRouter, Request
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from exine.core.errors import InputError
from exine.core.hosts import is_loopback
from exine.runtime.store.names import clean_name
from exine.runtime.web.kit.logins import Logins
from exine.runtime.web.kit.serving import Listening
from exine.runtime.web.pages import users
from exine.runtime.web.pages.context import NAME_COOKIE, Context
from exine.runtime.web.pages.forms import PostedForm
from exine.runtime.web.pages.responses import done, page

_YEAR_S = 365 * 24 * 3600
_SIGNS_OF_A_PROXY = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_ADD_A_USER = "Add one with `exine web user add NAME`."

router = APIRouter()


@dataclass(frozen=True)
class Reach:
    """From where the pages can be reached. It holds the Host headers that are not foreign."""

    is_open: bool = False
    names: Sequence[str] = ()

    def __contains__(self, host: object) -> bool:
        if not self.is_open:
            return False
        try:
            ip_address(str(host))  # Unlike a name, another site cannot make an address its own.
        except ValueError:
            own = socket.gethostname().lower()
            return host in (own, f"{own}.local", *map(str.lower, self.names))
        return True


def reach_of(listening: Listening, data_dir: Path) -> Reach:
    """A name is a sign of a proxy, which opens loopback to others too."""
    is_open = not all(map(is_loopback, [listening.address, *listening.names]))
    if is_open and not users.password_hashes(data_dir):
        raise InputError(
            "These pages move the microscope, so other computers get them only with a login, "
            f"and there is no user yet. {_ADD_A_USER}"
        )
    return Reach(is_open, listening.names)


def logins_of(data_dir: Path) -> Logins:
    return Logins("exine_web", lambda name: users.password_hashes(data_dir).get(name))


async def admit(request: Request, here: Context) -> None:
    """Every route but the login's depends on it."""
    request.state.user = request.app.state.logins.user_of(request)
    if request.state.user is None and _needs_login(request, here.data_dir):
        if request.method == "GET" and request.headers.get("accept") != "application/json":
            raise HTTPException(303, headers={"Location": "/login"})
        raise HTTPException(401, "You are not logged in. Load the page again.")


@router.get("/login")
def login_form(request: Request, here: Context) -> Response:
    if not _needs_login(request, here.data_dir):
        return done(request, "/")
    return page(request, "login.html")


@router.post("/login")
def log_in(request: Request, here: Context, form: PostedForm) -> Response:
    name, response = form.text("name"), done(request, "/")
    name = users.spelling_of(here.data_dir, name) or name
    request.app.state.logins.log_in(request, response, name, form.fields.get("password", ""))
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    response = done(request, "/login")
    request.app.state.logins.log_out(request, response)
    return response


@router.post("/name")
def give_name(request: Request, form: PostedForm) -> Response:
    name = clean_name(form.text("name"))
    response = done(request, "/", f"Decisions from this browser are kept under the name {name}.")
    response.set_cookie(NAME_COOKIE, quote(name), _YEAR_S, httponly=True)
    return response


def _needs_login(request: Request, data_dir: Path) -> bool:
    is_proxied = any(header in request.headers for header in _SIGNS_OF_A_PROXY)
    return bool(request.app.state.reach.is_open or is_proxied or users.password_hashes(data_dir))

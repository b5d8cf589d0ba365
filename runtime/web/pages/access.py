"""Who may use the pages: anybody on this computer while there is no user, else only a user."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from exine.core.errors import InputError
from exine.core.hosts import is_loopback
from exine.runtime.store.names import clean_name
from exine.runtime.web.kit.logins import Logins, local_path
from exine.runtime.web.kit.serving import Listening
from exine.runtime.web.pages import users
from exine.runtime.web.pages.context import NAME_COOKIE, Context
from exine.runtime.web.pages.forms import PostedForm
from exine.runtime.web.pages.responses import is_script, page, redirect, url

_YEAR_S = 365 * 24 * 3600
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")

_AskedFor = Annotated[str, Query(alias="next")]

router = APIRouter()


@dataclass(frozen=True)
class AllowedHosts:
    """The Host headers, besides loopback's, that the pages answer. `in` tests one."""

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


def allowed_hosts(listening: Listening, data_dir: Path) -> AllowedHosts:
    """Refuses to serve other computers without a user. A host name implies a proxy for them."""
    is_open = not all(map(is_loopback, [listening.address, *listening.names]))
    if is_open and not users.password_hashes(data_dir):
        raise InputError(
            "These pages move the microscope, so other computers get them only with a login, "
            "and there is no user yet. Add one with `exine web user add NAME`."
        )
    return AllowedHosts(is_open, listening.names)


def logins_of(data_dir: Path) -> Logins:
    return Logins("exine_web", lambda name: users.password_hashes(data_dir).get(name))


async def require_login(request: Request, context: Context) -> None:
    """Turns away a request that needs a login and has none. Every route but /login uses it."""
    request.state.user = request.app.state.logins.user_of(request)
    if request.state.user is None and _needs_login(request, context.data_dir):
        if request.method == "GET" and not is_script(request):
            asked = f"{quote(request.url.path)}?{request.url.query}".removesuffix("?")
            login = "/login" if asked == "/" else url("/login", next=asked)
            raise HTTPException(303, headers={"Location": login})
        raise HTTPException(401, "You are not logged in. Load the page again.")


@router.get("/login")
def login_form(request: Request, context: Context, asked: _AskedFor = "") -> Response:
    if not _needs_login(request, context.data_dir):
        return redirect(request, local_path(asked))
    return page(request, "login.html", asked=local_path(asked))


@router.post("/login")
def log_in(request: Request, context: Context, form: PostedForm) -> Response:
    name, response = form.text("name"), redirect(request, local_path(form.text("next")))
    name = users.spelling_of(context.data_dir, name) or name
    request.app.state.logins.log_in(request, response, name, form.fields.get("password", ""))
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    response = redirect(request, "/login")
    request.app.state.logins.log_out(request, response)
    return response


@router.post("/name")
def give_name(request: Request, form: PostedForm) -> Response:
    name = clean_name(form.text("name"))
    response = redirect(
        request, "/", f"Decisions from this browser are kept under the name {name}."
    )
    response.set_cookie(NAME_COOKIE, quote(name), _YEAR_S, httponly=True)
    return response


def _needs_login(request: Request, data_dir: Path) -> bool:
    is_proxied = any(header in request.headers for header in _PROXY_HEADERS)
    return bool(request.app.state.hosts.is_open or is_proxied or users.password_hashes(data_dir))

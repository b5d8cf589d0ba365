"""The server's web pages, which work without scripts."""

from datetime import date, datetime, time, timedelta, timezone
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import RedirectResponse, Response
from pydantic import BeforeValidator
from starlette.exceptions import HTTPException

from exine.core.errors import InputError
from exine.runtime.counts.clock import check_year
from exine.runtime.counts.intervals import STEP_H
from exine.runtime.counts.statuses import TOTAL, Step
from exine.runtime.network.server import overview, site_report
from exine.runtime.network.server.access import Db, User, readable_site, sees_only_checked
from exine.runtime.network.server.read_routes import StepName
from exine.runtime.web.kit.chart import Chart, Point, chart
from exine.runtime.web.kit.guards import read_body
from exine.runtime.web.kit.pages import templates_of

MAX_FORM_BYTES = 4096
MAX_POINTS = 12_000
SILENT_AFTER = timedelta(days=1)
_USUAL_POINTS = 90
_TABLE_ROWS = 400
_REVISIONS = 50

router = APIRouter(include_in_schema=False)
_templates = templates_of("exine.runtime.network.server")

# An empty field of the form is sent as an empty value.
_Day = Annotated[date | None, BeforeValidator(lambda text: text or None)]


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    values["user"] = getattr(request.state, "user", None)
    return _templates.TemplateResponse(request, template, values, status)


@router.get("/")
def network(request: Request, database: Db, user: User) -> Response:
    with database.reading() as connection:
        sites = overview.site_states(connection, is_user=user is not None)
    if user is None and not sites:
        return RedirectResponse("/login", 303)
    now = datetime.now(timezone.utc)
    values = {"sparkline_of": _sparkline, "now": now, "silent_since": now - SILENT_AFTER}
    return page(request, "network.html", sites=sites, **values)


@router.get("/site")
def site(
    request: Request,
    database: Db,
    user: User,
    name: str,
    taxon: str = TOTAL,
    step: StepName = "day",
    first: Annotated[_Day, Query(alias="from")] = None,
    last: Annotated[_Day, Query(alias="to")] = None,
) -> Response:
    with database.reading() as connection:
        place = readable_site(connection, name, user)
        state = overview.site_state(connection, place, is_user=user is not None)
        first, last = _period(state, Step(step), first, last)
        only_checked = sees_only_checked(place, user)
        query = site_report.Query(Step(step), first, last, [taxon], only_checked=only_checked)
        report = site_report.load_report(connection, place, query)
        revisions = (
            overview.revisions_of(connection, place, first, last, _REVISIONS) if user else []
        )
    rows = [row for part in report.parts() for row in part]
    points = [Point(it.start, it.end, it.grains_per_m3, it.low, it.high, it.status) for it in rows]
    return page(
        request,
        "site.html",
        site=state,
        report=report,
        chart=chart(points),
        rows=rows,
        table_rows=_TABLE_ROWS,
        revisions=revisions,
        selection=urlencode({"site": place.name, "step": step, "from": first, "to": last}),
    )


@router.get("/api")
def api(request: Request, _: User) -> Response:
    return page(request, "api.html", paths=request.app.openapi()["paths"])


@router.get("/login")
def login_form(request: Request) -> Response:
    return page(request, "login.html", fault=None)


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await read_body(request, MAX_FORM_BYTES)).decode(errors="replace")))


@router.post("/login")
def log_in(request: Request, form: Annotated[dict[str, str], Depends(_form)]) -> Response:
    response: Response = RedirectResponse("/", 303)
    name, password = form.get("name", ""), form.get("password", "")
    try:
        request.app.state.logins.log_in(request, response, name, password)
    except HTTPException as refusal:
        response = page(request, "login.html", refusal.status_code, fault=refusal.detail)
        response.headers.update(refusal.headers or {})
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    request.app.state.logins.log_out(request, response)
    return response


def _period(
    state: overview.SiteState, step: Step, first: date | None, last: date | None
) -> tuple[date, date]:
    """The days to show: those that were asked for, or else those up to the last value."""
    check_year(first, last)
    newest = (state.last_sampled or datetime.now(timezone.utc)) - timedelta(seconds=1)
    last = last or max(newest.date(), first or date.min)
    usual = last - timedelta(days=max(_USUAL_POINTS * STEP_H[step] // 24, 7) - 1)
    first = first or max(usual, min(state.first_day or usual, last))
    if (last - first).days * 24 // STEP_H[step] > MAX_POINTS:
        raise InputError(f"A curve has at most {MAX_POINTS:,} points. Choose a longer step.")
    return first, last


def _sparkline(state: overview.SiteState) -> Chart:
    values = [(datetime.combine(it.day, time()), it.grains_per_m3) for it in state.recent]
    return chart([Point(at, at + timedelta(days=1), value, 0, value) for at, value in values])

"""The server's web pages, which work without scripts."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta, timezone
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import RedirectResponse, Response
from sqlalchemy import Connection, Row
from starlette.exceptions import HTTPException

from exine.runtime.counts.clock import check_year
from exine.runtime.counts.intervals import STEP_H
from exine.runtime.counts.statuses import Flag, Step
from exine.runtime.counts.values import is_checked
from exine.runtime.network.server import overview, public_routes, site_report
from exine.runtime.network.server.access import Db, LoggedIn, User, readable_site, sees_only_checked
from exine.runtime.network.server.day_table import day_table, taxa_in
from exine.runtime.network.server.read_routes import StepName
from exine.runtime.network.server.rendering import page, scheme_choice
from exine.runtime.network.sync.station_facts import VERSION
from exine.runtime.reports.origin import place_of
from exine.runtime.web.kit.chart import Chart, Point, chart, check_point_count
from exine.runtime.web.kit.form_fields import FormDay
from exine.runtime.web.kit.guards import read_body
from exine.runtime.web.kit.logins import local_path

MAX_FORM_BYTES = 4096
_USUAL_POINTS = 90
_TABLE_ROWS = 400
_REVISIONS = 50

router = APIRouter(include_in_schema=False)


@router.get("/")
def home(request: Request, database: Db, user: User, say: public_routes.Say) -> Response:
    if user is not None:
        return network(request, database, user)
    with database.reading() as connection:
        if connection.execute(overview.visible_sites(is_user=False)).first() is None:
            return RedirectResponse("/login", 303)
    return public_routes.pollen(request, database, say)


@router.get("/network")
def network(request: Request, database: Db, user: User) -> Response:
    with database.reading() as connection:
        sites = overview.site_states(connection, is_user=user is not None)
    now = datetime.now(timezone.utc)
    return page(request, "network.html", sites=sites, sparkline_of=_sparkline, now=now)


@router.get("/table")
def table(
    request: Request, database: Db, user: User, day: FormDay = None, scheme: str = ""
) -> Response:
    values = scheme_choice(database, scheme)
    with database.reading() as connection:
        rows = day_table(connection, user, values["scheme"], day)
    taxa = taxa_in(rows, database.taxa)
    return page(request, "table.html", table=rows, taxa=taxa, day=day, **values)


@router.get("/export")
def export_form(request: Request, _: User) -> Response:
    return page(request, "export.html")


@router.get("/stations")
def stations(request: Request, database: Db, _: LoggedIn) -> Response:
    with database.reading() as connection:
        states = overview.station_states(connection)
        sites = overview.site_states(connection, is_user=True)
    now = datetime.now(timezone.utc)
    return page(request, "stations.html", stations=states, sites=sites, now=now, version=VERSION)


@router.get("/site")
def site(
    request: Request,
    database: Db,
    user: User,
    name: str,
    taxon: str = "",
    step: StepName = "day",
    first: Annotated[FormDay, Query(alias="from")] = None,
    last: Annotated[FormDay, Query(alias="to")] = None,
) -> Response:
    with database.reading() as connection:
        place = readable_site(connection, name, user)
        (state,) = overview.site_states(connection, is_user=user is not None, id=place.id)
        first, last = _period(state, Step(step), first, last)
        only_checked = sees_only_checked(place, user)
        query = site_report.Query(Step(step), first, last, only_checked=only_checked)
        taxon = taxon or _first_taxon(connection, place, query)
        report = site_report.load_report(connection, place, replace(query, taxa=[taxon]))
        revisions = (
            overview.revisions_of(connection, place, first, last, _REVISIONS) if user else []
        )
    rows = [row for part in report.parts() for row in part]
    points = [Point(it.start, it.end, it.grains_per_m3, it.low, it.high, it.status) for it in rows]
    counted = [row for row in rows if row.grains_per_m3 is not None]
    cautions = {
        "is_automatic": not all(is_checked(row.basis) for row in counted),
        "is_simulated": any(Flag.SIMULATED in row.flags for row in counted),
        "is_lower_bound": any(Flag.LOWER_BOUND in row.flags for row in counted),
    }
    return page(
        request,
        "site.html",
        cautions=cautions,
        place=place_of(report.site),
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
    return page(request, "login.html", fault=None, next="/")


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await read_body(request, MAX_FORM_BYTES)).decode(errors="replace")))


@router.post("/login")
def log_in(request: Request, form: Annotated[dict[str, str], Depends(_form)]) -> Response:
    asked_for = local_path(form.get("next", ""))
    response: Response = RedirectResponse(asked_for, 303)
    name, password = form.get("name", ""), form.get("password", "")
    try:
        request.app.state.logins.log_in(request, response, name, password)
    except HTTPException as refusal:
        response = page(
            request, "login.html", refusal.status_code, fault=refusal.detail, next=asked_for
        )
        response.headers.update(refusal.headers or {})
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    request.app.state.logins.log_out(request, response)
    return response


def _first_taxon(connection: Connection, site: Row[Any], query: site_report.Query) -> str:
    """The total or, where an imported table has none, the most abundant taxon."""
    curves = site_report.load_report(connection, site, replace(query, step=Step.DAY)).curves()
    return curves.taxa[curves.leading_row]


def _period(
    state: overview.SiteState, step: Step, first: date | None, last: date | None
) -> tuple[date, date]:
    """The days to show: those that were asked for, or else those up to the last value."""
    check_year(first, last)
    newest = (state.last_sampled or datetime.now(timezone.utc)) - timedelta(seconds=1)
    last = last or max(newest.date(), first or date.min)
    usual = last - timedelta(days=max(_USUAL_POINTS * STEP_H[step] // 24, 7) - 1)
    first = first or max(usual, min(state.first_day or usual, last))
    check_point_count(first, last, STEP_H[step])
    return first, last


def _sparkline(state: overview.SiteState) -> Chart:
    values = [(datetime.combine(it.day, time()), it.grains_per_m3) for it in state.recent]
    return chart([Point(at, at + timedelta(days=1), value, 0, value) for at, value in values])

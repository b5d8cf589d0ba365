"""JSON and CSV for readers."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query
from fastapi.responses import Response, StreamingResponse

from exine.core.errors import InputError
from exine.runtime.counts.statuses import Step
from exine.runtime.counts.values import Interval
from exine.runtime.exchange.workbook import MEDIA_TYPE, workbook
from exine.runtime.network.server import overview, site_report
from exine.runtime.network.server.access import (
    Db,
    User,
    readable_site,
    sees_only_checked,
    unauthorised,
)
from exine.runtime.network.sync.protocol import MAX_SITES, MAX_TAXA
from exine.runtime.reports import export
from exine.runtime.reports.origin import OriginCells
from exine.runtime.web.kit.form_fields import FormDay

_MAX_WORKBOOK_ROWS = 100_000  # Unlike CSV, a workbook is made in memory.

router = APIRouter(prefix="/api/v1")

SiteName = Annotated[str, Query(description="The site's name.")]
StepName = Annotated[Literal["1h", "2h", "3h", "day"], Query(description="1h, 2h, 3h or day.")]
First = Annotated[FormDay, Query(alias="from", description="The first day, like 2026-04-01.")]
Last = Annotated[FormDay, Query(alias="to", description="The last day, included.")]
Taxa = Annotated[
    list[str] | None,
    Query(alias="taxon", max_length=MAX_TAXA, description="A taxon, or total. May be repeated."),
]
RevisionId = Annotated[
    int | None, Query(gt=0, lt=2**31, description="One revision of a day. It needs a login.")
]
Format = Annotated[Literal["json", "csv"], Query(alias="format", description="json or csv.")]
ExportFormat = Annotated[Literal["csv", "xlsx"], Query(alias="format", description="csv or xlsx.")]
SiteNames = Annotated[
    list[str] | None,
    Query(alias="site", max_length=MAX_SITES, description="May be repeated. By default, all."),
]


@dataclass
class Counts:
    site: str
    timezone: str
    step: str
    intervals: list[Interval]


@router.get("/sites")
def list_sites(database: Db, user: User) -> list[overview.SiteState]:
    """The sites that the reader may see, and how each stands."""
    with database.reading() as connection:
        return overview.site_states(connection, is_user=user is not None)


@router.get("/counts", response_model=Counts, responses={200: {"content": {"text/csv": {}}}})
def counts(
    database: Db,
    user: User,
    site: SiteName,
    step: StepName = "day",
    first: First = None,
    last: Last = None,
    taxa: Taxa = None,
    revision: RevisionId = None,
    form: Format = "json",
) -> Any:
    """One row for each interval and taxon, gaps included. What is missing is null, never zero."""
    with database.reading() as connection:
        place = readable_site(connection, site, user)
        if revision is not None:
            _require(user)
        only_checked = sees_only_checked(place, user)
        query = site_report.Query(Step(step), first, last, taxa or (), revision, only_checked)
        report = site_report.load_report(connection, place, query)
    if form == "csv":
        headers = _saved_as(f"{place.name}-{step}.csv")
        return StreamingResponse(_csv([report], {}), headers=headers, media_type="text/csv")
    heading = {"site": place.name, "timezone": place.timezone, "step": step}
    parts = export.json_parts(chain.from_iterable(report.parts()), heading)
    return StreamingResponse(parts, media_type="application/json")


@router.get("/export", response_class=Response)
def export_sites(
    database: Db,
    user: User,
    names: SiteNames = None,
    step: StepName = "day",
    first: First = None,
    last: Last = None,
    taxa: Taxa = None,
    form: ExportFormat = "csv",
) -> Response:
    """The counts of several sites in one file, with each one's place, software and model."""
    rows_left = most_rows = site_report.MAX_ROWS if form == "csv" else _MAX_WORKBOOK_ROWS
    reports = []
    with database.reading() as connection:
        places = [readable_site(connection, name, user) for name in names or ()]
        places = places or [*connection.execute(overview.visible_sites(is_user=user is not None))]
        for place in dict.fromkeys(places):
            only_checked = sees_only_checked(place, user)
            query = site_report.Query(Step(step), first, last, taxa or (), None, only_checked)
            report = site_report.load_report(connection, place, query)
            reports.append(report if taxa else site_report.without_absent_sums(connection, report))
            if (rows_left := rows_left - report.row_count) < 0:
                raise InputError(f"That is over {most_rows:,} rows. Ask for fewer days or sites.")
    if not (days := sorted(day for it in reports for day in (*it.days[:1], *it.days[-1:]))):
        raise InputError("No site has values in that period.")
    what = reports[0].site.name if len(reports) == 1 else f"{len(reports)}-sites"
    headers = _saved_as(f"{what}-{step}-{days[0]}-to-{days[-1]}.{form}")
    origins = {it.site.name: it.makers.cells(it.site) for it in reports}
    if form == "csv":
        return StreamingResponse(_csv(reports, origins), headers=headers, media_type="text/csv")
    rows = {it.site.name: list(chain.from_iterable(it.parts())) for it in reports}
    return Response(workbook(rows, origins), headers=headers, media_type=MEDIA_TYPE)


@router.get("/revisions")
def list_revisions(
    database: Db, user: User, site: SiteName, first: First = None, last: Last = None
) -> list[overview.RevisionEntry]:
    """The versions that a site's days have had, the newest first. It needs a login."""
    _require(user)
    with database.reading() as connection:
        return overview.revisions_of(connection, readable_site(connection, site, user), first, last)


def _require(user: str | None) -> None:
    if user is None:
        raise unauthorised("Revisions are not public. Log in, or send a user's token.")


def _saved_as(file_name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file_name, safe='')}"}


def _csv(
    reports: Sequence[site_report.SiteReport], origins: Mapping[str, OriginCells]
) -> Iterator[str]:
    """The heading, and then the rows part by part."""
    parts = ((it.site.name, rows) for it in reports for rows in it.parts())
    for number, (site, rows) in enumerate(chain([(reports[0].site.name, [])], parts)):
        file = io.StringIO()
        export.write_csv(rows, site, file, heading=number == 0, origin=origins.get(site))
        yield file.getvalue()

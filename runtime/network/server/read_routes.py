"""JSON and CSV for readers."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import chain
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from exine.runtime.counts.statuses import Step
from exine.runtime.counts.values import Interval
from exine.runtime.network.server import overview, site_report
from exine.runtime.network.server.access import (
    Db,
    User,
    readable_site,
    sees_only_checked,
    unauthorised,
)
from exine.runtime.network.sync.protocol import MAX_TAXA
from exine.runtime.reports import export

router = APIRouter(prefix="/api/v1")

SiteName = Annotated[str, Query(description="The site's name.")]
StepName = Annotated[Literal["1h", "2h", "3h", "day"], Query(description="1h, 2h, 3h or day.")]
First = Annotated[date | None, Query(alias="from", description="The first day, like 2026-04-01.")]
Last = Annotated[date | None, Query(alias="to", description="The last day, included.")]
Taxa = Annotated[
    list[str] | None,
    Query(alias="taxon", max_length=MAX_TAXA, description="A taxon, or total. May be repeated."),
]
RevisionId = Annotated[
    int | None, Query(gt=0, lt=2**31, description="One revision of a day. It needs a login.")
]
Format = Annotated[Literal["json", "csv"], Query(alias="format", description="json or csv.")]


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
        name = quote(f"{place.name}-{step}.csv", safe="")
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
        return StreamingResponse(_csv(place.name, report), headers=headers, media_type="text/csv")
    heading = {"site": place.name, "timezone": place.timezone, "step": step}
    parts = export.json_parts(chain.from_iterable(report.parts()), heading)
    return StreamingResponse(parts, media_type="application/json")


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


def _csv(site: str, report: site_report.SiteReport) -> Iterator[str]:
    """The heading, and then the rows part by part."""
    for number, rows in enumerate(chain([[]], report.parts())):
        file = io.StringIO()
        export.write_csv(rows, site, file, heading=number == 0)
        yield file.getvalue()

"""The station's reports for any site, and one bulletin for all. They need a login."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import Response
from sqlalchemy import func, select

from exine.core.errors import InputError
from exine.runtime.counts.clock import check_year
from exine.runtime.network.server.access import Db, LoggedIn
from exine.runtime.network.server.day_table import day_table, newest_day, taxa_in
from exine.runtime.network.server.received import ReadersView
from exine.runtime.network.server.rendering import page, scheme_choice
from exine.runtime.network.server.tables import sites
from exine.runtime.network.sync.protocol import MAX_TAXA
from exine.runtime.printouts.html import MAX_DAYS_OF_LEVELS, Report, fragment
from exine.runtime.reports.bulletin import bulletin
from exine.runtime.reports.curves import load_curves, site_days
from exine.runtime.reports.level_table import level_table
from exine.runtime.reports.pollen_calendar import pollen_calendar
from exine.runtime.reports.rhythm import daily_rhythm
from exine.runtime.reports.season import season_report
from exine.runtime.web.kit.form_fields import FormDay, FormYear

_REST_OF_A_WEEK = timedelta(days=6)
_USUAL_DAYS = {"rhythm": 30, "levels": 14}

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class _Choices:
    """The fields of the reports' form. Each report uses some of them."""

    first: Annotated[FormDay, Query(alias="from")] = None
    last: Annotated[FormDay, Query(alias="to")] = None
    taxon: str = ""
    year: FormYear = None
    scheme: str = ""
    automatic: bool = False
    issuer: str = ""
    comment: str = ""
    language: str = "en"
    taxa: Annotated[list[str] | None, Query(max_length=MAX_TAXA)] = None

    @property
    def of_a_bulletin(self) -> dict[str, Any]:
        words = {"issuer": self.issuer, "comment": self.comment, "language": self.language}
        return {"scheme": self.scheme, "with_automatic": self.automatic, **words}


Choices = Annotated[_Choices, Depends()]
View = Literal["rhythm", "calendar", "levels", "bulletin", "season"]


@router.get("/site/{view}")
def site_report(
    request: Request, database: Db, user: LoggedIn, view: View, name: str, choices: Choices
) -> Response:
    values = scheme_choice(database, choices.scheme)
    with database.reading() as connection:
        source = ReadersView(connection, database.data_dir, user)
        site, days = site_days(source, name)
        of_site = select(newest_day(checked=False)).select_from(sites).filter_by(id=site.id)
        if days is None or (newest := connection.scalar(of_site)) is None:
            raise InputError(f"{site.name} has no daily values yet.")
        year = load_curves(source, name, first_day=newest - timedelta(days=365), last_day=newest)
        taxon = choices.taxon or year.taxa[year.leading_row]
        in_year = choices.last or choices.first or newest
        choices = replace(choices, taxon=taxon, year=choices.year or in_year.year)
        values |= {"taxa": year.present_taxa, "choices": choices, "newest": newest}
        try:
            values["report"] = fragment(_report(source, view, name, choices, newest))
        except InputError as refusal:
            values["fault"] = str(refusal)
    status = 400 if "fault" in values else 200
    return page(request, "site_report.html", status, site=site, view=view, **values)


def _report(source: ReadersView, view: View, site: str, choices: _Choices, newest: date) -> Report:
    check_year(choices.first, choices.last)
    if view == "season":
        return season_report(source, site, choices.taxon, choices.year or newest.year)
    if view == "calendar":
        return pollen_calendar(source, site, first_day=choices.first, last_day=choices.last)
    if view == "bulletin":
        return bulletin(
            source, site, choices.first, taxa=choices.taxa or (), **choices.of_a_bulletin
        )
    last = choices.last or max(newest, choices.first or newest)
    first = choices.first or last - timedelta(days=_USUAL_DAYS[view] - 1)
    if view == "rhythm":
        return daily_rhythm(source, site, choices.taxon, first_day=first, last_day=last)
    if (last - first).days >= MAX_DAYS_OF_LEVELS:
        raise InputError(f"The page shows the levels of at most {MAX_DAYS_OF_LEVELS} days.")
    return level_table(source, site, first_day=first, last_day=last, scheme=choices.scheme)


@router.get("/bulletin")
def network_bulletin(
    request: Request, database: Db, user: LoggedIn, choices: Choices, site_pages: bool = False
) -> Response:
    """A site's own page reads a year of its days, so those pages come only when asked for."""
    check_year(choices.first)
    values = scheme_choice(database, choices.scheme)
    values |= {"table": [], "weeks": {}, "period": None}
    with database.reading() as connection:
        source = ReadersView(connection, database.data_dir, user)
        newest = func.max(newest_day(checked=not choices.automatic))
        last = connection.scalar(select(newest).select_from(sites))
        if first := choices.first or (last and last - _REST_OF_A_WEEK):
            last = first + _REST_OF_A_WEEK
            week: dict[str, Any] = {"last_day": last, "only_checked": not choices.automatic}
            table = day_table(connection, user, values["scheme"], first, **week)
            weeks = {
                name: fragment(bulletin(source, name, first, **choices.of_a_bulletin))
                for name in (row.site.name for row in table if row.means and site_pages)
            }
            values |= {"table": table, "weeks": weeks, "period": (first, last)}
    values |= {
        "taxa": taxa_in(values["table"], database.taxa),
        "issued_on": datetime.now().astimezone(),
    }
    return page(request, "bulletin.html", choices=choices, site_pages=site_pages, **values)

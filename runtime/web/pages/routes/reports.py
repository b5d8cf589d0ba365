"""The report pages (curves, rhythm, calendar, levels, bulletin, season) and table downloads."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import Response
from pydantic import BeforeValidator

from exine.core.errors import InputError
from exine.runtime.counts.clock import check_year
from exine.runtime.counts.intervals import STEP_H
from exine.runtime.counts.statuses import TOTAL, Step
from exine.runtime.exchange.exporting import export_table
from exine.runtime.exchange.formats import FORMAT_TITLES, Format
from exine.runtime.printouts.html import fragment
from exine.runtime.reports.bulletin import bulletin, level_records
from exine.runtime.reports.curves import load_curves, site_days
from exine.runtime.reports.levels import read_schemes
from exine.runtime.reports.methods import provenance
from exine.runtime.reports.pollen_calendar import pollen_calendar
from exine.runtime.reports.rhythm import daily_rhythm
from exine.runtime.reports.season import season_report
from exine.runtime.store.database import Store
from exine.runtime.store.scans.progress import latest_scanned
from exine.runtime.store.sites import Site, list_sites
from exine.runtime.web.pages.context import ChosenSite, OpenStore
from exine.runtime.web.pages.figures import figures_of
from exine.runtime.web.pages.precompute import RHYTHM_DAYS
from exine.runtime.web.pages.responses import page

MAX_POINTS = 12_000
_TABLE_ROWS = 200
_MAX_DAYS_OF_LEVELS = 62

# An empty field of a form is sent as an empty value.
Day = Annotated[date | None, BeforeValidator(lambda text: text or None)]

router = APIRouter()


@dataclass(frozen=True)
class _ReportContext:
    """The request, store and site of a report page, and the defaults that all reports share."""

    request: Request
    store: Store
    site: Site
    last_day: date
    """The day of the site's newest values."""

    def period(self, first: date | None, last: date | None, usual_days: int) -> tuple[date, date]:
        for day in filter(None, (first, last)):
            check_year(day)
        last = last or max(self.last_day, first or date.min)
        if first is None:
            sampled = site_days(self.store, self.site.name, last_day=last)[1]
            first = max(last - timedelta(days=usual_days - 1), sampled[0] if sampled else date.min)
        return first, last

    def taxa(self, first: date, last: date) -> list[str]:
        return load_curves(self.store, self.site.name, first_day=first, last_day=last).present_taxa

    def schemes(self, chosen: str) -> dict[str, Any]:
        known = read_schemes(self.store.data_dir)
        titles = [(name, scheme.title) for name, scheme in known.schemes.items()]
        return {"scheme_titles": titles, "scheme": chosen or known.default}

    def page(self, view: str, **values: Any) -> Response:
        frame = {"site": self.site, "sites": list_sites(self.store), "view": view}
        return page(self.request, f"reports_{view}.html", **frame, **values)


def _report_context(request: Request, store: OpenStore, site: ChosenSite) -> _ReportContext:
    days = site_days(store, site.name)[1]
    if days is None:
        raise InputError(f"{site.name} has no values yet. Log a drum, or import a table.")
    # The drum on the trap reaches into the future.
    scanned = latest_scanned(store, site)
    last_day = site.clock.day_of(scanned.end_s - 1) if scanned else days[1]
    return _ReportContext(
        request, store, site, last_day if (days[1] - last_day).days < 30 else days[1]
    )


ReportContext = Annotated[_ReportContext, Depends(_report_context)]


@router.get("/reports")
def curves(
    context: ReportContext,
    taxon: str = TOTAL,
    step: Literal["1h", "2h", "3h", "day"] = "2h",
    first: Day = None,
    last: Day = None,
) -> Response:
    first, last = context.period(first, last, 60 if step == "day" else 8)
    if (last - first).days * 24 // STEP_H[Step(step)] > MAX_POINTS:
        raise InputError(f"A curve has at most {MAX_POINTS:,} points. Choose a longer step.")
    site = context.site.name
    found = load_curves(context.store, site, step, first_day=first, last_day=last, taxa=[taxon])
    tail = found.between(max(first, last - timedelta(_TABLE_ROWS * STEP_H[found.step] // 24)), last)
    return context.page(
        "curves", curves=found, report=fragment(found), tail=tail, rows=figures_of(tail)
    )


@router.get("/reports/rhythm")
def rhythm(
    context: ReportContext, taxon: str = TOTAL, first: Day = None, last: Day = None
) -> Response:
    first, last = context.period(first, last, RHYTHM_DAYS)
    found = daily_rhythm(context.store, context.site.name, taxon, first_day=first, last_day=last)
    return context.page(
        "rhythm", rhythm=found, report=fragment(found), taxa=context.taxa(first, last)
    )


@router.get("/reports/calendar")
def calendar(context: ReportContext, first: Day = None, last: Day = None) -> Response:
    found = pollen_calendar(context.store, context.site.name, first_day=first, last_day=last)
    return context.page("calendar", calendar=found, report=fragment(found))


@router.get("/reports/levels")
def levels(
    context: ReportContext, first: Day = None, last: Day = None, scheme: str = ""
) -> Response:
    first, last = context.period(first, last, 14)
    if (last - first).days >= _MAX_DAYS_OF_LEVELS:
        raise InputError(f"The page shows the levels of at most {_MAX_DAYS_OF_LEVELS} days.")
    site = context.site.name
    records = level_records(context.store, site, first_day=first, last_day=last, scheme=scheme)
    note = provenance(load_curves(context.store, site, first_day=first, last_day=last))
    chosen = context.schemes(scheme) | {"period": (first, last)}
    return context.page("levels", records=records, provenance=note, **chosen)


@router.get("/reports/bulletin")
def week(
    context: ReportContext, first: Day = None, scheme: str = "", automatic: bool = False
) -> Response:
    found = bulletin(
        context.store, context.site.name, first, scheme=scheme, with_automatic=automatic
    )
    chosen = context.schemes(scheme) | {"automatic": automatic}
    return context.page("bulletin", bulletin=found, report=fragment(found), **chosen)


@router.get("/reports/season")
def season(
    context: ReportContext,
    taxon: str = TOTAL,
    year: int | None = None,
    percent: float = 95,
    month: Annotated[int, Query(ge=1, le=12)] = 1,
) -> Response:
    year = year or context.last_day.year - (context.last_day.month < month)
    site = context.site.name
    found = season_report(context.store, site, taxon, year, percent=percent, first_month=month)
    return context.page("season", season=found, report=fragment(found), month=month)


@router.get("/reports/export")
def export_form(context: ReportContext) -> Response:
    formats = [(layout.value, FORMAT_TITLES[layout]) for layout in Format]
    return context.page("export", formats=formats, period=context.period(None, None, 366))


@router.get("/export")
def export(
    store: OpenStore,
    site: ChosenSite,
    layout: Format = Format.TIDY,
    step: Annotated[Step | None, BeforeValidator(lambda text: text or None)] = None,
    first: Day = None,
    last: Day = None,
    checked: bool = False,
) -> Response:
    table = export_table(
        store, site.name, layout, step, first_day=first, last_day=last, only_checked=checked
    )
    if table.why_empty:
        raise InputError(" ".join(table.why_empty))
    saved_as = {"Content-Disposition": f'attachment; filename="{table.file_name}"'}
    return Response(table.content, headers=saved_as, media_type=table.media_type)

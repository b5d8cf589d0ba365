"""The report pages (curves, rhythm, calendar, levels, bulletin, season) and table downloads."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import Response

from exine.core.errors import InputError
from exine.runtime.counts.clock import check_year
from exine.runtime.counts.intervals import STEP_H
from exine.runtime.counts.statuses import Step
from exine.runtime.exchange.exporting import export_table
from exine.runtime.exchange.formats import FORMAT_TITLES, Format
from exine.runtime.printouts.html import MAX_DAYS_OF_LEVELS, fragment
from exine.runtime.reports.bulletin import MAX_COMMENT_CHARACTERS, MAX_ISSUER_CHARACTERS, bulletin
from exine.runtime.reports.curves import Curves, load_curves, site_days
from exine.runtime.reports.level_table import level_table
from exine.runtime.reports.levels import read_schemes
from exine.runtime.reports.pollen_calendar import pollen_calendar
from exine.runtime.reports.rhythm import daily_rhythm
from exine.runtime.reports.season import season_report
from exine.runtime.store.database import Store
from exine.runtime.store.scans.progress import latest_scanned
from exine.runtime.store.sites import Site, list_sites
from exine.runtime.web.kit.chart import check_point_count
from exine.runtime.web.kit.form_fields import EMPTY_AS_NONE, FormDay, FormYear
from exine.runtime.web.pages.context import ChosenSite, OpenStore
from exine.runtime.web.pages.figures import figures_of
from exine.runtime.web.pages.precompute import RHYTHM_DAYS
from exine.runtime.web.pages.responses import page, url

_TABLE_ROWS = 200
_MAX_DAYS_BY_THE_HOUR = 31
_KEPT_BY_TABS = ("taxon", "first", "last", "scheme")
_ISSUER_COOKIE, _ISSUER_KEPT_S = "exine_issuer", 400 * 86_400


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
        check_year(first, last)
        last = last or max(self.last_day, first or date.min)
        if first is None:
            sampled = site_days(self.store, self.site.name, last_day=last)[1]
            first = max(last - timedelta(days=usual_days - 1), sampled[0] if sampled else date.min)
        return first, last

    def curves(self, first: date, last: date, step: str = "day", taxon: str = "") -> Curves:
        """The curve of the taxon, or without one that of the taxon to open on."""
        taxa = [taxon] if taxon else []
        found = load_curves(
            self.store, self.site.name, step, first_day=first, last_day=last, taxa=taxa
        )
        return found.of_rows([found.leading_row])

    def schemes(self, chosen: str) -> dict[str, Any]:
        known = read_schemes(self.store.data_dir)
        return {"scheme_titles": known.titles, "scheme": chosen or known.default}

    def page(self, view: str, days: tuple[date, date] | None = None, /, **values: Any) -> Response:
        """The tabs keep what was asked for. `days` are dates that were asked another way."""
        kept = {key: self.request.query_params.get(key, "") for key in _KEPT_BY_TABS}
        if days:
            kept |= {"first": str(days[0]), "last": str(days[1])}
        frame = {"site": self.site, "sites": list_sites(self.store), "view": view, "kept": kept}
        return page(self.request, f"reports_{view}.html", **frame, **values)

    def grains_url(self, taxon: str, day: date) -> str:
        start_s, end_s = self.site.clock.period_s(day, day)
        return url(
            "/review", site=self.site.name, start=start_s, end=end_s, label=taxon, show="all"
        )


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
    taxon: str = "",
    step: Literal["1h", "2h", "3h", "day"] | None = None,
    first: FormDay = None,
    last: FormDay = None,
) -> Response:
    """Without a step, the first of the usual ones that has values."""
    start, end = context.period(first, last, 8)
    is_long = (end - start).days >= _MAX_DAYS_BY_THE_HOUR
    tried = []
    for each in [step] if step else ["day"] if is_long else ["2h", "3h", "day"]:
        start, end = context.period(first, last, 60 if each == "day" else 8)
        check_point_count(start, end, STEP_H[Step(each)])
        tried.append(context.curves(start, end, each, taxon))
        if tried[-1].has_values:
            break
    found = tried[-1] if tried[-1].has_values else tried[0]
    first, last = found.first_day, found.last_day
    tail = found.between(max(first, last - timedelta(_TABLE_ROWS * STEP_H[found.step] // 24)), last)
    return context.page(
        "curves", curves=found, report=fragment(found), tail=tail, rows=figures_of(tail)
    )


@router.get("/reports/rhythm")
def rhythm(
    context: ReportContext, taxon: str = "", first: FormDay = None, last: FormDay = None
) -> Response:
    first, last = context.period(first, last, RHYTHM_DAYS)
    daily = context.curves(first, last, taxon=taxon)
    site, (taxon,) = context.site.name, daily.taxa
    found = daily_rhythm(context.store, site, taxon, first_day=first, last_day=last)
    return context.page("rhythm", rhythm=found, report=fragment(found), taxa=daily.present_taxa)


@router.get("/reports/calendar")
def calendar(context: ReportContext, first: FormDay = None, last: FormDay = None) -> Response:
    found = pollen_calendar(context.store, context.site.name, first_day=first, last_day=last)
    return context.page("calendar", calendar=found, report=fragment(found))


@router.get("/reports/levels")
def levels(
    context: ReportContext, first: FormDay = None, last: FormDay = None, scheme: str = ""
) -> Response:
    first, last = context.period(first, last, 14)
    start = max(first, last - timedelta(days=MAX_DAYS_OF_LEVELS - 1))
    found = level_table(
        context.store, context.site.name, first_day=start, last_day=last, scheme=scheme
    )
    shown = context.schemes(scheme) | {"levels": found, "is_cut": start > first}
    return context.page("levels", report=fragment(found, context.grains_url), **shown)


@router.get("/reports/bulletin")
def week(
    context: ReportContext,
    taxa: Annotated[list[str], Query(default_factory=list, max_length=200)],
    first: FormDay = None,
    scheme: str = "",
    automatic: bool = False,
    issuer: str | None = None,
    comment: str = "",
    language: str = "en",
) -> Response:
    """The browser remembers the issuer from week to week."""
    if issuer is None:
        issuer = unquote(context.request.cookies.get(_ISSUER_COOKIE, ""))[:MAX_ISSUER_CHARACTERS]
    found = bulletin(
        context.store,
        context.site.name,
        first,
        scheme=scheme,
        with_automatic=automatic,
        taxa=taxa,
        issuer=issuer,
        comment=comment,
        language=language,
    )
    chosen = context.schemes(scheme) | {"automatic": automatic, "language": language}
    chosen |= {"issuer": issuer, "chosen_taxa": [row.taxon for row in found.taxa if taxa]}
    chosen |= {"most": {"issuer": MAX_ISSUER_CHARACTERS, "comment": MAX_COMMENT_CHARACTERS}}
    days = (first, found.last_day) if first and "last" not in context.request.query_params else None
    response = context.page("bulletin", days, bulletin=found, report=fragment(found), **chosen)
    response.set_cookie(_ISSUER_COOKIE, quote(issuer.strip()), _ISSUER_KEPT_S, httponly=True)
    return response


@router.get("/reports/season")
def season(
    context: ReportContext,
    taxon: str = "",
    year: FormYear = None,
    other: FormYear = None,
    percent: float = 95,
    month: Annotated[int, Query(ge=1, le=12)] = 1,
    last: FormDay = None,
) -> Response:
    """Without a year, that of `last`, which another tab hands on."""
    day = last or context.last_day
    taxon = taxon or context.curves(*context.period(None, day, 366)).taxa[0]
    found = season_report(
        context.store,
        context.site.name,
        taxon,
        year or day.year - (day.month < month),
        percent=percent,
        first_month=month,
        other_year=other,
    )
    start, end = found.season.measured_start, found.season.measured_end
    days = (start or found.curves.first_day, end or found.curves.last_day) if year else None
    sampled = site_days(context.store, context.site.name)[1] or (day, day)
    years = range(sampled[1].year, sampled[0].year - 1 - (sampled[0].month < month), -1)
    shown = {"season": found, "month": month, "years": years, "other": other}
    return context.page("season", days, report=fragment(found), **shown)


@router.get("/reports/export")
def export_form(context: ReportContext, first: FormDay = None, last: FormDay = None) -> Response:
    formats = [(layout.value, FORMAT_TITLES[layout]) for layout in Format]
    return context.page("export", formats=formats, period=context.period(first, last, 366))


@router.get("/export")
def export(
    store: OpenStore,
    site: ChosenSite,
    layout: Format = Format.TIDY,
    step: Annotated[Step | None, EMPTY_AS_NONE] = None,
    first: FormDay = None,
    last: FormDay = None,
    checked: bool = False,
) -> Response:
    table = export_table(
        store, site.name, layout, step, first_day=first, last_day=last, only_checked=checked
    )
    if table.why_empty:
        raise InputError(" ".join(table.why_empty))
    saved_as = {"Content-Disposition": f'attachment; filename="{table.file_name}"'}
    return Response(table.content, headers=saved_as, media_type=table.media_type)

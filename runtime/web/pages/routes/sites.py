"""Sites, the hours that are withdrawn at one, and its history."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from exine.runtime.counts.clock import known_zones
from exine.runtime.store import journal, sites
from exine.runtime.store.review import decisions
from exine.runtime.store.scans.consequences import times_read_anew
from exine.runtime.web.pages import shown
from exine.runtime.web.pages.context import ChosenSite, Context, Id, OpenStore
from exine.runtime.web.pages.forms import Form, PostedForm
from exine.runtime.web.pages.history import in_words
from exine.runtime.web.pages.responses import page, redirect, url

_ENTRIES_PER_PAGE = 100

router = APIRouter()


@router.get("/sites")
def site_list(request: Request, context: Context) -> Response:
    known = [] if context.is_new else sites.list_sites(context.store())
    zones = sorted(known_zones())
    return page(request, "sites.html", sites=known, zones=zones, data_dir=context.data_dir)


@router.post("/sites/add")
def add(request: Request, context: Context, form: PostedForm) -> Response:
    site = sites.add_site(
        context.store(create=True),
        form.text("name"),
        form.text("timezone"),
        day_start_hour=form.integer("day_start_hour"),
        details=_details(form),
        by=form.by,
    )
    return redirect(request, url("/drums", site=site.name), f"Site {site.name} is added.")


@router.post("/sites/correct")
def correct(request: Request, store: OpenStore, site: ChosenSite, form: PostedForm) -> Response:
    with form.changing(store) as atomic:
        old = sites.get_site(atomic, site.name)
        form.merge(shown.site_fields(old))
        new = sites.correct_site(
            atomic,
            site.name,
            new_name=form.text("name"),
            timezone=form.text("timezone"),
            day_start_hour=form.integer("day_start_hour"),
            details=_details(form),
            by=form.by,
        )
        form.doubts += times_read_anew(atomic, old, new)
    return redirect(request, "/sites", "Corrected. Every figure follows.")


@router.post("/hours")
def decide_hours(
    request: Request, store: OpenStore, site: ChosenSite, form: PostedForm
) -> Response:
    is_restored = form.text("decision") == "restore"
    decide = decisions.restore_hours if is_restored else decisions.withdraw_hours
    start, end = form.time("start", site), form.time("end", site)
    decide(store, site.name, start, end, by=form.by)
    first, last = (site.clock.day_of(site.clock.seconds(it)) for it in (start, end))
    to = url("/reports", site=site.name, first=first, last=last, step="2h")
    return redirect(request, to, f"The hours are {'restored' if is_restored else 'withdrawn'}.")


@router.get("/history")
def history(
    request: Request, store: OpenStore, site: ChosenSite, before: Id | None = None
) -> Response:
    entries = journal.history(store, site.id, last=_ENTRIES_PER_PAGE, before=before)[::-1]
    return page(
        request,
        "history.html",
        site=site,
        sites=sites.list_sites(store),
        entries=[(entry, in_words(entry, site)) for entry in entries],
        has_more=len(entries) == _ENTRIES_PER_PAGE,
    )


def _details(form: Form) -> dict[str, Any]:
    names = "latitude", "longitude", "height_m"
    numbers = {name: form.optional_number(name) for name in names}
    return {**numbers, "description": form.text("description")}

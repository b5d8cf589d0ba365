"""Teaching from the reviews. The work runs in the background, and the page follows it."""

from dataclasses import asdict
from datetime import date, datetime, time, timezone
from functools import partial

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from exine.core.errors import InputError
from exine.runtime.store.review import teachings
from exine.runtime.store.scans import progress
from exine.runtime.web.pages.context import ChosenSite, Context, Db
from exine.runtime.web.pages.forms import PostedForm
from exine.runtime.web.pages.responses import done, page
from exine.runtime.web.teaching import applying, models, refit

router = APIRouter()


@router.get("/teach")
def teach_page(request: Request, here: Context, store: Db, site: ChosenSite) -> Response:
    status = here.teacher.status  # First, so that no page shows finished work without its result.
    history, in_use = teachings.list_teachings(store), models.identity_in_use(store.data_dir)
    latest = progress.latest_scanned(store, site)
    return page(
        request,
        "teach.html",
        site=site,
        status=status,
        history=history,
        in_use=in_use,
        draft=applying.draft_of(history, in_use),
        applied=applying.applied_of(history),
        since=latest and site.clock.day_of(latest.start_s).replace(month=1, day=1),
        held_out_one_in=refit.HELD_OUT_ONE_IN,
    )


@router.get("/teach/status")
async def status(here: Context) -> Response:
    return JSONResponse(asdict(here.teacher.status))


@router.post("/teach/refit")
def start_refit(request: Request, here: Context, store: Db, form: PostedForm) -> Response:
    here.teacher.start(partial(refit.refit, store, form.by))
    return done(request, "/teach")


@router.post("/teach/apply")
def apply(request: Request, here: Context, store: Db, form: PostedForm) -> Response:
    try:
        since = date.fromisoformat(form.text("since"))
    except ValueError:
        raise InputError("Give the day from which stored grains are to be named anew.") from None
    since_s = datetime.combine(since, time(), timezone.utc).timestamp()
    here.teacher.start(partial(applying.apply, store, form.whole("teaching"), since_s, form.by))
    return done(request, "/teach")


@router.post("/teach/back")
def take_back(request: Request, here: Context, store: Db, form: PostedForm) -> Response:
    here.teacher.start(partial(applying.take_back, store, form.whole("teaching"), form.by))
    return done(request, "/teach")


@router.post("/teach/stop")
def stop(request: Request, here: Context) -> Response:
    here.teacher.stop()
    return done(request, "/teach")

"""The page that teaches the model from reviews. Jobs run in the background, and it polls them."""

from dataclasses import asdict
from datetime import date, datetime, time, timezone
from functools import partial

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from exine.core.errors import InputError
from exine.runtime.store.review import teachings
from exine.runtime.store.scans import progress
from exine.runtime.web.pages.context import ChosenSite, Context, OpenStore
from exine.runtime.web.pages.forms import PostedForm
from exine.runtime.web.pages.responses import page, redirect
from exine.runtime.web.teaching import applying, models, refit, trial

router = APIRouter()


@router.get("/teach")
def teach_page(request: Request, context: Context, store: OpenStore, site: ChosenSite) -> Response:
    # First, so that no page shows finished work without its result.
    status = context.teaching_worker.status
    history, in_use = teachings.list_teachings(store), models.identity_in_use(store.data_dir)
    latest = progress.latest_scanned(store, site)
    applied = applying.applied_of(history)
    return page(
        request,
        "teach.html",
        site=site,
        status=status,
        history=history,
        in_use=in_use,
        draft=applying.draft_of(history, in_use),
        applied=applied,
        slides_left=applying.slides_left(store, applied, in_use),
        verdict_of=applying.verdict_of,
        is_advised_against=applying.is_advised_against,
        since=latest and site.clock.day_of(latest.start_s).replace(month=1, day=1),
        review_counts=teachings.review_counts(store),
        enough=refit.ENOUGH_PER_LABEL,
        held_out_one_in=trial.HELD_OUT_ONE_IN,
    )


@router.get("/teach/status")
async def status(context: Context) -> Response:
    return JSONResponse(asdict(context.teaching_worker.status))


@router.post("/teach/refit")
def start_refit(request: Request, context: Context, store: OpenStore, form: PostedForm) -> Response:
    context.teaching_worker.start(partial(refit.refit, store, form.by))
    return redirect(request, "/teach")


@router.post("/teach/apply")
def apply(request: Request, context: Context, store: OpenStore, form: PostedForm) -> Response:
    try:
        since = date.fromisoformat(form.text("since"))
    except ValueError:
        raise InputError("Give the day from which stored grains are to be named anew.") from None
    since_s = datetime.combine(since, time(), timezone.utc).timestamp()
    job = partial(applying.apply, store, form.integer("teaching"), since_s, form.by)
    context.teaching_worker.start(partial(job, despite_verdict=form.is_ticked("despite_verdict")))
    return redirect(request, "/teach")


@router.post("/teach/resume")
def resume(request: Request, context: Context, store: OpenStore, form: PostedForm) -> Response:
    context.teaching_worker.start(partial(applying.resume, store, form.by))
    return redirect(request, "/teach")


@router.post("/teach/back")
def take_back(request: Request, context: Context, store: OpenStore, form: PostedForm) -> Response:
    context.teaching_worker.start(
        partial(applying.take_back, store, form.integer("teaching"), form.by)
    )
    return redirect(request, "/teach")


@router.post("/teach/stop")
def stop(request: Request, context: Context) -> Response:
    context.teaching_worker.stop()
    return redirect(request, "/teach")

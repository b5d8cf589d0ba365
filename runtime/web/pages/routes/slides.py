"""One slide: its map, its readings and its corrections. Timed samples are slides too."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from exine.runtime.reports.readings import slide_readings
from exine.runtime.scan_files.stored import follow_correction
from exine.runtime.store.counts import manual
from exine.runtime.store.drums import mounting, samples
from exine.runtime.store.drums.slides import get_slide
from exine.runtime.store.scans import progress
from exine.runtime.store.scans.consequences import slides_in_reach, tape_left_unread
from exine.runtime.web.pages import shown
from exine.runtime.web.pages.context import ChosenSite, Context, OpenStore
from exine.runtime.web.pages.drawings import draw_map
from exine.runtime.web.pages.forms import Form, PostedForm
from exine.runtime.web.pages.responses import page, redirect, url
from exine.runtime.web.pages.routes.slide_files import file_panel

router = APIRouter()


@router.get("/slide")
def slide_page(request: Request, context: Context, store: OpenStore, name: str) -> Response:
    slide = get_slide(store, name)
    return page(
        request,
        "slide.html",
        # First, so that no page shows finished work without its result.
        file=file_panel(context, store, slide),
        slide=slide,
        site=slide.site,
        progress=progress.slide_progress(store, slide),
        map=draw_map(store, slide),
        readings=slide_readings(store, slide),
        by_eye=manual.get_manual_count(store, name),
        kept=progress.kept_fields(store, slide),
    )


@router.post("/slide/correct")
def correct(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    with form.changing(store) as atomic:
        slide = get_slide(atomic, name)
        form.merge(shown.slide_fields(slide))
        if slide.piece:
            before = slides_in_reach(atomic, slide, form.text("drum"))
            slide = mounting.correct_slide(
                atomic,
                name,
                new_name=form.text("name"),
                drum=form.text("drum"),
                piece=form.integer("piece"),
                is_reversed=form.text("direction") == "reversed",
                by=form.by,
            )
            follow_correction(atomic, before)
            form.doubts += tape_left_unread(atomic, before)
        else:
            start = form.new_time("start", slide.site, slide.span.start_s)
            end = form.new_time("end", slide.site, slide.span.end_s)
            samples.correct_sample(atomic, name, start=start, end=end, by=form.by, **_sizes(form))
    return redirect(request, url("/slide", name=slide.name), "Corrected. Every figure follows.")


@router.post("/samples/add")
def add_sample(request: Request, store: OpenStore, site: ChosenSite, form: PostedForm) -> Response:
    start, end = form.time("start", site), form.time("end", site)
    slide = samples.add_sample(
        store, site.name, start, end, name=form.text("name") or None, by=form.by, **_sizes(form)
    )
    return redirect(request, url("/slide", name=slide.name), "The sample is logged.")


def _sizes(form: Form) -> dict[str, Any]:
    return {name: form.number(name) for name in ("air_m3", "width_mm", "height_mm")}

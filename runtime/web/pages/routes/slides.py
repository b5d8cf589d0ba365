"""One slide: its map, its corrections, and a count by eye. Timed samples are slides too."""

from itertools import count, pairwise, takewhile
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response

from exine.core.errors import InputError
from exine.runtime.counts.tape import SECONDS_PER_MM
from exine.runtime.store.counts import manual
from exine.runtime.store.drums import mounting, samples
from exine.runtime.store.drums.slides import get_slide
from exine.runtime.store.review.gallery import taxa_in_use
from exine.runtime.store.scans import progress
from exine.runtime.web.pages.context import ChosenSite, OpenStore
from exine.runtime.web.pages.drawings import draw_map
from exine.runtime.web.pages.forms import Form, PostedForm, parse_integer
from exine.runtime.web.pages.responses import page, redirect, url

router = APIRouter()


@router.get("/slide")
def slide_page(request: Request, store: OpenStore, name: str) -> Response:
    slide = get_slide(store, name)
    return page(
        request,
        "slide.html",
        slide=slide,
        site=slide.site,
        progress=progress.slide_progress(store, slide),
        map=draw_map(store, slide),
        kept=progress.kept_fields(store, slide),
    )


@router.post("/slide/correct")
def correct(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    slide = get_slide(store, name)
    if slide.piece:
        slide = mounting.correct_slide(
            store,
            name,
            new_name=form.text("name"),
            drum=form.text("drum"),
            piece=form.integer("piece"),
            is_reversed=form.text("direction") == "reversed",
            by=form.by,
        )
    else:
        start = form.new_time("start", slide.site, slide.span.start_s)
        end = form.new_time("end", slide.site, slide.span.end_s)
        samples.correct_sample(store, name, start=start, end=end, by=form.by, **_sizes(form))
    return redirect(request, url("/slide", name=slide.name), "Corrected. Every figure follows.")


@router.post("/samples/add")
def add_sample(request: Request, store: OpenStore, site: ChosenSite, form: PostedForm) -> Response:
    start, end = form.time("start", site), form.time("end", site)
    slide = samples.add_sample(
        store, site.name, start, end, name=form.text("name") or None, by=form.by, **_sizes(form)
    )
    return redirect(request, url("/slide", name=slide.name), "The sample is logged.")


@router.get("/slide/count")
def count_form(
    request: Request, store: OpenStore, name: str, hours: Annotated[int, Query(ge=0, le=24)] = 0
) -> Response:
    slide, earlier = get_slide(store, name), manual.get_manual_count(store, name)
    choices = {each: manual.stretch_edges_mm(slide, each) for each in manual.STRETCHES_H}
    if hours not in choices:
        as_earlier = (it for it in choices if earlier and len(choices[it]) == len(earlier.edges_mm))
        hours = next(as_earlier, 2)
    edges_mm = choices[hours]
    fits = earlier and len(earlier.edges_mm) == len(edges_mm)
    return page(
        request,
        "count.html",
        slide=slide,
        site=slide.site,
        hours=hours,
        starts_s=[
            slide.span.start_s + (low_mm - edges_mm[0]) * SECONDS_PER_MM
            for low_mm, _ in pairwise(edges_mm)
        ],
        earlier=earlier,
        counts=list(earlier.counts.items()) if earlier and fits else [],
        taxa=taxa_in_use(store),
    )


@router.post("/slide/count")
def add_count(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    """Stores a count by eye. An empty cell in a taxon's row is a zero, as on a paper sheet."""
    stretches, counts = range(min(form.integer("stretches"), 24)), {}
    for row in takewhile(lambda it: f"row_{it}" in form.fields, count()):
        taxon, cells = form.text(f"taxon_{row}"), [form.text(f"n_{row}_{it}") for it in stretches]
        if taxon in counts or (any(cells) and not taxon):
            raise InputError(f"Row {row + 1} needs a taxon of its own.")
        if taxon:
            counts[taxon] = [parse_integer(cell or "0") for cell in cells]
    manual.add_manual_count(store, name, counts, area_mm2=form.number("area_mm2"), by=form.by)
    return redirect(request, url("/slide", name=name), "The count is in force for this slide.")


@router.post("/slide/count/retract")
def retract_count(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    manual.retract_manual_count(store, name, by=form.by)
    return redirect(request, url("/slide", name=name), "The count is retracted.")


def _sizes(form: Form) -> dict[str, Any]:
    return {name: form.number(name) for name in ("air_m3", "width_mm", "height_mm")}

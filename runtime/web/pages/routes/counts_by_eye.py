"""The sheet for a count by eye, and the choice among a slide's readings."""

from itertools import count, takewhile
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response

from exine.core.errors import InputError
from exine.runtime.counts.tape import SECONDS_PER_MM
from exine.runtime.reports.readings import outcome, reading_in_force, state_text
from exine.runtime.store.counts import manual
from exine.runtime.store.counts.looked_for import looked_for_on
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide, get_slide
from exine.runtime.store.review.gallery import taxa_in_use
from exine.runtime.web.pages.context import OpenStore
from exine.runtime.web.pages.forms import Form, PostedForm, parse_integer
from exine.runtime.web.pages.responses import page, redirect, url

router = APIRouter()


@router.get("/slide/count")
def count_form(
    request: Request,
    store: OpenStore,
    name: str,
    hours: Annotated[int, Query(ge=0, le=24)] = 0,
    reading: int | None = None,
) -> Response:
    """An empty sheet, so that a second reader counts blind, or a stored reading to correct."""
    slide = get_slide(store, name)
    earlier = None if reading is None else manual.get_manual_count(store, name, reading)
    edges_mm = {each: manual.stretch_edges_mm(slide, each) for each in manual.STRETCHES_H}
    if earlier:
        hours = earlier.stretch_h
        edges_mm[hours] = earlier.edges_mm
    elif hours not in edges_mm:
        with store.reading() as connection:
            hours = manual.usual_stretch_h(connection, slide)
    with store.reading() as connection:
        looked_for = looked_for_on(connection, slide)
    return page(
        request,
        "count.html",
        slide=slide,
        site=slide.site,
        hours=hours,
        starts={each: _starts(slide, edges) for each, edges in edges_mm.items()},
        earlier=earlier,
        in_force=reading_in_force(store, slide),
        looked_for=looked_for,
        taxa=sorted({*taxa_in_use(store), *store.taxa}),
    )


@router.post("/slide/count")
def add_count(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    slide = get_slide(store, name)
    former = reading_in_force(store, slide)
    stored = manual.add_manual_count(
        store,
        name,
        _typed_counts(form),
        area_mm2=form.number("area_mm2"),
        spore_area_mm2=form.optional_number("spore_area_mm2"),
        stretch_h=form.optional_integer("hours"),
        reader=form.text("reader"),
        read_on=form.day("read_on"),
        is_check=form.text("use") == "check",
        corrects=form.optional_integer("corrects"),
        by=form.by,
    )
    return redirect(request, url("/slide", name=name), outcome(store, slide, stored, former))


@router.post("/slide/count/use")
def use_reading(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    manual.put_in_force(store, name, form.optional_integer("reading"), by=form.by)
    return _back_to_slide(request, store, name, "")


@router.post("/slide/count/retract")
def retract_count(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    manual.retract_manual_count(store, name, reading=form.optional_integer("reading"), by=form.by)
    return _back_to_slide(request, store, name, "The count is retracted. ")


def _back_to_slide(request: Request, store: Store, name: str, done: str) -> Response:
    said = done + state_text(store, get_slide(store, name))
    return redirect(request, url("/slide", name=name), said)


def _typed_counts(form: Form) -> dict[str, list[int]]:
    """An empty cell in a taxon's row is a zero, as on a paper sheet."""
    stretches, counts = range(min(form.integer("stretches"), 24)), {}
    for row in takewhile(lambda it: f"row_{it}" in form.fields, count()):
        taxon, cells = form.text(f"taxon_{row}"), [form.text(f"n_{row}_{it}") for it in stretches]
        if taxon in counts or (any(cells) and not taxon):
            raise InputError(f"Row {row + 1} needs a taxon of its own.")
        if taxon:
            counts[taxon] = [parse_integer(cell or "0") for cell in cells]
    return counts


def _starts(slide: Slide, edges_mm: list[float]) -> list[str]:
    """The local time at which each stretch begins."""
    if slide.piece is None:
        starts_s = [slide.span.start_s]
    else:
        starts_s = [slide.piece.leading_edge_s + it * SECONDS_PER_MM for it in edges_mm[:-1]]
    return [f"{slide.site.clock.local(round(start_s)):%H:%M}" for start_s in starts_s]

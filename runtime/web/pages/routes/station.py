"""The station's page: what the service publishes, and the commands that it takes."""

from collections import Counter
from typing import Any, cast

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from exine.core.errors import ExineError
from exine.runtime.station.control.commands import Action, Command, carry_out
from exine.runtime.station.control.status import Fault, StationStatus, read_picture, read_state
from exine.runtime.store import tables
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide, slides_where
from exine.runtime.store.review.gallery import tiles_of
from exine.runtime.store.scans.progress import (
    slide_map,
    slides_in_holder,
    unread_slides,
    with_unchecked_edges,
)
from exine.runtime.web.pages.context import AppContext, Context
from exine.runtime.web.pages.drawings import drawn_map
from exine.runtime.web.pages.forms import PostedForm
from exine.runtime.web.pages.responses import jpeg, page, page_part

_UNREAD_SHOWN = 24
_NEWEST_GRAINS = 12

router = APIRouter()


@router.get("/")
def station(request: Request, context: Context) -> Response:
    state = _state(context)
    values = _holder_and_faults(context, state)
    template = "station_without_microscope.html" if values["why_no_microscope"] else "station.html"
    return page(request, template, state=state, **values)


@router.get("/station/state")
def state_part(request: Request, context: Context) -> Response:
    """The status panel. It is polled every second, so it leaves the database alone."""
    return page_part(request, "station_state.html", state=_state(context))


@router.get("/station/holder")
def holder_part(request: Request, context: Context) -> Response:
    state = _state(context)
    return page_part(
        request, "station_holder.html", state=state, **_holder_and_faults(context, state)
    )


@router.get("/station/picture")
def picture(context: Context) -> Response:
    return jpeg(read_picture(context.data_dir), is_immutable=False)


@router.post("/station/command")
def command(context: Context, form: PostedForm) -> Response:
    distances: dict[str, Any] = {
        name: form.number(name) for name in ("x_mm", "y_mm", "z_um") if form.text(name)
    }
    requested = Command(
        cast(Action, form.text("action")),
        slide=form.text("slide"),
        again=form.is_ticked("again"),
        grain_id=form.optional_integer("grain") or 0,
        **distances,
    )
    return JSONResponse({"said": carry_out(context.data_dir, requested)})


def _state(context: AppContext) -> StationStatus:
    try:
        return read_state(context.data_dir)
    except (ExineError, OSError) as error:
        return StationStatus(detail=str(error))


def _holder_and_faults(context: AppContext, state: StationStatus) -> dict[str, Any]:
    """Template values: the holder, the slide map, and the faults that this process finds."""
    values: dict[str, Any] = {"holder": [], "slide": None, "map": None, "is_new": context.is_new}
    values["file_slides"] = []
    faults = []
    # A service that runs has a microscope, wherever its configuration is.
    absence = values["why_no_microscope"] = None if state.is_running else context.why_no_microscope
    try:
        if not absence:
            context.count_slots()
    except (ExineError, OSError) as error:
        remedy = "Mend the station's file, or write a first one with `exine init`."
        faults.append(Fault("configuration", str(error), remedy))
    try:
        if not context.is_new:
            values |= _holder(context.store(), state)
            values["file_slides"] = _file_slides(context, with_unread=bool(absence))
    except (ExineError, OSError) as error:
        faults.append(Fault("store", str(error), "Check the disk, or restore a backup."))
    published = {fault.kind for fault in state.faults}
    return values | {"own_faults": [fault for fault in faults if fault.kind not in published]}


def _holder(store: Store, state: StationStatus) -> dict[str, Any]:
    holder = slides_in_holder(store)
    # By its slot, since the slide in hand may have been renamed.
    in_hand = [each for each in holder if state.slot and each.slide.slot == state.slot]
    begun = [each for each in reversed(holder) if each.is_begun]
    if not (of_interest := in_hand or sorted(begun, key=lambda each: each.is_scanned)):
        return {"holder": holder}
    slide = of_interest[0].slide
    found = slide_map(store, slide, newest=True)
    grains = found.grains if found else []
    return {
        "holder": holder,
        "slide": slide,
        "map": drawn_map(slide, found),
        "counts": Counter(store.taxa.label(each.label) for each in grains).most_common(),
        "newest": tiles_of(store, sorted((it.id for it in grains), reverse=True)[:_NEWEST_GRAINS]),
    }


def _file_slides(context: AppContext, *, with_unread: bool) -> list[tuple[Slide, str]]:
    """The slides that wait for a file, for its reading or for a person, each with that step."""
    store = context.store()
    unread = unread_slides(store)[-_UNREAD_SHOWN:] if with_unread else []
    steps = {slide.id: "unread" for slide in unread}
    steps |= dict.fromkeys(with_unchecked_edges(store), "proposed")
    steps |= {order.slide_id: order.step for order in context.files.orders.all()}
    with store.reading() as connection:
        return [
            (it, steps[it.id]) for it in slides_where(connection, tables.slides.c.id.in_(steps))
        ]

"""The station's page: what the service publishes, and the commands that it takes."""

from typing import Any, cast

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from exine.core.errors import ExineError
from exine.runtime.station.control.commands import Action, Command, send
from exine.runtime.station.control.status import Fault, StationStatus, read_picture, read_state
from exine.runtime.store.drums.slides import get_slide
from exine.runtime.store.scans.progress import slides_in_holder
from exine.runtime.web.pages.context import AppContext, Context, Db
from exine.runtime.web.pages.drawings import draw_map
from exine.runtime.web.pages.forms import PostedForm
from exine.runtime.web.pages.responses import jpeg, page, part

router = APIRouter()


@router.get("/")
def station(request: Request, here: Context) -> Response:
    state = _state(here)
    return page(request, "station.html", state=state, **_bench(here, state))


@router.get("/station/state")
def state_part(request: Request, here: Context) -> Response:
    """Asked for every second, so it leaves the database alone."""
    return part(request, "station_state.html", state=_state(here))


@router.get("/station/bench")
def bench_part(request: Request, here: Context) -> Response:
    state = _state(here)
    return part(request, "station_bench.html", state=state, **_bench(here, state))


@router.get("/station/picture")
def picture(here: Context) -> Response:
    return jpeg(read_picture(here.data_dir), lasts=False)


@router.post("/station/command")
def command(here: Context, form: PostedForm) -> Response:
    distances: dict[str, Any] = {
        name: form.number(name) for name in ("x_mm", "y_mm", "z_um") if form.text(name)
    }
    order = Command(
        cast(Action, form.text("action")),
        slide=form.text("slide"),
        again=form.is_ticked("again"),
        grain_id=form.whole("grain") if form.text("grain") else 0,
        **distances,
    )
    return JSONResponse({"said": send(here.data_dir, order)})


def _state(here: AppContext) -> StationStatus:
    try:
        return read_state(here.data_dir)
    except (ExineError, OSError) as error:
        return StationStatus(detail=str(error))


def _bench(here: AppContext, state: StationStatus) -> dict[str, Any]:
    """The holder and the map, and the faults that this process finds by itself."""
    bench: dict[str, Any] = {"holder": [], "slide": None, "map": None, "is_new": here.is_new}
    faults = []
    try:
        here.count_slots()
    except (ExineError, OSError) as error:
        remedy = "Mend the station's file, or write a first one with `exine init`."
        faults.append(Fault("configuration", str(error), remedy))
    try:
        if not here.is_new:
            bench |= _holder(here.store(), state)
    except (ExineError, OSError) as error:
        faults.append(Fault("store", str(error), "Check the disk, or restore a backup."))
    told = {fault.kind for fault in state.faults}
    return bench | {"own_faults": [fault for fault in faults if fault.kind not in told]}


def _holder(store: Db, state: StationStatus) -> dict[str, Any]:
    holder = slides_in_holder(store)
    begun = [each.slide for each in holder if each.is_begun]
    slide = get_slide(store, state.slide) if state.slide else begun[-1] if begun else None
    return {"holder": holder, "slide": slide, "map": slide and draw_map(store, slide, newest=True)}

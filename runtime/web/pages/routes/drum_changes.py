"""The forms that change a drum."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from exine.core.errors import InputError
from exine.runtime.counts.statuses import Meter
from exine.runtime.store.database import Store, transaction
from exine.runtime.store.drums import drum_log, drums, mounting
from exine.runtime.store.drums.drums import Drum
from exine.runtime.store.drums.slides import list_slides
from exine.runtime.web.pages.context import ChosenSite, Db
from exine.runtime.web.pages.forms import Form, PostedForm
from exine.runtime.web.pages.responses import done, url

router = APIRouter()


@router.post("/drums/change")
def change(request: Request, store: Db, site: ChosenSite, form: PostedForm) -> Response:
    """Takes one drum off and puts the next on, or does either alone."""
    accept_odd, changed = form.is_ticked("odd"), []
    with transaction(store) as both:
        if running := form.text("running"):
            stop, flows = form.time("stop", site), form.numbers("stop_flow")
            drum = drums.stop_drum(
                both, running, stop, flows_l_min=flows, accept_odd=accept_odd, by=form.by
            )
            if form.text("incident_start") or form.text("incident_end") or form.text("note"):
                _add_incident(both, drum, form)
            changed.append(drum)
        if not running or not form.is_ticked("last"):
            drum = drums.add_drum(
                both,
                site.name,
                form.time("start", site),
                form.new_time("end", site, None),
                name=form.text("name") or None,
                flows_l_min=form.numbers("flow", "end_flow"),
                accept_odd=accept_odd,
                by=form.by,
            )
            changed.append(drum)
    said = (f"{it.name} is {'on' if it.stop_s is None else 'off'} the trap." for it in changed)
    return _back(request, changed[0].name, " ".join(said))


@router.post("/drum/cut")
def cut(request: Request, store: Db, name: str, form: PostedForm) -> Response:
    with transaction(store) as every:
        mounted = {it.piece.number for it in list_slides(every, drum=name) if it.piece}
        for piece in range(drums.get_drum(every, name).tape.piece_count):
            if piece not in mounted:
                mounting.add_slide(every, name, piece, by=form.by)
    return _back(request, name, "Each piece has a slide.")


@router.post("/drum/correct")
def correct(request: Request, store: Db, name: str, form: PostedForm) -> Response:
    old = drums.get_drum(store, name)
    drum = drums.correct_drum(
        store,
        name,
        new_name=form.text("name") or None,
        site=form.text("site") or None,
        start=form.new_time("start", old.site, old.start_s),
        stop=form.new_time("stop", old.site, old.stop_s),
        start_mark_mm=next(iter(form.numbers("start_mark_mm")), None),
        accept_odd=form.is_ticked("odd"),
        by=form.by,
    )
    return _back(request, drum.name, "Corrected. Every figure follows.")


@router.post("/drum/flow")
def add_flow(request: Request, store: Db, name: str, form: PostedForm) -> Response:
    meter = Meter.RESISTANCE_FREE if form.text("meter") == Meter.RESISTANCE_FREE else Meter.TRAP
    flow_l_min, accept_odd = form.number("flow"), form.is_ticked("odd")
    drum_log.add_flow(store, name, flow_l_min, meter=meter, accept_odd=accept_odd, by=form.by)
    return _back(request, name, "The reading is added.")


@router.post("/drum/incident")
def add_incident(request: Request, store: Db, name: str, form: PostedForm) -> Response:
    _add_incident(store, drums.get_drum(store, name), form)
    return _back(request, name, "The incident is logged.")


@router.post("/drum/retract")
def retract(request: Request, store: Db, name: str, form: PostedForm) -> Response:
    if form.text("flow"):
        drum_log.retract_flow(store, name, form.whole("flow"), by=form.by)
    elif form.text("incident"):
        drum_log.retract_incident(store, name, form.whole("incident"), by=form.by)
    else:
        raise InputError("Choose the reading or the incident to retract.")
    return _back(request, name, "Retracted. Every figure follows.")


@router.post("/drum/remove")
def remove(request: Request, store: Db, name: str, form: PostedForm) -> Response:
    with transaction(store) as every:
        drum = drums.get_drum(every, name)
        for slide in list_slides(every, drum=name):
            mounting.remove_slide(every, slide.name, by=form.by)
        drums.remove_drum(every, name, by=form.by)
    return done(request, url("/drums", site=drum.site.name), f"Drum {drum.name} is removed.")


def _add_incident(store: Store, drum: Drum, form: Form) -> None:
    start, end = form.time("incident_start", drum.site), form.time("incident_end", drum.site)
    pump_off, note = form.is_ticked("pump_off"), form.text("note")
    drum_log.add_incident(store, drum.name, start, end, pump_off=pump_off, note=note, by=form.by)


def _back(request: Request, drum: str, message: str) -> Response:
    return done(request, url("/drum", name=drum), message)

"""The list of drums, one drum's page and slide labels, and the forms that change a drum."""

import math
import time
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from exine.core.errors import InputError
from exine.runtime.counts.statuses import Meter
from exine.runtime.counts.tape import Piece, Span
from exine.runtime.scan_files.stored import follow_correction
from exine.runtime.store.audit.audits import get_audit
from exine.runtime.store.database import Store, transaction
from exine.runtime.store.drums import drum_log, drums, mounting
from exine.runtime.store.drums.drums import Drum
from exine.runtime.store.drums.slides import list_slides
from exine.runtime.store.review.withdrawn import withdrawn_hours
from exine.runtime.store.scans import progress
from exine.runtime.store.sites import list_sites
from exine.runtime.web.pages import shown
from exine.runtime.web.pages.context import ChosenSite, Id, OpenStore
from exine.runtime.web.pages.figures import drum_figures
from exine.runtime.web.pages.forms import Form, PostedForm
from exine.runtime.web.pages.responses import page, redirect, url

_DRUMS_PER_PAGE = 15

router = APIRouter()


@router.get("/drums")
def drum_list(request: Request, store: OpenStore, site: ChosenSite, skip: Id = 0) -> Response:
    recent = progress.recent_drums(store, site, _DRUMS_PER_PAGE, skip)
    return page(
        request,
        "drums.html",
        site=site,
        sites=list_sites(store),
        drums=recent,
        running=next((drum for drum in recent if drum.stop_s is None), None),
        slides=progress.slides_of_drums(store, recent),
        audited=progress.drums_with_an_audit(store, recent),
        samples=progress.recent_samples(store, site, _DRUMS_PER_PAGE),
        now_s=time.time(),
        skip=skip,
        older=skip + _DRUMS_PER_PAGE if len(recent) == _DRUMS_PER_PAGE else None,
    )


@router.get("/drum")
def drum_page(request: Request, store: OpenStore, name: str) -> Response:
    log = drum_log.get_drum_log(store, name)
    drum, slides = log.drum, progress.slides_of_drums(store, [log.drum])
    counted: dict[str, Any] = {"chart": None, "days": [], "audit": None}
    if any(each.is_begun or each.is_counted_by_eye for each in slides):
        counted = drum_figures(store, drum) | {"audit": get_audit(store, drum.name)}
    mounted = {each.slide.piece.number: each for each in slides if each.slide.piece}
    return page(
        request,
        "drum.html",
        drum=drum,
        site=drum.site,
        sites=list_sites(store),
        log=log,
        withdrawn=withdrawn_hours(store, drum.site, Span(drum.start_s, drum.stop_s or math.inf)),
        slides=slides,
        pieces=[(piece, mounted.get(piece.number)) for piece in _pieces(drum, mounted)],
        **counted,
    )


@router.get("/drum/labels")
def labels(request: Request, store: OpenStore, name: str) -> Response:
    drum = drums.get_drum(store, name)
    slides = [each.slide for each in progress.slides_of_drums(store, [drum])]
    return page(request, "labels.html", drum=drum, site=drum.site, slides=slides)


def _pieces(drum: Drum, mounted: dict[int, Any]) -> list[Piece]:
    """The drum's pieces, and any mounted one that corrected times have left beyond its end."""
    if drum.stop_s is None:
        return []
    return [Piece(drum.tape, it) for it in sorted({*range(drum.tape.piece_count), *mounted})]


@router.post("/drums/change")
def change(request: Request, store: OpenStore, site: ChosenSite, form: PostedForm) -> Response:
    """Takes one drum off and puts the next on, or does either alone."""
    changed = []
    with form.changing(store) as atomic:
        if running := form.text("running"):
            stop, flows = form.time("stop", site), form.numbers("stop_flow")
            drum = drums.stop_drum(
                atomic, running, stop, flows_l_min=flows, accept_odd=form.doubts, by=form.by
            )
            if any(map(form.text, ("incident_start", "incident_end", "note", "pump_off"))):
                _add_incident(atomic, drum, form)
            changed.append(drum)
        if running and form.is_ticked("last"):
            if any(map(form.text, ("start", "flow", "name"))):
                raise InputError("No drum goes on, yet the next one has a time, flow or name.")
        else:
            drum = drums.add_drum(
                atomic,
                site.name,
                form.time("stop" if running and not form.text("start") else "start", site),
                form.new_time("end", site, None),
                name=form.text("name") or None,
                flows_l_min=form.numbers("flow", "end_flow"),
                accept_odd=form.doubts,
                by=form.by,
            )
            changed.append(drum)
    notice = (f"{it.name} is {'on' if it.stop_s is None else 'off'} the trap." for it in changed)
    return _to_drum_page(request, changed[0].name, " ".join(notice))


@router.post("/drum/cut")
def cut(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    with transaction(store) as atomic:
        mounted = {it.piece.number for it in list_slides(atomic, drum=name) if it.piece}
        for piece in range(drums.get_drum(atomic, name).tape.piece_count):
            if piece not in mounted:
                mounting.add_slide(atomic, name, piece, by=form.by)
    return _to_drum_page(request, name, "Each piece has a slide.")


@router.post("/drum/correct")
def correct(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    with form.changing(store) as atomic:
        old = drums.get_drum(atomic, name)
        form.merge(shown.drum_fields(old))
        before = list_slides(atomic, drum=name)
        drum = drums.correct_drum(
            atomic,
            name,
            new_name=form.text("name") or None,
            site=form.text("site") or None,
            start=form.new_time("start", old.site, old.start_s),
            stop=form.new_time("stop", old.site, old.stop_s),
            start_mark_mm=form.optional_number("start_mark_mm"),
            accept_odd=form.doubts,
            by=form.by,
        )
        follow_correction(atomic, before)
    return _to_drum_page(request, drum.name, "Corrected. Every figure follows.")


@router.post("/drum/flow")
def add_flow(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    meter = Meter.RESISTANCE_FREE if form.text("meter") == Meter.RESISTANCE_FREE else Meter.TRAP
    flow_l_min = form.number("flow")
    with form.changing(store) as atomic:
        drum_log.add_flow(atomic, name, flow_l_min, meter=meter, accept_odd=form.doubts, by=form.by)
    return _to_drum_page(request, name, "The reading is added.")


@router.post("/drum/incident")
def add_incident(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    _add_incident(store, drums.get_drum(store, name), form)
    return _to_drum_page(request, name, "The incident is logged.")


@router.post("/drum/retract")
def retract(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    if form.text("flow"):
        drum_log.retract_flow(store, name, form.integer("flow"), by=form.by)
    elif form.text("incident"):
        drum_log.retract_incident(store, name, form.integer("incident"), by=form.by)
    else:
        raise InputError("Choose the reading or the incident to retract.")
    return _to_drum_page(request, name, "Retracted. Every figure follows.")


@router.post("/drum/put-back")
def put_back(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    """Undoes a change of drums, with the slides and the next drum that were logged after it."""
    with form.changing(store) as atomic:
        drum = drums.get_drum(atomic, name)
        if count := _remove_slides(atomic, drum, form):
            form.doubts.append(f"Its {count} unscanned slides are removed.")
        newest = progress.recent_drums(atomic, drum.site, 1)[0]
        if newest.stop_s is None and newest.id != drum.id:
            drums.remove_drum(atomic, newest.name, by=form.by)
            form.doubts.append(
                f"Drum {newest.name}, which went on after it, is removed with its flows and "
                "incidents."
            )
        drums.put_drum_back(atomic, name, by=form.by)
    return _to_drum_page(request, drum.name, f"{drum.name} is on the trap again.")


@router.post("/drum/remove")
def remove(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    with transaction(store) as atomic:
        drum = drums.get_drum(atomic, name)
        _remove_slides(atomic, drum, form)
        drums.remove_drum(atomic, name, by=form.by)
    return redirect(request, url("/drums", site=drum.site.name), f"Drum {drum.name} is removed.")


def _remove_slides(store: Store, drum: Drum, form: Form) -> int:
    slides = list_slides(store, drum=drum.name)
    for slide in slides:
        mounting.remove_slide(store, slide.name, by=form.by)
    return len(slides)


def _add_incident(store: Store, drum: Drum, form: Form) -> None:
    if not (form.text("incident_start") and form.text("incident_end")):
        raise InputError(
            "Give the incident's From and To. Hours in which the pump was off give no values, "
            "and those of any other incident are flagged."
        )
    start, end = form.time("incident_start", drum.site), form.time("incident_end", drum.site)
    pump_off, note = form.is_ticked("pump_off"), form.text("note")
    drum_log.add_incident(store, drum.name, start, end, pump_off=pump_off, note=note, by=form.by)


def _to_drum_page(request: Request, drum: str, message: str) -> Response:
    return redirect(request, url("/drum", name=drum), message)

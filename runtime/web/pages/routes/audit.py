"""A drum's audit: single candidates, sheets, the tapped tiles, and then whole fields."""

from datetime import date

import numpy as np
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.counts.audit_design import MORE_OF_A_DAY
from exine.runtime.counts.audit_forecast import SECONDS_EACH, expected_minutes
from exine.runtime.store.audit import audits, sheets
from exine.runtime.store.audit.draw import FieldId
from exine.runtime.store.audit.more import ask_more
from exine.runtime.store.audit.next_step import findings, next_step
from exine.runtime.store.drums.drums import get_drum
from exine.runtime.store.review import gallery, whole_fields
from exine.runtime.store.scans import progress
from exine.runtime.web.pages.context import Id, OpenStore
from exine.runtime.web.pages.drawings import field_outline, field_rings
from exine.runtime.web.pages.figures import drum_days, wide_days
from exine.runtime.web.pages.forms import PostedForm, parse_integer
from exine.runtime.web.pages.responses import jpeg, page, redirect, url

_QUESTIONS_PER_PAGE, _ANSWERS_PER_PAGE = 60, 120

router = APIRouter()


@router.get("/audit")
def audit_page(request: Request, store: OpenStore, drum: str) -> Response:
    found = get_drum(store, drum)
    if step := next_step(store, found):
        return page(
            request,
            "audit_sheet.html" if step.sheet else "audit_questions.html",
            drum=found,
            site=found.site,
            step=step,
            tiles=gallery.tiles_of(store, step.grain_ids[:_QUESTIONS_PER_PAGE]),
            taxa=[] if step.sheet else gallery.taxa_in_use(store),
        )
    usual = audits.CANDIDATES, audits.SHEETS, audits.WHOLE_FIELDS
    values: dict[str, object] = {}
    if audit := audits.get_audit(store, drum):
        result = findings(store, found)
        wide = wide_days(store, found, result.open_days_s)
        values = {"findings": result, "wide_days": wide, **drum_days(store, found)}
    return page(
        request,
        "audit.html",
        drum=found,
        site=found.site,
        audit=audit,
        usual=usual,
        minutes=expected_minutes(*usual),
        more_minutes=expected_minutes(*MORE_OF_A_DAY, 0),
        seconds_each=SECONDS_EACH,
        **values,
    )


@router.get("/audit/answers")
def answers_page(
    request: Request, store: OpenStore, drum: str, label: str = "", after: Id | None = None
) -> Response:
    """The answers with one label, by default the commonest pollen."""
    found = get_drum(store, drum)
    result = findings(store, found)
    label = label or next((name for name, _ in result.counts), NOT_POLLEN)
    ids = sorted(it for it, own in result.labels.items() if own == label and it > (after or 0))
    return page(
        request,
        "audit_answers.html",
        drum=found,
        site=found.site,
        counts=result.counts,
        label=label,
        tiles=gallery.tiles_of(store, ids[:_ANSWERS_PER_PAGE]),
        has_more=len(ids) > _ANSWERS_PER_PAGE,
        taxa=gallery.taxa_in_use(store),
    )


@router.post("/audit/draw")
def draw(request: Request, store: OpenStore, drum: str, form: PostedForm) -> Response:
    size, fields = form.integer("candidates"), form.integer("fields")
    count = parse_integer(form.text("sheets") or "0")
    audits.draw_audit(store, drum, size=size, sheets=count, whole_fields=fields, by=form.by)
    return redirect(request, url("/audit", drum=drum))


@router.post("/audit/more")
def more(
    request: Request, store: OpenStore, drum: str, audit: Id, day: date, form: PostedForm
) -> Response:
    ask_more(store, drum, day, audit_id=audit, by=form.by)
    return redirect(request, url("/audit", drum=drum))


@router.post("/audit/cancel")
def cancel(request: Request, store: OpenStore, drum: str, audit: Id, form: PostedForm) -> Response:
    audits.cancel_audit(store, drum, audit_id=audit, by=form.by)
    return redirect(request, url("/audit", drum=drum), "The draw is cancelled. Its labels stay.")


@router.post("/audit/sheet")
def answer_sheet(
    request: Request, store: OpenStore, drum: str, audit: Id, number: Id, form: PostedForm
) -> Response:
    shown, tapped = ([*map(parse_integer, form.text(it).split())] for it in ("shown", "tapped"))
    sheets.answer_sheet(store, drum, audit, number, shown, tapped, by=form.by)
    return redirect(request, url("/audit", drum=drum))


@router.post("/audit/sheet/reopen")
def reopen_sheet(
    request: Request, store: OpenStore, drum: str, audit: Id, number: Id, form: PostedForm
) -> Response:
    sheets.reopen_sheet(store, drum, audit, number, by=form.by)
    return redirect(request, url("/audit", drum=drum))


@router.get("/field")
def field_page(
    request: Request, store: OpenStore, scan: Id, number: Id, drum: str = ""
) -> Response:
    """Shows a whole field, as one of a drum's audit or, without `drum`, one of its slide's."""
    field, current = whole_fields.get_whole_field(store, scan, number), FieldId(scan, number)
    optics, picture = progress.field_file(store, scan, number)
    audit = audits.get_audit(store, drum) if drum else None
    kept = audit.fields if audit else progress.kept_fields(store, field.slide)
    unchecked = audit.unchecked if audit else [each for each in kept if each > current]
    return page(
        request,
        "field.html",
        field=field,
        site=field.slide.site,
        optics=optics,
        has_picture=picture is not None,
        outline=field_outline(field, optics),
        rings=field_rings(field, optics),
        drum=drum,
        place=(kept.index(current) + 1, len(kept)) if current in kept else None,
        previous=max((each for each in kept if each < current), default=None),
        following=min(
            (it for it in unchecked if it != current), key=lambda it: it < current, default=None
        ),
        taxa=gallery.taxa_in_use(store),
    )


@router.get("/field/picture")
def field_picture(store: OpenStore, scan: Id, number: Id) -> Response:
    whole_fields.get_whole_field(store, scan, number)
    return jpeg(progress.field_file(store, scan, number)[1], is_immutable=False)


@router.post("/field/add")
def add_grain(store: OpenStore, scan: Id, number: Id, form: PostedForm) -> Response:
    field = whole_fields.get_whole_field(store, scan, number)
    optics, _ = progress.field_file(store, scan, number)
    at_px = np.array([form.number("x_px"), form.number("y_px")])
    x_mm, y_mm = optics.to_slide_mm(at_px, field.owned.centre_mm).tolist()
    mark, label = field.mark_at(x_mm, y_mm), form.text("label")
    if mark is None and not field.owned.holds(x_mm, y_mm):
        raise InputError("Only a grain whose centre lies inside the frame belongs to this field.")
    # Here `unidentified` only says that there is a grain, which takes no name away.
    if mark and label == UNIDENTIFIED and mark.label not in (UNIDENTIFIED, NOT_POLLEN):
        return JSONResponse({"grain": mark.id, "kept": mark.label})
    grain_id = whole_fields.add_grain(store, scan, number, x_mm, y_mm, label, by=form.by)
    return JSONResponse({"grain": grain_id})


@router.post("/field/check")
def check(store: OpenStore, scan: Id, number: Id, form: PostedForm) -> Response:
    is_checked = not form.is_ticked("uncheck")
    whole_fields.get_whole_field(store, scan, number)
    if is_checked and progress.field_file(store, scan, number)[1] is None:
        raise InputError("Its picture is gone, so nobody can say that no grain was missed.")
    whole_fields.check_field(store, scan, number, checked=is_checked, by=form.by)
    return JSONResponse({"is_checked": is_checked})

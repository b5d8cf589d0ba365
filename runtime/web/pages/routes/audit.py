"""A drum's audit: single candidates, sheets, and then the tapped tiles."""

from datetime import date

from fastapi import APIRouter, Request
from fastapi.responses import Response

from exine.core.labels import NOT_POLLEN
from exine.runtime.counts.audit_design import MORE_OF_A_DAY
from exine.runtime.counts.audit_forecast import SECONDS_EACH, expected_minutes
from exine.runtime.store.audit import audits, sheets
from exine.runtime.store.audit.more import ask_more
from exine.runtime.store.audit.next_step import NextStep, audit_stage, findings
from exine.runtime.store.drums.drums import get_drum
from exine.runtime.store.review import gallery
from exine.runtime.web.pages.context import Id, OpenStore
from exine.runtime.web.pages.figures import drum_days, wide_days
from exine.runtime.web.pages.forms import PostedForm
from exine.runtime.web.pages.responses import page, redirect, url

_QUESTIONS_PER_PAGE, _ANSWERS_PER_PAGE = 60, 120

router = APIRouter()


@router.get("/audit")
def audit_page(request: Request, store: OpenStore, drum: str) -> Response:
    found = get_drum(store, drum)
    stage = audit_stage(store, found)
    if isinstance(stage, NextStep):
        return page(
            request,
            "audit_sheet.html" if stage.sheet else "audit_questions.html",
            drum=found,
            site=found.site,
            step=stage,
            tiles=gallery.tiles_of(store, stage.grain_ids[:_QUESTIONS_PER_PAGE]),
            taxa=[] if stage.sheet else gallery.taxa_in_use(store),
        )
    usual = audits.CANDIDATES, audits.SHEETS, audits.WHOLE_FIELDS
    values: dict[str, object] = {}
    if stage:
        wide = wide_days(store, found, stage.open_days_s)
        values = {"findings": stage, "wide_days": wide, **drum_days(store, found)}
    return page(
        request,
        "audit.html",
        drum=found,
        site=found.site,
        audit=stage and stage.audit,
        usual=usual,
        minutes=expected_minutes(*usual[:2], 0),
        field_minutes=expected_minutes(0, 0, usual[2]),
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
    count = form.optional_integer("sheets") or 0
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
    shown, tapped = form.integers("shown"), form.integers("tapped")
    sheets.answer_sheet(store, drum, audit, number, shown, tapped, by=form.by)
    return redirect(request, url("/audit", drum=drum))


@router.post("/audit/sheet/reopen")
def reopen_sheet(
    request: Request, store: OpenStore, drum: str, audit: Id, number: Id, form: PostedForm
) -> Response:
    sheets.reopen_sheet(store, drum, audit, number, by=form.by)
    return redirect(request, url("/audit", drum=drum))

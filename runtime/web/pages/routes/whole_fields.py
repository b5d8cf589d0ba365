"""Whole fields, in which a person looks for the grains that never became candidates."""

import numpy as np
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.store.audit import audits
from exine.runtime.store.audit.draw import FieldId
from exine.runtime.store.review import gallery, whole_fields
from exine.runtime.store.scans import progress
from exine.runtime.web.pages.context import Id, OpenStore
from exine.runtime.web.pages.drawings import field_outline, field_rings
from exine.runtime.web.pages.forms import PostedForm
from exine.runtime.web.pages.responses import jpeg, page

router = APIRouter()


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

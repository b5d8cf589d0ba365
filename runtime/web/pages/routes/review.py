"""Galleries of grains, and the decisions that are made in them."""

from collections.abc import Mapping
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import JSONResponse, Response

from exine.runtime.counts.statuses import TOTAL
from exine.runtime.counts.tape import Span
from exine.runtime.store.audit.audits import get_audit
from exine.runtime.store.database import Store
from exine.runtime.store.review import gallery
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.undo import undo_labels
from exine.runtime.store.scans import progress
from exine.runtime.store.sites import list_sites
from exine.runtime.web.pages.context import ChosenSite, Context, Id, OpenStore
from exine.runtime.web.pages.forms import PostedForm
from exine.runtime.web.pages.responses import jpeg, page, page_part

PAGE_SIZES = (120, 500)

_Seconds = Annotated[float | None, Query(gt=-1e9, lt=8e9)]

router = APIRouter()


def _period(
    store: OpenStore, site: ChosenSite, start: _Seconds = None, end: _Seconds = None
) -> Span | None:
    """The period that is asked for, or else that of the latest drum or sample that has a scan."""
    if start is None or end is None:
        return progress.latest_scanned(store, site)
    return Span(start, end)


ChosenPeriod = Annotated[Span | None, Depends(_period)]


def scope_query(scope: gallery.Scope) -> dict[str, object]:
    site, period, label = scope
    return {"site": site.name, "start": period.start_s, "end": period.end_s, "label": label}


@router.get("/review")
def review(
    request: Request,
    context: Context,
    store: OpenStore,
    site: ChosenSite,
    period: ChosenPeriod,
    label: str = TOTAL,
    show: gallery.Showing = "open",
    order: Literal["doubt", "likeness"] = "doubt",
    like: Id | None = None,
    size: Annotated[int, Query(ge=1, le=PAGE_SIZES[-1])] = PAGE_SIZES[0],
    after: Id | None = None,
    counts_only: bool = False,
) -> Response:
    if period is None:
        return page(request, "review_empty.html", site=site, sites=list_sites(store))
    scope, counts = gallery.Scope(site, period, label), gallery.label_counts(store, site, period)
    chosen = scope_query(scope) | {"show": show, "order": order, "like": like, "size": size}
    if counts_only:
        return page_part(request, "review_counts.html", counts=counts, chosen=chosen)
    if order == "doubt" and like is None:
        ids = gallery.ids_by_doubt(store, scope, show, most=size + 1, after=after)
    else:
        ids = context.likeness_order.ids(store, scope, show, like=like, after=after)
    return page(
        request,
        "review.html",
        site=site,
        sites=list_sites(store),
        period=period,
        counts=counts,
        tiles=gallery.tiles_of(store, ids[:size]),
        has_more=len(ids) > size,
        chosen=chosen,
        after=after,
        page_sizes=PAGE_SIZES,
        taxa=gallery.taxa_in_use(store),
    )


@router.get("/grain/{grain_id}")
def grain(request: Request, store: OpenStore, grain_id: Id, blind: bool = False) -> Response:
    return page_part(
        request, "grain.html", details=gallery.grain_details(store, grain_id), is_blind=blind
    )


@router.get("/grain/{grain_id}/planes")
def planes(store: OpenStore, grain_id: Id) -> Response:
    return jpeg(gallery.crop_strip(store, grain_id), is_immutable=True)


@router.post("/grains/label")
def relabel(store: OpenStore, form: PostedForm) -> Response:
    """Labels grains. Without a label, they get the model's label back."""
    grain_ids = form.integers("grains")
    label = label_grains(store, grain_ids, form.text("label") or None, by=form.by)
    labels = dict.fromkeys(grain_ids, label)
    return JSONResponse({"labels": labels} | _audit_warning(store, labels))


@router.post("/grains/undo")
def undo(store: OpenStore, form: PostedForm) -> Response:
    undone = undo_labels(store, by=form.by)
    reply = {"labels": undone.restored, "undone": undone.label}
    return JSONResponse(reply | _audit_warning(store, undone.restored))


def _audit_warning(store: Store, labels: Mapping[int, str | None]) -> dict[str, str]:
    """The reply's `warning`, if a grain that lost its label was an answer of an audit."""
    unlabelled = {grain_id for grain_id, label in labels.items() if label is None}
    one_per_slide = {tile.slide_id: tile.id for tile in gallery.tiles_of(store, [*unlabelled])}
    for drum in {gallery.grain_details(store, it).slide.drum for it in one_per_slide.values()}:
        audit = get_audit(store, drum) if drum else None
        if audit and not unlabelled.isdisjoint(audit.unanswered):
            return {"warning": f"The audit of {drum} is not in force until that is answered again."}
    return {}

"""The page that leads from unnamed grains to named ones, a sheet of suggestions at a time."""

from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response

from exine.core.errors import InputError
from exine.core.labels import UNIDENTIFIED
from exine.runtime.store.review import gallery, teachings
from exine.runtime.store.review.suggestions import confirm_suggestions
from exine.runtime.store.sites import list_sites
from exine.runtime.web.pages.context import ChosenSite, Context, OpenStore
from exine.runtime.web.pages.forms import PostedForm, parse_integer
from exine.runtime.web.pages.responses import page, redirect, url
from exine.runtime.web.pages.routes.review import ChosenPeriod, scope_query
from exine.runtime.web.teaching import refit

router = APIRouter()


@router.get("/naming")
def naming(
    request: Request,
    context: Context,
    store: OpenStore,
    site: ChosenSite,
    period: ChosenPeriod,
    label: str = UNIDENTIFIED,
) -> Response:
    if period is None:
        return page(request, "review_empty.html", site=site, sites=list_sites(store))
    scope = gallery.Scope(site, period, label)
    groups = context.suggestions.next(store, scope)
    with suppress(InputError):  # It is still at work for an earlier sheet.
        context.describing_worker.start(partial(context.suggestions.describe, store, scope))
    # The sheet posts its suggestions back, so what is stored is what the person saw.
    lines = [f"{' '.join(map(str, ids))}:{name}" for name, ids in groups if name]
    return page(
        request,
        "naming.html",
        site=site,
        period=period,
        chosen=scope_query(scope),
        counts=gallery.label_counts(store, site, period),
        tiles=gallery.tiles_of(store, [it for group in groups for it in group.members]),
        suggested={it: name for name, ids in groups if name for it in ids},
        action=url("/naming", **scope_query(scope), suggested="\n".join(lines)),
        teachable=refit.taxa_with_enough(teachings.review_counts(store)),
        taxa=gallery.taxa_in_use(store),
    )


@router.post("/naming")
def confirm_sheet(
    request: Request,
    context: Context,
    store: OpenStore,
    form: PostedForm,
    suggested: Annotated[str, Query(max_length=5000)],
) -> Response:
    """`suggested` has a line for each group: its ids, a colon and its label."""
    groups = (line.partition(":") for line in suggested.split("\n"))
    labels = {parse_integer(it): name for ids, _, name in groups for it in ids.split()}
    shown, tapped = set(form.integers("shown")), set(form.integers("tapped"))
    if not tapped <= shown == labels.keys():
        raise InputError("These are not the grains of this sheet. Load the page again.")
    confirm_suggestions(store, {it: labels[it] for it in shown - tapped}, by=form.by)
    context.suggestions.refuse({it: labels[it] for it in tapped})
    scope = {key: request.query_params.get(key) for key in ("site", "start", "end", "label")}
    return redirect(request, url("/naming", **scope))

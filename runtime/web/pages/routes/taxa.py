"""The taxon list, and the taxa that a site's readers look for."""

import re
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from exine.core.errors import InputError
from exine.runtime.reports.taxa import looked_for_records, unlisted_records
from exine.runtime.store.counts.looked_for import set_looked_for
from exine.runtime.store.sites import list_sites
from exine.runtime.taxa import editing
from exine.runtime.taxa.files import own_changes, read_taxa
from exine.runtime.taxa.taxon_list import GROUPS, LANGUAGES
from exine.runtime.web.pages.context import ChosenSite, OpenStore
from exine.runtime.web.pages.forms import Form, PostedForm
from exine.runtime.web.pages.responses import page, redirect, url

router = APIRouter()


@router.get("/taxa")
def taxon_list(request: Request, store: OpenStore, add: str = "") -> Response:
    return page(
        request,
        "taxa.html",
        taxa=store.taxa,
        groups=GROUPS,
        new_name=add,
        unlisted=unlisted_records(store),
        looked_for={it.name: looked_for_records(store, it.name) for it in list_sites(store)},
    )


@router.get("/taxon")
def taxon(request: Request, store: OpenStore, name: str) -> Response:
    listed = editing.listed_name(store.taxa, name)
    return page(
        request,
        "taxon.html",
        taxa=store.taxa,
        name=listed,
        groups=GROUPS,
        is_changed=listed in own_changes(store.data_dir),
        is_shipped=listed in read_taxa(),
    )


@router.post("/taxa/add")
def add(request: Request, store: OpenStore, form: PostedForm) -> Response:
    """Adds a name as a taxon of a group, or as a synonym of another taxon."""
    name, kind, other = form.text("name"), form.text("kind"), form.text("other")
    if kind == "synonym":
        if not other:
            raise InputError(f"Say for which taxon {name} is another name.")
        said = f"{name} now counts as {editing.add_synonym(store.data_dir, name, other)}."
    else:
        said = f"{editing.add_taxon(store.data_dir, name, group=kind, parent=other)} is added."
    return redirect(request, "/taxa", said)


@router.post("/taxa/change")
def change(request: Request, store: OpenStore, name: str, form: PostedForm) -> Response:
    listed = editing.change_taxon(store.data_dir, name, **_keys(form))
    return redirect(request, url("/taxon", name=listed), "Saved. Every figure follows.")


@router.post("/taxa/remove")
def remove(request: Request, store: OpenStore, name: str, _: PostedForm) -> Response:
    listed = editing.remove_changes(store.data_dir, name)
    return redirect(request, "/taxa", f"Your entry for {listed} is removed.")


@router.post("/taxa/looked-for")
def look_for(request: Request, store: OpenStore, site: ChosenSite, form: PostedForm) -> Response:
    taxa = _items(form.text("taxa"))
    set_looked_for(store, site.name, taxa, first_day=form.day("first"), by=form.by)
    return redirect(request, "/taxa", f"The list of {site.name} is saved.")


def _keys(form: Form) -> dict[str, Any]:
    codes = [each.partition("=") for each in _items(form.text("codes"))]
    if not all(code for _, _, code in codes):
        raise InputError("Write each code with its network, like ean=BETU.")
    return {
        "group": form.text("group"),
        "parent": form.text("parent"),
        "synonyms": _items(form.text("synonyms")),
        "names": {language: form.text(language) for language in LANGUAGES},
        "codes": {network: code for network, _, code in codes},
    }


def _items(text: str) -> list[str]:
    return [item.strip() for item in re.split(r"[,;\n]", text) if item.strip()]

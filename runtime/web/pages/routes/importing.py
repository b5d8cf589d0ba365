"""Imports a table of past concentrations, after a preview of how it is understood."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import Response
from pydantic import BaseModel, Field

from exine.runtime.counts.statuses import Basis
from exine.runtime.exchange.importing import Hints, import_table
from exine.runtime.exchange.outcome import sentences
from exine.runtime.store.journal import Signature
from exine.runtime.store.sites import get_site, list_sites
from exine.runtime.taxa.taxon_list import GROUPS
from exine.runtime.web.kit.guards import read_body
from exine.runtime.web.pages.context import ChosenSite, OpenStore, user_name
from exine.runtime.web.pages.responses import page, page_part, redirect, url

MAX_UPLOAD_BYTES = 50_000_000

router = APIRouter()


class _ImportChoices(BaseModel):
    """The form's fields. They come in the query, since the body is the file."""

    site: str
    file_name: str = Field("a table", max_length=300)
    store: bool = False
    """Without it, the answer is the preview."""
    basis: Basis = Basis.AUTOMATIC
    sheet: str | None = None
    location: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    missing: str = ""
    table_timezone: str | None = None
    stamps_are_ends: bool = False
    replace: bool = False
    heading: list[str] = Field(default_factory=list)
    meant: list[str] = Field(default_factory=list)
    """For each `heading`, a taxon, or the group to which it is to be added."""

    def meanings(self) -> dict[str, str]:
        return dict(zip(self.heading, self.meant, strict=False))

    def hints(self) -> Hints:
        meanings = self.meanings().items()
        return Hints(
            self.date_order,
            self.decimal,
            self.missing.split(";"),
            self.table_timezone,
            self.stamps_are_ends,
            self.basis,
            self.sheet,
            mapped={heading: meant for heading, meant in meanings if meant not in GROUPS},
            added={heading: meant for heading, meant in meanings if meant in GROUPS},
        )


async def _uploaded(request: Request) -> bytes:
    return await read_body(request, MAX_UPLOAD_BYTES)


@router.get("/import")
def import_form(request: Request, store: OpenStore, site: ChosenSite) -> Response:
    sites = list_sites(store)
    return page(request, "import.html", site=site, sites=sites, max_bytes=MAX_UPLOAD_BYTES)


@router.post("/import")
def import_file(
    request: Request,
    store: OpenStore,
    choices: Annotated[_ImportChoices, Query()],
    content: Annotated[bytes, Depends(_uploaded)],
) -> Response:
    site = get_site(store, choices.site)
    results = import_table(
        store,
        content,
        site.name,
        site.timezone,
        source=choices.file_name,
        location=choices.location,
        hints=choices.hints(),
        overwrite=choices.replace,
        dry_run=not choices.store,
        by=Signature(who=user_name(request)),
    )
    if choices.store:
        first = results[0]
        step = "day" if "day" in first.read[0].step else "3h"
        curve = url("/reports", site=first.site, taxon=first.taxa[0], step=step)
        return redirect(request, curve, f"Imported {sum(it.added for it in results)} values.")
    left_out = {name: "" for result in results for name in result.ignored_columns}
    return page_part(
        request,
        "import_preview.html",
        results=[(result, sentences(result)) for result in results],
        meanings=dict(sorted((left_out | choices.meanings()).items())),
        groups=GROUPS,
        taxa=store.taxa,
    )

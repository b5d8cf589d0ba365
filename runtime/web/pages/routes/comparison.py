"""The page that compares two readers or two sites."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter
from fastapi.responses import Response

from exine.core.errors import InputError
from exine.runtime.counts.statuses import ComparisonStep
from exine.runtime.printouts.html import fragment
from exine.runtime.reports.comparison import compare
from exine.runtime.reports.pairing import Side
from exine.runtime.store.counts.readers import EYE, MACHINE, readers_of
from exine.runtime.store.sites import list_sites
from exine.runtime.web.kit.form_fields import FormDay
from exine.runtime.web.pages.routes.reports import ReportContext

router = APIRouter()


@router.get("/reports/compare")
def comparison(
    context: ReportContext,
    a: str = "",
    b: str = "",
    step: ComparisonStep | None = None,
    taxon: str = "",
    first: FormDay = None,
    last: FormDay = None,
    scheme: str = "",
) -> Response:
    """A side is `reader:NAME` of the chosen site or `site:NAME`. A refusal keeps the form."""
    store, site = context.store, context.site
    with store.reading() as connection:
        people = readers_of(connection, site)
    readers = {MACHINE: "The machine", EYE: "Any reader"} if people else {}
    readers |= {name: name for name in people}
    of_readers = [(f"reader:{name}", words) for name, words in readers.items()]
    others = [(f"site:{it.name}", it.name) for it in list_sites(store) if it != site and it.is_real]
    own = [*of_readers, (f"site:{site.name}", "Its figures in force")]
    other = [*of_readers[1:], *of_readers[:1], *others]
    a, b = a or own[0][0], b or (other[0][0] if other else f"reader:{EYE}")
    shown: dict[str, Any] = {"own_sides": own, "other_sides": other, "a": a, "b": b, "step": step}
    shown |= context.schemes(scheme) | {"first": first, "last": last}
    sides = _side(a, site.name), _side(b, site.name)
    try:
        found = compare(store, *sides, step, first_day=first, last_day=last, scheme=scheme)
    except InputError as error:
        return context.page("compare", comparison=None, refusal=str(error), **shown)
    if taxon in (each.taxon for each in found.taxa):
        found = replace(found, drawn=[taxon])
    return context.page("compare", comparison=found, report=fragment(found), **shown)


def _side(text: str, site: str) -> Side:
    kind, _, name = text.partition(":")
    return Side(site, name) if kind == "reader" else Side(name)
